//! Datatypes and reduction operations through the C ABI.

mod support;

use support::assert_passes;

const JOBS: &[(usize, &str)] = &[(1, "shm"), (3, "shm"), (2, "tcp")];

#[test]
fn datatype_calls() {
    assert_passes("tests/c/datatypes.c", JOBS);
}

#[test]
fn operations_agree_with_c() {
    assert_passes("tests/c/operations.c", JOBS);
}
