//! What the tests with real processes share: an installed tree, C programs, and running with a deadline.
#![allow(dead_code)] // Each test binary uses its own part.

pub mod shell;
pub mod two_hosts;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::{env, thread};

/// The checkout.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The `mpi-lite` command.
pub const MPI_LITE: &str = env!("CARGO_BIN_EXE_mpi-lite");
/// Where tests keep what they build.
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
/// Only a hang takes this long, even on a loaded machine.
const DEADLINE_SECONDS: &str = "600";

/// What a finished command left.
#[derive(Debug)]
pub struct Outcome {
    /// The exit status; `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    /// Without the launcher's remarks on ranks that are slow to start, which load can cause in any job.
    pub stderr: String,
}

impl Outcome {
    /// Asserts success, and gives the standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// A command that is ended if it hangs.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["-k", "5", DEADLINE_SECONDS]).arg(program.as_ref()).stdin(Stdio::null());
    command
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let stderr = text(&output.stderr)
        .split_inclusive('\n')
        .filter(|line| !line.contains(". Still missing: "))
        .collect();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr }
}

/// `mpi-lite run -n RANKS PROGRAM`, over `transport` alone.
pub fn job(ranks: usize, transport: &str, program: impl AsRef<Path>) -> Command {
    let mut job = command(MPI_LITE);
    job.args(["run", "-n", &ranks.to_string()]).arg(program.as_ref()).env("MPI_LITE_TRANSPORT", transport);
    job
}

/// Runs the cases side by side, since they mostly wait.
pub fn each(cases: &[&str], check: impl Fn(&str) + Sync) {
    thread::scope(|scope| cases.iter().for_each(|case| _ = scope.spawn(|| check(case))));
}

/// The profile that the product is built in: that of the tests, unless `RELEASE` is set.
pub fn profile() -> &'static str {
    if cfg!(debug_assertions) && env::var_os("RELEASE").is_none() { "dev" } else { "release" }
}

/// Where [`prefix`] installs.
pub fn prefix_path() -> PathBuf {
    Path::new(SCRATCH).join(format!("prefix-{}", profile()))
}

/// A tree made by `make install`.
pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        let (profile, prefix) = (profile(), prefix_path());
        let _turn = lock("prefix");
        let settings = [format!("PREFIX={}", prefix.display()), format!("PROFILE={profile}")];
        run(Command::new("make").args(["-C", ROOT, "install"]).args(settings)).success();
        prefix
    })
}

/// Builds a C or C++ file, given relative to the checkout, with the installed `mpicc` or `mpicxx`.
/// A test binary builds each file once.
pub fn build_c(source: &str) -> PathBuf {
    static BUILT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let name = source.trim_end_matches(".cpp").trim_end_matches(".c").replace('/', "-");
    let compiler = if source.ends_with(".cpp") { "bin/mpicxx" } else { "bin/mpicc" };
    let (program, mpicc) = (Path::new(SCRATCH).join(&name), prefix().join(compiler));
    let _turn = lock(&name);
    if BUILT.lock().unwrap().contains(&program) {
        return program;
    }
    // Renamed into place, since another test may be running the last build.
    let fresh = program.with_extension("new");
    let flags = ["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-lm", "-o"];
    run(command(mpicc).arg(Path::new(ROOT).join(source)).args(flags).arg(&fresh)).success();
    fs::rename(fresh, &program).unwrap();
    BUILT.lock().unwrap().insert(program.clone());
    program
}

/// Asserts that a program which checks itself prints "ok" in each job, given by its ranks and its transport.
#[track_caller]
pub fn assert_passes(source: &str, jobs: &[(usize, &str)]) {
    for &(ranks, transport) in jobs {
        assert_eq!(
            run(&mut job(ranks, transport, build_c(source))).success(),
            "ok\n",
            "{ranks} ranks over {transport}"
        );
    }
}

/// `FILE:LINE` of the comment `at: MARK` in a file of the checkout.
pub fn marked_line(source: &str, mark: &str) -> String {
    let (path, mark) = (Path::new(ROOT).join(source), format!(" at: {mark}"));
    let is_marked = |line: &str| line.trim_end_matches(" */").ends_with(&mark);
    format!(
        "{}:{}",
        path.display(),
        fs::read_to_string(&path).unwrap().lines().position(is_marked).unwrap() + 1
    )
}

/// Excludes other tests, in any process, that lock the same name.
pub fn lock(name: &str) -> File {
    let file = File::create(Path::new(SCRATCH).join(format!("{name}.lock"))).unwrap();
    file.lock().unwrap();
    file
}

/// Whether the test must be skipped because `need` is not `met`. In CI that is a failure.
#[must_use]
pub fn skipped_without(need: &str, met: bool) -> bool {
    if !met {
        let test = thread::current().name().unwrap_or_default().to_owned();
        assert!(env::var_os("CI").is_none(), "{test} needs {need}");
        // Not `eprintln!`, which the test harness would swallow.
        let _ = writeln!(io::stderr(), "SKIPPED {test}: needs {need}");
    }
    !met
}

/// Whether the test must be skipped because `program` is not installed.
#[must_use]
pub fn lacks(program: &str) -> bool {
    skipped_without(program, run(command(program).arg("--version")).status == Some(0))
}

/// Where `.ci/run` installs the MPI with `name`. It may be missing.
pub fn peer_home(name: &str) -> PathBuf {
    let cache =
        env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    cache.join("mpi-peers").join(name)
}

/// conda-forge's MPICH. Without it, the test is skipped.
pub fn mpich() -> Option<PathBuf> {
    let mpich = peer_home("mpich");
    (!skipped_without("conda-forge's mpich 5", mpich.join("include/mpi_abi.h").exists())).then_some(mpich)
}
