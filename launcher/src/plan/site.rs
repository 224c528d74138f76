//! The hosts that a job may use, which of them is this one, and how the others are reached.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::{env, thread};

use mpi_lite_bootstrap::host_name;

use super::schedulers::{Allocation, allocation};
use crate::{Error, Host, Job, Result, Starter};

/// How many names are looked up at once.
const LOOKUPS: usize = 32;

pub struct Site {
    /// Each host once. `slots` means nothing here.
    pub hosts: Vec<Host>,
    /// For each program, its hosts with their slots. `None` is a slot for each core.
    pub slots: Vec<Vec<(usize, Option<u32>)>>,
    pub starter: Starter,
    pub cpus_per_task: Option<u32>,
    local: Option<usize>,
}

impl Site {
    pub fn find(job: &Job) -> Result<Self> {
        if job.programs.is_empty() || job.programs.iter().any(|program| program.command.is_empty()) {
            return Err(Error("no program to run".to_owned()));
        }
        let here = host_name();
        let granted = allocation(&|name| env::var(name).ok(), &here)?;
        let mut site = Self {
            hosts: Vec::new(),
            slots: Vec::new(),
            starter: job.starter.or(granted.as_ref().map(|granted| granted.starter)).unwrap_or(Starter::Ssh),
            cpus_per_task: granted.as_ref().and_then(|granted| granted.cpus_per_task),
            local: None,
        };
        let allocated = granted.as_ref().map_or(&[][..], |granted| &granted.hosts);
        let only_here = [Host { name: here.clone(), ..Host::default() }];
        // By name; `None` stands for this host, whatever it is called.
        let mut numbers = HashMap::new();
        for program in &job.programs {
            if let Some(first) = site.slots.first().filter(|_| program.hosts.is_empty()) {
                site.slots.push(first.clone());
                continue;
            }
            let listed = [&program.hosts[..], allocated].into_iter().find(|hosts| !hosts.is_empty());
            let is_local = match listed {
                Some(hosts) if !job.stays_here => site.which_are_local(hosts, granted.as_ref(), &here),
                _ => vec![true; listed.map_or(1, <[_]>::len)],
            };
            let by_core = matches!(&job.programs[..], [only] if only.ranks.is_none() && only.fills_cores);
            let no_slots_yet = listed.filter(|_| !by_core).map(|_| 0_u32);
            let (mut slots, mut positions) = (Vec::new(), HashMap::new());
            for (host, is_local) in listed.unwrap_or(&only_here).iter().zip(is_local) {
                let number = *numbers.entry((!is_local).then_some(&host.name)).or_insert_with(|| {
                    site.hosts.push(Host {
                        name: if job.stays_here { &here } else { &host.name }.clone(),
                        user: host.user.clone(),
                        max_slots: Some(0),
                        ..Host::default()
                    });
                    site.hosts.len() - 1
                });
                site.local = site.local.or(is_local.then_some(number));
                let most = &mut site.hosts[number].max_slots;
                *most = most.zip(host.max_slots).map(|(before, more)| before.saturating_add(more));
                let position = *positions.entry(number).or_insert(slots.len());
                slots.resize(slots.len().max(position + 1), (number, no_slots_yet));
                slots[position].1 = slots[position].1.map(|before| before.saturating_add(host.slots));
            }
            site.slots.push(slots);
        }
        // What the scheduler chose holds even if the user lists the hosts again.
        for host in allocated {
            let is_here = granted.as_ref().is_some_and(|granted| granted.here.as_ref() == Some(&host.name));
            if let Some(&number) = numbers
                .get(&Some(&host.name))
                .or(site.local.as_ref().filter(|&&local| is_here || site.hosts[local].name == host.name))
            {
                site.hosts[number].granted = site.hosts[number].granted.saturating_add(host.granted);
                site.hosts[number].slot_cpus.extend_from_slice(&host.slot_cpus);
            }
        }
        Ok(site)
    }

    /// Other hosts, for one program, whose names are not looked up.
    #[cfg(test)]
    pub fn remote(hosts: &[Host]) -> Self {
        let slots = vec![hosts.iter().map(|host| Some(host.slots)).enumerate().collect()];
        Self { hosts: hosts.to_vec(), slots, starter: Starter::Ssh, cpus_per_task: None, local: None }
    }

    pub fn is_local(&self, host: usize) -> bool {
        self.local == Some(host)
    }

    fn which_are_local(&self, hosts: &[Host], granted: Option<&Allocation>, here: &str) -> Vec<bool> {
        let is_loopback = |name: &str| {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        };
        if let Some(granted) = granted.filter(|granted| granted.starter == self.starter) {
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
