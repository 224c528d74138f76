//! Callbacks that throw a C++ exception or call `longjmp`. The program is `tests/c/exceptions.cpp`.

mod support;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use support::{build_c, command, job, run, skipped_without};

fn program() -> &'static Path {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    PROGRAM.get_or_init(|| build_c("tests/c/exceptions.cpp"))
}

#[test]
fn the_caller_regains_control_and_the_library_stays_usable() {
    for (ranks, transport) in [(1, "shm"), (3, "shm"), (2, "tcp")] {
        assert_eq!(run(&mut job(ranks, transport, program())).success(), "ok\n");
    }
}

/// A `longjmp` over a value that has a destructor would show as a leak.
#[test]
fn leaving_a_callback_leaks_nothing() {
    if skipped_without("valgrind", run(command("valgrind").arg("--version")).status == Some(0)) {
        return;
    }
    let mut job = job(2, "shm", "valgrind");
    job.args(["-q", "--error-exitcode=99", "--leak-check=full", "--errors-for-leak-kinds=definite"]);
    assert_eq!(run(job.arg(program())).success(), "ok\n");
}

#[test]
fn an_exception_that_cannot_pass_ends_the_job_and_says_why() {
    const ERR_OTHER: i32 = 16;
    for (case, message) in [
        ("blocking", "MPI_Op_create threw an exception during a collective call"),
        ("non-blocking", "MPI_Op_create threw an exception during a collective call"),
        ("second-exception", "during the clean-up after another callback's exception"),
    ] {
        let outcome = run(job(2, "shm", program()).arg(case));
        assert_eq!(outcome.status, Some(ERR_OTHER), "{case}: {outcome:?}");
        assert!(outcome.stderr.contains(message) && !outcome.stderr.contains("panic"), "{case}: {outcome:?}");
    }
}
