//! What the RDMA tests on the host and in the guest share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Once};
use std::{env, fs};

use mpi_lite::transport::bootstrap::{self, Settings};
use mpi_lite::transport::{Job, Router, conformance};

use crate::support::{Outcome, ROOT, SCRATCH, command, lock, prefix, prefix_path, profile, run};

/// Shorter than the absences in `traffic.c`.
pub const SHORT_TIMEOUT: (&str, &str) = ("MPI_LITE_TIMEOUT", "3");

/// The programs in `tests/c` that exercise a transport, and their ranks.
pub const C_TESTS: [(&str, usize); 6] =
    [("every_byte", 2), ("order", 3), ("truncation", 2), ("requests", 2), ("threads", 3), ("windows", 2)];

/// Where [`build_programs`] puts one.
pub fn built(name: &str) -> PathBuf {
    Path::new(SCRATCH).join(format!("rdma-{}-{name}", profile()))
}

/// The command that [`build_programs`] installs.
pub fn mpi_lite() -> PathBuf {
    prefix_path().join("bin/mpi-lite")
}

pub fn traffic() -> PathBuf {
    built("traffic")
}

pub fn build_programs() {
    static BUILT: Once = Once::new();
    let build = |compiler: &Path, folder: &str, name: &str, flags: &[&str]| {
        // Renamed into place, since another test may be running the last build.
        let (fresh, source) = (built(name).with_extension("new"), format!("{ROOT}/tests/{folder}/{name}.c"));
        run(command(compiler).args([&source, "-O2", "-Wall", "-pthread"]).args(flags).arg("-o").arg(&fresh))
            .success();
        fs::rename(fresh, built(name)).unwrap();
    };
    BUILT.call_once(|| {
        let (mpicc, _turn) = (prefix().join("bin/mpicc"), lock("rdma"));
        for (name, _) in C_TESTS {
            // A truncated message must stay long enough for a put.
            build(&mpicc, "c", name, &[if name == "truncation" { "-DSHRINK=3" } else { "-DSHRINK=16" }]);
        }
        build(&mpicc, "c", "overlap", &["-DSHRINK=8"]);
        build(&mpicc, "rdma", "traffic", &[]);
        build(Path::new("cc"), "rdma", "faults", &["-shared", "-fPIC"]);
    });
}

/// `mpi-lite run -n RANKS`, behind `wrapper` if that is not empty, with the paths taken on standard error.
pub fn launch(wrapper: &[&str], ranks: usize) -> Command {
    let mut job = command("env");
    job.args(wrapper).arg(mpi_lite()).args(["run", "-n", &ranks.to_string()]).env("MPI_LITE_LOG", "info");
    job
}

/// `traffic.c` on ranks that cannot share memory, with the faults that the environment names.
pub fn apart(job: &mut Command) -> &mut Command {
    job.arg("env").arg(format!("LD_PRELOAD={}", built("faults").display())).arg(traffic())
}

/// The lines of standard error that a user who asked for no log would see.
pub fn complaints(outcome: &Outcome) -> Vec<&str> {
    outcome.stderr.lines().filter(|line| !line.starts_with("mpi-lite: info:")).collect()
}

/// Asserts a working job in which every path holds `path`, and gives its complaints.
#[track_caller]
pub fn works_by(path: &str, job: &mut Command) -> Vec<String> {
    let outcome = run(job);
    let paths: Vec<_> = outcome.stderr.lines().filter(|line| line.contains(" reaches ")).collect();
    let as_expected = paths.len() >= 2 && paths.iter().all(|line| line.contains(path));
    assert!(outcome.status == Some(0) && as_expected, "{job:?}\n{}\n{}", outcome.stdout, outcome.stderr);
    complaints(&outcome).into_iter().map(String::from).collect()
}

#[track_caller]
pub fn works_quietly_by(path: &str, job: &mut Command) {
    assert_eq!(works_by(path, job), [""; 0]);
}

/// Asserts a working job over TCP, with one line that holds `words`.
#[track_caller]
pub fn falls_back(words: &str, job: &mut Command) {
    let lines = works_by(" by tcp", job);
    assert!(lines.len() == 1 && lines[0].contains("falling back") && lines[0].contains(words), "{lines:?}");
}

/// Asserts a failed job in which just one line holds all of `words`.
#[track_caller]
pub fn fails_with(words: &[&str], job: &mut Command) {
    let outcome = run(job);
    let telling =
        complaints(&outcome).into_iter().filter(|line| words.iter().all(|word| line.contains(word)));
    assert!(
        ![Some(0), Some(124)].contains(&outcome.status) && telling.count() == 1,
        "{job:?}\n{}",
        outcome.stderr
    );
}

/// Runs the conformance suite, the C tests and a benchmark that checks its bytes, in jobs made by `launch`.
pub fn carries_everything(path: &str, launch: impl Fn(usize) -> Command) {
    carries_all_but(&[], path, launch);
}

/// The same, without some of the C tests.
pub fn carries_all_but(left_out: &[&str], path: &str, launch: impl Fn(usize) -> Command) {
    let test = ["--ignored", "--exact", "common::one_rank_of_the_conformance_suite", "--nocapture"];
    works_quietly_by(path, launch(3).arg(env::current_exe().unwrap()).args(test).envs([SHORT_TIMEOUT]));
    for (name, ranks) in C_TESTS.into_iter().filter(|(name, _)| !left_out.contains(name)) {
        works_quietly_by(path, launch(ranks).arg(built(name)));
    }
    works_quietly_by(path, launch(2).arg(traffic()));
    works_quietly_by(
        path,
        launch(2).arg(mpi_lite()).args("bench bw --validate -m 512K:512K -i 1 -x 0".split(' ')),
    );
}

/// A long transfer ends, first contact included, while one side or both make no call.
pub fn progresses_without_calls(path: &str, launch: impl Fn(usize) -> Command) {
    for case in ["sender_computes", "receiver_computes", "both_compute", "burst"] {
        overlaps(case, path, &mut launch(3));
    }
}

/// One case of `overlap.c`, on three ranks.
pub fn overlaps(case: &str, path: &str, job: &mut Command) {
    let flags = run(command("mktemp").arg("-d")).success();
    works_quietly_by(path, job.arg(built("overlap")).arg(case).arg(flags.trim()));
    fs::remove_dir_all(flags.trim()).unwrap();
}

#[test]
#[ignore = "other tests start it as the ranks of a job"]
fn one_rank_of_the_conformance_suite() {
    let settings = Settings::from_env().unwrap();
    let name = settings.transports.as_ref().expect("MPI_LITE_TRANSPORT is set")[0].name();
    let bootstrap = bootstrap::join(&settings).unwrap();
    let job = Job::join(&*bootstrap, settings).unwrap();
    conformance::check(Router::open(&job, Arc::clone(&bootstrap)).unwrap(), &*bootstrap, name);
    bootstrap.finalize().unwrap();
}

/// A peer that computes or is stopped for longer than the timeout is waited for; a killed one is not.
pub fn tells_absence_from_death(path: &str, launch: impl Fn() -> Command + Sync) {
    std::thread::scope(|scope| {
        for mishap in ["late", "stopped", "stopped-at-first-contact"] {
            let mut job = launch();
            scope.spawn(move || works_quietly_by(path, job.arg(traffic()).arg(mishap).envs([SHORT_TIMEOUT])));
        }
        // With TCP to fall back on, both ends must still take the fabric.
        let mut job = launch();
        let named =
            job.get_envs().find(|(name, _)| *name == "MPI_LITE_TRANSPORT").and_then(|(_, value)| value);
        let both = format!("{},tcp", named.unwrap().display());
        job.env("MPI_LITE_TRANSPORT", both).envs([SHORT_TIMEOUT]);
        works_quietly_by(path, job.arg(traffic()).arg("stopped-in-handshake"));
    });
    // The shell outlives its rank, so the launcher sees nothing, and only the transport can tell.
    let mut job = launch();
    job.args(["sh", "-c", r#""$0" killed; [ "$MPI_LITE_RANK" = 0 ] || exec sleep 600"#]).arg(traffic());
    fails_with(&["rank 0", "has ended"], job.envs([SHORT_TIMEOUT]));
}
