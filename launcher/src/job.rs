//! What the user asks for.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{BindTo, Host, MapBy, RankBy};

/// Two levels of it reach 1,056 hosts.
const FAN_OUT: u32 = 32;

/// A job to start.
#[derive(Clone, Debug)]
pub struct Job {
    /// The programs, whose ranks are numbered in this order.
    pub programs: Vec<Program>,
    /// Variables for every rank, on top of this process's own.
    pub environment: Vec<(OsString, OsString)>,
    /// How many ranks each host gets, in place of its slots.
    pub ranks_per_host: Option<u32>,
    /// How ranks are dealt out to hosts and their parts.
    pub map_by: MapBy,
    /// How ranks are numbered. `None` is the order in which they were dealt out.
    pub rank_by: Option<RankBy>,
    /// What each rank is bound to. `None` binds only a job that fills what a scheduler granted.
    pub bind_to: Option<BindTo>,
    /// How other hosts are reached. `None` is the scheduler's way, or else ssh.
    pub starter: Option<Starter>,
    /// Whether all ranks run on this host, whichever hosts are listed.
    pub stays_here: bool,
    /// A command to use instead of `ssh`, `srun` or `blaunch`.
    pub starter_command: Option<String>,
    /// How many hosts the launcher, and each agent, starts over `ssh` or `blaunch`.
    pub fan_out: u32,
    /// Whether to print each rank's CPUs.
    pub report_bindings: bool,
    /// Whether each line of output begins with its rank.
    pub tag_output: bool,
    /// Where each rank's output is saved.
    pub output_files: Option<OutputFiles>,
    /// Whether a rank's standard output is a pseudo-terminal, and not a pipe.
    pub uses_terminals: bool,
    /// Which ranks read this process's standard input.
    pub stdin: Stdin,
    /// When to show what the ranks are doing, and end them.
    pub timeout: Option<Duration>,
    /// How long ranks may take to exit after a forwarded signal.
    pub grace: Duration,
}

/// One program of a job.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The executable and its arguments.
    pub command: Vec<OsString>,
    /// How many ranks run it. `None` fills the slots, or is one rank if there are several programs.
    pub ranks: Option<u32>,
    /// Where they run. Empty means the first program's hosts, the allocation, or this host.
    pub hosts: Vec<Host>,
    /// Whether, as the only program and with no count of ranks, it gets one for each core of those hosts.
    pub fills_cores: bool,
    /// Whether a host that is listed again gets consecutive ranks, instead of ranks in the order of the list.
    pub groups_hosts: bool,
    /// Variables for these ranks alone.
    pub environment: Vec<(OsString, OsString)>,
    /// Their working directory, if not the current one.
    pub directory: Option<PathBuf>,
    /// Directories to search for the executable before `PATH`. Empty means the first program's.
    pub search_path: Vec<PathBuf>,
    /// Why it can be run only as a job of one rank, if that is so.
    pub cannot_join: Option<String>,
}

/// The ranks that read the launcher's standard input. The others read nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stdin {
    /// This one.
    Rank(u32),
    /// Each rank gets a copy.
    All,
    /// The launcher leaves it unread.
    Nobody,
}

impl Stdin {
    pub(crate) fn includes(self, rank: u32) -> bool {
        self == Self::All || self == Self::Rank(rank)
    }
}

impl FromStr for Stdin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::All),
            "none" => Ok(Self::Nobody),
            _ => text.parse().map(Self::Rank).or(Err("expected a rank, all or none")),
        }
    }
}

/// The files `DIRECTORY/1/rank.N/stdout` and `stderr`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputFiles {
    /// It is made if it is missing.
    pub directory: PathBuf,
    /// Whether the path has the `1`, which is Open MPI's number for the job.
    pub has_job_directory: bool,
    /// Whether the output also goes to the launcher's own streams.
    pub copies: bool,
}

impl OutputFiles {
    /// Parses `DIRECTORY[:nocopy,nojobid]`. Anything but words after the last colon is part of the name.
    pub fn parse(text: OsString) -> Result<Self, String> {
        let (mut name, mut has_job_directory, mut copies) = (text.as_bytes(), true, true);
        let is_word = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b',';
        if let Some(colon) = name.iter().rposition(|&byte| byte == b':')
            && name[colon + 1..].iter().all(is_word)
        {
            for word in String::from_utf8_lossy(&name[colon + 1..]).split_terminator(',') {
                match &*word.to_ascii_lowercase() {
                    "nojobid" => has_job_directory = false,
                    "nocopy" => copies = false,
                    _ => return Err(format!("expected nocopy or nojobid after the colon, not `{word}`")),
                }
            }
            name = &name[..colon];
        }
        if name.is_empty() {
            return Err("expected a directory".to_owned());
        }
        Ok(Self { directory: OsStr::from_bytes(name).into(), has_job_directory, copies })
    }
}

/// A way to start a process on another host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Starter {
    /// `ssh`.
    Ssh,
    /// Slurm's `srun`.
    Slurm,
    /// LSF's `blaunch`.
    Lsf,
}

impl FromStr for Starter {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "ssh" => Ok(Self::Ssh),
            "slurm" => Ok(Self::Slurm),
            "lsf" => Ok(Self::Lsf),
            _ => Err("expected ssh, slurm or lsf"),
        }
    }
}

impl Job {
    /// `ranks` copies of `command`.
    pub fn new(ranks: u32, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self {
            programs: vec![Program { command, ranks: Some(ranks), ..Program::default() }],
            ..Self::default()
        }
    }
}

impl Default for Job {
    fn default() -> Self {
        Self {
            programs: Vec::new(),
            environment: Vec::new(),
            ranks_per_host: None,
            map_by: MapBy::default(),
            rank_by: None,
            bind_to: None,
            starter: None,
            stays_here: false,
            starter_command: None,
            fan_out: FAN_OUT,
            report_bindings: false,
            tag_output: false,
            output_files: None,
            uses_terminals: true,
            stdin: Stdin::Rank(0),
            timeout: None,
            grace: Duration::from_secs(5),
        }
    }
}
