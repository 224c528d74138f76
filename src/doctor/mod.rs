//! `mpi-lite doctor`: what a job would use and why, and what to do about anything that is wrong.

mod advice;
mod checkup;
mod elf;
mod exercise;
mod finding;
mod host;
mod job;
mod locate;
mod paths;
mod program;
mod text;

use std::collections::HashSet;
use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use mpi_lite::transport::Job;
use mpi_lite::transport::bootstrap::{Launcher, in_process};
use mpi_lite_launcher::Scheduler;
use serde::Serialize;

use crate::output::{Status, print};
use checkup::Checkup;
use finding::{Finding, Level};
pub use locate::{REDIRECTOR, installed};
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

pub fn main(options: Options) -> Status {
    let launcher = Launcher::detect();
    if let Some(program) = &options.program {
        if let Ok(Launcher::Pmi { rank: 1.., .. } | Launcher::Pmix { rank: 1.. }) = launcher {
            return Ok(ExitCode::SUCCESS);
        }
        let program = advice::examine(program)?;
        return conclude(&options, &program, &text::program(&program), &program.findings);
    }

    let launcher = launcher?;
    let (name, (mut host, settings)) = (describe(&launcher), host::survey()?);
    if launcher == Launcher::None {
        host.try_out(&Job::join(&*in_process(1)[0], settings)?)?;
        host.find_other_mpis();
        let mut checkup = Checkup::new(name, vec![host]);
        add_scheduler(&mut checkup);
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

/// Adds what `mpi-lite run` would make of the scheduler's variables.
fn add_scheduler(checkup: &mut Checkup) {
    match Scheduler::detect() {
        Ok(Scheduler::None) => {}
        Ok(Scheduler::Granted(granted)) => {
            let hosts = granted.hosts.iter().map(|host| &host.name).collect::<HashSet<_>>().len();
            let slots: u64 = granted.hosts.iter().map(|host| u64::from(host.slots)).sum();
            checkup.launcher +=
                &format!(", inside an allocation of {} (hosts: {hosts}, slots: {slots})", granted.scheduler);
        }
        Ok(Scheduler::Unread(advice)) => checkup.findings.push(Level::Warning.finding(advice)),
        Err(error) => checkup
            .findings
            .push(Level::Problem.finding(format!("{error}. `mpi-lite run` starts no job with it."))),
    }
}

fn describe(launcher: &Launcher) -> String {
    let is_set = |name| env::var_os(name).is_some();
    match launcher {
        Launcher::None => "none",
        Launcher::Pmi { .. } if is_set("MPI_LITE_RANK") => "mpi-lite run (PMI-1)",
        Launcher::Pmi { .. } => "PMI-1, as from srun --mpi=pmi2 or Hydra",
        Launcher::Pmix { .. } => "PMIx, as from srun --mpi=pmix or prterun",
    }
    .to_owned()
}
