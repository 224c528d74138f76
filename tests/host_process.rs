//! What the library asks of its process and its host. The programs are in `tests/c/host_process.c`.

mod support;

use std::path::PathBuf;

use support::shell::shell;
use support::{build_c, command, job, run, skipped_without};

const TRANSPORTS: [&str; 2] = ["shm", "tcp"];

fn program() -> PathBuf {
    build_c("tests/c/host_process.c")
}

fn passes(case: &str, ranks: usize) {
    for transport in TRANSPORTS {
        let outcome = run(job(ranks, transport, program()).arg(case));
        assert_eq!(
            (outcome.status, &*outcome.stdout, &*outcome.stderr),
            (Some(0), "ok\n", ""),
            "over {transport}"
        );
    }
}

fn lacks_namespaces(options: &[&str]) -> bool {
    skipped_without("namespaces", run(command("unshare").args(options).arg("true")).status == Some(0))
}

#[test]
fn a_tiny_dev_shm_is_enough_and_a_killed_job_leaves_nothing() {
    if lacks_namespaces(&["--mount", "--ipc"]) {
        return;
    }
    let script = format!(
        r#"mkdir tmp; MPI_LITE_TRANSPORT=shm TMPDIR=$PWD/tmp unshare --mount --ipc sh -c '
            mount -t tmpfs -o size=4k none /dev/shm && mpi-lite run -n 4 "$0" data
            mpi-lite run -n 4 "$0" killed; echo $?
            find /dev/shm tmp -mindepth 1; tail -n +2 /proc/sysvipc/shm' '{}'"#,
        program().display()
    );
    assert_eq!(shell(&script).success(), "ok\n137\n");
}

#[test]
fn data_is_right_without_root_or_a_look_into_other_processes() {
    passes("confined", 4);
}

#[test]
fn ranks_in_user_and_pid_namespaces_of_their_own_share_memory() {
    let options = ["--user", "--pid", "--fork"];
    if !lacks_namespaces(&options) {
        assert_eq!(run(job(3, "shm", "unshare").args(options).arg(program()).arg("data")).success(), "ok\n");
    }
}

#[test]
fn a_waiting_rank_leaves_its_core_alone() {
    passes("waiting", 6);
}

#[test]
fn a_loop_of_tests_lets_others_run() {
    passes("polling", 2);
}

#[test]
fn a_flood_neither_fills_the_receiver_nor_blocks_the_last_message() {
    passes("flood", 3);
}

#[test]
fn no_send_is_lost_in_finalize() {
    (0..15).for_each(|round| passes("last_words", 2 + round % 4));
}

#[test]
fn sums_have_the_same_bits_on_every_rank_run_and_transport() {
    for ranks in [3, 7, 10] {
        let digest = |transport| run(job(ranks, transport, program()).arg("sums")).success();
        let digests = [TRANSPORTS.map(digest), TRANSPORTS.map(digest)].concat();
        assert!(digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
    }
}

#[test]
fn blocked_threads_sleep_and_starve_no_one() {
    passes("threads", 2);
}

#[test]
fn the_program_keeps_its_handlers_signals_and_children() {
    passes("signals", 3);
}
