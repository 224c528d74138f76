//! `mpi-lite doctor`: what a job would use and why, and what to do about anything that is wrong.

mod elf;
mod host;
mod job;
mod program;
mod text;

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use mpi_lite::transport::bootstrap::Launcher;
use serde::{Deserialize, Serialize};

use crate::{Status, VERSION, print};
pub use program::why_it_cannot_join;

const EXAMPLES: &str = "\
Examples:
  mpi-lite doctor                                    this host
  mpi-lite run -H node1,node2 mpi-lite doctor        each host, and the path between each pair
  srun -N 4 --mpi=pmi2 mpi-lite doctor               the same under Slurm
  mpi-lite doctor ./solver                           will this binary run on mpi-lite?

The status is 1 if a problem is found. Warnings leave it 0.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Read this binary or library, without running it, and say which MPI and which calls it needs
    program: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    /// Jobs fail until it is put right.
    Problem,
    /// Jobs may be slow, or not do what was meant.
    Warning,
}

/// Something that is wrong, and what to do about it.
#[derive(Serialize, Deserialize)]
struct Finding {
    level: Level,
    message: String,
    /// Where it holds; empty if it is not about a host.
    hosts: Vec<String>,
}

impl Level {
    fn finding(self, message: impl Into<String>) -> Finding {
        Finding { level: self, message: message.into(), hosts: Vec::new() }
    }
}

/// The state of one host, or of a job's hosts.
#[derive(Serialize)]
struct Checkup {
    version: &'static str,
    build: &'static str,
    launcher: String,
    hosts: Vec<host::Host>,
    paths: Vec<job::Path>,
    findings: Vec<Finding>,
}

impl Checkup {
    /// Takes over the hosts' findings, and tells each once.
    fn new(launcher: String, mut hosts: Vec<host::Host>) -> Self {
        let mut findings = Vec::<Finding>::new();
        for host in &mut hosts {
            for finding in host.findings.drain(..) {
                match findings.iter_mut().find(|known| known.message == finding.message) {
                    Some(known) => known.hosts.push(host.name.clone()),
                    None => findings.push(Finding { hosts: vec![host.name.clone()], ..finding }),
                }
            }
        }
        let build = concat!(env!("STAMPED_PROFILE"), ", ", env!("STAMPED_TARGET"));
        Self { version: VERSION, build, launcher, hosts, paths: Vec::new(), findings }
    }
}

pub fn main(options: Options) -> Status {
    let launcher = Launcher::detect();
    if let Some(program) = &options.program {
        if let Ok(Launcher::Pmi { rank: 1.., .. } | Launcher::Pmix { rank: 1.. }) = launcher {
            return Ok(ExitCode::SUCCESS);
        }
        let program = program::examine(program)?;
        return conclude(&options, &program, &text::program(&program), &program.findings);
    }

    let launcher = launcher?;
    let (name, (host, settings)) = (describe(&launcher), host::survey()?);
    if launcher == Launcher::None {
        let checkup = Checkup::new(name, vec![host]);
        return conclude(&options, &checkup, &text::hosts(&checkup), &checkup.findings);
    }
    // The hosts are shown first, since a path that fails ends the job.
    let show_hosts = |checkup: &Checkup| if options.json { Ok(()) } else { print(&text::hosts(checkup)) };
    match job::check(name, host, settings, show_hosts)? {
        Some(checkup) => conclude(&options, &checkup, &text::paths(&checkup.paths), &checkup.findings),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn conclude(options: &Options, report: &impl Serialize, text: &str, findings: &[Finding]) -> Status {
    print(&match options.json {
        true => serde_json::to_string_pretty(report)? + "\n",
        false => format!("{text}\n{}", text::findings(findings)),
    })?;
    Ok(u8::from(findings.iter().any(|finding| finding.level == Level::Problem)).into())
}

fn describe(launcher: &Launcher) -> String {
    let is_set = |name| env::var_os(name).is_some();
    match launcher {
        Launcher::None if is_set("SLURM_JOB_ID") => "none, inside a Slurm allocation",
        Launcher::None if is_set("LSB_JOBID") => "none, inside an LSF allocation",
        Launcher::None => "none",
        Launcher::Pmi { .. } if is_set("MPI_LITE_RANK") => "mpi-lite run (PMI-1)",
        Launcher::Pmi { .. } => "PMI-1, as from srun --mpi=pmi2 or Hydra",
        Launcher::Pmix { .. } => "PMIx, as from srun --mpi=pmix or prterun",
    }
    .to_owned()
}

/// What a shell would run for `name`.
fn on_path(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    let runs =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name.as_ref())).find(runs)
}

/// A file of the tree that `make install` put this command in.
fn installed(file: &str) -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    command.parent().and_then(Path::parent).map(|tree| tree.join(file)).filter(|file| file.exists())
}
