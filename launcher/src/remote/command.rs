//! The `ssh`, `srun` or `blaunch` line that starts agents, and how an agent reads its part of it.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use mpi_lite_bootstrap::Settings;

use crate::protocol::Invocation;
use crate::{Error, Host, Result, Starter};

/// The first argument with which the launcher starts its own executable on another host.
/// That process must pass the others to [`serve_as_agent`](crate::serve_as_agent).
pub const AGENT_FLAG: &str = "--agent";
/// Both ends must have the same. Raise the protocol's number with any change to what they tell each other.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+protocol.2");

/// On each host, one task that holds all of the job's CPUs there.
const STEP: [&str; 8] = [
    "--ntasks-per-node=1",
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--job-name=mpi-lite",
    "--input=all",
    // Otherwise `srun` would wait for the others, and they for the one that is gone.
    "--kill-on-bad-exit=1",
];
/// Names, or beginnings of names, of what a job says about its own tasks. `srun` would apply it to the agents.
const TASK_VARIABLES: [&str; 10] = [
    "SLURM_NTASKS_PER_",
    "SLURM_CPUS_PER_TASK=",
    "SRUN_CPUS_PER_TASK=",
    "SLURM_TRES_PER_TASK=",
    "SLURM_GPUS_PER_TASK=",
    "SLURM_CPU_BIND",
    "SLURM_DISTRIBUTION=",
    "SLURM_EXACT=",
    "SLURM_LABELIO=",
    "SLURM_UNBUFFEREDIO=",
];

/// Whether the job asked for `--gpus`. Each step inherits that total, which only all hosts together can give.
pub fn needs_every_host() -> bool {
    env::var_os("SLURM_GPUS").is_some_and(|count| !count.is_empty())
}

/// Whether the step runs beside any other. Slurm 22.05 then gives it too few of a total of GPUs, or refuses it.
fn overlaps(hosts: usize) -> bool {
    // The shell of `srun --pty` holds the resources. Batch and interactive steps, numbered above 2^31, do not.
    let is_in_step = env::var("SLURM_STEP_ID").is_ok_and(|id| id.parse::<i32>().is_ok_and(|id| id >= 0));
    !needs_every_host() || hosts == 1 || is_in_step
}

/// The command that starts an agent on each of the numbered `hosts`, by `starter` or the user's replacement
/// for it. Only Slurm takes more than one host. A replacement may be no ssh, so it gets no `ssh_arguments`.
pub fn invocation(
    hosts: &[(usize, &Host)],
    starter: Starter,
    replacement: Option<&str>,
    ssh_arguments: &[String],
    settings: &Settings,
) -> Result<Invocation> {
    let executable = env::current_exe()?.into_os_string().into_string();
    let executable =
        executable.map_err(|path| Error::Invalid(format!("the path {} is not UTF-8", path.display())))?;
    let silence_limit = settings.silence_limit();
    let agent = [executable, AGENT_FLAG.into(), VERSION.into(), silence_limit.as_millis().to_string()];
    let words = shell_words::split(replacement.unwrap_or(match starter {
        // No prompt could be answered, and a shared connection would end with the job.
        // The user's ServerAliveInterval would end it in an outage that the job can outlive.
        Starter::Ssh => "ssh -T -o BatchMode=yes -o ControlMaster=no -o ServerAliveInterval=0",
        Starter::Slurm => "srun",
        Starter::Lsf => "blaunch",
    }));
    let Some(mut words) = words.ok().filter(|words| !words.is_empty()) else {
        return Err(Error::Invalid(format!("{:?} is not a command", replacement.unwrap_or_default())));
    };
    if starter == Starter::Ssh && replacement.is_none() {
        words.extend_from_slice(ssh_arguments);
    }
    let mut unset = Vec::new();
    if starter == Starter::Slurm {
        let is_about_tasks = |name: &OsString| {
            TASK_VARIABLES.iter().any(|task| format!("{}=", name.display()).starts_with(task))
        };
        unset.extend(env::vars_os().map(|(name, _)| name).filter(is_about_tasks));
        let (count, names) =
            (hosts.len(), Vec::from_iter(hosts.iter().map(|(_, host)| &*host.name)).join(","));
        words.extend(STEP.into_iter().chain(overlaps(count).then_some("--overlap")).map(String::from));
        words.extend([
            format!("--nodes={count}"),
            format!("--ntasks={count}"),
            format!("--nodelist={names}"),
        ]);
        words.extend(agent);
    } else {
        let (_, Host { name, user, .. }) = hosts[0];
        let user = user.as_ref().filter(|_| starter == Starter::Ssh);
        words.push(user.map_or_else(|| name.clone(), |user| format!("{user}@{name}")));
        // ssh and blaunch give their words to a shell.
        words.extend(agent.map(|word| shell_words::quote(&word).into_owned()));
    }
    match hosts {
        [(number, _)] => words.push(number.to_string()),
        _ => words.extend(hosts.iter().map(|(number, host)| format!("{}={number}", host.name))),
    }
    Ok(Invocation {
        words,
        unset,
        directory: env::current_dir().ok().map(Into::into),
        hosts: hosts.iter().map(|(number, host)| (*number, host.name.clone())).collect(),
        timeout: settings.timeout,
        silence_limit,
    })
}

/// For an agent: the number of its host, and how long its parent may be silent.
pub fn parse_arguments(arguments: &[OsString]) -> Result<(usize, Duration)> {
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_str().unwrap_or_default()));
    let other_version = || Error::Version {
        agent: VERSION,
        launcher: words.first().copied().unwrap_or("unknown").to_owned(),
    };
    let (millis, number) = match words[..] {
        [VERSION, millis, number] => (millis, number),
        [VERSION, millis, ref hosts @ ..] if !hosts.is_empty() => {
            let name = env::var("SLURMD_NODENAME").unwrap_or_default();
            let number = hosts.iter().find_map(|host| host.strip_prefix(&name)?.strip_prefix('='));
            let unlisted = || Error::Invalid(format!("Slurm calls this host `{name}`: list it by that name"));
            (millis, number.ok_or_else(unlisted)?)
        }
        _ => return Err(other_version()),
    };
    number.parse().ok().zip(millis.parse().ok().map(Duration::from_millis)).ok_or_else(other_version)
}
