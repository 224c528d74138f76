//! TCP among more ranks than a rank has descriptors. The programs are in `tests/c/descriptors.c`.

mod support;

use std::fs;
use std::path::Path;
use std::process::Command;

use support::{SCRATCH, build_c, job, run};

const RANKS: usize = 40;
/// The program opens no files.
const ALL: i32 = -1;

/// Runs `case` with a limit of 32 files, of which the program leaves some `free`.
fn limited(ranks: usize, case: &str, free: i32) -> Command {
    let mut job = job(ranks, "tcp", "sh");
    job.args(["-c", r#"ulimit -n 32; exec "$@""#, "sh"]);
    job.arg(build_c("tests/c/descriptors.c")).args([case, &free.to_string()]);
    job
}

#[test]
fn all_to_all_and_all_to_one_keep_order_and_leave_the_program_its_files() {
    for case in ["all_to_all", "all_to_one"] {
        assert_eq!(run(&mut limited(RANKS, case, ALL)).success(), "ok\n", "{case}");
    }
}

#[test]
fn the_program_may_hold_nearly_all_descriptors() {
    for (case, free) in [("all_to_all", 4), ("all_to_one", 2)] {
        assert_eq!(run(&mut limited(RANKS, case, free)).success(), "ok\n", "{case}");
    }
}

#[test]
fn ranks_that_compute_let_their_connections_be_closed() {
    let done = Path::new(SCRATCH).join("descriptors-done");
    let _ = fs::remove_dir(&done);
    assert_eq!(run(limited(RANKS, "computing", ALL).arg(done)).success(), "ok\n");
}

#[test]
fn a_rank_with_no_descriptor_at_all_names_the_remedy() {
    let outcome = run(limited(2, "all_to_all", 0).env("MPI_LITE_TIMEOUT", "2"));
    assert_ne!(outcome.status, Some(0));
    for words in ["needs two file descriptors", "Raise `ulimit -n`"] {
        assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
    }
}
