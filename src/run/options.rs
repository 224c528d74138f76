//! The options of one program on the command line, and what they add to the job.

use std::collections::HashSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgAction, Parser, value_parser};
use mpi_lite_launcher::{
    self as launcher, BindTo, Error, Job, Level, MapBy, OutputFiles, Program, RankBy, Stdin,
};

use super::abi::Abi;
use super::spelling::split_assignment;
use crate::output::VERSION;

const EXAMPLES: &str = "\
Examples:
  mpi-lite run -n 4 ./solver input.dat               four ranks on this host
  mpi-lite run -H node1:8,node2:8 ./solver           eight on each of two hosts
  mpi-lite run ./solver                              in a scheduler's job: one for each slot
  mpi-lite run -n 1 ./manager : -n 7 ./worker        two programs in one job
  mpi-lite run --abi mpich -n 4 python solver.py     a program built for MPICH
  mpi-lite run --dry-run --map-by numa ./solver      see where the ranks would go
  mpi-lite run -n 4 --timeout 60 ./solver            see where a job is stuck
  mpi-lite run -n 4 --profile=run.html ./solver      see where its time goes

Every long option may also be written with one dash, as in -np.";

/// Start a job; mpiexec and mpirun do the same
#[derive(Parser)]
#[command(after_help = EXAMPLES)]
#[command(name = "mpi-lite", bin_name = "mpi-lite run", version = VERSION, args_override_self = true)]
#[command(override_usage = "mpi-lite run [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...")]
pub struct Options {
    /// How many ranks run this program [default: one for each slot]
    #[arg(short = 'n', short_alias = 'c', long = "np", alias = "n", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// The hosts, such as node1:4,node2:4
    #[arg(short = 'H', long, value_name = "LIST")]
    host: Vec<String>,
    /// The same, but a host that is listed again gets its ranks in the order of the list
    #[arg(long, alias = "hostlist", value_name = "LIST")]
    hosts: Vec<String>,
    /// A file with a line for each host: `node1 slots=4` or `node1:4`
    #[arg(short = 'f', long, visible_alias = "machinefile", value_name = "FILE")]
    hostfile: Option<PathBuf>,
    /// Ranks on each host
    #[arg(short = 'N', long, aliases = ["npernode", "perhost"], value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ppn: Option<u32>,
    /// Set a variable for all ranks; after a colon, for that program's
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    export: Vec<OsString>,
    /// Set a variable for all ranks
    #[arg(long, num_args = 2, allow_hyphen_values = true, value_names = ["NAME", "VALUE"])]
    genv: Vec<OsString>,
    /// Set a variable for this program's ranks
    #[arg(long, num_args = 2, allow_hyphen_values = true, value_names = ["NAME", "VALUE"])]
    env: Vec<OsString>,
    /// Run programs that were built for another MPI on mpi-lite; mpich also covers Intel MPI and MVAPICH
    #[arg(long, value_name = "ABI")]
    pub abi: Option<Abi>,
    /// Use only these network interfaces; the same as MPI_LITE_INTERFACES
    #[arg(long, value_name = "LIST")]
    iface: Option<OsString>,
    /// The working directory
    #[arg(long, alias = "wd", value_name = "DIRECTORY")]
    wdir: Option<PathBuf>,
    /// Look for the program in these directories, separated by colons, before PATH
    #[arg(long, value_name = "DIRECTORIES")]
    path: Option<OsString>,
    /// slot, node, hwthread, core, l3cache, numa, socket or ppr:N:socket; :PE=K gives each rank K cores
    #[arg(long, value_name = "POLICY")]
    map_by: Option<MapBy>,
    /// How to number the ranks once they are placed: slot, node, core, fill or span
    #[arg(long, value_name = "ORDER")]
    rank_by: Option<RankBy>,
    /// none, hwthread, core, l3cache, numa or socket [default: only if the job fills what a scheduler granted]
    #[arg(long, value_name = "PART")]
    bind_to: Option<BindTo>,
    /// Print each rank's CPUs, in the kernel's numbers
    #[arg(long, aliases = ["display-map", "print-rank-map"])]
    report_bindings: bool,
    /// Print where each rank would run, and start nothing
    #[arg(long, alias = "do-not-launch")]
    pub dry_run: bool,
    /// Begin each line of output with its rank
    #[arg(short = 'l', long, alias = "prepend-rank")]
    tag_output: bool,
    /// Also write each rank's output to DIRECTORY/1/rank.N/stdout and stderr; with :nocopy, only there
    #[arg(long, value_name = "DIRECTORY", value_parser = OsStringValueParser::new().try_map(OutputFiles::parse))]
    output_filename: Option<OutputFiles>,
    /// Give ranks a pipe for standard output, not a pseudo-terminal: faster for bulk data, but buffered
    #[arg(long)]
    no_pty: bool,
    /// Who reads standard input: a rank, all or none [default: 0]
    #[arg(long, value_name = "RANK")]
    stdin: Option<Stdin>,
    /// After this long, show what each rank is doing and end the job. SIGQUIT shows it at any time [default: MPIEXEC_TIMEOUT]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// At the end, show where the time went; with FILE.html, also as a page. The same as MPI_LITE_PROFILE
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    profile: Option<Option<PathBuf>>,
    /// How long ranks may take to exit after SIGTERM or SIGINT [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    grace: Option<Duration>,
    /// How to reach other hosts; fork keeps all ranks here [default: the scheduler's way, or ssh]
    #[arg(long, alias = "bootstrap", value_name = "KIND", value_parser = ["ssh", "slurm", "lsf", "fork"])]
    launcher: Option<String>,
    /// A command to use in place of ssh, srun or blaunch
    #[arg(long, alias = "bootstrap-exec", value_name = "COMMAND")]
    launcher_exec: Option<String>,
    /// How many hosts the launcher starts itself; each of those starts as many more [default: 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    fan_out: Option<u32>,

    #[arg(long, hide = true, value_parser = value_parser!(u32).range(1..))]
    npersocket: Option<u32>,
    #[arg(long, hide = true)]
    pernode: bool,
    #[arg(long, hide = true)]
    use_hwthread_cpus: bool,
    #[arg(long, hide = true, aliases = ["gmca", "omca", "prtemca", "pmixmca"], num_args = 2, allow_hyphen_values = true)]
    pub mca: Vec<String>,
    #[arg(long, hide = true, value_delimiter = ',')]
    genvlist: Vec<OsString>,
    #[arg(long, hide = true, value_delimiter = ',')]
    envlist: Vec<OsString>,
    #[arg(long, hide = true)]
    oversubscribe: bool,
    #[arg(long, hide = true)]
    nooversubscribe: bool,
    /// These ask for what is always so.
    #[arg(long, hide = true, aliases = ["genvall", "envall", "report-state-on-timeout"], action = ArgAction::Count)]
    allow_run_as_root: u8,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds")
}

impl Options {
    /// Adds a program.
    pub fn add_to(self, job: &mut Job) -> Result<(), Error> {
        let environment = self.add_variables_to(job)?;
        self.add_job_options_to(job);
        let mut hosts =
            self.hostfile.as_deref().map(launcher::read_hostfile).transpose()?.unwrap_or_default();
        // Open MPI fills the hosts of a plain list. A name that is repeated counts slots, as in PBS's files.
        let mut names = HashSet::new();
        let list = [&self.host[..], &self.hosts].concat();
        let fills_cores = list.is_empty()
            && !hosts.is_empty()
            && hosts.iter().all(|host| host.is_bare && names.insert(host.name.clone()));
        if !list.is_empty() {
            hosts = launcher::parse_hosts(&list.join(",")).map_err(|error| error.at("--host"))?;
        }
        job.programs.push(Program {
            command: self.command,
            ranks: self.ranks,
            hosts,
            fills_cores,
            groups_hosts: !self.host.is_empty(),
            environment,
            directory: self.wdir,
            // As in PATH, an empty entry is the current directory.
            search_path: self
                .path
                .iter()
                .flat_map(env::split_paths)
                .map(|path| Path::new(".").join(path))
                .collect(),
            cannot_join: None,
        });
        Ok(())
    }

    /// Adds the variables that are for all ranks, and gives those that are for this program's alone.
    fn add_variables_to(&self, job: &mut Job) -> Result<Vec<(OsString, OsString)>, Error> {
        let pairs = |words: &[OsString]| {
            words.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect::<Vec<_>>()
        };
        job.environment.extend(pairs(&self.genv));
        // A bare name passes on its value here, even for a variable that is not forwarded by default.
        let export =
            |word: &OsString| split_assignment(word).or_else(|| Some((word.clone(), env::var_os(word)?)));
        job.environment.extend(self.genvlist.iter().filter_map(export));
        job.environment.extend(self.iface.clone().map(|list| ("MPI_LITE_INTERFACES".into(), list)));
        if let Some(page) = &self.profile {
            // Rank 0 writes the page, and may have another working directory.
            let value = page.as_ref().map_or(Ok("1".into()), std::path::absolute)?;
            job.environment.push(("MPI_LITE_PROFILE".into(), value.into()));
        }
        let mut environment: Vec<_> = self.envlist.iter().filter_map(export).collect();
        // In Open MPI, `a : -x NAME=VALUE b` does not touch `a`.
        let scope = if job.programs.is_empty() { &mut job.environment } else { &mut environment };
        scope.extend(self.export.iter().filter_map(export));
        environment.extend(pairs(&self.env));
        Ok(environment)
    }

    /// Options that are about the whole job may come with any program.
    fn add_job_options_to(&self, job: &mut Job) {
        job.map_by = self.map_by.unwrap_or(job.map_by);
        job.map_by.threads_as_cores |= self.use_hwthread_cpus;
        if self.oversubscribe || self.nooversubscribe {
            job.map_by.oversubscribe = Some(!self.nooversubscribe);
        }
        job.rank_by = self.rank_by.or(job.rank_by);
        if let Some(each) = self.npersocket {
            (job.map_by.per_part, job.map_by.part) = (Some(each), Some(Level::Package));
        }
        job.ranks_per_host = self.ppn.or(self.pernode.then_some(1)).or(job.ranks_per_host);
        job.bind_to = self.bind_to.or(job.bind_to);
        job.report_bindings |= self.report_bindings;
        job.tag_output |= self.tag_output;
        job.output_files = self.output_filename.clone().or(job.output_files.take());
        job.uses_terminals &= !self.no_pty;
        job.stdin = self.stdin.unwrap_or(job.stdin);
        job.timeout = self.timeout.or(job.timeout).filter(|limit| !limit.is_zero());
        job.grace = self.grace.unwrap_or(job.grace);
        match self.launcher.as_deref() {
            Some("fork") => job.stays_here = true,
            Some(kind) => job.starter = kind.parse().ok(),
            None => {}
        }
        job.starter_command = self.launcher_exec.clone().or(job.starter_command.take());
        job.fan_out = self.fan_out.unwrap_or(job.fan_out);
    }
}
