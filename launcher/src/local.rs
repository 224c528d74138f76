//! The agent of this host, forked by the launcher or by the process that it started here.
//!
//! It is a process, in a group of its own, so that it is still there to end the job's processes after
//! its parent has been killed. It is forked, which takes a fraction of the time to start a program.

use std::io::{self, BufReader, PipeReader};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{process, thread};

use mpi_lite_bootstrap::{Silence, Verdict};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, setpgid, waitid, waitpid};

use crate::agent;
use crate::links::{Link, LinkEvent};
use crate::protocol::{self, Addressed, Report};

/// How often a quiet agent is looked at.
const LOOK: Duration = Duration::from_secs(5);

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
        pid => Pid::from_raw(pid).expect("a child's id is positive"),
    };
    thread::Builder::new().spawn(move || {
        let report = |report| deliver(LinkEvent::Report { link: host, host, report });
        let mut reports = BufReader::new(reports);
        loop {
            if reports.buffer().is_empty() {
                await_report(reports.get_ref(), agent, || report(Report::Silent));
            }
            match protocol::receive(&mut reports) {
                Ok(Report::Done) => break,
                Ok(other) => report(other),
                Err(_) => break report(Report::Failed("the agent of its ranks was killed".to_owned())),
            }
        }
        let _ = waitpid(Some(agent), WaitOptions::empty());
        deliver(LinkEvent::Closed(host));
    })?;
    // On a thread, so that an agent which has stopped reading cannot block its parent.
    let (queue, outbox) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || outbox.iter().try_for_each(|command| protocol::send(&commands, &command)))?;
    let send = Box::new(move |addressed: &Addressed| drop(queue.send(addressed.command.clone())));
    Ok(Link { id: host, send, _lifeline: None })
}

/// Calls `warn` if the agent stays stopped for long. A rank that asks it for an address waits, and cannot say so.
fn await_report(reports: &PipeReader, agent: Pid, warn: impl Fn()) {
    let (look, mut stop) = (Timespec::try_from(LOOK).ok(), Silence::new(LOOK));
    while retry_on_intr(|| poll(&mut [PollFd::new(reports, PollFlags::IN)], look.as_ref())) == Ok(0) {
        match waitid(
            WaitId::Pid(agent),
            WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT,
        ) {
            Ok(Some(_)) if stop.judge(Instant::now(), Duration::MAX) == Verdict::Warn => warn(),
            Ok(Some(_)) => {}
            _ => stop.reset(),
        }
    }
}
