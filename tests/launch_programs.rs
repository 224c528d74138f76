//! `mpi-lite run`: finding a program, and refusing one that cannot run or cannot join the job.

mod support;

use support::shell::{assert_fails, shell, sorted};
use support::{Outcome, peer_home, skipped_without};

#[test]
fn the_search_path_comes_before_path() {
    let script = r#"mkdir a b sub; for name in a/uname b/uname b/solver; do
            printf '#!/bin/sh\necho %s\n' $name >$name; chmod +x $name; done
        mpi-lite run -l -wdir sub -path a:b uname : solver : ./solver : -path b uname : echo plain"#;
    let expected = ["[0] a/uname", "[1] b/solver", "[2] b/solver", "[3] b/uname", "[4] plain"];
    assert_eq!(sorted(&shell(script).success()), expected);
}

#[test]
fn a_program_gets_the_name_that_a_shell_would_give_it() {
    let script = r#"ln -s "$(type -P sh)" nearby; mpi-lite run -l sh -c 'echo $0' : nearby -c 'echo $0'"#;
    assert_eq!(sorted(&shell(script).success()), ["[0] sh", "[1] ./nearby"]);
}

#[test]
fn a_missing_interpreter_or_loader_is_named() {
    for (setup, status, words) in [
        (
            "echo '#! /no/python -u' >bin/job",
            127,
            &[r#"its #! line names "/no/python", which does not exist"#][..],
        ),
        (r"printf '#!/bin/sh\r\ntrue\r\n' >bin/job", 127, &[r#""/bin/sh\r""#, "CRLF"]),
        ("echo '#!/etc/passwd' >bin/job", 126, &[r#""/etc/passwd", which is not an executable file"#]),
        (
            "echo \"#!$PWD/bin/inner\" >bin/job; echo '#!/no/sh' >bin/inner",
            127,
            &["inner\", whose", "/no/sh"],
        ),
        (
            "echo 'int main() {}' | cc -xc - -Wl,--dynamic-linker=/no/ld.so -o bin/job",
            127,
            &[r#"loader "/no/ld.so""#],
        ),
    ] {
        for start in
            ["mpi-lite run bin/job", "mpi-lite run -wdir bin job", "PATH=$PWD/bin:$PATH mpi-lite run job"]
        {
            assert_fails(&shell(&format!("mkdir bin; {setup}; chmod +x bin/*; {start}")), status, words);
        }
    }
    assert_fails(&shell("echo '#!/no/sh' >job; mpi-lite run ./job"), 126, &["./job: Permission denied"]);
    assert_fails(&shell("mkdir job; mpi-lite run ./job"), 126, &["./job: Is a directory"]);
}

#[test]
fn a_program_whose_mpi_cannot_join_is_refused_unless_it_runs_alone() {
    let job = |library: &str, text: &str, ranks: u32| {
        shell(&format!(
            r#"echo 'const char text[] = "{text}"; void MPI_Init(void) {{}}' |
                cc -xc - -shared -fPIC -Wl,-soname,{library} -o {library}
            echo 'void MPI_Init(void); int main() {{ MPI_Init(); }}' | cc -xc - -xnone {library} -Wl,-rpath,$PWD -o solver
            mpi-lite run -n {ranks} ./solver"#
        ))
    };
    assert_fails(&job("libmpi.so.40", "PMI_FD", 2), 1, &["./solver was built for Open MPI", "mpicc"]);
    assert_fails(&job("libmpi.so.12", "PMIX_RANK", 2), 1, &["an MPI without PMI-1 (libmpi.so.12)"]);
    job("libmpi.so.12", "PMI_FD", 2).success();
    job("libmpi.so.40", "", 1).success();
}

/// Runs `script` with `./hello` built for a peer, in a network namespace of its own.
fn with_peer(peer: &str, script: &str) -> Option<Outcome> {
    let tree = peer_home(peer);
    let is_root = shell("unshare --net true").status == Some(0);
    if skipped_without(peer, tree.exists()) || skipped_without("root", is_root) {
        return None;
    }
    Some(shell(&format!(
        r#"echo 'int main() {{ int size; MPI_Init(0, 0); MPI_Comm_size(MPI_COMM_WORLD, &size);
            printf("of %d\n", size); MPI_Finalize(); }}' |
            cc -xc - -include stdio.h -include mpi.h -I{tree}/include -L{tree}/lib -Wl,-rpath,{tree}/lib -lmpi -o hello
        unshare --net sh -c 'ip link set lo up; exec "$@"' - {script}"#,
        tree = tree.display()
    )))
}

#[test]
fn open_mpi_does_not_run_as_singletons_behind_a_wrapper() {
    let Some(outcome) = with_peer("openmpi", "env OMPI_MCA_pml=ob1 mpi-lite run -n 2 env ./hello") else {
        return;
    };
    assert!(outcome.status != Some(0) && outcome.stdout.is_empty(), "{outcome:?}");
    assert!(outcome.stderr.contains("it uses Open MPI: each rank would run alone"), "{outcome:?}");
}

#[test]
fn a_rank_may_start_a_program_of_open_mpi() {
    let Some(outcome) = with_peer("openmpi", "mpi-lite run -n 2 $PROGRAM child ./hello") else { return };
    assert_eq!(outcome.success(), "of 1\nof 1\n");
}

#[test]
fn a_program_of_mpich_runs_as_one_job() {
    let Some(outcome) = with_peer("mpich", "mpi-lite run -n 2 ./hello") else { return };
    assert_eq!(outcome.success(), "of 2\nof 2\n");
}
