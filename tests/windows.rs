//! One-sided calls through the C ABI, on real processes. `tests/rdma*.rs` run the same program on verbs and libfabric.

mod support;

use support::shell::lacks_cluster;
use support::{assert_passes, build_c, two_hosts};

#[test]
fn windows_over_shared_memory_and_tcp() {
    assert_passes("tests/c/windows.c", &[(1, "shm"), (2, "shm"), (3, "shm"), (2, "tcp"), (3, "tcp")]);
}

/// Each target then has origins that map its memory and origins that send frames.
#[test]
fn windows_on_two_hosts() {
    if !lacks_cluster() {
        let script = format!("job 2 '{}'", build_c("tests/c/windows.c").display());
        assert_eq!(two_hosts::script("none", &script).success(), "ok\n");
    }
}
