//! Datatypes and reduction operations through the C ABI.

mod support;

use support::{build_c, job, run};

fn passes(source: &str) {
    let program = build_c(source);
    for (ranks, transport) in [(1, "shm"), (3, "shm"), (2, "tcp")] {
        assert_eq!(run(&mut job(ranks, transport, &program)).success(), "ok\n");
    }
}

#[test]
fn datatype_calls() {
    passes("tests/c/datatypes.c");
}

#[test]
fn operations_agree_with_c() {
    passes("tests/c/operations.c");
}
