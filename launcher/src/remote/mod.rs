//! Agents on other hosts: starting one, and talking to it over its standard input and output.

mod command;
pub mod lines;

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

pub use command::command;
use lines::{receive, transmit};

use crate::children::Lifeline;
use crate::protocol::{self, Link, Order, Report};
use crate::{Error, Result, Topology, agent};

/// The first argument with which the launcher starts its own executable on another host.
/// That process must pass the others to [`serve_as_agent`].
pub const AGENT_FLAG: &str = "--agent";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How much of what `ssh` or the far side said is kept, to explain a failure.
const MAX_COMPLAINT: usize = 4096;

/// Runs `command`, and gives the agent's reports to `report`.
pub fn start(
    mut command: Command,
    timeout: Duration,
    report: impl Fn(Report) + Send + 'static,
) -> Result<Link> {
    let program = command.get_program().display().to_string();
    // Not SIGKILL, which would keep `srun` from ending its step.
    let lifeline = Lifeline::tie(&mut command, libc::SIGTERM)?;
    let (their_input, input) = io::pipe()?;
    let (output, their_output) = io::pipe()?;
    let (errors, their_errors) = io::pipe()?;
    command.stdin(their_input).stdout(their_output).stderr(their_errors);
    let mut child = command.spawn().map_err(|error| Error(format!("cannot run {program}: {error}")))?;

    let (orders, outbox) = mpsc::channel();
    thread::Builder::new().spawn(move || transmit(&outbox, input, timeout))?;
    let complaints = collect_complaints(errors)?;
    thread::Builder::new().spawn(move || {
        let (mut greeted, mut done) = (false, false);
        let end = receive(output, timeout, |message| {
            greeted = true;
            done = matches!(message, Report::Done);
            if !done {
                report(message);
            }
            true
        });
        if !done {
            let what = if greeted { "lost the host" } else { "cannot start an agent" };
            let why = end.map_or_else(|error| error.to_string(), |()| format!("{program} ended"));
            report(Report::Failed(format!("{what}: {why}{}", last_words(&complaints))));
        }
        // Only now, since that ends the command, and `srun` must first finish its step.
        report(Report::Done);
        let _ = child.wait();
    })?;
    Ok(Link { send: Box::new(move |order| drop(orders.send(order))), _lifeline: Some(lifeline) })
}

/// Starts the thread that reads a command's standard error.
fn collect_complaints(mut errors: PipeReader) -> io::Result<Receiver<Vec<u8>>> {
    let (complained, complaints) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        // Later text is dropped, but still read so that the writer never blocks.
        let (mut piece, mut room) = ([0; MAX_COMPLAINT], 16 * MAX_COMPLAINT);
        while let Ok(count @ 1..) = errors.read(&mut piece) {
            room = room.saturating_sub(count);
            if room > 0 {
                let _ = complained.send(piece[..count].to_vec());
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
    let timeout = match arguments {
        [version, millis] if version == VERSION => millis.to_str().and_then(|millis| millis.parse().ok()),
        _ => None,
    };
    let mismatch = || Error(format!("this is mpi-lite {VERSION}, and the launcher is another version"));
    let timeout = Duration::from_millis(timeout.ok_or_else(mismatch)?);
    let (reports, outbox) = mpsc::channel();
    let _ = reports.send(Report::Hello(Topology::of_this_host()?));
    let (inbox, orders) = io::pipe()?;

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
            let _ = protocol::send(&orders, &order);
            !suspended
        });
        drop(orders);
        launcher_lost.send(())
    })?;
    agent::serve(inbox, &move |report| drop(reports.send(report)));
    let _ = finish.recv();
    Ok(())
}
