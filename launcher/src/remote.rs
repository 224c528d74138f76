//! Agents on other hosts: starting one, and talking to it over its standard input and output.
//!
//! A message is a marked line of base64, because `srun` forwards by lines and login scripts print their
//! own. A marked empty line is a heartbeat.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::agent::Agent;
use crate::children::{Lifeline, Orphanage};
use crate::protocol::{Order, Report};
use crate::{Error, Host, Result, Starter, Topology};

/// The first argument with which the launcher starts its own executable on another host.
/// That process must pass the others to [`serve_as_agent`].
pub const AGENT_FLAG: &str = "--agent";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const MARK: &[u8] = b"\x01mpi-lite:";
/// The most bytes in a line: enough for a barrier's worth of addresses from 100,000 ranks.
const MAX_LINE: u64 = 256 << 20;
/// How much of what `ssh` or the far side said is kept, to explain a failure.
const MAX_COMPLAINT: usize = 4096;
/// Silence is counted in this many parts of the timeout, so time spent suspended counts only once.
const TICKS: u32 = 10;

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
    timeout: Duration,
) -> Result<Command> {
    let executable = env::current_exe()?.into_os_string().into_string();
    let executable = executable.map_err(|path| Error(format!("the path {} is not UTF-8", path.display())))?;
    let agent = [&executable, AGENT_FLAG, VERSION, &timeout.as_millis().to_string()];
    let words = shell_words::split(replacement.unwrap_or(match starter {
        // No prompt could be answered, and a shared connection would end with the job.
        Starter::Ssh => "ssh -T -o BatchMode=yes -o ControlMaster=no",
        Starter::Slurm => "srun",
        Starter::Lsf => "blaunch",
    }));
    let Some((program, options)) = words.as_deref().ok().and_then(<[_]>::split_first) else {
        return Err(Error(format!("{:?} is not a command", replacement.unwrap_or_default())));
    };
    let mut command = Command::new(program);
    command.args(options);
    match starter {
        Starter::Ssh => {
            let user = host.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
            command.arg(user + &host.name).args(agent.map(|word| shell_words::quote(word).into_owned()))
        }
        Starter::Lsf => command.arg(&host.name).args(agent.map(|word| shell_words::quote(word).into_owned())),
        Starter::Slurm => {
            let is_about_tasks =
                |name: &OsString| TASK_VARIABLES.iter().any(|task| name.to_string_lossy().starts_with(task));
            for name in env::vars_os().map(|(name, _)| name).filter(is_about_tasks) {
                command.env_remove(name);
            }
            command.args([
                "--nodes=1",
                "--ntasks=1",
                "--whole",
                "--overlap",
                "--cpu-bind=none",
                "--mpi=none",
            ]);
            command
                .args(["--export=ALL", "--job-name=mpi-lite", &format!("--nodelist={}", host.name)])
                .args(agent)
        }
    };
    Ok(command)
}

/// Runs `command`, and gives the agent's reports to `report`. The last call of that is `None`.
/// The command is ended when the lifeline is dropped.
pub fn start(
    mut command: Command,
    timeout: Duration,
    report: impl Fn(Option<Report>) + Send + 'static,
) -> Result<(Sender<Order>, Lifeline)> {
    let program = command.get_program().display().to_string();
    // Not SIGKILL, which would keep `srun` from ending its step.
    let lifeline = Lifeline::tie(&mut command, libc::SIGTERM)?;
    let (their_input, input) = io::pipe()?;
    let (output, their_output) = io::pipe()?;
    let (errors, their_errors) = io::pipe()?;
    command.stdin(their_input).stdout(their_output).stderr(Stdio::from(their_errors));
    let mut child = command.spawn().map_err(|error| Error(format!("cannot run {program}: {error}")))?;

    let (orders, outbox) = mpsc::channel();
    thread::Builder::new().spawn(move || transmit(&outbox, input, timeout))?;
    let (complained, complaints) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let (mut errors, mut piece) = (errors, [0; MAX_COMPLAINT]);
        // Later text is dropped, but still read so that the writer never blocks.
        let mut room = 16 * MAX_COMPLAINT;
        while let Ok(count @ 1..) = errors.read(&mut piece) {
            room = room.saturating_sub(count);
            if room > 0 {
                let _ = complained.send(piece[..count].to_vec());
            }
        }
    })?;
    thread::Builder::new().spawn(move || {
        let (mut greeted, mut done) = (false, false);
        let end = receive(output, timeout, |message| {
            greeted = true;
            done = matches!(message, Report::Done);
            report(Some(message));
            true
        });
        if !done {
            let what = if greeted { "lost the host" } else { "cannot start an agent" };
            let why = end.map_or_else(|error| error.to_string(), |()| format!("{program} ended"));
            report(Some(Report::Failed(format!("{what}: {why}{}", last_words(&complaints)))));
        }
        report(None);
        // The local agent may have reaped it.
        let _ = child.wait();
    })?;
    Ok((orders, lifeline))
}

fn last_words(complaints: &Receiver<Vec<u8>>) -> String {
    // A command may close its output just before it says why.
    const STRAGGLING: Duration = Duration::from_millis(200);
    let said: Vec<u8> = std::iter::from_fn(|| complaints.recv_timeout(STRAGGLING).ok()).flatten().collect();
    let said = String::from_utf8_lossy(&said[said.len().saturating_sub(MAX_COMPLAINT)..]);
    said.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("\n  {line}")).collect()
}

/// Is the agent of this host, for the launcher at the other end of standard input and output.
pub fn serve_as_agent(arguments: &[OsString]) -> Result<()> {
    let timeout = match arguments {
        [version, millis] if version == VERSION => millis.to_str().and_then(|millis| millis.parse().ok()),
        _ => None,
    };
    let mismatch = || Error(format!("this is mpi-lite {VERSION}, and the launcher is another version"));
    let timeout = Duration::from_millis(timeout.ok_or_else(mismatch)?);
    let orphanage = Orphanage::open();
    let (reports, outbox) = mpsc::channel();
    let _ = reports.send(Report::Hello(Topology::of_this_host()?));
    let (agent, mailbox) = Agent::new(true, move |report| drop(reports.send(report)))?;
    // A scheduler signals the agent along with the ranks and the launcher, which then decides.
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGUSR1, libc::SIGUSR2] {
        signal_hook::flag::register(signal, Default::default())?;
    }

    let (finished, finish) = mpsc::channel();
    let launcher_lost = finished.clone();
    thread::Builder::new().spawn(move || {
        transmit(&outbox, io::stdout(), timeout);
        finished.send(())
    })?;
    thread::Builder::new().spawn(move || {
        let mut suspended = false;
        let _ = receive(io::stdin(), timeout, |order| {
            if let Order::Signal(signal @ (libc::SIGTSTP | libc::SIGCONT)) = order {
                suspended = signal == libc::SIGTSTP;
            }
            mailbox.send(order);
            !suspended
        });
        mailbox.send(Order::Kill);
        launcher_lost.send(())
    })?;
    agent.run();
    drop(orphanage);
    let _ = finish.recv();
    Ok(())
}

/// Writes messages, and heartbeats between them, until there are no more or nobody reads.
fn transmit<T: Serialize>(outbox: &Receiver<T>, mut to: impl Write, timeout: Duration) {
    loop {
        let bytes = match outbox.recv_timeout(timeout / TICKS) {
            Ok(message) => postcard::to_stdvec(&message).expect("every message can be serialized"),
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if to.write_all(&encode(&bytes)).is_err() {
            return;
        }
    }
}

/// Gives each message to `deliver`, until the end. That answers whether silence is now a failure.
fn receive<T: DeserializeOwned>(
    from: impl AsFd,
    timeout: Duration,
    mut deliver: impl FnMut(T) -> bool,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, Impatient { from, timeout, watching: true });
    loop {
        let mut line = Vec::new();
        reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        if let Some(message) = decode(&line)? {
            reader.get_mut().watching = deliver(message);
        }
    }
}

/// The line for a serialized message.
pub fn encode(bytes: &[u8]) -> Vec<u8> {
    [MARK, BASE64_STANDARD.encode(bytes).as_bytes(), b"\n"].concat()
}

/// The message in a line; none in a heartbeat or a login banner.
pub fn decode<T: DeserializeOwned>(line: &[u8]) -> io::Result<Option<T>> {
    let Some(mark) = line.windows(MARK.len()).position(|window| window == MARK) else { return Ok(None) };
    let bytes =
        BASE64_STANDARD.decode(line[mark + MARK.len()..].trim_ascii_end()).map_err(io::Error::other)?;
    (!bytes.is_empty()).then(|| postcard::from_bytes(&bytes).map_err(io::Error::other)).transpose()
}

/// A reader that fails after too much silence.
struct Impatient<F> {
    from: F,
    timeout: Duration,
    watching: bool,
}

impl<F: AsFd> Read for Impatient<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let tick = Timespec::try_from(self.timeout / TICKS).ok().filter(|_| self.watching);
        // One tick is left over for ending the job within the timeout.
        for _ in 1..TICKS {
            if retry_on_intr(|| poll(&mut [PollFd::new(&self.from, PollFlags::IN)], tick.as_ref()))? > 0 {
                return Ok(rustix::io::read(&self.from, bytes)?);
            }
        }
        Err(io::Error::new(
            ErrorKind::TimedOut,
            format!("no answer within {:?} (MPI_LITE_TIMEOUT)", self.timeout),
        ))
    }
}
