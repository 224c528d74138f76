//! What follows a job to each host: its variables and its working directory.

use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::{env, io};

use crate::executable::Executable;
use crate::{Job, Program, Result, Starter};

/// Names, or beginnings of names, that describe one host or one login, and so stay behind.
const HOST_BOUND: [&str; 18] = [
    "HOST=",
    "HOSTNAME=",
    "TMPDIR=",
    "DISPLAY=",
    "XAUTHORITY=",
    "XDG_RUNTIME_DIR=",
    "XDG_SESSION_",
    "DBUS_SESSION_",
    "KRB5CCNAME=",
    "SSH_",
    "SLURMD_",
    "SLURM_NODEID=",
    "SLURM_TOPOLOGY_",
    "SLURM_CPUS_ON_NODE=",
    "SLURM_GPUS_ON_NODE=",
    "SLURM_JOB_GPUS=",
    "LSB_BIND_",
    "K_MPI_JOB_ROLE=",
];
/// A scheduler grants each host its own GPUs.
const GRANTED: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "GPU_DEVICE_ORDINAL=", "ZE_AFFINITY_MASK="];
/// The schedulers that set these leave it to ssh to reach their hosts.
const SCHEDULED: [&str; 3] = ["PBS_NODEFILE", "PE_HOSTFILE", "K_MPI_JOB_ROLE"];
/// These stay behind when ranks run under another user's name.
const PERSONAL: [&str; 3] = ["HOME=", "USER=", "LOGNAME="];

/// The job's programs for an agent that `starter` started, or for the local one.
pub fn executables(job: &Job, starter: Option<Starter>, other_user: bool) -> Result<Vec<Executable>> {
    let is_scheduled =
        starter != Some(Starter::Ssh) || SCHEDULED.iter().any(|name| env::var_os(name).is_some());
    let follows = |(name, _): &(OsString, OsString)| {
        let name = format!("{}=", name.display());
        let is_in = |list: &[&str]| list.iter().any(|listed| name.starts_with(listed));
        !(is_in(&HOST_BOUND) || is_scheduled && is_in(&GRANTED) || other_user && is_in(&PERSONAL))
    };
    let ours: Vec<_> = if starter.is_some() { env::vars_os().filter(follows).collect() } else { Vec::new() };
    let executable = |program: &Program| {
        let chosen = program.directory.as_deref().or(job.programs[0].directory.as_deref());
        let directory = chosen.or(starter.map(|_| ".".as_ref())).map(path::absolute).transpose()?;
        let searched = if program.search_path.is_empty() { &job.programs[0] } else { program };
        let search_path = searched.search_path.iter().map(|path| path::absolute(path).map(Into::into));
        Ok(Executable {
            search_path: search_path.collect::<io::Result<_>>()?,
            command: program.command.clone(),
            environment: [&ours[..], &job.environment, &program.environment].concat(),
            directory: directory.map(Into::into),
        })
    };
    job.programs.iter().map(executable).collect()
}

impl Job {
    /// The file that the ranks of program `number` would run on this host.
    pub fn file_of(&self, number: usize) -> Option<PathBuf> {
        let executable = executables(self, None, false).ok()?.into_iter().nth(number)?;
        executable.find().map(|found| executable.resolve(&found.file))
    }
}
