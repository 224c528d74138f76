//! Collectives, groups, communicators and topologies through the C ABI, on real processes.

mod support;

use support::shell::{cluster, lacks_cluster};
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
    if lacks_cluster() {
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

/// Only the last rank differs. `placement` gives the launcher's arguments for a job of 4 ranks.
fn disagreements(placement: &str) -> String {
    let cases = [
        ("operation", "the operation of MPI_Allreduce", ["MPI_SUM", "MPI_MAX"]),
        ("long_operation", "the operation of MPI_Allreduce", ["MPI_SUM", "MPI_MAX"]),
        ("started", "the operation of MPI_Reduce", ["MPI_SUM", "MPI_MAX"]),
        ("type", "the datatype of MPI_Allreduce", ["MPI_INT", "MPI_FLOAT"]),
        ("sent_type", "the datatype of MPI_Bcast", ["MPI_INT", "MPI_FLOAT"]),
        ("length", "the length of MPI_Bcast", ["40 bytes", "80 bytes"]),
        ("long_length", "the length of MPI_Bcast", ["2097152 bytes", "1048576 bytes"]),
        ("root", "the root of MPI_Bcast", ["root 0", "root 3"]),
        ("call", "called MPI_Bcast", ["called MPI_Gather", "where"]),
    ];
    let run = format!("mpi-lite run {placement} '{}'", build_c("tests/c/disagreement.c").display());
    let check = |(case, subject, [one, other]): (&str, &str, [&str; 2])| {
        let line = format!("grep -F '{subject}' | grep -F 'rank 3' | grep -F '{one}' | grep -qF '{other}'");
        format!(
            "if said=$({run} {case} 2>&1) || ! echo \"$said\" | {line}; then echo \"{case}: $said\"; fi\n"
        )
    };
    cases.map(check).concat() + &format!("{run} legal")
}

#[test]
fn ranks_that_disagree_get_an_error_on_one_host_and_on_two() {
    if !lacks_cluster() {
        for placement in ["-n 4", "--launcher-exec on --host node1:2,node2:2"] {
            assert_eq!(cluster(&[], &disagreements(placement)).success(), "ok\n", "{placement}");
        }
    }
}
