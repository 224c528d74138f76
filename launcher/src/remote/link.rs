//! The parent's end of a link: it runs `ssh` or `srun`, and watches the agents at the other end.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::{self, PipeReader};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use mpi_lite_bootstrap::Verdict;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{read, retry_on_intr};

use super::connections::starter_is_answered;
use super::error_output::ErrorOutput;
use super::heartbeat::{self, Liveness};
use super::lines::{Decoder, READ_SIZE, transmit};
use crate::children::Lifeline;
use crate::links::{Link, LinkEvent};
use crate::protocol::{Addressed, Command, Invocation, Report};
use crate::{Error, Result};

/// An agent leaves a host to the launcher if it has no connection to it by then, as behind a firewall that
/// drops packets. It allows for one lost packet, which TCP sends again after a second.
const CONNECTING: Duration = Duration::from_secs(2);

/// Who starts an agent.
#[derive(Clone, Copy, PartialEq)]
pub enum Parent {
    Launcher,
    Agent,
}

/// Runs the command, and gives `deliver` all that comes of it.
pub fn start(
    invocation: Invocation,
    parent: Parent,
    deliver: impl Fn(LinkEvent) + Send + 'static,
) -> Result<Link> {
    let Invocation { words, unset, directory, hosts, timeout, silence_limit } = invocation;
    let (id, program) = (hosts[0].0, words[0].clone());
    let mut command = process::Command::new(&program);
    command.args(&words[1..]);
    for name in unset {
        command.env_remove(name);
    }
    // The user's command may be a relative path.
    if let Some(directory) = directory.filter(|_| parent == Parent::Agent) {
        command.current_dir(directory);
    }
    // Not SIGKILL, which would keep `srun` from ending its step.
    let lifeline = Lifeline::tie(&mut command, libc::SIGTERM)?;
    let (their_input, input) = io::pipe()?;
    let (output, their_output) = io::pipe()?;
    let (errors, their_errors) = io::pipe()?;
    command.stdin(their_input).stdout(their_output).stderr(their_errors);
    let mut child = command.spawn().map_err(|source| Error::Spawn { program: program.clone(), source })?;

    let (commands, outbox) = mpsc::channel();
    let commands = Arc::new(commands);
    let agent =
        |(host, name)| (host, Agent { name, stage: Stage::Starting, liveness: Liveness::new(timeout) });
    let mut watcher = Watcher {
        link: id,
        program,
        pid: child.id(),
        silence_limit,
        agents: hosts.into_iter().map(agent).collect(),
        connected_by: (parent == Parent::Agent).then(|| Instant::now() + CONNECTING),
        commands: Arc::downgrade(&commands),
        error_output: ErrorOutput::new(errors),
        deliver,
    };
    thread::Builder::new().spawn(move || transmit(0, &outbox, input, silence_limit))?;
    thread::Builder::new().spawn(move || {
        watcher.run(output);
        let _ = child.wait();
    })?;
    let send = Box::new(move |addressed: &Addressed| drop(commands.send(addressed.clone())));
    Ok(Link { id, send, _lifeline: Some(lifeline) })
}

struct Agent {
    name: String,
    stage: Stage,
    liveness: Liveness,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting,
    Running,
    Done,
    Lost,
}

impl Agent {
    fn is_awaited(&self) -> bool {
        matches!(self.stage, Stage::Starting | Stage::Running)
    }
}

struct Watcher<F> {
    link: usize,
    program: String,
    pid: u32,
    silence_limit: Duration,
    /// By host.
    agents: BTreeMap<usize, Agent>,
    /// When the command must have a connection, unless its agent has answered.
    connected_by: Option<Instant>,
    /// Weak, so that dropping the link closes the command's input.
    commands: Weak<Sender<Addressed>>,
    error_output: ErrorOutput,
    deliver: F,
}

impl<F: Fn(LinkEvent)> Watcher<F> {
    fn run(&mut self, output: PipeReader) {
        let end = self.listen(&output);
        if let Some((&first, _)) = self.agents.iter().find(|(_, agent)| agent.is_awaited()) {
            self.error_output.await_last_words();
            let why = end.map_or_else(|error| error.to_string(), |()| format!("{} ended", self.program));
            self.lose(self.failed_host().unwrap_or(first), &why);
        }
        // Only now, since that ends the command, and `srun` must first finish its step.
        (self.deliver)(LinkEvent::Closed(self.link));
    }

    /// Returns at the end of `output`, or once that is no longer worth waiting for.
    fn listen(&mut self, output: &PipeReader) -> io::Result<()> {
        let (mut decoder, mut bytes) = (Decoder::default(), vec![0; READ_SIZE]);
        let period = heartbeat::period(self.silence_limit);
        let mut next_beat = Instant::now() + period;
        while !self.is_broken_off() {
            let left = Timespec::try_from(next_beat.saturating_duration_since(Instant::now())).ok();
            let pipes = [output].into_iter().chain(&self.error_output.pipe);
            let mut polled = Vec::from_iter(pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            retry_on_intr(|| poll(&mut polled, left.as_ref()))?;
            let [has_output, has_errors] =
                [0, 1].map(|index| polled.get(index).is_some_and(|pipe| !pipe.revents().is_empty()));
            if has_errors {
                self.error_output.read();
                if let Some(host) = self.failed_host() {
                    self.lose(host, "its agent ended");
                }
            }
            if has_output {
                match retry_on_intr(|| read(output, &mut bytes[..]))? {
                    0 => break,
                    count => decoder
                        .feed(&bytes[..count], |sender, message| self.handle_message(sender, message))?,
                }
            }
            if next_beat <= Instant::now() {
                self.judge();
                next_beat = Instant::now() + period;
            }
        }
        Ok(())
    }

    /// Whether no agent is left, and the command may wait for ever for one that was lost.
    fn is_broken_off(&self) -> bool {
        let mut agents = self.agents.values();
        !agents.clone().any(Agent::is_awaited) && agents.any(|agent| agent.stage == Stage::Lost)
    }

    /// A message is a report, and the host that it is about: the sender's, or one behind it.
    fn handle_message(&mut self, sender: usize, message: Option<(usize, Report)>) {
        let Some(agent) = self.agents.get_mut(&sender).filter(|agent| agent.is_awaited()) else { return };
        (agent.stage, agent.liveness) = (Stage::Running, Liveness::new(self.silence_limit));
        self.connected_by = None;
        match message {
            Some((_, Report::Done)) => {
                agent.stage = Stage::Done;
                if let Some(commands) =
                    self.commands.upgrade().filter(|_| !self.agents.values().any(Agent::is_awaited))
                {
                    let hosts = self.agents.keys().copied().collect();
                    let _ = commands.send(Addressed { hosts, command: Command::Leave });
                }
            }
            Some((host, report)) => self.report(host, report),
            None => {}
        }
    }

    /// Called once in each heartbeat period: warns of silent agents, and gives up on those that stay silent.
    fn judge(&mut self) {
        let pid = self.pid;
        let is_answered = LazyCell::new(|| starter_is_answered(pid));
        if self.connected_by.take_if(|end| *end <= Instant::now()).is_some() && !*is_answered {
            return self.lose(self.link, "no connection");
        }
        // Once all are done, their silence bounds the wait for the command's end.
        let all_are_done = !self.agents.values().any(Agent::is_awaited);
        let watched = self.agents.iter_mut().filter(|(_, agent)| all_are_done || agent.is_awaited());
        let verdicts = Vec::from_iter(watched.map(|(&host, Agent { stage, liveness, .. })| {
            // Until the agent has answered, a host that acknowledges may still be stuck in its login.
            (host, *stage, liveness.limit, liveness.judge(|| *stage != Stage::Starting && *is_answered))
        }));
        for (host, stage, limit, verdict) in verdicts {
            match verdict {
                Verdict::Lost => self.lose(host, &format!("no answer within {limit:?} (MPI_LITE_TIMEOUT)")),
                Verdict::Warn if stage == Stage::Running => self.report(host, Report::Silent),
                Verdict::Warn | Verdict::Wait => {}
            }
        }
    }

    /// The host that `srun` blames. Its output stays open for the others, so nothing else shows that in time.
    fn failed_host(&self) -> Option<usize> {
        let name = self.error_output.failed_host()?;
        self.agents.iter().find(|(_, agent)| agent.name == name).map(|(&host, _)| host)
    }

    fn lose(&mut self, host: usize, why: &str) {
        let Some(agent) = self.agents.get_mut(&host) else { return };
        let report = match mem::replace(&mut agent.stage, Stage::Lost) {
            Stage::Starting => Report::Unreached,
            Stage::Running => Report::Lost,
            Stage::Done | Stage::Lost => return,
        };
        self.report(host, report(format!("{why}{}", self.error_output.quote())));
    }

    fn report(&self, host: usize, report: Report) {
        (self.deliver)(LinkEvent::Report { link: self.link, host, report });
    }
}
