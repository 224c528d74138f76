//! Jobs under other launchers: both of Slurm's plugins, MPICH's Hydra and Open MPI's `prterun`.

mod support;

use std::env;

use mpi_lite_bootstrap::{MAX_VALUE, Settings};
use support::shell::{cluster, lacks_cluster_with, shell, sorted};
use support::{Outcome, peer_home, skipped_without};

/// What every launcher must do. `$START N` starts N ranks, and `$SELF` is this file's executable.
const CHECKS: &str = r#"
    $START 4 $PROGRAM | cut -c 1-6 | sort | xargs
    $START 2 $PROGRAM child $PROGRAM | cut -c 1-6 | xargs
    $START 4 "$SELF" --exact values_of_any_size_are_exchanged >/dev/null && echo exchanged
    $START 3 sh -c 'exec "$0" abort 7 >>out 2>>log' $PROGRAM >/dev/null; status=$?
    grep -o 'last words' out; grep -c 'rank 2 on .*MPI_Abort' log
    $START 2 sh -c 'export MPI_LITE_TIMEOUT=2; [ "${PMI_RANK:-$PMIX_RANK}" = 0 ] ||
        until grep -q "still in this step.*every rank to start" late; do sleep 0.02; done; exec "$0"' $PROGRAM 2>late | wc -l
    exit $status"#;

/// Alone, this checks the job of one rank. The tests below run it as a rank of each launcher.
#[test]
fn values_of_any_size_are_exchanged() {
    let job = mpi_lite_bootstrap::join(&Settings::default()).unwrap();
    let value = |rank: u32, len: usize| (0..len).map(|at| (at / 3) as u8 ^ rank as u8).collect::<Vec<_>>();
    for (key, len) in [("empty", 0), ("piece", 320), ("largest", MAX_VALUE)] {
        job.put(key, &value(job.rank(), len)).unwrap();
        job.barrier("exchanging values").unwrap();
        (0..job.size()).for_each(|rank| assert_eq!(job.get(rank, key).unwrap(), value(rank, len)));
    }
    assert!(job.put("oversized", &value(0, MAX_VALUE + 1)).is_err());
    job.barrier("finishing").unwrap();
    job.finalize().unwrap();
}

/// Runs the checks, and gives the status of the job that aborted with 7.
fn check(start: &str, run: impl FnOnce(&str) -> Outcome) -> i32 {
    let outcome = run(&format!("START='{start}' SELF='{}'{CHECKS}", env::current_exe().unwrap().display()));
    let expected = "0 of 4 1 of 4 2 of 4 3 of 4\n0 of 1 0 of 1\nexchanged\nlast words\n1\n2\n";
    assert_eq!(outcome.stdout, expected, "{}", outcome.stderr);
    outcome.status.unwrap()
}

fn peer(launcher: &str) -> Option<String> {
    let path = peer_home(launcher);
    let skipped = skipped_without(launcher, path.exists()) || lacks_cluster_with("sshd");
    (!skipped).then(|| path.display().to_string())
}

fn over_ssh(script: &str) -> Outcome {
    cluster(&["--ssh"], script)
}

#[test]
fn our_own_launcher_passes_values_too() {
    let me = env::current_exe().unwrap();
    shell(&format!("mpi-lite run -n 3 '{}' --exact values_of_any_size_are_exchanged", me.display()))
        .success();
}

#[test]
fn hydra_runs_a_job() {
    let Some(hydra) = peer("mpich/bin/mpiexec.hydra") else { return };
    assert_eq!(check(&format!("{hydra} -hosts node1,node2 -n"), over_ssh), 7);
}

#[test]
fn prterun_runs_a_job() {
    let Some(prterun) = peer("openmpi/bin/prterun") else { return };
    assert_eq!(
        check(&format!("{prterun} --allow-run-as-root -H node1:2,node2:2 --bind-to none -n"), over_ssh),
        7
    );
}

#[test]
fn srun_runs_a_job_with_pmi2() {
    if !lacks_cluster_with("slurmd") {
        // This plugin kills the step, and forgets the status.
        assert_ne!(check("srun -N2 --mpi=pmi2 -n", |script| cluster(&["--slurm"], script)), 0);
    }
}

#[test]
fn srun_runs_a_job_with_pmix() {
    if !lacks_cluster_with("slurmd") {
        assert_eq!(check("srun -N2 --mpi=pmix -n", |script| cluster(&["--slurm"], script)), 7);
    }
}

#[test]
fn hundreds_of_ranks_start_under_both_of_slurms_plugins() {
    if !lacks_cluster_with("slurmd") {
        let script = "for plugin in pmi2 pmix; do srun -N2 -n320 --mpi=$plugin $PROGRAM | grep -c 'of 320' || exit; done";
        assert_eq!(cluster(&["--slurm"], script).success(), "320\n320\n");
    }
}

#[test]
fn srun_without_a_plugin_names_the_fix_but_a_plain_shell_runs_alone() {
    if !lacks_cluster_with("slurmd") {
        let outcome = cluster(&["--slurm"], "salloc -Q -n4 $PROGRAM; srun -n4 --mpi=none $PROGRAM");
        assert_eq!(sorted(&outcome.stdout), ["0 of 1 on node1, program 0"]);
        assert!(outcome.status != Some(0) && outcome.stderr.contains("srun --mpi=pmi2"), "{outcome:?}");
    }
}
