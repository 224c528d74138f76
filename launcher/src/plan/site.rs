//! The hosts that a job may use, which of them is this one, and how the others are reached.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::{env, thread};

use mpi_lite_bootstrap::{host_name, say};

use super::schedulers::{Allocation, Scheduler};
use crate::{Error, Host, Job, Result, Starter};

/// How many names are looked up at once.
const LOOKUPS: usize = 32;

pub struct Site {
    /// Each host once. Here `slots` counts those that a scheduler granted.
    pub hosts: Vec<Host>,
    /// For each program, its hosts with their slots, as listed: a host may come again. `None` is a slot for each core.
    pub slots: Vec<Vec<(usize, Option<u32>)>>,
    pub starter: Starter,
    /// What the scheduler wants ssh to be given.
    pub ssh_arguments: Vec<String>,
    pub cpus_per_task: Option<u32>,
    /// What the scheduler calls this host, if this process holds all of the job's CPUs here.
    pub granted_name: Option<String>,
    /// This host's number, whatever it is called, and those of the others by name.
    local: Option<usize>,
    remote: HashMap<String, usize>,
}

impl Site {
    pub fn find(job: &Job) -> Result<Self> {
        if job.programs.is_empty() || job.programs.iter().any(|program| program.command.is_empty()) {
            return Err(Error::Invalid("no program to run".to_owned()));
        }
        let here = host_name();
        let scheduler = Scheduler::detect()?;
        let is_one_rank = matches!(&job.programs[..], [only] if only.ranks == Some(1));
        if let Scheduler::Unread(advice) = &scheduler
            && job.programs.iter().all(|program| program.hosts.is_empty())
            && !(job.stays_here || is_one_rank)
        {
            say(advice);
        }
        let granted = scheduler.granted();
        let mut site = Self {
            hosts: Vec::new(),
            slots: Vec::new(),
            starter: job.starter.or(granted.as_ref().map(|granted| granted.starter)).unwrap_or(Starter::Ssh),
            ssh_arguments: granted.iter().flat_map(|granted| granted.ssh_arguments.clone()).collect(),
            cpus_per_task: granted.as_ref().and_then(|granted| granted.cpus_per_task),
            granted_name: granted.as_ref().and_then(|granted| granted.here.clone()),
            local: None,
            remote: HashMap::new(),
        };
        let allocated = granted.as_ref().map_or(&[][..], |granted| &granted.hosts);
        for program in &job.programs {
            let listed = if program.hosts.is_empty() { allocated } else { &program.hosts };
            let slots = if program.hosts.is_empty() && !site.slots.is_empty() {
                site.slots[0].clone()
            } else if listed.is_empty() {
                vec![(site.add(&Host::default(), Some(&here)), None)]
            } else {
                let entries = site.add_listed(job, listed, granted.as_ref(), &here);
                if program.groups_hosts { add_up(&entries) } else { entries }
            };
            site.slots.push(slots);
        }
        if let Some(granted) = &granted {
            site.note_grant(granted);
        }
        Ok(site)
    }

    /// Gives the number and the slots of each listed host. `here` is this host's name.
    fn add_listed(
        &mut self,
        job: &Job,
        listed: &[Host],
        granted: Option<&Allocation>,
        here: &str,
    ) -> Vec<(usize, Option<u32>)> {
        let by_core = matches!(&job.programs[..], [only] if only.ranks.is_none() && only.fills_cores);
        let is_local = match job.stays_here {
            true => vec![true; listed.len()],
            false => self.which_are_local(listed, granted, here),
        };
        let numbered = listed.iter().zip(is_local).map(|(host, is_local)| {
            let name = if job.stays_here { here } else { &host.name };
            (self.add(host, is_local.then_some(name)), (!by_core).then_some(host.slots))
        });
        numbered.collect()
    }

    /// Gives the number of a listed host. If it is this one, it comes with the name to show.
    fn add(&mut self, host: &Host, local_name: Option<&str>) -> usize {
        let next = self.hosts.len();
        let number = match local_name {
            Some(_) => *self.local.get_or_insert(next),
            None => *self.remote.entry(host.name.clone()).or_insert(next),
        };
        if number == next {
            let name = local_name.unwrap_or(&host.name).to_owned();
            self.hosts.push(Host { name, user: host.user.clone(), max_slots: Some(0), ..Host::default() });
        }
        let most = &mut self.hosts[number].max_slots;
        *most = most.zip(host.max_slots).map(|(before, more)| before.saturating_add(more));
        number
    }

    /// The CPUs that the scheduler chose hold even if the user lists the hosts again.
    fn note_grant(&mut self, granted: &Allocation) {
        for host in &granted.hosts {
            let is_here = |&local: &usize| {
                granted.here.as_ref() == Some(&host.name) || self.hosts[local].name == host.name
            };
            if let Some(number) = self.remote.get(&host.name).copied().or(self.local.filter(is_here)) {
                let known = &mut self.hosts[number];
                known.slots = known.slots.saturating_add(host.slots);
                known.granted = known.granted.saturating_add(host.granted);
                known.slot_cpus.extend_from_slice(&host.slot_cpus);
            }
        }
    }

    /// Other hosts, for one program, whose names are not looked up.
    #[cfg(test)]
    pub fn remote(hosts: &[Host]) -> Self {
        let slots = vec![hosts.iter().map(|host| Some(host.slots)).enumerate().collect()];
        Self {
            hosts: hosts.to_vec(),
            slots,
            starter: Starter::Ssh,
            ssh_arguments: Vec::new(),
            cpus_per_task: None,
            granted_name: None,
            local: None,
            remote: HashMap::new(),
        }
    }

    pub fn is_local(&self, host: usize) -> bool {
        self.local == Some(host)
    }

    fn which_are_local(&self, hosts: &[Host], granted: Option<&Allocation>, here: &str) -> Vec<bool> {
        let is_loopback = |name: &str| {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        };
        // A scheduler's own starter knows the hosts by the scheduler's names, and ssh by their addresses.
        if let Some(granted) =
            granted.filter(|granted| granted.starter == self.starter && self.starter != Starter::Ssh)
        {
            return hosts
                .iter()
                .map(|host| is_loopback(&host.name) || granted.here.as_ref() == Some(&host.name))
                .collect();
        }
        // Two machines can share a name, so the address decides wherever there is one.
        let own: Vec<_> =
            if_addrs::get_if_addrs().unwrap_or_default().iter().map(|interface| interface.ip()).collect();
        let has_own_address = |name: &str| match (name, 0).to_socket_addrs() {
            Ok(mut found) => found.all(|found| found.ip().is_loopback() || own.contains(&found.ip())),
            Err(_) => name.eq_ignore_ascii_case(here),
        };
        let mut names: Vec<&str> = hosts.iter().map(|host| &*host.name).collect();
        names.sort_unstable();
        names.dedup();
        let local: Vec<&str> = thread::scope(|scope| {
            let is_local = |name: &&str| is_loopback(name) || has_own_address(name);
            let shares = names.chunks(names.len().div_ceil(LOOKUPS));
            let lookups: Vec<_> = shares
                .map(|names| scope.spawn(move || names.iter().copied().filter(is_local).collect::<Vec<_>>()))
                .collect();
            lookups.into_iter().flat_map(|lookup| lookup.join().unwrap_or_default()).collect()
        });
        let me = env::var("USER").ok();
        hosts
            .iter()
            .map(|host| local.contains(&&*host.name) && (host.user.is_none() || host.user == me))
            .collect()
    }
}

/// Sums the slots of each host, in the order in which the hosts first appear.
pub fn add_up(entries: &[(usize, Option<u32>)]) -> Vec<(usize, Option<u32>)> {
    let (mut sums, mut positions) = (Vec::new(), HashMap::new());
    for &(host, slots) in entries {
        let position = *positions.entry(host).or_insert_with(|| {
            sums.push((host, Some(0_u32)));
            sums.len() - 1
        });
        let sum = &mut sums[position].1;
        *sum = sum.zip(slots).map(|(before, more)| before.saturating_add(more));
    }
    sums
}
