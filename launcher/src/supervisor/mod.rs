//! The launcher's main loop: one thread that hears of everything, and decides.

mod files;
mod ranks;
mod terminal;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, thread};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use mpi_lite_bootstrap::{LOST_PEER_STATUS, Settings, Silence};
use signal_hook::low_level::{raise, signal_name};

use crate::children::{Orphanage, reserve_descriptors};
use crate::plan::{Plan, Site};
use crate::protocol::{AgentHandle, Assignment, Command, Report, Step};
use crate::{Error, Job, Result, Stdin, Topology, environment, local, remote};
use files::Files;
pub use ranks::Outcome;
use ranks::{Blame, Ranks};
use terminal::Text;

/// After a failure, the others get this long to finish what they print, such as rank 0's usage message.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// A rank that lost a peer may be heard before that peer's exit is.
const FINDING_THE_CAUSE: Duration = Duration::from_millis(400);
/// From SIGTERM to SIGKILL after a failure. With the above, the job is over within a second.
const CLEANING_UP: Duration = Duration::from_millis(400);
/// Blocked ranks look for a request four times in this.
const ANSWERING: Duration = Duration::from_secs(1);
/// How long killed ranks, and then the reader of an interrupted job's output, are waited for.
const GIVING_UP: Duration = Duration::from_secs(5);
/// An interrupt sooner after the first is the same one, sent to both the launcher and its group.
const ECHO: Duration = Duration::from_millis(200);
/// Other threads write the commands for remote agents, and need this long before the launcher stops them.
const PASSING_ON: Duration = Duration::from_millis(200);
/// How often the clock is read while a timer is set. A pause of the launcher counts for at most twice this.
const CLOCK_TICK: Duration = Duration::from_millis(250);
/// The status of `timeout(1)`.
const TIMED_OUT: u8 = 124;

/// Turns what each rank said about itself into a table. `None` is a rank that did not answer.
pub type Render = fn(&[Option<Vec<u8>>]) -> String;

enum Event {
    Host(usize, Report),
    Printed { host: usize, count: usize, failure: Option<(u8, String)> },
    AllPrinted,
    Input(Vec<u8>),
    Signal(i32),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Stalled,
    TimeUp,
    ShowStates,
    TimeUpShown,
    End,
    Kill,
    GiveUp,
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
    /// By host; `None` for one that is unused or finished.
    agents: Vec<Option<AgentHandle>>,
    topologies: Vec<Option<Topology>>,
    agents_awaited: usize,
    ranks: Ranks,
    input: Option<Input>,
    states: Vec<Option<Vec<u8>>>,
    /// The time of the timers, which stands still while the launcher is stopped.
    clock: Silence,
    timers: BTreeMap<Timer, Duration>,
    failed_at: Option<Duration>,
    ended_at: Option<Instant>,
    /// The user wants the job gone, even at the cost of output.
    interrupted: bool,
}

/// Runs a job to its end, as this process's only work. The job gets its standard streams, its signals and its
/// scheduler's allocation, and any child that it gains meanwhile is killed at the end.
///
/// # Safety
///
/// The process must have no other thread, because it is forked.
pub unsafe fn run(job: &Job, render: Render) -> Result<Outcome> {
    // A bad setting is said once here, instead of by every rank.
    let variables = BTreeMap::from_iter(env::vars_os().chain(job.environment.iter().cloned()));
    let settings = Settings::parse(variables).map_err(Error::Setting)?;
    let site = Site::find(job)?;
    let draft = Plan::new(job, &site, &[])?;
    // Where the count depends on each host's layout, any host may turn out to be needed.
    let used = |&host: &usize| !draft.placements[host].is_empty() || job.map_by.counts_parts();
    let (local, remote): (Vec<_>, Vec<_>) =
        (0..site.hosts.len()).filter(used).partition(|&host| site.is_local(host));
    reserve_descriptors(
        remote.len() + local.iter().map(|&host| draft.placements[host].len()).sum::<usize>(),
    )?;

    let _orphanage = Orphanage::open();
    let (events, inbox) = mpsc::channel();
    let mut agents: Vec<_> = site.hosts.iter().map(|_| None).collect();
    if let [host] = local[..] {
        // SAFETY: the caller has no other thread, and those that looked up the hosts have ended.
        agents[host] = Some(unsafe { local::start(reporter(host, &events)) }?);
    }
    terminal::catch_signals(events.clone())?;
    let mut supervisor = Supervisor {
        job,
        settings,
        render,
        printer: terminal::printer(job.tag_output, events.clone())?,
        events,
        agents,
        topologies: vec![None; site.hosts.len()],
        site,
        agents_awaited: remote.len(),
        ranks: Ranks::default(),
        input: None,
        states: Vec::new(),
        clock: Silence::new(2 * CLOCK_TICK),
        timers: job.timeout.iter().map(|&limit| (Timer::TimeUp, limit)).collect(),
        failed_at: None,
        ended_at: None,
        interrupted: false,
    };
    remote.iter().try_for_each(|&host| supervisor.connect(host))?;
    if remote.is_empty() {
        supervisor.start(draft)?;
    }
    Ok(supervisor.supervise(&inbox))
}

fn reporter(host: usize, events: &Sender<Event>) -> impl Fn(Report) + use<> {
    let events = events.clone();
    move |report| drop(events.send(Event::Host(host, report)))
}

impl Supervisor<'_> {
    fn connect(&mut self, host: usize) -> Result<()> {
        let (replacement, limit) = (self.job.starter_command.as_deref(), self.settings.silence_limit());
        let command = remote::command(&self.site.hosts[host], self.site.starter, replacement, limit)?;
        let agent =
            remote::start(command, &self.site.hosts[host].name, &self.settings, reporter(host, &self.events));
        self.agents[host] = Some(agent.map_err(|error| error.at(&self.site.hosts[host].name))?);
        Ok(())
    }

    fn start(&mut self, plan: Plan) -> Result<()> {
        plan.warnings.iter().for_each(|warning| self.note(warning.clone()));
        if self.job.report_bindings {
            plan.rows(&self.site).for_each(|(_, row)| self.note(row));
        }
        let (&Job { stdin, uses_terminals, .. }, job_size) = (self.job, plan.order.len() as u32);
        if let Some(wanted) = &self.job.output_files {
            let _ = self.printer.send(Text::Files(Files::create(wanted, job_size)?));
        }
        plan.order.iter().for_each(|&(host, _)| self.ranks.add(&self.site.hosts[host].name));
        let reads =
            |&host: &usize| plan.placements[host].iter().any(|placement| stdin.includes(placement.rank));
        let hosts: Vec<_> = (0..plan.placements.len()).filter(reads).collect();
        // A rank has a process group of its own, so it may not read the terminal.
        let inherits_stdin = stdin != Stdin::All
            && hosts.iter().all(|&host| self.site.is_local(host))
            && !io::stdin().is_terminal();
        for (host, ranks) in plan.placements.into_iter().enumerate() {
            let starter = (!self.site.is_local(host)).then_some(self.site.starter);
            let programs = environment::executables(self.job, starter, self.site.hosts[host].user.is_some())?;
            self.send(
                host,
                Command::Start(Assignment {
                    job_size,
                    programs,
                    ranks,
                    stdin,
                    inherits_stdin,
                    uses_terminals,
                }),
            );
        }
        if !inherits_stdin && !hosts.is_empty() {
            let more = terminal::reader(self.events.clone())?;
            self.input = Some(Input { hosts, fragments_taken: 0, more });
        }
        Ok(())
    }

    fn supervise(mut self, inbox: &Receiver<Event>) -> Outcome {
        while self.agents.iter().any(Option::is_some) {
            self.step(inbox);
        }
        self.timers.clear();
        if self.interrupted {
            self.set(Timer::GiveUp, GIVING_UP);
        }
        let _ = self.printer.send(Text::End { failed: self.ranks.outcome().cause.is_some() });
        loop {
            match self.next(inbox) {
                Ok(Event::AllPrinted) => return self.ranks.outcome(),
                Ok(Event::Signal(signal @ (SIGTERM | SIGINT | SIGHUP))) => break self.signal(signal),
                Ok(event @ Event::Printed { .. }) => self.handle(event),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        // After `2>&1`, printing the cause would wait for the very reader that was given up on.
        let Outcome { status, cause } = self.ranks.outcome();
        Outcome { status, cause: cause.filter(|_| terminal::has_space_for_errors()) }
    }

    fn step(&mut self, inbox: &Receiver<Event>) {
        match self.next(inbox) {
            Ok(event) => self.handle(event),
            Err(timer) => self.expire(timer),
        }
        if let Some(blame) = self.ranks.reason_to_end().filter(|_| self.ended_at.is_none()) {
            let delay = if blame == Blame::Cause { LAST_WORDS } else { FINDING_THE_CAUSE };
            let now = self.clock.length(Instant::now());
            self.timers.insert(Timer::End, *self.failed_at.get_or_insert(now) + delay);
        }
    }

    /// The next event, or the next timer if that is due first.
    fn next(&mut self, inbox: &Receiver<Event>) -> std::result::Result<Event, Timer> {
        let Some((&timer, &due)) = self.timers.iter().min_by_key(|(_, due)| **due) else {
            return Ok(inbox.recv().expect("the supervisor holds a sender"));
        };
        while let Some(left) = due.checked_sub(self.clock.length(Instant::now())) {
            if let Ok(event) = inbox.recv_timeout(left.min(CLOCK_TICK)) {
                return Ok(event);
            }
        }
        self.timers.remove(&timer);
        Err(timer)
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Host(host, report) => self.hear(host, report),
            Event::Printed { host, count, failure } => {
                self.send(host, Command::OutputTaken(count));
                if let Some((status, cause)) = failure {
                    self.fail(status, cause);
                }
            }
            Event::Input(bytes) => {
                let hosts = self.input.iter().flat_map(|input| &input.hosts);
                hosts.for_each(|&host| self.send(host, Command::Input(bytes.clone())))
            }
            Event::Signal(signal) => self.signal(signal),
            Event::AllPrinted => {}
        }
    }

    fn hear(&mut self, host: usize, report: Report) {
        match report {
            Report::Hello(topology) => {
                self.topologies[host] = Some(topology);
                self.agents_awaited -= 1;
                if self.agents_awaited == 0
                    && self.ranks.reason_to_end().is_none()
                    && let Err(error) =
                        Plan::new(self.job, &self.site, &self.topologies).and_then(|plan| self.start(plan))
                {
                    self.fail(1, error.to_string());
                }
            }
            Report::Rank(rank, Step::Described(state)) => {
                self.states.get_mut(rank as usize).into_iter().for_each(|slot| *slot = Some(state.clone()));
            }
            Report::Rank(rank, step) => {
                let were_waiting = self.ranks.are_waiting();
                if let Some(published) = self.ranks.note(rank, step) {
                    self.timers.remove(&Timer::Stalled);
                    self.broadcast(&Command::Release(published));
                } else if self.ranks.are_waiting() && !were_waiting {
                    self.set(Timer::Stalled, self.settings.patience());
                }
            }
            Report::Output(rank, stream, bytes) => {
                drop(self.printer.send(Text::Output { host, rank, stream, bytes }))
            }
            Report::InputTaken(fragments) => {
                if let Some(input) = self.input.as_mut().filter(|input| input.fragments_taken < fragments) {
                    input.fragments_taken = fragments;
                    let _ = input.more.send(());
                }
            }
            Report::Warning(warning) => self.note(format!("{}: {warning}", self.site.hosts[host].name)),
            Report::Failed(cause) => {
                self.fail(LOST_PEER_STATUS as u8, format!("{}: {cause}", self.site.hosts[host].name))
            }
            Report::Done => self.agents[host] = None,
        }
    }

    fn signal(&mut self, signal: i32) {
        match (signal, self.ended_at) {
            (SIGQUIT, _) => self.ask_for_states(),
            (SIGUSR1 | SIGUSR2, _) => self.broadcast(&Command::Signal(signal)),
            (SIGTSTP, _) => {
                self.broadcast(&Command::Signal(SIGTSTP));
                thread::sleep(PASSING_ON);
                let _ = raise(SIGSTOP);
                self.broadcast(&Command::Signal(SIGCONT));
            }
            (SIGINT, Some(ended_at)) if ended_at.elapsed() > ECHO => self.expire(Timer::Kill),
            (_, Some(_)) => {}
            (_, None) => {
                let name = signal_name(signal).unwrap_or("a signal");
                self.interrupt(signal, 128 + signal as u8, format!("the job was ended by {name}"));
            }
        }
    }

    fn expire(&mut self, timer: Timer) {
        match timer {
            Timer::Stalled => {
                self.ranks.describe_barrier().into_iter().for_each(|barrier| self.note(barrier))
            }
            Timer::TimeUp => {
                self.ask_for_states();
                self.set(Timer::TimeUpShown, ANSWERING);
            }
            Timer::ShowStates => {
                let notes = self.ranks.describe_barrier().into_iter().chain(self.ranks.describe_exits());
                let table = (self.render)(&self.states);
                let lines: Vec<_> = table.lines().map(str::to_owned).chain(notes).collect();
                self.note(format!("what the ranks are doing:\n{}", lines.join("\n")));
            }
            Timer::TimeUpShown => {
                let limit = self.job.timeout.unwrap_or_default();
                self.interrupt(SIGTERM, TIMED_OUT, format!("the job ran past its --timeout of {limit:?}"));
            }
            Timer::End => self.end(SIGTERM, CLEANING_UP),
            Timer::Kill => {
                self.broadcast(&Command::Kill);
                self.set(Timer::GiveUp, GIVING_UP);
            }
            Timer::GiveUp => self.agents.fill_with(|| None),
        }
    }

    fn ask_for_states(&mut self) {
        if !self.timers.contains_key(&Timer::ShowStates) {
            self.states = vec![None; self.ranks.len()];
            self.broadcast(&Command::Describe);
            self.set(Timer::ShowStates, ANSWERING);
        }
    }

    fn interrupt(&mut self, signal: i32, status: u8, cause: String) {
        self.interrupted = true;
        self.fail(status, cause);
        self.end(signal, self.job.grace);
    }

    fn end(&mut self, signal: i32, grace: Duration) {
        self.ranks.settle();
        self.ended_at = Some(Instant::now());
        self.timers.clear();
        self.broadcast(&Command::End(signal));
        // Before the start, a host that is still connecting is not waited for.
        match self.ranks.len() {
            0 => self.set(Timer::GiveUp, CLEANING_UP),
            _ => self.set(Timer::Kill, grace),
        }
    }

    fn fail(&mut self, status: u8, cause: String) {
        self.ranks.fail(Blame::Cause, status, cause);
    }

    fn set(&mut self, timer: Timer, delay: Duration) {
        self.timers.insert(timer, self.clock.length(Instant::now()) + delay);
    }

    fn note(&self, note: String) {
        let _ = self.printer.send(Text::Note(note));
    }

    fn send(&self, host: usize, command: Command) {
        if let Some(agent) = &self.agents[host] {
            (agent.send)(command);
        }
    }

    fn broadcast(&self, command: &Command) {
        self.agents.iter().flatten().for_each(|agent| (agent.send)(command.clone()));
    }
}
