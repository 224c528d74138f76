//! Jobs that are killed at a random moment fail, and healthy ones succeed. Neither hang or leave anything.
//!
//! `CHAOS=full` runs 500 and 1,000 jobs. A failure prints its seed, and `CHAOS=17` runs just that one.

mod support;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use support::{MPI_LITE, SCRATCH, build_c, command, run, skipped_without};

/// Only a hang takes this long, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);
/// Delays are spread evenly over the powers of two up to this many microseconds, to suit any machine.
const LONGEST_DELAY_BITS: u32 = 14;

fn seeds(full: u64) -> Range<u64> {
    match env::var("CHAOS").as_deref() {
        Err(_) => 0..40,
        Ok("full") => 0..full,
        Ok(seed) => seed.parse().map(|seed| seed..seed + 1).expect("CHAOS is `full` or a seed"),
    }
}

/// Where a test's jobs run. Nothing else does, so whatever is found there afterwards was left by them.
struct Arena {
    program: PathBuf,
    /// The jobs' working, home and temporary directory. As a variable, it also marks their processes.
    home: PathBuf,
    output: PathBuf,
}

impl Arena {
    /// Gives this thread and its children shared memory of their own.
    fn new(name: &str) -> Option<Self> {
        // SAFETY: these flags leave the table of descriptors shared.
        let isolated = unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWIPC) }.is_ok();
        if skipped_without("root, for namespaces", isolated) {
            return None;
        }
        run(command("mount").args(["--make-rprivate", "/"])).success();
        run(command("mount").args(["-t", "tmpfs", "chaos", "/dev/shm"])).success();
        let home = Path::new(SCRATCH).join(format!("chaos-{name}-{}", process::id()));
        fs::create_dir(&home).unwrap();
        Some(Self { program: build_c("tests/c/chaos.c"), output: home.with_extension("out"), home })
    }

    fn start(&self, seed: u64, ranks: u32, arguments: &[&str]) -> Child {
        let (output, mut job) = (File::create(&self.output).unwrap(), Command::new(MPI_LITE));
        job.args(["run", "-n", &ranks.to_string()]).arg(&self.program).args(arguments);
        job.env("MPI_LITE_TRANSPORT", ["shm", "tcp"][seed as usize % 2]);
        job.current_dir(&self.home)
            .envs(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, &self.home)));
        job.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap()
    }

    /// The launcher's status and output, once all of the job is gone.
    fn finish(&self, seed: u64, mut launcher: Child) -> (ExitStatus, String) {
        let ended = eventually(|| launcher.try_wait().unwrap().is_some());
        launcher.kill().unwrap();
        let (status, output) = (launcher.wait().unwrap(), fs::read_to_string(&self.output).unwrap());
        assert!(ended, "CHAOS={seed} hangs:\n{output}");
        // A launcher that was killed cannot wait for its ranks.
        if status.code().is_none() {
            eventually(|| self.processes().is_empty());
        }
        let files = [&self.home, Path::new("/dev/shm")].map(|place| fs::read_dir(place).unwrap());
        let files = files.into_iter().flatten().map(|file| file.unwrap().path());
        let left: Vec<_> = self.processes().into_iter().chain(files).collect();
        let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap().lines().skip(1).count();
        assert!(left.is_empty() && segments == 0, "CHAOS={seed} left {left:?} and {segments} segments");
        (status, output)
    }

    fn processes(&self) -> Vec<PathBuf> {
        let mark = format!("TMPDIR={}", self.home.display());
        let is_marked = |process: &PathBuf| {
            let environment = fs::read(process.join("environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
        };
        fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(is_marked).collect()
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let _ = (fs::remove_dir(&self.home), fs::remove_file(&self.output));
    }
}

fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}

#[test]
fn a_job_that_is_killed_at_any_moment_fails_and_leaves_nothing() {
    let Some(arena) = Arena::new("killed") else { return };
    let (log, mut hits) = (arena.home.with_extension("log"), BTreeMap::new());
    for seed in seeds(500) {
        let mut random = Rng::with_seed(seed);
        let (ranks, bits) = (random.u32(2..=5), random.u32(..=LONGEST_DELAY_BITS));
        let (rank, delay) = (random.u32(..ranks), random.u64(..1 << bits));
        let signal = random.choice([Signal::KILL, Signal::KILL, Signal::TERM]).unwrap();
        let target = random.choice(["self", "launcher"]).unwrap();
        // No rank enters the last of these: the launcher is still starting them, and the signal comes from here.
        let phases = ["start-up", "work", "finalize", "launch"];
        let phase = phases[random.usize(..if target == "self" { 3 } else { 4 })];

        let [rank, micros, number] = [rank.into(), delay, signal.as_raw() as u64].map(|n| n.to_string());
        let launcher =
            arena.start(seed, ranks, &[&rank, phase, &micros, &number, target, log.to_str().unwrap()]);
        if phase == "launch" {
            fs::write(&log, phase).unwrap();
            thread::sleep(Duration::from_micros(delay));
            kill_process(Pid::from_child(&launcher), signal).unwrap();
        }
        let (status, output) = arena.finish(seed, launcher);
        assert!(!status.success(), "CHAOS={seed} succeeded:\n{output}");
        assert!(status.code().is_none() || output.contains("mpi-lite: "), "CHAOS={seed} failed in silence");

        let hit =
            fs::read_to_string(&log).unwrap_or_else(|_| panic!("CHAOS={seed} failed by itself:\n{output}"));
        fs::remove_file(&log).unwrap();
        let victim = if target == "self" { "a rank" } else { target };
        *hits.entry(format!("{victim} in {hit}, {status}")).or_insert(0) += 1;
    }
    println!("{hits:#?}");
}

#[test]
fn healthy_jobs_all_succeed_and_leave_nothing() {
    let Some(arena) = Arena::new("healthy") else { return };
    for seed in seeds(1000) {
        let (status, output) = arena.finish(seed, arena.start(seed, Rng::with_seed(seed).u32(1..=6), &[]));
        assert!(status.success() && output == "ok\n", "CHAOS={seed} ended with {status}:\n{output}");
    }
    println!("{} healthy jobs", seeds(1000).count());
}
