//! The agent of the launcher's own host.
//!
//! It is a process, in a group of its own, so that it is still there to end the job's processes after
//! the launcher has been killed. It is forked, which takes a fraction of the time to start a program.

use std::io::{self, BufReader};
use std::sync::mpsc;
use std::{process, thread};

use rustix::process::{Pid, WaitOptions, setpgid, waitpid};

use crate::agent;
use crate::protocol::{self, AgentHandle, Report};

/// Starts the agent, and gives its reports to `report`.
///
/// # Safety
///
/// The process must have no other thread.
pub unsafe fn start(report: impl Fn(Report) + Send + 'static) -> io::Result<AgentHandle> {
    let ((their_commands, commands), (reports, their_reports)) = (io::pipe()?, io::pipe()?);
    // SAFETY: with no other thread, the copy has no lock held and no change half made.
    let agent = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            drop((commands, reports));
            // With a name of its own, it is also spared when the launcher is killed by name.
            let _ = (setpgid(None, None), rustix::thread::set_name(c"mpi-agent"));
            agent::serve(their_commands, &|report| drop(protocol::send(&their_reports, &report)));
            process::exit(0)
        }
        pid => Pid::from_raw(pid),
    };
    thread::Builder::new().spawn(move || {
        let mut reports = BufReader::new(reports);
        loop {
            match protocol::receive(&mut reports) {
                Ok(Report::Done) => break,
                Ok(other) => report(other),
                Err(_) => break report(Report::Failed("the agent of its ranks was killed".to_owned())),
            }
        }
        let _ = waitpid(agent, WaitOptions::empty());
        report(Report::Done);
    })?;
    // On a thread, so that an agent which has stopped reading cannot block the launcher.
    let (queue, outbox) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || outbox.iter().try_for_each(|command| protocol::send(&commands, &command)))?;
    Ok(AgentHandle { send: Box::new(move |command| drop(queue.send(command))), _lifeline: None })
}
