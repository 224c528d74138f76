//! The launcher's main loop: one thread that hears of everything, and decides.

mod files;
mod printer;
mod ranks;
mod terminal;
mod tree;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use mpi_lite_bootstrap::{LOST_PEER_STATUS, Settings, Silence};
use signal_hook::low_level::{raise, signal_name};

use crate::children::{Orphanage, reserve_descriptors};
use crate::links::{LinkEvent, Links};
use crate::plan::{Plan, Site};
use crate::protocol::{Addressed, Assignment, Command, Invocation, Placement, Report, Step};
use crate::record::Record;
use crate::remote::Parent;
use crate::{Error, Host, Job, Result, Starter, Stdin, Topology, environment, local, remote};
use files::Files;
use printer::Text;
pub use ranks::Outcome;
use ranks::{Blame, Ranks};
use tree::Tree;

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
/// How many of the hosts behind a lost one are named.
const HOSTS_NAMED: usize = 3;
/// The status of `timeout(1)`.
const TIMED_OUT: u8 = 124;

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
    links: Links,
    tree: Tree,
    /// The host whose agent is a child of this process.
    forked: Option<usize>,
    topologies: Vec<Option<Topology>>,
    agents_awaited: usize,
    ranks: Ranks,
    /// What was published since the last barrier.
    records: Vec<Record>,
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
    let mut used = Vec::from_iter((0..site.hosts.len()).filter(used));
    let is_one_step = site.starter == Starter::Slurm;
    if is_one_step && remote::needs_every_host() && used.iter().any(|&host| !site.is_local(host)) {
        used = Vec::from_iter(0..site.hosts.len());
    }
    // A network such as Slingshot joins only the processes of one step, so this host's agent must be in it too.
    let joins_step = is_one_step && used.len() > 1 && site.granted_name.is_some();
    let forked = used.iter().copied().find(|&host| site.is_local(host) && !joins_step);
    let remote = Vec::from_iter(used.into_iter().filter(|&host| Some(host) != forked));
    let tree =
        if is_one_step { Tree::default() } else { Tree::new(&site.hosts, &remote, job.fan_out as usize) };
    let roots = Vec::from_iter(remote.iter().copied().filter(|&host| !tree.has_parent(host)));
    let mut groups = roots.chunks(if is_one_step { usize::MAX } else { 1 });
    reserve_descriptors(groups.len() + forked.map_or(0, |host| draft.placements[host].len()))?;

    let _orphanage = Orphanage::open();
    let (events, inbox) = mpsc::channel();
    let (printer, texts) = mpsc::channel();
    let mut links = Links::default();
    if let Some(host) = forked {
        // SAFETY: the caller has no other thread, and those that looked up the hosts have ended.
        links.add(unsafe { local::start(host, deliver(&events, &printer)) }?);
    }
    terminal::catch_signals(events.clone())?;
    printer::start(texts, job.tag_output, events.clone())?;
    let mut supervisor = Supervisor {
        job,
        settings,
        render,
        printer,
        events,
        links,
        tree,
        forked,
        topologies: vec![None; site.hosts.len()],
        site,
        agents_awaited: remote.len(),
        ranks: Ranks::default(),
        records: Vec::new(),
        input: None,
        states: Vec::new(),
        clock: Silence::new(2 * CLOCK_TICK),
        timers: job.timeout.iter().map(|&limit| (Timer::TimeUp, limit)).collect(),
        failed_at: None,
        ended_at: None,
        interrupted: false,
    };
    groups.try_for_each(|hosts| supervisor.connect(hosts))?;
    if remote.is_empty() {
        supervisor.start(draft)?;
    }
    Ok(supervisor.supervise(&inbox))
}

/// What a link's thread does with its events. Output goes straight to the printer, so a line does not wake the main loop.
fn deliver(events: &Sender<Event>, printer: &Sender<Text>) -> impl Fn(LinkEvent) + use<> {
    let (events, printer) = (events.clone(), printer.clone());
    move |event| match event {
        LinkEvent::Report { host, report: Report::Output(rank, stream, bytes), .. } => {
            drop(printer.send(Text::Output { host, rank, stream, bytes }))
        }
        event => drop(events.send(Event::Link(event))),
    }
}

impl Supervisor<'_> {
    fn invocation(&self, hosts: &[usize]) -> Result<Invocation> {
        let Site { hosts: all, starter, ssh_arguments, granted_name, .. } = &self.site;
        // The user may have listed this host as `localhost`.
        let here = Host { name: granted_name.clone().unwrap_or_default(), ..Host::default() };
        let numbered = |&host: &usize| (host, if self.site.is_local(host) { &here } else { &all[host] });
        let hosts = Vec::from_iter(hosts.iter().map(numbered));
        remote::invocation(
            &hosts,
            *starter,
            self.job.starter_command.as_deref(),
            ssh_arguments,
            &self.settings,
        )
    }

    /// Starts the agents of `hosts` from here, with one command.
    fn connect(&mut self, hosts: &[usize]) -> Result<()> {
        let link =
            remote::start(self.invocation(hosts)?, Parent::Launcher, deliver(&self.events, &self.printer));
        self.links.add(link.map_err(|error| error.at(&self.site.hosts[hosts[0]].name))?);
        Ok(())
    }

    /// Has a new agent start its children. After the last agent, starts the ranks.
    fn welcome(&mut self, host: usize, topology: Topology) -> Result<()> {
        self.topologies[host] = Some(topology);
        self.agents_awaited -= 1;
        for child in self.tree.children(host) {
            self.send([host], Command::Connect(self.invocation(&[child])?));
        }
        if self.agents_awaited == 0 {
            self.start(Plan::new(self.job, &self.site, &self.topologies)?)?;
        }
        Ok(())
    }

    /// Many sites allow ssh to their compute nodes, but not between them. So the launcher has a try of its own.
    fn retry(&mut self, host: usize, why: &str) -> Result<()> {
        if !self.tree.detach(host) {
            self.fail_at(host, &format!("cannot start an agent: {why}"));
            return Ok(());
        }
        reserve_descriptors(self.links.len() + 1)?;
        self.connect(&[host])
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
            && hosts.iter().all(|&host| Some(host) == self.forked)
            && !io::stdin().is_terminal();
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (host, ranks) in plan.placements.iter().enumerate() {
            let places =
                Vec::from_iter(ranks.iter().map(|Placement { program, cpus, .. }| (*program, cpus.clone())));
            let is_other_user = self.site.hosts[host].user.is_some();
            alike.entry((Some(host) != self.forked, is_other_user, places)).or_default().push(host);
        }
        for ((is_remote, is_other_user, places), hosts) in alike {
            let programs =
                environment::executables(self.job, is_remote.then_some(self.site.starter), is_other_user)?;
            let assignment = Assignment { job_size, programs, places, stdin, inherits_stdin, uses_terminals };
            self.send(hosts, Command::Prepare(assignment));
        }
        for (host, ranks) in plan.placements.iter().enumerate() {
            self.send(
                [host],
                Command::Start(ranks.iter().map(|placement| placement.rank as usize).collect()),
            );
        }
        if !inherits_stdin && !hosts.is_empty() {
            let more = terminal::reader(self.events.clone())?;
            self.input = Some(Input { hosts, fragments_taken: 0, more });
        }
        Ok(())
    }

    fn supervise(mut self, inbox: &Receiver<Event>) -> Outcome {
        while !self.links.is_empty() {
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
                Ok(Event::PrintFailed { status, cause }) => self.fail(status, cause),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        // After `2>&1`, printing the cause would wait for the very reader that was given up on.
        let outcome = self.ranks.outcome();
        Outcome { cause: outcome.cause.filter(|_| terminal::has_space_for_errors()), ..outcome }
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
            Event::Link(event) => {
                if let Some((host, report)) = self.links.note(event)
                    && let Err(error) = self.hear(host, report)
                {
                    self.fail(1, error.to_string());
                }
            }
            Event::Printed { host, count } => self.send([host], Command::OutputTaken(count)),
            Event::PrintFailed { status, cause } => self.fail(status, cause),
            Event::Input(bytes) => {
                self.send(self.input.iter().flat_map(|input| &input.hosts).copied(), Command::Input(bytes))
            }
            Event::Signal(signal) => self.signal(signal),
            Event::AllPrinted => {}
        }
    }

    fn hear(&mut self, host: usize, report: Report) -> Result<()> {
        match report {
            Report::Hello(_) | Report::Unreached(_) if self.ranks.reason_to_end().is_some() => {}
            Report::Hello(topology) => self.welcome(host, topology)?,
            Report::Unreached(why) => self.retry(host, &why)?,
            Report::Published(record) => self.records.push(record),
            Report::Rank(rank, Step::Described(state)) => {
                self.states.get_mut(rank as usize).into_iter().for_each(|slot| *slot = Some(state.clone()));
            }
            Report::Rank(rank, step) => {
                let were_waiting = self.ranks.are_waiting();
                if self.ranks.note(rank, step) {
                    self.timers.remove(&Timer::Stalled);
                    let records = mem::take(&mut self.records);
                    self.broadcast(Command::Release(records));
                } else if self.ranks.are_waiting() && !were_waiting {
                    self.set(Timer::Stalled, self.settings.patience());
                }
            }
            Report::InputTaken(fragments) => {
                if let Some(input) = self.input.as_mut().filter(|input| input.fragments_taken < fragments) {
                    input.fragments_taken = fragments;
                    let _ = input.more.send(());
                }
            }
            Report::Warning(warning) => self.note(format!("{}: {warning}", self.site.hosts[host].name)),
            Report::Silent => self.note(format!(
                "{} has been silent for 30 s. The job waits while it is merely stopped, and through an outage \
                 of up to {:?} (MPI_LITE_TIMEOUT)",
                self.site.hosts[host].name,
                self.settings.silence_limit()
            )),
            Report::Failed(cause) => self.fail_at(host, &cause),
            Report::Lost(why) => self.lose(host, &why),
            // A link keeps `Done` to itself, and gives output straight to the printer.
            Report::Done | Report::Output(..) => {}
        }
        Ok(())
    }

    fn lose(&mut self, host: usize, why: &str) {
        let (name, behind) = (|host: usize| &*self.site.hosts[host].name, self.tree.behind(host));
        let names = Vec::from_iter(behind.iter().copied().take(HOSTS_NAMED).map(name)).join(", ");
        let others = match behind.len() {
            0 => String::new(),
            1..=HOSTS_NAMED => format!(", and with it the way to {names}"),
            all => format!(", and with it the way to {names} and {} more", all - HOSTS_NAMED),
        };
        self.ranks.lose_host(format!("{}: lost the host{others}: {why}", name(host)));
    }

    /// Ranks give up on a silent host before its parent does, and may name only one of the hosts behind it.
    fn blame_silent_parent(&mut self) {
        let is_silent = |&host: &usize| {
            self.tree.children(host).next().is_some() && self.ranks.remain_on(&self.site.hosts[host].name)
        };
        if let Some((host, cause)) =
            (0..self.site.hosts.len()).find(is_silent).zip(self.ranks.outcome().cause)
        {
            self.lose(host, &format!("no answer when the job ended because {cause}"));
        }
    }

    fn signal(&mut self, signal: i32) {
        match (signal, self.ended_at) {
            (SIGQUIT, _) => self.ask_for_states(),
            (SIGUSR1 | SIGUSR2, _) => self.broadcast(Command::Signal(signal)),
            (SIGTSTP, _) => {
                self.broadcast(Command::Signal(SIGTSTP));
                thread::sleep(PASSING_ON);
                let _ = raise(SIGSTOP);
                self.broadcast(Command::Signal(SIGCONT));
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
                self.broadcast(Command::Kill);
                self.set(Timer::GiveUp, GIVING_UP);
            }
            Timer::GiveUp => {
                self.blame_silent_parent();
                self.links = Links::default();
            }
        }
    }

    fn ask_for_states(&mut self) {
        if !self.timers.contains_key(&Timer::ShowStates) {
            self.states = vec![None; self.ranks.len()];
            self.broadcast(Command::Describe);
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
        self.broadcast(Command::End(signal));
        // Before the start, a host that is still connecting is not waited for.
        match self.ranks.len() {
            0 => self.set(Timer::GiveUp, CLEANING_UP),
            _ => self.set(Timer::Kill, grace),
        }
    }

    fn fail(&mut self, status: u8, cause: String) {
        self.ranks.fail(Blame::Cause, status, cause);
    }

    fn fail_at(&mut self, host: usize, cause: &str) {
        self.fail(LOST_PEER_STATUS as u8, format!("{}: {cause}", self.site.hosts[host].name));
    }

    fn set(&mut self, timer: Timer, delay: Duration) {
        self.timers.insert(timer, self.clock.length(Instant::now()) + delay);
    }

    fn note(&self, note: String) {
        let _ = self.printer.send(Text::Note(note));
    }

    fn send(&self, hosts: impl IntoIterator<Item = usize>, command: Command) {
        self.links.send(&Addressed { hosts: hosts.into_iter().collect(), command });
    }

    fn broadcast(&self, command: Command) {
        self.send(0..self.site.hosts.len(), command);
    }
}
