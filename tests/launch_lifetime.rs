//! `mpi-lite run` on one host: streams, failures, signals, and leaving nothing behind.

mod support;

use support::shell::{assert_fails, shell, sorted};

#[test]
fn the_first_failure_is_named_once_with_its_status() {
    for (how, status, cause) in [
        ("exit 3", 3, "exited with status 3"),
        ("exit 0", 1, "exited without calling MPI_Finalize"),
        ("crash", 137, "killed by signal 9 (SIGKILL)"),
        ("abort 7", 7, "MPI_Abort"),
        ("abort 256", 1, "MPI_Abort"),
        ("abort -1", 255, "MPI_Abort"),
        ("abort 0", 0, "MPI_Abort"),
    ] {
        // Over TCP the peers notice first.
        for transport in ["shm", "tcp"] {
            let outcome = shell(&format!("MPI_LITE_TRANSPORT={transport} mpi-lite run -n 3 $PROGRAM {how}"));
            assert_fails(&outcome, status, &["mpi-lite: rank 2 on ", cause]);
            assert_eq!(outcome.stdout, if how.starts_with("abort") { "last words" } else { "" });
        }
    }
}

#[test]
fn a_rank_that_never_joins_ends_the_job() {
    assert_fails(&shell("mpi-lite run -n 2 $PROGRAM : true"), 1, &["rank 2 on ", "without calling MPI_Init"]);
}

#[test]
fn a_status_after_finalize_lets_the_others_finish() {
    let outcome = shell("mpi-lite run -n 2 $PROGRAM after 4");
    assert_fails(&outcome, 4, &["rank 1 on "]);
    assert_eq!(outcome.stdout, "results\n");
}

#[test]
fn a_late_rank_is_named_and_waited_for() {
    let script = r#"MPI_LITE_TIMEOUT=0.2 mpi-lite run -n 1 $PROGRAM : \
        sh -c 'until grep -q "missing: rank" log; do sleep 0.02; done; exec $PROGRAM' 2>log >out
        wc -l <out; head -n 1 log"#;
    let output = shell(script).success();
    assert!(
        output.starts_with("2\n") && output.contains("rank 1 on ") && output.contains("MPI_Init not called"),
        "{output}"
    );
}

#[test]
fn a_rank_may_run_programs_one_after_another() {
    assert_eq!(shell("mpi-lite run -n 3 sh -c '$PROGRAM && $PROGRAM' | grep -c 'of 3'").success(), "6\n");
}

#[test]
fn the_child_of_a_rank_is_alone_or_its_own_job() {
    let script = "mpi-lite run -n 2 $PROGRAM child '$PROGRAM && mpi-lite run -n 3 $PROGRAM' | cut -c 1-6";
    let expected = ["0 of 1", "0 of 1", "0 of 3", "0 of 3", "1 of 3", "1 of 3", "2 of 3", "2 of 3"];
    assert_eq!(sorted(&shell(script).success()), expected);
}

#[test]
fn a_wrapper_that_closes_the_connection_does_not_make_singletons() {
    let outcome = shell(r#"mpi-lite run -n 2 bash -c 'exec {PMI_FD}>&-; exec $PROGRAM'"#);
    assert!(
        outcome.status != Some(0) && outcome.stderr.contains("must leave that descriptor open"),
        "{outcome:?}"
    );
}

#[test]
fn a_timeout_and_sigquit_show_the_ranks() {
    let timed_out = shell("mpi-lite run -n 2 --timeout 0.1 sleep 1000");
    assert_eq!(timed_out.status, Some(124));
    assert!(
        timed_out.stderr.contains("outside MPI") && timed_out.stderr.contains("--timeout"),
        "{timed_out:?}"
    );

    assert_eq!(shell("MPIEXEC_TIMEOUT=0.05 mpi-lite run -n 1 sleep 1000").status, Some(124));
    shell("MPIEXEC_TIMEOUT=0.001 mpi-lite run -n 1 --timeout 0 sleep 0.05").success();

    // The job outlives the look, and its output shows although nobody flushed it.
    let looked = shell(
        "mpi-lite run -n 3 $PROGRAM stall >out 2>log &
        await has_lines 1 out; kill -QUIT $!; await grep -q 'outside MPI' log; kill -INT $!; wait $!",
    );
    assert_eq!(looked.status, Some(130), "{looked:?}");
}

/// Ranks with children that ignore signals, of which one has left the rank's process group.
const STUBBORN: &str = r#"sh -c 'trap "" TERM HUP IO; sleep 1000 &
    setsid -f sh -c "echo $PPID >>agent; exec sleep 1000"; sleep 1000; true'"#;

#[test]
fn nothing_outlives_a_killed_launcher() {
    // The launcher alone, and its whole process group.
    for target in ["$!", "-$!"] {
        shell(&format!(
            "set -m; marked mpi-lite run -n 3 {STUBBORN} &
            await has_lines 3 agent; kill -KILL -- {target}; await no_survivors"
        ))
        .success();
    }
}

#[test]
fn nothing_outlives_a_killed_agent() {
    let outcome = shell(&format!(
        "marked mpi-lite run -n 3 {STUBBORN} &
        await has_lines 3 agent; kill -KILL $(head -n 1 agent); wait $!; status=$?; no_survivors && exit $status"
    ));
    assert_fails(&outcome, 70, &["agent of its ranks was killed"]);
}

#[test]
fn nothing_outlives_a_job_but_the_shells_own_children_do() {
    let script = r#"(sleep 1000 & echo $! >older
        marked mpi-lite run -n 2 sh -c 'trap "" TERM; setsid sleep 1000 & sleep 1000 & exit $PMI_RANK')
        echo $?; no_survivors && kill $(<older)"#;
    assert_eq!(shell(script).success(), "1\n");
}

#[test]
fn signals_reach_ranks_behind_a_shell_with_time_to_checkpoint() {
    // The sleeps are short, since one that is just being forked misses the signal, and the job waits for it.
    let outcome = shell(
        r#"echo 'trap "echo >>poked" USR1; trap "sleep 1; echo saved; exit" TERM
            echo >>up; while :; do sleep 0.2 & wait; done' >rank
        marked mpi-lite run -n 2 --grace 500 sh -c 'trap : USR1; sh rank & while :; do wait; done' &
        await has_lines 2 up; kill -USR1 $!; await has_lines 2 poked; kill -TERM $!; wait $!"#,
    );
    assert_fails(&outcome, 143, &["SIGTERM"]);
    assert_eq!(outcome.stdout, "saved\nsaved\n");
}

#[test]
fn a_rank_that_ignores_the_signal_is_killed() {
    let script = r#"mpi-lite run -n 1 --grace 0.1 sh -c 'trap "" TERM; echo >up; sleep 1000' &
        await has_lines 1 up; kill -TERM $!; wait $!"#;
    assert_fails(&shell(script), 143, &["SIGTERM"]);
}

#[test]
fn a_signal_ends_the_launcher_although_nobody_reads_its_errors() {
    let script = r#"mkfifo full; exec 3<>full
        mpi-lite run -n 1 sh -c 'head -c 500000 /dev/zero; echo >up; sleep 1000' >full 2>&1 &
        await has_lines 1 up; while kill -TERM $! 2>/dev/null; do sleep 0.1; done; wait $!"#;
    assert_eq!(shell(script).status, Some(143));
}

#[test]
fn input_reaches_rank_0_exactly_and_all_output_is_drained() {
    shell("head -c 30000000 /dev/urandom >data; cat data | mpi-lite run -n 3 cat | (sleep 0.3; cmp - data)")
        .success();
}

#[test]
fn lines_stay_whole() {
    // Once all pipes are full, the agent reads from each in turn, in blocks that end anywhere in a line.
    let script = r#"mpi-lite run --no-pty -n 4 $PROGRAM lines | (await test -e written; sort) |
        uniq -c | awk '{ print $1, length($2) }'"#;
    assert_eq!(shell(script).success(), "1000 999\n".repeat(4));
}

#[test]
fn a_prompt_shows_before_its_answer() {
    let script = r#"(await grep -qs name out; echo Ada) |
        mpi-lite run -n 1 sh -c 'printf "name? "; read -r name; echo "$name"' >out; cat out"#;
    assert_eq!(shell(script).success(), "name? Ada\n");
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    assert_eq!(shell("mpi-lite run -n 2 yes | head -n 1").status, Some(141));
    assert_fails(&shell("mpi-lite run -n 1 echo result >/dev/full"), 1, &["No space left"]);
}

#[test]
fn a_low_soft_limit_on_files_is_raised() {
    assert_eq!(shell("ulimit -Sn 64; mpi-lite run -n 100 $PROGRAM | wc -l").success(), "100\n");
}
