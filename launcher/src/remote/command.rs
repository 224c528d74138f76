//! The `ssh`, `srun` or `blaunch` line that starts an agent.

use std::env;
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use crate::{Error, Host, Result, Starter};

/// The first argument with which the launcher starts its own executable on another host.
/// That process must pass the others to [`serve_as_agent`](crate::serve_as_agent).
pub const AGENT_FLAG: &str = "--agent";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One task that holds all of the job's CPUs on its host, beside any other step.
const STEP: [&str; 8] = [
    "--nodes=1",
    "--ntasks=1",
    "--whole",
    "--overlap",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--job-name=mpi-lite",
];
/// What a job says about its own tasks. `srun` would apply it to the agent.
const TASK_VARIABLES: [&str; 9] = [
    "SLURM_NTASKS_PER_",
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_LABELIO",
];

/// The command that starts an agent on `host`, by `starter` or the user's replacement for it.
pub fn command(
    host: &Host,
    starter: Starter,
    replacement: Option<&str>,
    silence_limit: Duration,
) -> Result<Command> {
    let executable = env::current_exe()?.into_os_string().into_string();
    let executable =
        executable.map_err(|path| Error::Invalid(format!("the path {} is not UTF-8", path.display())))?;
    let agent = [&executable, AGENT_FLAG, VERSION, &silence_limit.as_millis().to_string()];
    let words = shell_words::split(replacement.unwrap_or(match starter {
        // No prompt could be answered, and a shared connection would end with the job.
        // The user's ServerAliveInterval would end it in an outage that the job can outlive.
        Starter::Ssh => "ssh -T -o BatchMode=yes -o ControlMaster=no -o ServerAliveInterval=0",
        Starter::Slurm => "srun",
        Starter::Lsf => "blaunch",
    }));
    let Some((program, options)) = words.as_deref().ok().and_then(<[_]>::split_first) else {
        return Err(Error::Invalid(format!("{:?} is not a command", replacement.unwrap_or_default())));
    };
    let mut command = Command::new(program);
    command.args(options);
    // ssh and blaunch give their words to a shell.
    let quoted = agent.map(|word| shell_words::quote(word).into_owned());
    match starter {
        Starter::Ssh => {
            let user = host.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
            command.arg(user + &host.name).args(quoted)
        }
        Starter::Lsf => command.arg(&host.name).args(quoted),
        Starter::Slurm => {
            let is_about_tasks =
                |name: &OsString| TASK_VARIABLES.iter().any(|task| name.to_string_lossy().starts_with(task));
            for name in env::vars_os().map(|(name, _)| name).filter(is_about_tasks) {
                command.env_remove(name);
            }
            command.args(STEP).arg(format!("--nodelist={}", host.name)).args(agent)
        }
    };
    Ok(command)
}
