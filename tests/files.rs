//! MPI-IO through the C ABI. The crate `mpi-lite-io` has the test against a model.

mod support;

use support::shell::{cluster, lacks_cluster_with, shell};
use support::{Outcome, ROOT, build_c, mpich};

/// Several writes fail on all ranks, and one line tells of the first.
fn assert_passed(outcome: Outcome) {
    let warnings =
        outcome.stderr.lines().filter(|line| line.starts_with("mpi-lite: a write to a file has failed"));
    let warnings = Vec::from_iter(warnings.map(|line| line.contains("/data\": Disk quota exceeded")));
    assert_eq!((outcome.success().as_str(), warnings), ("ok\n", vec![true]));
}

#[test]
fn file_calls_follow_the_rules() {
    let program = build_c("tests/c/files.c");
    for (ranks, transport) in [(3, "shm"), (2, "tcp")] {
        assert_passed(shell(&format!("MPI_LITE_TRANSPORT={transport} mpi-lite run -n {ranks} {program:?}")));
    }
}

#[test]
fn ranks_on_two_hosts_share_a_file() {
    if lacks_cluster_with("sshd") {
        return;
    }
    let script = format!("mpi-lite run --host node1:2,node2:2 -n 4 {:?}", build_c("tests/c/files.c"));
    assert_passed(cluster(&["--ssh"], &script));
}

#[test]
fn mpich_writes_the_same_files() {
    let Some(mpich) = mpich() else { return };
    let (program, source) = (build_c("tests/c/file_formats.c"), format!("{ROOT}/tests/c/file_formats.c"));
    let script = format!(
        r#"set -e; mkdir ours theirs; home={mpich:?}
        cc {source:?} -I"$home/include" -L"$home/lib" -Wl,-rpath,"$home/lib" -lmpi -o program
        (cd ours; mpi-lite run -n 4 {program:?})
        (cd theirs; unshare --net --map-root-user sh -c 'ip link set lo up; "$0" -host localhost -n 4 ../program' \
            "$home/bin/mpiexec")
        diff -r ours theirs; ls ours"#
    );
    assert_eq!(shell(&script).success(), "ok\nok\ndarray\nexternal32\nholes\nordered\nsubarray\n");
}
