//! Collectives, groups, communicators and topologies through the C ABI, on real processes.

mod support;

use support::{build_c, job, run};

fn passes(source: &str, transport: &str, sizes: &[usize]) {
    let program = build_c(source);
    for &ranks in sizes {
        run(&mut job(ranks, transport, &program)).success();
    }
}

#[test]
fn collectives_over_shared_memory() {
    passes("tests/c/collectives.c", "shm", &[1, 2, 5, 17]);
}

#[test]
fn collectives_over_tcp() {
    passes("tests/c/collectives.c", "tcp", &[2, 5]);
}

#[test]
fn communicators_over_shared_memory() {
    passes("tests/c/communicators.c", "shm", &[1, 2, 6, 11]);
}

#[test]
fn communicators_over_tcp() {
    passes("tests/c/communicators.c", "tcp", &[5]);
}
