//! Eager credits, and transfers that `MPI_Finalize` must end. The programs are in `tests/c/flow_control.c`.

mod support;

use std::path::PathBuf;

use mpi_lite::deadlock::STATUS;
use support::shell::assert_fails;
use support::{build_c, job, run};

fn program() -> PathBuf {
    build_c("tests/c/flow_control.c")
}

fn finishes(case: &str, ranks: usize, count: usize) {
    for transport in ["shm", "tcp"] {
        let outcome = run(job(ranks, transport, program()).args([case, &count.to_string()]));
        assert_eq!(outcome.success(), "ok\n", "{case} over {transport}");
    }
}

#[test]
fn a_receiver_that_waits_for_the_last_message_gets_it() {
    finishes("blocked", 2, 100_000);
    finishes("blocked_for_any", 3, 30_000);
}

#[test]
fn a_receiver_that_polls_or_is_never_idle_gives_credit_too() {
    finishes("polling", 2, 30_000);
    finishes("never_idle", 3, 30_000);
}

#[test]
fn all_ranks_may_send_before_any_receives() {
    finishes("in_a_ring", 3, 30_000);
    finishes("in_a_ring", 2, 100_000);
    finishes("to_itself", 1, 100_000);
}

#[test]
fn hundreds_of_ranks_may_send_before_a_barrier() {
    assert_eq!(run(job(256, "shm", program()).args(["before_a_barrier", "1200"])).success(), "ok\n");
}

#[test]
fn a_slow_receiver_is_not_flooded_and_takes_its_credit_back() {
    finishes("slow_receiver", 2, 200_000);
}

#[test]
fn the_limit_of_memory_is_reported_with_the_sender_and_the_remedy() {
    let limited = format!("ulimit -d 100000; exec {} blocked 2000000000", program().display());
    let outcome = run(job(2, "shm", "sh").args(["-c", &limited]));
    let words = ["Likely cause: rank 0 is out of memory", "MiB of them from rank 1", "Receive them sooner"];
    assert_fails(&outcome, STATUS, &words);
    assert_eq!(outcome.stderr.matches("Likely cause").count(), 1, "{}", outcome.stderr);
}

#[test]
fn transfers_whose_requests_were_freed_arrive_whole() {
    for (ranks, bytes) in [(1, 1 << 20), (3, 100), (7, 8 << 20)] {
        finishes("freed_requests", ranks, bytes);
    }
}
