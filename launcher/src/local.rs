//! The agent of this host, forked by the launcher or by the process that it started here.
//!
//! It is a process, in a group of its own, so that it is still there to end the job's processes after
//! its parent has been killed. It is forked, which takes a fraction of the time to start a program.

use std::io::{self, BufReader};
use std::sync::mpsc;
use std::{process, thread};

use rustix::process::{Pid, WaitOptions, setpgid, waitpid};

use crate::agent;
use crate::links::{Link, LinkEvent};
use crate::protocol::{self, Addressed, Report};

/// Starts the agent of `host`, and gives its reports to `deliver`.
///
/// # Safety
///
/// The process must have no other thread.
pub unsafe fn start(host: usize, deliver: impl Fn(LinkEvent) + Send + 'static) -> io::Result<Link> {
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
        let report = |report| deliver(LinkEvent::Report { link: host, host, report });
        let mut reports = BufReader::new(reports);
        loop {
            match protocol::receive(&mut reports) {
                Ok(Report::Done) => break,
                Ok(other) => report(other),
                Err(_) => break report(Report::Failed("the agent of its ranks was killed".to_owned())),
            }
        }
        let _ = waitpid(agent, WaitOptions::empty());
        deliver(LinkEvent::Closed(host));
    })?;
    // On a thread, so that an agent which has stopped reading cannot block its parent.
    let (queue, outbox) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || outbox.iter().try_for_each(|command| protocol::send(&commands, &command)))?;
    let send = Box::new(move |addressed: &Addressed| drop(queue.send(addressed.command.clone())));
    Ok(Link { id: host, send, _lifeline: None })
}
