//! Progress while the program computes. The programs are in `tests/c/overlap.c`, and each makes first contact.

mod support;

use std::fs;
use std::path::Path;

use support::{SCRATCH, build_c, job, run};

fn finishes_over(transport: &str, case: &str) {
    let folder = Path::new(SCRATCH).join(format!("overlap-{case}-{transport}"));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder).unwrap();
    let outcome = run(job(5, transport, build_c("tests/c/overlap.c")).arg(case).arg(&folder));
    assert_eq!(outcome.success(), "ok\n", "{case} over {transport}");
}

fn finish(cases: &[&str]) {
    cases
        .iter()
        .for_each(|case| ["shm", "tcp"].into_iter().for_each(|transport| finishes_over(transport, case)));
}

#[test]
fn a_transfer_ends_while_either_side_computes() {
    finish(&["sender_computes", "receiver_computes", "late_receiver_computes", "both_compute", "burst"]);
}

#[test]
fn a_collective_ends_while_all_ranks_but_one_compute() {
    finish(&["collective"]);
}

#[test]
fn the_progress_thread_runs_callbacks_only_under_thread_multiple() {
    finish(&["threads_callback", "callback_stays_on_its_thread"]);
}

#[test]
fn a_rank_with_no_pending_work_has_no_thread() {
    finishes_over("shm", "blocking_calls_need_no_thread");
}
