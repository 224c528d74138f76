//! One-sided calls through the C ABI, on real processes. `tests/rdma*.rs` run the same program on verbs and libfabric.

mod support;
#[path = "support/two_hosts.rs"]
#[allow(dead_code)]
mod two_hosts;

use support::{build_c, job, run};

#[test]
fn windows_over_shared_memory_and_tcp() {
    let program = build_c("tests/c/windows.c");
    for (ranks, transport) in [(1, "shm"), (2, "shm"), (3, "shm"), (2, "tcp"), (3, "tcp")] {
        assert_eq!(run(&mut job(ranks, transport, &program)).success(), "ok\n");
    }
}

/// Each target then has origins that map its memory and origins that send frames.
#[test]
fn windows_on_two_hosts() {
    if !two_hosts::skipped() {
        let script = format!("job 2 '{}'", build_c("tests/c/windows.c").display());
        assert_eq!(two_hosts::script("none", &script).success(), "ok\n");
    }
}
