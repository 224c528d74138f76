//! Agents on other hosts: starting one, and talking to it over its standard input and output.

mod command;
mod connections;
mod heartbeat;
pub mod lines;

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{process, thread};

use command::VERSION;
pub use command::{AGENT_FLAG, command};
use heartbeat::Patience;
use lines::{receive, transmit};
use mpi_lite_bootstrap::Settings;

use crate::children::Lifeline;
use crate::protocol::{self, AgentHandle, Command, Report};
use crate::{Error, Result, Topology, agent};

/// How much of what `ssh` or the far side said is kept, to explain a failure.
const MAX_COMPLAINT: usize = 4096;

/// Runs `starter`, and gives the reports of the agent on `host` to `report`.
pub fn start(
    mut starter: process::Command,
    host: &str,
    settings: &Settings,
    report: impl Fn(Report) + Send + 'static,
) -> Result<AgentHandle> {
    let program = starter.get_program().display().to_string();
    // Not SIGKILL, which would keep `srun` from ending its step.
    let lifeline = Lifeline::tie(&mut starter, libc::SIGTERM)?;
    let (their_input, input) = io::pipe()?;
    let (output, their_output) = io::pipe()?;
    let (errors, their_errors) = io::pipe()?;
    starter.stdin(their_input).stdout(their_output).stderr(their_errors);
    let mut child = starter.spawn().map_err(|source| Error::Spawn { program: program.clone(), source })?;

    let (pid, timeout, limit) = (child.id(), settings.timeout, settings.silence_limit());
    let warning = format!(
        "{host} has been silent for 30 s. The job waits while it is merely stopped, and through an outage of up \
         to {limit:?} (MPI_LITE_TIMEOUT)"
    );
    let (commands, outbox) = mpsc::channel();
    thread::Builder::new().spawn(move || transmit(&outbox, input, limit))?;
    let complaints = collect_complaints(errors)?;
    thread::Builder::new().spawn(move || {
        let (mut answered, mut done) = (false, false);
        // Until the agent has answered, a host that acknowledges may still be stuck in its login.
        let at_first = Patience { limit: timeout, host_answers: Box::new(|| false), warning: None };
        let end = receive(output, at_first, |message, patience| {
            if !std::mem::replace(&mut answered, true) {
                let host_answers = Box::new(move || connections::starter_is_answered(pid));
                *patience = Some(Patience { limit, host_answers, warning: Some(warning.clone()) });
            }
            done = matches!(message, Report::Done);
            if !done {
                report(message);
            }
        });
        if !done {
            let what = if answered { "lost the host" } else { "cannot start an agent" };
            let why = end.map_or_else(|error| error.to_string(), |()| format!("{program} ended"));
            report(Report::Failed(format!("{what}: {why}{}", last_words(&complaints))));
        }
        // Only now, since that ends the command, and `srun` must first finish its step.
        report(Report::Done);
        let _ = child.wait();
    })?;
    Ok(AgentHandle { send: Box::new(move |command| drop(commands.send(command))), _lifeline: Some(lifeline) })
}

/// Starts the thread that reads a command's standard error.
fn collect_complaints(mut errors: PipeReader) -> io::Result<Receiver<Vec<u8>>> {
    let (complained, complaints) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        // Later text is dropped, but still read so that the writer never blocks.
        let (mut fragment, mut space) = ([0; MAX_COMPLAINT], 16 * MAX_COMPLAINT);
        while let Ok(count @ 1..) = errors.read(&mut fragment) {
            space = space.saturating_sub(count);
            if space > 0 {
                let _ = complained.send(fragment[..count].to_vec());
            }
        }
    })?;
    Ok(complaints)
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
    let limit = match arguments {
        [version, millis] if version == VERSION => millis.to_str().and_then(|millis| millis.parse().ok()),
        _ => None,
    };
    let limit = Duration::from_millis(limit.ok_or(Error::Version { agent: VERSION })?);
    let (reports, outbox) = mpsc::channel();
    let _ = reports.send(Report::Hello(Topology::of_this_host()?));
    let (inbox, commands) = io::pipe()?;

    let (finished, finish) = mpsc::channel();
    let launcher_lost = finished.clone();
    thread::Builder::new().spawn(move || {
        transmit(&outbox, io::stdout(), limit);
        finished.send(())
    })?;
    thread::Builder::new().spawn(move || {
        let usual =
            || Patience { limit, host_answers: Box::new(connections::launcher_is_answered), warning: None };
        let _ = receive(io::stdin(), usual(), |command, patience| {
            // The launcher announces Ctrl-Z, which serves where its connection cannot be found.
            if let Command::Signal(signal @ (libc::SIGTSTP | libc::SIGCONT)) = command {
                *patience = (signal == libc::SIGCONT).then(usual);
            }
            let _ = protocol::send(&commands, &command);
        });
        drop(commands);
        launcher_lost.send(())
    })?;
    agent::serve(inbox, &move |report| drop(reports.send(report)));
    let _ = finish.recv();
    Ok(())
}
