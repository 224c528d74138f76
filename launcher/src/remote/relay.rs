//! The process that `ssh` or `srun` starts on a host: a node of the job's tree.
//!
//! It forks the agent of the host's ranks, starts the hosts that the launcher tells it to, and passes
//! commands down and reports up. It decides nothing.

use std::ffi::OsString;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use mpi_lite_bootstrap::Verdict;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{read, retry_on_intr};

use super::command::parse_arguments;
use super::connections::parent_is_answered;
use super::heartbeat::{self, Liveness};
use super::lines::{Decoder, READ_SIZE, transmit};
use super::link::{self, Parent};
use crate::children::{Subreaper, reserve_descriptors};
use crate::links::{LinkEvent, Links};
use crate::protocol::{Addressed, Command, Report};
use crate::{Result, Topology, local, signals};

enum Event {
    Parent(Addressed),
    Child(LinkEvent),
    ParentGone,
}

/// Is the agent of this host, for the launcher or agent at the other end of standard input and output.
///
/// # Safety
///
/// The process must have no other thread, because it is forked.
pub unsafe fn serve_as_agent(arguments: &[OsString]) -> Result<()> {
    let (me, limit) = parse_arguments(arguments)?;
    let (reports, outbox) = mpsc::channel();
    let report = move |host, report| drop(reports.send((host, report)));
    report(me, Report::Hello(Topology::of_this_host()?));

    let subreaper = Subreaper::new();
    let (events, inbox) = mpsc::channel();
    let deliver = || {
        let events = events.clone();
        move |event| drop(events.send(Event::Child(event)))
    };
    let mut links = Links::default();
    // SAFETY: the caller has no other thread, and none has been started here.
    links.add(unsafe { local::start(me, deliver()) }?);
    signals::leave_to_the_launcher()?;
    let (sent, heard) = (events.clone(), events.clone());
    thread::Builder::new().spawn(move || {
        transmit(me, &outbox, io::stdout(), limit);
        let _ = sent.send(Event::ParentGone);
    })?;
    thread::Builder::new().spawn(move || {
        let _ = listen(limit, &heard);
        let _ = heard.send(Event::ParentGone);
    })?;

    while !links.is_empty() {
        match inbox.recv() {
            Ok(Event::Parent(Addressed { hosts, command: Command::Connect(child) }))
                if hosts.contains(me) =>
            {
                let host = child.hosts[0].0;
                match reserve_descriptors(links.len() + 1)
                    .and_then(|()| link::start(child, Parent::Agent, deliver()))
                {
                    Ok(link) => links.add(link),
                    Err(error) => report(host, Report::Unreached(error.to_string())),
                }
            }
            Ok(Event::Parent(addressed)) => links.send(&addressed),
            Ok(Event::Child(event)) => {
                links.note(event).into_iter().for_each(|(host, said)| report(host, said))
            }
            Ok(Event::ParentGone) | Err(_) => return Ok(()),
        }
    }
    drop(subreaper);
    report(me, Report::Done);
    inbox.iter().find(|event| {
        matches!(event, Event::ParentGone | Event::Parent(Addressed { command: Command::Leave, .. }))
    });
    Ok(())
}

/// Passes on the parent's commands, until it ends or its host has been silent for too long.
fn listen(limit: Duration, events: &Sender<Event>) -> io::Result<()> {
    let (stdin, period) = (io::stdin(), Timespec::try_from(heartbeat::period(limit)).ok());
    let (mut decoder, mut bytes) = (Decoder::default(), vec![0; READ_SIZE]);
    let mut is_suspended = false;
    loop {
        let mut liveness = Liveness::new(limit);
        while retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], period.as_ref()))? == 0 {
            if !is_suspended && liveness.judge(parent_is_answered) == Verdict::Lost {
                return Ok(());
            }
        }
        let count @ 1.. = retry_on_intr(|| read(&stdin, &mut bytes[..]))? else { return Ok(()) };
        decoder.feed(&bytes[..count], |_, message: Option<Addressed>| {
            let Some(addressed) = message else { return };
            // The launcher announces Ctrl-Z, which serves where its connection cannot be found.
            if let Command::Signal(signal @ (libc::SIGTSTP | libc::SIGCONT)) = addressed.command {
                is_suspended = signal == libc::SIGTSTP;
            }
            let _ = events.send(Event::Parent(addressed));
        })?;
    }
}
