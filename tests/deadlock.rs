//! Deadlock reports from real processes. The programs are in `tests/c/deadlock.c`.

mod support;

use std::path::PathBuf;
use std::thread;

use mpi_lite::deadlock::STATUS;
use support::shell::{assert_fails, cluster, lacks_cluster_with, shell};
use support::{Outcome, build_c, command, job, peer_home, run, skipped_without};

const WRONG_TAG: [&str; 3] = [
    "receive from rank 0, tag 42",
    "from rank 0, tag 41, 4 bytes",
    "Likely cause: rank 1 waits for tag 42 from rank 0, which sent tag 41.",
];

fn program() -> PathBuf {
    build_c("tests/c/deadlock.c")
}

/// Runs each case on 6 ranks over both transports. The jobs mostly sleep, so they all run at once.
fn each<T: Sync>(cases: &[(&str, T)], check: impl Fn(Outcome, &T) + Sync) {
    thread::scope(|threads| {
        for ((case, expected), transport) in cases.iter().flat_map(|case| [(case, "shm"), (case, "tcp")]) {
            let check = &check;
            let work = move || check(run(job(6, transport, program()).arg(case)), expected);
            thread::Builder::new()
                .name(format!("{case} over {transport}"))
                .spawn_scoped(threads, work)
                .unwrap();
        }
    });
}

fn finish<const N: usize>(cases: [&str; N]) {
    each(&cases.map(|case| (case, ())), |outcome, ()| {
        assert_eq!(outcome.stderr, "");
        assert_eq!(outcome.success(), "ok\n");
    });
}

fn are_reported(cases: &[(&str, &[&str])]) {
    each(cases, |outcome, words| assert_fails(&outcome, STATUS, words));
}

#[test]
fn messages_that_do_not_match_are_reported() {
    are_reported(&[
        ("wrong_tag", &[&WRONG_TAG[..], &["0,2-5  MPI_Finalize"]].concat()),
        ("wrong_source", &["rank 1 waits for tag 5 from rank 2, but it came from rank 0"]),
        ("wrong_communicator", &["MPI_Probe", "from rank 0 on MPI_COMM_WORLD, but rank 0 sent it on halo"]),
        ("any_of_two", &["MPI_Waitany", "receive from any rank, tag 1", "synchronous send to rank 2, tag 2"]),
        (
            "buffered_send",
            &["MPI_Buffer_detach", "to rank 1, which has called MPI_Finalize without receiving it"],
        ),
    ]);
}

#[test]
fn collectives_that_do_not_match_are_reported() {
    are_reported(&[
        ("different_collectives", &["rank 2 is in MPI_Bcast, the others in MPI_Barrier"]),
        (
            "different_roots",
            &["disagree on the root of MPI_Bcast: rank 0 gives root 1, but rank", "gives root 0"],
        ),
        ("extra_collective", &["different numbers of collective calls: rank 0 is after", "the others after"]),
        ("skipped_collective", &["MPI_Wait", "in MPI_Barrier for rank 3, which has called MPI_Finalize"]),
        (
            "one_sided_edge",
            &["rank 2 waits in MPI_Neighbor_alltoall for rank 4", "disagree about who are neighbours"],
        ),
        ("never_started", &["MPI_Bcast_init, persistent collective 1", "did not start the request"]),
        ("lone_disconnect", &["rank 1 waits in MPI_Comm_disconnect"]),
    ]);
}

#[test]
fn locks_and_epochs_are_reported_only_when_they_cannot_end() {
    are_reported(&[
        (
            "crossed_locks",
            &["holds an exclusive lock on rank 4", "shared lock on rank 5 of table, and rank 2, which holds"],
        ),
        ("forgotten_unlock", &["on every rank", "and rank 2, which holds a lock there, is in MPI_Finalize"]),
        (
            "missing_post",
            &["MPI_Win_post on table, and rank 1, which has not called it, is in MPI_Win_fence"],
        ),
    ]);
    finish(["slow_lock_holder"]);
}

#[test]
fn cycles_are_reported() {
    are_reported(&[
        (
            "long_sends",
            &["0-5    MPI_Send", "send to rank+1, tag 0, 1048576 bytes", "too long to be buffered"],
        ),
        ("receives", &["receive from rank-1, tag 3", "each rank receives before it sends"]),
    ]);
}

#[test]
fn signals_and_threads_that_cannot_send_hide_no_deadlock() {
    are_reported(&[
        ("interrupted", &["receive from rank-1, tag 3"]),
        ("idle_helper", &["receive from rank-1, tag 3"]),
        ("threads_idle", &["receive from rank-1, tag 3"]),
        ("threads_joined", &["receive from rank+1, tag 4"]),
        ("threads_all_blocked", &["MPI_Recv (2 threads)", "from rank-1, tag 3", "from rank+1, tag 4"]),
    ]);
}

#[test]
fn a_job_that_can_still_go_on_is_left_alone() {
    let cases = ["slow_rank", "polling_loop", "stopped_process", "threads_one_late", "generalized_request"];
    finish(cases);
}

#[test]
fn a_thread_that_can_wake_prevents_a_report_at_any_thread_level() {
    finish(["one_late_thread", "woken_by_a_timer", "woken_by_a_process", "woken_by_a_timeout"]);
}

#[test]
fn a_minute_of_silence_without_proof_is_shown_once_and_the_job_goes_on() {
    let script = format!(
        "mpi-lite run -n 6 '{}' restless_helper 2>log &
        for _ in $(seq 500); do grep -q 'may be stuck' log && break; sleep 1; done
        sleep 5; kill -TERM $! || echo ended by itself; wait $!; cat log",
        program().display()
    );
    let log = shell(&script).success();
    assert_eq!(log.matches("may be stuck").count(), 1, "{log}");
    assert!(log.contains("receive from rank-1, tag 3") && log.contains("polling"), "{log}");
    assert!(!log.contains("deadlock:") && !log.contains("ended by itself"), "{log}");
}

#[test]
fn a_program_with_no_launcher_is_reported() {
    let outcome = run(command(program()).arg("receives"));
    assert_fails(&outcome, STATUS, &["rank 0 waits for a message from itself"]);
}

#[test]
fn a_signal_shows_the_ranks_of_a_running_job() {
    let script = format!(
        "mpi-lite run -n 4 '{}' never_ending >out 2>log & await has_lines 4 out
        # Until one table has the answers of all other ranks.
        shown() {{ kill -QUIT $!; sleep 1.2; grep -q '^ *2  *outside MPI' log; }}
        await shown; kill -TERM $!; wait $!; cat log",
        program().display()
    );
    let log = shell(&script).success();
    let has_row = |words: &str| log.lines().any(|line| line.split_whitespace().eq(words.split(' ')));
    assert!(has_row("0 MPI_Recv MPI_COMM_WORLD receive from rank 2, tag 6"), "{log}");
    assert!(has_row("1 polling in MPI_Test, MPI_Iprobe or the like"), "{log}");
    assert!(log.contains("tag 7"), "{log}");
    assert!(has_row("2 outside MPI computing, stopped, or communicating without a pause"), "{log}");
    assert!(has_row("3 MPI_Finalize finished") && !log.contains("deadlock:"), "{log}");
}

/// Runs a deadlock and a slow job on two hosts, and gives the deadlock's status.
fn across_hosts(lab: &str, start: &str) -> i32 {
    let program = program().display().to_string();
    let outcome = cluster(&[lab], &format!("{start} '{program}' slow_rank && {start} '{program}' wrong_tag"));
    assert_eq!(outcome.stdout.matches("ok\n").count(), 1, "{outcome:#?}");
    assert!(WRONG_TAG.iter().all(|words| outcome.stderr.matches(words).count() == 1), "{}", outcome.stderr);
    outcome.status.unwrap()
}

#[test]
fn a_deadlock_across_hosts_is_reported_under_our_launcher_and_hydra() {
    let hydra = peer_home("mpich").join("bin/mpiexec.hydra");
    if lacks_cluster_with("sshd") || skipped_without("Hydra", hydra.exists()) {
        return;
    }
    assert_eq!(across_hosts("--ssh", "mpi-lite run -H node1:3,node2:3 -n 6"), STATUS);
    assert_ne!(across_hosts("--ssh", &format!("'{}' -hosts node1,node2 -n 6", hydra.display())), 0);
}

#[test]
fn a_deadlock_across_hosts_is_reported_under_srun() {
    if !lacks_cluster_with("slurmd") {
        for plugin in ["pmi2", "pmix"] {
            assert_ne!(across_hosts("--slurm", &format!("srun -N2 -n6 --mpi={plugin}")), 0);
        }
    }
}

#[test]
fn the_threads_of_libpmix_are_told_from_those_of_the_program() {
    if !lacks_cluster_with("slurmd") {
        let start = format!("srun -N2 -n4 --mpi=pmix '{}'", program().display());
        let outcome =
            cluster(&["--slurm"], &format!("{start} threads_one_late && {start} threads_all_blocked"));
        assert!(outcome.stdout == "ok\n" && outcome.stderr.contains("MPI_Recv (2 threads)"), "{outcome:#?}");
    }
}
