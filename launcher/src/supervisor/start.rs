//! Starting a job: first an agent on each host, and then the ranks.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Sender};

use mpi_lite_bootstrap::Settings;

use super::files::Files;
use super::printer::{self, Text};
use super::ranks::{Outcome, Ranks};
use super::timers::{Timer, Timers};
use super::tree::Tree;
use super::{Event, Input, Render, Supervisor, terminal};
use crate::children::{Subreaper, reserve_descriptors};
use crate::links::{LinkEvent, Links};
use crate::plan::{Placement, Plan, Site};
use crate::protocol::{Assignment, Command, Invocation, Report};
use crate::remote::Parent;
use crate::{Error, Host, Job, Program, Result, Starter, Stdin, Topology, environment, local, remote};

/// Runs a job to its end, as this process's only work. The job gets its standard streams, its signals and its
/// scheduler's allocation, and any child that it gains meanwhile is killed at the end.
///
/// # Safety
///
/// The process must have no other thread, because it is forked.
pub unsafe fn run(job: &Job, render: Render) -> Result<Outcome> {
    let settings = settings(job)?;
    let site = Site::find(job)?;
    let draft = Plan::new(job, &site, &[])?;
    let (forked, remote) = choose_agents(job, &site, &draft);
    let is_one_step = site.starter == Starter::Slurm;
    let tree =
        if is_one_step { Tree::default() } else { Tree::new(&site.hosts, &remote, job.fan_out as usize) };
    let roots = Vec::from_iter(remote.iter().copied().filter(|&host| !tree.has_parent(host)));
    let mut groups = roots.chunks(if is_one_step { usize::MAX } else { 1 });
    reserve_descriptors(groups.len() + forked.map_or(0, |host| draft.placements[host].len()))?;

    let _subreaper = Subreaper::new();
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
        timers: Timers::new(),
        failed_at: None,
        ended_at: None,
        interrupted: false,
    };
    if let Some(limit) = job.timeout {
        supervisor.timers.set(Timer::TimeUp, limit);
    }
    groups.try_for_each(|hosts| supervisor.connect(hosts))?;
    if remote.is_empty() {
        supervisor.start_ranks(draft)?;
    }
    Ok(supervisor.supervise(&inbox))
}

/// Checks every program's settings, so that a bad one is reported once instead of by every rank.
/// The launcher follows those of the program that bears the longest silence.
fn settings(job: &Job) -> Result<Settings> {
    let parse = |program: &Program| {
        let chosen = job.environment.iter().chain(&program.environment).cloned();
        Settings::parse(BTreeMap::from_iter(env::vars_os().chain(chosen))).map_err(Error::Setting)
    };
    let all = job.programs.iter().map(parse).collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().max_by_key(Settings::silence_limit).unwrap_or_default())
}

/// The host whose agent this process forks, if any, and the hosts whose agents `ssh` or `srun` starts.
fn choose_agents(job: &Job, site: &Site, draft: &Plan) -> (Option<usize>, Vec<usize>) {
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
    (forked, Vec::from_iter(used.into_iter().filter(|&host| Some(host) != forked)))
}

/// Routes a link's events. Output goes straight to the printer, so that a line does not wake the main loop.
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
    pub(super) fn agent_is_ready(&mut self, host: usize, topology: Topology) -> Result<()> {
        self.topologies[host] = Some(topology);
        self.agents_awaited -= 1;
        for child in self.tree.children(host) {
            self.send([host], Command::Connect(self.invocation(&[child])?));
        }
        if self.agents_awaited == 0 {
            self.start_ranks(Plan::new(self.job, &self.site, &self.topologies)?)?;
        }
        Ok(())
    }

    /// Many sites allow ssh to their compute nodes, but not between them. So the launcher has a try of its own.
    pub(super) fn retry(&mut self, host: usize, why: &str) -> Result<()> {
        if !self.tree.detach(host) {
            self.fail_at(host, &format!("cannot start an agent: {why}"));
            return Ok(());
        }
        reserve_descriptors(self.links.len() + 1)?;
        self.connect(&[host])
    }

    fn start_ranks(&mut self, plan: Plan) -> Result<()> {
        plan.warnings.iter().for_each(|warning| self.say(warning.clone()));
        if self.job.report_bindings {
            plan.rows(&self.site).for_each(|(_, row)| self.say(row));
        }
        let (stdin, job_size) = (self.job.stdin, plan.order.len() as u32);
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
        self.send_assignments(&plan, inherits_stdin)?;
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

    /// Tells each agent what to run. Hosts that differ only in the numbers of their ranks get one command.
    fn send_assignments(&self, plan: &Plan, inherits_stdin: bool) -> Result<()> {
        let (&Job { stdin, uses_terminals, .. }, job_size) = (self.job, plan.order.len() as u32);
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
        Ok(())
    }
}
