//! Collectives, groups, communicators and topologies through the C ABI, on real processes.

mod support;

use support::shell::cluster;
use support::{build_c, job, run, skipped_without};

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

#[test]
fn topologies_over_both_transports() {
    passes("tests/c/topologies.c", "shm", &[1, 2, 6]);
    passes("tests/c/topologies.c", "tcp", &[4]);
}

#[test]
fn intercommunicators_over_both_transports() {
    passes("tests/c/intercommunicators.c", "shm", &[2, 7]);
    passes("tests/c/intercommunicators.c", "tcp", &[4]);
}

#[test]
fn persistent_collectives_over_both_transports() {
    passes("tests/c/persistent.c", "shm", &[1, 2, 5]);
    passes("tests/c/persistent.c", "tcp", &[3]);
}

#[test]
fn topologies_intercommunicators_and_persistent_collectives_on_two_uneven_hosts() {
    if skipped_without("root and network namespaces", support::shell::has_cluster("")) {
        return;
    }
    let jobs = ["topologies", "intercommunicators", "persistent"].map(|name| {
        let program = build_c(&format!("tests/c/{name}.c"));
        format!("mpi-lite run --launcher-exec on --host node1:6,node2:2 '{}'", program.display())
    });
    assert_eq!(
        cluster(&[], &jobs.join(" && ")).success(),
        "links between hosts: 3, reordered 2\nok\nok\nok\n"
    );
}
