//! One host's part of a job: starts its ranks, serves them, and tells the launcher what they do.

pub mod pmi;
mod spawn;
pub mod store;
mod streams;

use std::io::{self, BufReader, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group, wait};

use crate::children::{Lifeline, Subreaper, reserve_descriptors};
use crate::protocol::{self, Assignment, Command, RankEvent, Report, Stream};
use crate::runs::Runs;
use crate::{Error, Result, signals};
use store::Store;
use streams::{Feed, Lines};

/// Output on its way to the launcher's reader. Beyond it, ranks block in their writes.
pub const OUTPUT_WINDOW: usize = 1 << 20;
/// How long children of finished ranks, such as a `tee`, may go on writing.
const LINGER: Duration = Duration::from_millis(500);
/// Linux has 4096 pseudo-terminals by default, and logins need some too.
const MOST_TERMINALS: usize = 1024;

/// Makes this process an agent until its ranks are gone, or `commands` ends. Nothing that they started survives.
pub fn serve(commands: PipeReader, report: &dyn Fn(Report)) {
    let subreaper = Subreaper::new();
    if let Err(error) = Agent::new(commands, report).and_then(Agent::run) {
        report(Report::Failed(error.to_string()));
    }
    drop(subreaper);
    report(Report::Done);
}

struct Agent<'a> {
    commands: BufReader<PipeReader>,
    /// Gets a byte for each SIGCHLD.
    exits: UnixStream,
    report: &'a dyn Fn(Report),
    assignment: Option<Assignment>,
    ranks: Vec<Rank>,
    store: Store,
    input_fragments: u64,
    output_in_flight: usize,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No rank has been started yet.
    Idle,
    Running,
    /// All ranks have exited. Their children may write until this time.
    Lingering(Instant),
    /// The ranks have got a signal that ends the job. Their children may run until [`Command::Kill`].
    Ending,
    Killed,
}

struct Rank {
    number: u32,
    pid: Pid,
    running: bool,
    in_barrier: bool,
    pmi: pmi::Connection,
    input: Feed,
    output: [Lines; 2],
    lifeline: Option<Lifeline>,
}

impl Rank {
    /// Whether it runs, or a child of it that holds one of its connections.
    fn is_active(&self) -> bool {
        self.running || self.pmi.socket.is_some() || self.output.iter().any(|lines| lines.source.is_some())
    }
}

#[derive(Clone, Copy)]
enum Source {
    Commands,
    Exits,
    Input(usize),
    Pmi(usize),
    Output(usize, Stream),
}

impl<'a> Agent<'a> {
    fn new(commands: PipeReader, report: &'a dyn Fn(Report)) -> Result<Self> {
        signals::leave_to_the_launcher()?;
        let (exits, on_exit) = UnixStream::pair()?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, on_exit)?;
        signals::mask(libc::SIG_UNBLOCK, libc::SIGCHLD);
        Ok(Self {
            commands: BufReader::new(commands),
            exits,
            report,
            assignment: None,
            ranks: Vec::new(),
            store: Store::default(),
            input_fragments: 0,
            output_in_flight: 0,
            phase: Phase::Idle,
        })
    }

    fn run(mut self) -> Result<()> {
        let served = self.serve();
        self.kill();
        self.forward_output(Lines::drain);
        served
    }

    fn serve(&mut self) -> Result<()> {
        while !self.is_finished() {
            let (was_reading, asked_at) = (self.is_reading_output(), Instant::now());
            for source in self.wait()? {
                match source {
                    Source::Commands => self.take_commands()?,
                    Source::Exits => self.reap()?,
                    Source::Input(index) => {
                        if self.ranks[index].input.write() {
                            (self.report)(Report::InputTaken(self.input_fragments));
                        }
                    }
                    Source::Pmi(index) => self.serve_pmi(index),
                    Source::Output(index, stream) => {
                        let bytes = self.ranks[index].output[stream as usize].read();
                        self.send_output(index, stream, bytes);
                    }
                }
            }
            // A line is overdue only if its stream was asked after the deadline, and did not end it.
            let is_due = |lines: &Lines| was_reading && lines.deadline().is_some_and(|end| end <= asked_at);
            self.forward_output(|lines| if is_due(lines) { lines.take_partial() } else { Vec::new() });
            // Time in which the ranks could not write counts neither for unfinished lines nor for lingering.
            if !was_reading {
                self.ranks.iter_mut().flat_map(|rank| &mut rank.output).for_each(Lines::resume);
                if matches!(self.phase, Phase::Lingering(_)) {
                    self.phase = Phase::Running;
                }
            }
        }
        Ok(())
    }

    /// Whether the launcher has printed enough for the agent to read more of the ranks' output.
    fn is_reading_output(&self) -> bool {
        self.output_in_flight < OUTPUT_WINDOW
    }

    fn is_finished(&mut self) -> bool {
        if self.phase == Phase::Idle || self.ranks.iter().any(|rank| rank.running) {
            return false;
        }
        match self.phase {
            Phase::Killed => return true,
            Phase::Lingering(end) if end <= Instant::now() => return true,
            Phase::Running if self.is_reading_output() => {
                self.phase = Phase::Lingering(Instant::now() + LINGER)
            }
            _ => {}
        }
        !self.ranks.iter().any(Rank::is_active)
    }

    /// Sleeps until something is ready or due.
    fn wait(&self) -> io::Result<Vec<Source>> {
        let mut watched = vec![
            (Source::Commands, self.commands.get_ref().as_fd(), PollFlags::IN),
            (Source::Exits, self.exits.as_fd(), PollFlags::IN),
        ];
        let mut deadline = if let Phase::Lingering(end) = self.phase { Some(end) } else { None };
        for (index, rank) in self.ranks.iter().enumerate() {
            watched
                .extend(rank.pmi.socket.iter().map(|pmi| (Source::Pmi(index), pmi.as_fd(), PollFlags::IN)));
            watched.extend(
                rank.input.waiting().map(|pipe| (Source::Input(index), pipe.as_fd(), PollFlags::OUT)),
            );
            for stream in [Stream::Out, Stream::Err].into_iter().filter(|_| self.is_reading_output()) {
                let (lines, source) = (&rank.output[stream as usize], Source::Output(index, stream));
                watched.extend(lines.source.iter().map(|fd| (source, fd.as_fd(), PollFlags::IN)));
                deadline = deadline.into_iter().chain(lines.deadline()).min();
            }
        }
        let left =
            deadline.and_then(|end| Timespec::try_from(end.saturating_duration_since(Instant::now())).ok());
        let mut polled: Vec<_> =
            watched.iter().map(|&(_, fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
        retry_on_intr(|| poll(&mut polled, left.as_ref()))?;
        let ready = watched.iter().zip(&polled).filter(|(_, polled)| !polled.revents().is_empty());
        Ok(ready.map(|(watched, _)| watched.0).collect())
    }

    /// Executes every command in the buffer, since `poll` would not report one that stayed there.
    fn take_commands(&mut self) -> Result<()> {
        loop {
            let command = protocol::receive(&mut self.commands).or(Err(Error::LauncherLost))?;
            self.execute(command)?;
            if self.commands.buffer().is_empty() {
                return Ok(());
            }
        }
    }

    /// Collects the ranks that have exited or stopped, and any adopted descendants.
    fn reap(&mut self) -> io::Result<()> {
        let _count = self.exits.read(&mut [0; 1024])?;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            match status.stopping_signal() {
                Some(signal) => self.note_stop(pid, signal),
                None => self.note_exit(pid, status),
            }
        }
        Ok(())
    }

    fn execute(&mut self, command: Command) -> Result<()> {
        match command {
            // These are for the relay, which does not pass them on.
            Command::Connect(_) | Command::Leave => {}
            Command::Prepare(assignment) => self.assignment = Some(assignment),
            Command::Start(ranks) => self.start(&ranks)?,
            Command::Release(published) => {
                self.store.extend(published);
                for rank in &mut self.ranks {
                    rank.in_barrier = false;
                    rank.pmi.release_barrier();
                }
            }
            Command::Input(bytes) => {
                let fragment = Rc::from(bytes);
                self.input_fragments += 1;
                self.ranks.iter_mut().for_each(|rank| rank.input.push(&fragment));
            }
            Command::OutputTaken(count) => {
                self.output_in_flight = self.output_in_flight.saturating_sub(count)
            }
            Command::Describe => self.ranks.iter().for_each(|rank| rank.pmi.ask_for_state()),
            Command::Signal(signal) => self.signal(signal),
            Command::End(signal) => {
                self.signal(signal);
                // A stopped rank would never get it.
                self.signal(libc::SIGCONT);
                self.phase = Phase::Ending;
            }
            Command::Kill => self.kill(),
        }
        Ok(())
    }

    fn start(&mut self, ranks: &Runs) -> Result<()> {
        let Some(assignment) = &self.assignment.take() else { return Ok(()) };
        self.phase = Phase::Running;
        reserve_descriptors(assignment.places.len())?;
        let mut uses_terminals = assignment.uses_terminals;
        for (local_rank, number) in ranks.iter().map(|number| number as u32).enumerate() {
            let (ours, theirs) = uses_terminals.then(|| self.open_terminal(number)).flatten().unzip();
            uses_terminals = ours.is_some();
            let spawn::Started { mut child, pmi, lifeline } =
                match spawn::start(assignment, number, local_rank, theirs) {
                    Ok(started) => started,
                    Err(failure) => {
                        (self.report)(Report::Rank(number, failure));
                        break;
                    }
                };
            let stdout = ours.or(child.stdout.take().map(Into::into));
            self.ranks.push(Rank {
                number,
                pid: Pid::from_child(&child),
                running: true,
                in_barrier: false,
                pmi: pmi::Connection::new(pmi, assignment.places[local_rank].0, assignment.job_size),
                input: Feed::new(child.stdin.map(Into::into))?,
                output: [Lines::new(stdout)?, Lines::new(child.stderr.map(Into::into))?],
                lifeline: Some(lifeline),
            });
        }
        Ok(())
    }

    /// A pseudo-terminal for the next rank, or else a warning.
    fn open_terminal(&self, rank: u32) -> Option<(OwnedFd, OwnedFd)> {
        let opened = match self.ranks.len() {
            ..MOST_TERMINALS => streams::open_terminal().map_err(|error| error.to_string()),
            _ => Err(format!("a job takes at most {MOST_TERMINALS} on a host")),
        };
        let warn = |cause| {
            (self.report)(Report::Warning(format!(
                "no pseudo-terminal for the ranks from {rank} on: {cause}. They write to pipes, so output that \
                 they do not flush is lost if they are killed. --no-pty chooses pipes without this warning"
            )))
        };
        opened.map_err(warn).ok()
    }

    fn serve_pmi(&mut self, index: usize) {
        let mut events = Vec::new();
        self.ranks[index].pmi.serve(&mut self.store, |event| events.push(event));
        for mut event in events {
            if let RankEvent::EnteredBarrier(purpose) = &mut event {
                purpose.take_if(|_| self.ranks.iter().any(|rank| rank.in_barrier));
                self.ranks[index].in_barrier = true;
                if self.ranks.iter().all(|rank| rank.in_barrier)
                    && let Some(record) =
                        self.store.take_record(self.ranks.iter().map(|rank| rank.number as usize))
                {
                    (self.report)(Report::Published(record));
                }
            }
            (self.report)(Report::Rank(self.ranks[index].number, event));
        }
    }

    /// Reports a rank that was stopped for using the terminal. It never gets the foreground, so it would stay stopped.
    fn note_stop(&self, pid: Pid, signal: i32) {
        let rank = self.ranks.iter().find(|rank| rank.running && rank.pid == pid);
        if let Some(rank) = rank.filter(|_| matches!(signal, libc::SIGTTIN | libc::SIGTTOU)) {
            (self.report)(Report::Rank(rank.number, RankEvent::StoppedAtTerminal(signal)));
        }
    }

    fn note_exit(&mut self, pid: Pid, status: WaitStatus) {
        let Some(index) = self.ranks.iter().position(|rank| rank.running && rank.pid == pid) else { return };
        self.ranks[index].running = false;
        // An abort or a crash report explains the exit, so the launcher must get that first.
        self.serve_pmi(index);
        let exited = RankEvent::Exited(status.exit_status().unwrap_or(1) as u8);
        (self.report)(Report::Rank(
            self.ranks[index].number,
            status.terminating_signal().map_or(exited, RankEvent::Killed),
        ));
    }

    /// Sends what `take` gives for each stream.
    fn forward_output(&mut self, take: impl Fn(&mut Lines) -> Vec<u8>) {
        for index in 0..self.ranks.len() {
            for stream in [Stream::Out, Stream::Err] {
                let bytes = take(&mut self.ranks[index].output[stream as usize]);
                self.send_output(index, stream, bytes);
            }
        }
    }

    fn send_output(&mut self, index: usize, stream: Stream, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.output_in_flight += bytes.len();
            (self.report)(Report::Output(self.ranks[index].number, stream, bytes));
        }
    }

    fn signal(&self, signal: i32) {
        let Some(signal) = Signal::from_named_raw(signal) else { return };
        for rank in self.ranks.iter().filter(|rank| rank.is_active()) {
            // The group may be gone already.
            let _ = kill_process_group(rank.pid, signal);
        }
    }

    fn kill(&mut self) {
        self.phase = Phase::Killed;
        for rank in &mut self.ranks {
            rank.lifeline = None;
            if rank.running {
                // It may have moved to another group.
                let _ = kill_process(rank.pid, Signal::KILL);
            }
        }
    }
}
