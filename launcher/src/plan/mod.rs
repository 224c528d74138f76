//! Which rank runs where: from the user's hosts or the scheduler's, to a host and CPUs for each rank.

mod binding;
pub mod node_files;
pub mod schedulers;
mod site;
mod unread;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::{env, mem};

use mpi_lite_bootstrap::{ranges, say};

pub use site::Site;

use crate::hosts::MAX_RANKS;
use crate::{Error, Host, Job, Level, Program, RankBy, Result, Stdin, Topology};

pub struct Plan {
    /// The ranks of each host.
    pub placements: Vec<Vec<Placement>>,
    /// For each rank, its host and its place there.
    pub order: Vec<(usize, usize)>,
    pub warnings: Vec<String>,
}

/// One rank on a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub rank: u32,
    pub program: usize,
    /// The kernel's numbers. Empty leaves the rank unbound.
    pub cpus: Vec<u32>,
}

/// What one host, or one of its lines in a hostfile, offers to one program.
#[derive(Clone, Copy)]
struct Offer {
    host: usize,
    /// All of the host's slots.
    slots: usize,
    /// How many of them belong to later lines.
    later: usize,
    /// If the hosts take turns, how many ranks it gets in one.
    turn: Option<usize>,
}

/// What a plan is made from.
struct Facts<'a> {
    job: &'a Job,
    site: &'a Site,
    request: binding::Request,
    topologies: &'a [Option<Topology>],
    /// This host's, which most jobs never need to read.
    own: OnceCell<Topology>,
    /// The count of ranks depends on hosts that have not described themselves yet.
    is_guess: bool,
}

impl Facts<'_> {
    fn topology(&self, host: usize) -> Result<&Topology> {
        match self.topologies.get(host).and_then(Option::as_ref).or(self.own.get()) {
            Some(topology) => Ok(topology),
            None => Topology::of_this_host().map(|own| self.own.get_or_init(|| own)),
        }
    }

    fn parts(&self, host: usize, level: Level) -> Result<u32> {
        Ok(self.topology(host)?.parts(level).len() as u32)
    }

    /// Whether more ranks than slots is an error. A guess is no reason to refuse the job.
    fn is_strict(&self) -> bool {
        self.job.map_by.oversubscribe == Some(false) && !self.is_guess
    }

    /// What the hosts of program `number` offer it, in the order in which they get ranks.
    fn offers(&self, number: usize, ranks: Option<u32>) -> Result<Vec<Offer>> {
        let (job, entries) = (self.job, &self.site.slots[number]);
        let offer = |(host, listed)| self.offer(&job.programs[number], ranks, host, listed);
        let hosts = site::add_up(entries).into_iter().map(offer).collect::<Result<Vec<_>>>()?;
        let replaces_slots = job.map_by.per_part.or(job.ranks_per_host).is_some();
        if replaces_slots || hosts.iter().any(|offer| offer.turn.is_some()) {
            return Ok(hosts);
        }
        let mut hosts: HashMap<_, _> =
            hosts.into_iter().map(|offer| (offer.host, Offer { later: offer.slots, ..offer })).collect();
        let line = |(host, listed): &(usize, Option<u32>)| {
            let offer = hosts.get_mut(host)?;
            offer.later = listed.map_or(0, |slots| offer.later.saturating_sub(slots as usize));
            Some(*offer)
        };
        Ok(entries.iter().filter_map(line).collect())
    }

    /// `listed` is the host's slots in the list that `program` uses, and `ranks` the count that it asks for.
    fn offer(
        &self,
        program: &Program,
        ranks: Option<u32>,
        host: usize,
        listed: Option<u32>,
    ) -> Result<Offer> {
        let (job, map_by) = (self.job, self.job.map_by);
        // A user's slots usually count cores, and a scheduler's count ranks.
        let is_users = !(program.hosts.is_empty() && job.programs[0].hosts.is_empty());
        let width = map_by.cores_per_rank.unwrap_or(1);
        let fitting = || self.parts(host, self.request.unit()).map(|cores| (cores / width).max(1));
        let slots = match (map_by.per_part, job.ranks_per_host, listed) {
            (.., Some(0)) => 0,
            (Some(each), ..) => {
                each.saturating_mul(map_by.part.map_or(Ok(1), |part| self.parts(host, part))?)
            }
            (_, Some(each), _) => each,
            (.., Some(slots)) if is_users && map_by.cores_per_rank.is_some() => slots.min(fitting()?),
            (.., Some(slots)) => slots,
            _ => ranks.filter(|_| !self.is_strict()).map_or_else(fitting, Ok)?,
        };
        let turn = match map_by.part {
            Some(part) if map_by.span => {
                Some(self.parts(host, part)? as usize * map_by.per_part.unwrap_or(1) as usize)
            }
            _ => map_by.by_node.then_some(1),
        };
        Ok(Offer { host, slots: slots as usize, later: 0, turn: turn.map(|turn| turn.max(1)) })
    }
}

impl Plan {
    /// A host that has no entry in `topologies` is this one, or is taken to be like it.
    pub fn new(job: &Job, site: &Site, topologies: &[Option<Topology>]) -> Result<Self> {
        let request =
            binding::Request { map_by: job.map_by, bind_to: job.bind_to, cpus_per_task: site.cpus_per_task };
        let is_guess = topologies.is_empty()
            && job.map_by.counts_parts()
            && (0..site.hosts.len()).any(|host| !site.is_local(host));
        let facts = Facts { job, site, request, topologies, own: OnceCell::new(), is_guess };
        let mut plan =
            Self { placements: vec![Vec::new(); site.hosts.len()], order: Vec::new(), warnings: Vec::new() };
        (0..job.programs.len()).try_for_each(|program| plan.deal(&facts, program))?;
        if !is_guess {
            plan.check_size(job)?;
            plan.bind(&facts)?;
        }
        if let Some(rank_by) = job.rank_by {
            plan.renumber(&facts, rank_by)?;
        }
        Ok(plan)
    }

    /// Gives a program's ranks their hosts. When all slots are full, each host gets as many again.
    fn deal(&mut self, facts: &Facts, program: usize) -> Result<()> {
        let (programs, site) = (&facts.job.programs, facts.site);
        let ranks = programs[program].ranks.or((programs.len() > 1).then_some(1));
        let offers = facts.offers(program, ranks)?;
        let slots: HashMap<_, _> = offers.iter().map(|offer| (offer.host, offer.slots)).collect();
        let ranks = ranks.map_or_else(|| slots.values().sum(), |ranks| ranks as usize);
        let (start, goal) = (self.order.len(), self.order.len() + ranks);
        if ranks == 0 || goal > MAX_RANKS as usize {
            return Err(Error::Placement(format!(
                "cannot start {ranks} ranks: a job has from 1 to {MAX_RANKS}"
            )));
        }
        let (mut round, mut first) = (1, self.next_turn(&offers));
        while self.order.len() < goal {
            let (before, mut is_capped) = (self.order.len(), true);
            for &Offer { host, slots, later, turn } in offers[first..].iter().chain(&offers[..first]) {
                let most = site.hosts[host].max_slots.map_or(usize::MAX, |most| most as usize);
                let placements = &mut self.placements[host];
                is_capped &= slots == 0 || placements.len() >= most;
                let free = (round * slots - later).min(most).saturating_sub(placements.len());
                let rest_of_turn = turn.map_or(free, |turn| turn - placements.len() % turn);
                for _ in 0..free.min(rest_of_turn).min(goal - self.order.len()) {
                    placements.push(Placement { rank: self.order.len() as u32, program, cpus: Vec::new() });
                    self.order.push((host, placements.len() - 1));
                }
            }
            if is_capped {
                return Err(Error::Placement(format!(
                    "{goal} ranks do not fit: the hosts' slots and max_slots allow {before}"
                )));
            }
            if facts.is_strict() && self.order.len() == before {
                return Err(Error::Placement(format!(
                    "{goal} ranks do not fit in {before} slots, and NOOVERSUBSCRIBE forbids more"
                )));
            }
            if self.order.len() == before {
                round += 1;
                // Rounds that earlier programs filled do not change whose turn it is.
                first = if before == start { first } else { 0 };
            }
        }
        Ok(())
    }

    /// Which offer comes first. Hosts that take turns go on where the previous program stopped.
    fn next_turn(&self, offers: &[Offer]) -> usize {
        let resumed = self.order.last().and_then(|&(host, place)| {
            let last = offers.iter().position(|offer| offer.host == host)?;
            let is_over = (place + 1) % offers[last].turn? == 0;
            Some((last + usize::from(is_over)) % offers.len())
        });
        resumed.unwrap_or(0)
    }

    /// Refuses what cannot work with this many ranks.
    fn check_size(&self, job: &Job) -> Result<()> {
        let size = self.order.len();
        if let Stdin::Rank(rank) = job.stdin
            && rank as usize >= size
        {
            return Err(Error::Invalid(format!("--stdin {rank}: the job's last rank is {}", size - 1)));
        }
        let cause = job.programs.iter().find_map(|program| program.cannot_join.clone());
        cause.filter(|_| size > 1).map_or(Ok(()), |cause| Err(Error::CannotJoin(cause)))
    }

    /// Gives the ranks their CPUs, on each host whose layout is known.
    fn bind(&mut self, facts: &Facts) -> Result<()> {
        let of_program =
            Vec::from_iter(facts.job.programs.iter().map(|program| openmp_threads(facts.job, program)));
        for (number, (host, placements)) in facts.site.hosts.iter().zip(&mut self.placements).enumerate() {
            let is_known =
                facts.site.is_local(number) || facts.topologies.get(number).is_some_and(Option::is_some);
            if is_known && !placements.is_empty() && facts.request.may_bind(host) {
                let threads =
                    Vec::from_iter(placements.iter().map(|placement| of_program[placement.program]));
                let bindings =
                    facts.request.bind(host, facts.topology(number)?, &threads, &mut self.warnings);
                let bindings = bindings.map_err(|error| error.at(&host.name))?;
                placements.iter_mut().zip(bindings).for_each(|(placement, cpus)| placement.cpus = cpus);
            }
        }
        Ok(())
    }

    /// Keeps the places, and numbers each program's ranks anew.
    fn renumber(&mut self, facts: &Facts, rank_by: RankBy) -> Result<()> {
        let count = |host| facts.request.turns().map_or(Ok(1), |level| facts.parts(host, level));
        let parts = (0..self.placements.len()).map(count).collect::<Result<Vec<_>>>()?;
        let mut dealt = mem::replace(&mut self.placements, vec![Vec::new(); parts.len()]);
        self.order.sort_by_key(|&(host, place)| {
            let (part, before) = facts.request.part_of(place, parts[host] as usize);
            let order = match rank_by {
                RankBy::Slot => [host, place, 0],
                RankBy::Node => [place, host, 0],
                RankBy::Fill => [host, part, before],
                RankBy::Span => [before, host, part],
            };
            (dealt[host][place].program, order)
        });
        for (rank, (host, place)) in (0..).zip(&mut self.order) {
            let Placement { program, cpus, .. } = &mut dealt[*host][*place];
            *place = self.placements[*host].len();
            self.placements[*host].push(Placement { rank, program: *program, cpus: mem::take(cpus) });
        }
        Ok(())
    }

    /// For each rank, its program and a line such as `rank 3 on node2, CPUs 6,70`.
    pub fn rows(&self, site: &Site) -> impl Iterator<Item = (usize, String)> {
        self.order.iter().map(|&(host, place)| {
            let Placement { rank, program, cpus } = &self.placements[host][place];
            let cpus = if cpus.is_empty() {
                "not bound".to_owned()
            } else {
                format!("CPUs {}", ranges(cpus.iter().copied()))
            };
            (*program, format!("rank {rank} on {}, {cpus}", site.hosts[host].name))
        })
    }
}

/// How many threads each rank of `program` starts, if its environment says so.
fn openmp_threads(job: &Job, program: &Program) -> Option<u32> {
    const NAME: &str = "OMP_NUM_THREADS";
    let chosen = job.environment.iter().chain(&program.environment).rfind(|(name, _)| name == NAME);
    let levels = chosen.map(|(_, value)| value.clone()).or(env::var_os(NAME))?;
    let outermost = levels.to_str()?.split(',').next()?;
    outermost.trim().parse().ok().filter(|&threads| threads > 0)
}

/// A line for each rank: its host, CPUs and command. Nothing is started, so other hosts are taken to be like this one.
pub fn dry_run(job: &Job) -> Result<String> {
    let (site, own) = (Site::find(job)?, Topology::of_this_host()?);
    let guess = |(number, host): (usize, &Host)| {
        let listed = host.slot_cpus.concat();
        Some(if site.is_local(number) || listed.is_empty() { own.clone() } else { Topology::flat(listed) })
    };
    let plan = Plan::new(job, &site, &site.hosts.iter().enumerate().map(guess).collect::<Vec<_>>())?;
    plan.warnings.iter().for_each(|warning| say(warning));
    let words = |program: usize| job.programs[program].command.iter().map(|word| word.to_string_lossy());
    Ok(plan
        .rows(&site)
        .map(|(program, row)| format!("{row}: {}\n", shell_words::join(words(program))))
        .collect())
}
