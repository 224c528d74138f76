//! The launcher's main loop: one thread that hears of everything, and decides.
//!
//! `start` brings up the agents and the ranks. `control` acts on failures, signals and timers.

mod control;
mod files;
mod printer;
mod ranks;
mod start;
mod terminal;
mod timers;
mod tree;

use std::mem;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Settings;

use crate::links::{LinkEvent, Links};
use crate::plan::Site;
use crate::protocol::{Addressed, Command, RankEvent, Report};
use crate::record::Record;
use crate::{Job, Result, Topology};
use printer::Text;
pub use ranks::Outcome;
use ranks::Ranks;
pub use start::run;
use timers::{Timer, Timers};
use tree::Tree;

/// Turns what each rank said about itself into a table. `None` is a rank that did not answer.
pub type Render = fn(&[Option<Vec<u8>>]) -> String;

enum Event {
    Link(LinkEvent),
    /// So many more bytes of the host's output have been printed.
    Printed {
        host: usize,
        count: usize,
    },
    PrintFailed {
        status: u8,
        cause: String,
    },
    AllPrinted,
    Input(Vec<u8>),
    Signal(i32),
}

/// The forwarding of standard input. The fastest rank sets the pace, so one that never reads stalls no other.
struct Input {
    /// The hosts of the ranks that read.
    hosts: Vec<usize>,
    fragments_taken: u64,
    /// Asks for the next fragment.
    more: Sender<()>,
}

struct Supervisor<'a> {
    job: &'a Job,
    site: Site,
    settings: Settings,
    render: Render,
    events: Sender<Event>,
    printer: Sender<Text>,
    links: Links,
    tree: Tree,
    /// The host whose agent is a child of this process.
    forked: Option<usize>,
    /// By host, what its remote agent has reported.
    topologies: Vec<Option<Topology>>,
    agents_awaited: usize,
    ranks: Ranks,
    /// What was published since the last barrier.
    records: Vec<Record>,
    input: Option<Input>,
    /// By rank, the answer to [`Command::Describe`].
    states: Vec<Option<Vec<u8>>>,
    timers: Timers,
    /// When the first failure was heard of, by the timers' clock.
    failed_at: Option<Duration>,
    /// When the ranks were told to end.
    ended_at: Option<Instant>,
    /// The user wants the job gone, even at the cost of output.
    interrupted: bool,
}

impl Supervisor<'_> {
    fn supervise(mut self, inbox: &Receiver<Event>) -> Outcome {
        while !self.links.is_empty() {
            match self.timers.next(inbox) {
                Ok(event) => self.handle(event),
                Err(timer) => self.expire(timer),
            }
            self.schedule_end();
        }
        self.finish_printing(inbox)
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Link(event) => {
                if let Some((host, report)) = self.links.note(event)
                    && let Err(error) = self.handle_report(host, report)
                {
                    self.ranks.fail(1, error.to_string());
                }
            }
            Event::Printed { host, count } => self.send([host], Command::OutputTaken(count)),
            Event::PrintFailed { status, cause } => self.ranks.fail(status, cause),
            Event::Input(bytes) => {
                self.send(self.input.iter().flat_map(|input| &input.hosts).copied(), Command::Input(bytes))
            }
            Event::Signal(signal) => self.signal(signal),
            Event::AllPrinted => {}
        }
    }

    fn handle_report(&mut self, host: usize, report: Report) -> Result<()> {
        match report {
            Report::Hello(_) | Report::Unreached(_) if self.ranks.reason_to_end().is_some() => {}
            Report::Hello(topology) => self.agent_is_ready(host, topology)?,
            Report::Unreached(why) => self.retry(host, &why)?,
            Report::Published(record) => self.records.push(record),
            Report::Rank(rank, RankEvent::Described(state)) => {
                if let Some(slot) = self.states.get_mut(rank as usize) {
                    *slot = Some(state);
                }
            }
            Report::Rank(rank, event) => {
                let were_waiting = self.ranks.are_waiting();
                if self.ranks.note(rank, event) {
                    self.timers.cancel(Timer::Stalled);
                    let records = mem::take(&mut self.records);
                    self.broadcast(Command::Release(records));
                } else if self.ranks.are_waiting() && !were_waiting {
                    self.timers.set(Timer::Stalled, self.settings.patience());
                }
            }
            Report::InputTaken(fragments) => {
                if let Some(input) = self.input.as_mut().filter(|input| input.fragments_taken < fragments) {
                    input.fragments_taken = fragments;
                    let _ = input.more.send(());
                }
            }
            Report::Warning(warning) => self.say(format!("{}: {warning}", self.site.hosts[host].name)),
            Report::Silent => self.say(format!(
                "{} has been silent for 30 s. The job waits while it is merely stopped, and through an outage \
                 of up to {:?} (MPI_LITE_TIMEOUT)",
                self.site.hosts[host].name,
                self.settings.silence_limit()
            )),
            Report::Failed(cause) => self.fail_at(host, &cause),
            Report::Lost(why) => self.lose_host(host, &why),
            // A link keeps `Done` to itself, and gives output straight to the printer.
            Report::Done | Report::Output(..) => {}
        }
        Ok(())
    }

    fn say(&self, note: String) {
        let _ = self.printer.send(Text::Note(note));
    }

    fn send(&self, hosts: impl IntoIterator<Item = usize>, command: Command) {
        self.links.send(&Addressed { hosts: hosts.into_iter().collect(), command });
    }

    fn broadcast(&self, command: Command) {
        self.send(0..self.site.hosts.len(), command);
    }
}
