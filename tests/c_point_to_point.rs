//! C programs, as real processes, over shared memory and over TCP. Each checks itself; see `tests/c`.

mod support;

use support::{Outcome, ROOT, assert_passes, build_c, command, job, prefix, run};

fn passes_on_both_transports(program: &str, ranks: usize) {
    assert_passes(&format!("tests/c/{program}.c"), &[(ranks, "shm"), (ranks, "tcp")]);
}

#[test]
fn every_byte_arrives_at_sizes_around_each_threshold() {
    passes_on_both_transports("every_byte", 2);
}

#[test]
fn order_holds_across_sizes_wildcards_and_long_queues() {
    passes_on_both_transports("order", 3);
}

#[test]
fn a_message_over_4_gib_arrives_whole() {
    passes_on_both_transports("huge", 2);
}

#[test]
fn truncation_is_reported_on_every_path() {
    passes_on_both_transports("truncation", 2);
}

#[test]
fn memory_from_the_library_works_at_either_end() {
    passes_on_both_transports("allocated", 2);
}

#[test]
fn requests_complete_in_every_form() {
    passes_on_both_transports("requests", 2);
}

#[test]
fn calls_get_on_with_no_help_from_later_ones() {
    passes_on_both_transports("progress", 2);
}

#[test]
fn a_file_size_limit_below_the_shared_segment_leaves_a_working_job() {
    let limited = format!("ulimit -f 1000; exec {}", build_c("tests/c/truncation.c").display());
    let outcome = run(job(2, "", "sh").args(["-c", &limited]));
    assert_eq!(outcome.stderr.matches("Using the network instead").count(), 1, "{outcome:?}");
    assert_eq!(outcome.success(), "ok\n");
    let forced = run(job(2, "shm", "sh").args(["-c", &limited]));
    assert!(forced.status != Some(0) && forced.stderr.contains("ulimit -f"), "{forced:?}");
}

#[test]
fn eight_threads_per_rank_work_at_once() {
    passes_on_both_transports("threads", 3);
}

#[test]
fn attributes_info_error_codes_and_profiling_work() {
    passes_on_both_transports("environment", 2);
}

#[test]
fn bad_input_gives_its_error_class() {
    passes_on_both_transports("bad_input", 2);
}

#[test]
fn a_fatal_error_ends_the_job_and_names_its_cause() {
    let program = build_c("tests/c/bad_input.c");
    for (mistake, expected_status, words) in [
        ("fatal", 6, ["MPI_Send: destination rank 77", "MPI_ERR_RANK"]),
        ("unsupported", 55, ["MPI_Pready", "not supported"]),
        ("spawn", 55, ["MPI_Comm_spawn: not supported", "python -m mpi4py.futures"]),
        ("early", 16, ["MPI_Comm_rank", "before MPI_Init"]),
        ("late", 16, ["MPI_Send", "after MPI_Finalize"]),
        ("abort", 42, ["MPI_Abort", "42"]),
    ] {
        let Outcome { status, stderr, .. } = run(job(2, "shm", &program).arg(mistake));
        assert_eq!(status, Some(expected_status), "{mistake}: {stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "{mistake}: {stderr}");
    }
}

#[test]
fn the_ring_example_runs_alone_and_in_a_job() {
    let ring = build_c("examples/ring.c");
    assert_eq!(run(&mut command(&ring)).success(), "the token went around 1 ranks and came back as 0\n");
    assert_eq!(
        run(&mut job(5, "shm", &ring)).success(),
        "the token went around 5 ranks and came back as 10\n"
    );
}

#[test]
#[ignore = "downloads and builds mpi4py; .ci/run runs it"]
fn mpi4py_passes_its_own_suite() {
    for transport in ["shm", "tcp"] {
        let mut suite = command(format!("{ROOT}/tests/suites/mpi4py"));
        run(suite.arg(prefix()).arg("2").env("MPI_LITE_TRANSPORT", transport)).success();
    }
}
