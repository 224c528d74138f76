//! Callbacks that throw a C++ exception or call `longjmp`. The program is `tests/c/exceptions.cpp`.

mod support;

use support::{assert_passes, build_c, job, lacks, run};

const SOURCE: &str = "tests/c/exceptions.cpp";

#[test]
fn the_caller_regains_control_and_the_library_stays_usable() {
    assert_passes(SOURCE, &[(1, "shm"), (3, "shm"), (2, "tcp")]);
}

/// A `longjmp` over a value that has a destructor would show as a leak.
#[test]
fn leaving_a_callback_leaks_nothing() {
    if lacks("valgrind") {
        return;
    }
    let mut job = job(2, "shm", "valgrind");
    job.args(["-q", "--error-exitcode=99", "--leak-check=full", "--errors-for-leak-kinds=definite"]);
    assert_eq!(run(job.arg(build_c(SOURCE))).success(), "ok\n");
}

#[test]
fn an_exception_that_cannot_pass_ends_the_job_and_says_why() {
    const ERR_OTHER: i32 = 16;
    for (case, message) in [
        ("blocking", "MPI_Op_create threw an exception during a collective call"),
        ("non-blocking", "MPI_Op_create threw an exception during a collective call"),
        ("second-exception", "during the clean-up after another callback's exception"),
    ] {
        let outcome = run(job(2, "shm", build_c(SOURCE)).arg(case));
        assert_eq!(outcome.status, Some(ERR_OTHER), "{case}: {outcome:?}");
        assert!(outcome.stderr.contains(message) && !outcome.stderr.contains("panic"), "{case}: {outcome:?}");
    }
}
