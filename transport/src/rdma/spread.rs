//! Which of a host's equal adapters each of its ranks uses.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

use super::ports::{Fabric, Gid, Port, names, read};
use crate::Peer;

/// The most adapters that one rank uses.
pub const MOST_RAILS: usize = 8;

/// A rank among those of its host.
#[derive(Clone, Copy)]
pub struct Place {
    pub index: usize,
    pub ranks: usize,
    pub cpus: CpuSet,
}

impl Place {
    /// The place of this process, which is `me`.
    pub fn among(neighbours: &[Peer], me: Peer) -> Self {
        let index = neighbours.partition_point(|&peer| peer < me);
        Self { index, ranks: neighbours.len(), cpus: sched_getaffinity(None).unwrap_or_default() }
    }

    /// For each NUMA node that the rank may run on, its distance to every node.
    fn distances(&self, classes: &Path) -> Vec<(usize, u32)> {
        let folder = classes.join("../devices/system/node");
        let mut nodes =
            Vec::from_iter(names(&folder).filter_map(|name| name.strip_prefix("node")?.parse().ok()));
        nodes.sort_unstable();
        let file = |node: usize, name: &str| read(folder.join(format!("node{node}/{name}")));
        let may_run_in = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let cpus =
                first.parse().unwrap_or(usize::MAX)..=last.parse().unwrap_or(0).min(CpuSet::MAX_CPU - 1);
            cpus.into_iter().any(|cpu| self.cpus.is_set(cpu))
        };
        let row = |&own: &usize| {
            let text = file(own, "distance");
            Vec::from_iter(nodes.iter().copied().zip(text.split(' ').filter_map(|word| word.parse().ok())))
        };
        nodes.iter().filter(|&&node| file(node, "cpulist").split(',').any(may_run_in)).flat_map(row).collect()
    }

    /// Puts first the `count` of `ports` that this rank should use: the nearest, which the ranks take in turns.
    pub fn take_turns(&self, ports: &mut [&Port], count: usize, classes: &Path) {
        let distances = self.distances(classes);
        let distance = |port: &&Port| {
            let to_port = distances.iter().filter(|(node, _)| Some(*node) == port.numa_node);
            to_port.map(|(_, distance)| *distance).min()
        };
        ports.sort_by_key(distance);
        let nearest = ports.iter().take_while(|port| distance(port) == distance(&ports[0])).count();
        if nearest > 1 {
            let turn = digit_sum(self.index * count, nearest);
            ports[..nearest].rotate_left(turn % nearest);
        }
    }
}

/// Ranks that were dealt to the sockets in turn have, say, only even indexes on one socket. Modulo `base`, those
/// would skip some ports. The sums of their digits do not.
fn digit_sum(number: usize, base: usize) -> usize {
    if number == 0 { 0 } else { number % base + digit_sum(number / base, base) }
}

/// Orders `ports`, which are usable and sorted best first, for the rank at `place`. Gives how many it should use at once.
///
/// The first carries its frames, so it must reach whichever port any other rank puts first.
pub fn arrange(ports: &mut Vec<(&Port, Gid)>, place: &Place, classes: &Path) -> usize {
    let kind = |(port, gid): &(&Port, Gid)| (port.fabric, port.software, port.gigabits, gid.rank());
    let Some(best) = ports.first().map(kind) else { return 0 };
    let equal = Vec::from_iter(ports.iter().filter(|port| kind(port) == best));
    let routes = fs::read_to_string(classes.join("../../proc/net/route")).unwrap_or_default();
    let network = |one: &&(&Port, Gid)| {
        let is_joined = |other: &&&(&Port, Gid)| reaches(one, other, &routes) && reaches(other, one, &routes);
        Vec::from_iter(equal.iter().filter(is_joined).map(|(port, _)| *port))
    };
    // A host's few adapters for storage may be as fast as its many for the job.
    let mut chosen = equal.iter().rev().map(network).max_by_key(Vec::len).unwrap_or_default();
    let count = if chosen.len() > 1 {
        let count = chosen.len().div_ceil(place.ranks).min(MOST_RAILS);
        place.take_turns(&mut chosen, count, classes);
        count
    } else {
        // Each is a network of its own, which leads to the same adapter of other hosts.
        chosen = equal.iter().map(|(port, _)| *port).collect();
        chosen.len().min(MOST_RAILS)
    };
    ports.sort_by_key(|(port, _)| {
        chosen.iter().position(|other| other.name() == port.name()).unwrap_or(usize::MAX)
    });
    count
}

/// Whether what this host knows says that one of its ports reaches another. `routes` is the kernel's table for IPv4.
fn reaches((port, gid): &(&Port, Gid), (other, theirs): &(&Port, Gid), routes: &str) -> bool {
    let shares_prefix = gid.address.segments()[..4] == theirs.address.segments()[..4];
    match theirs.address.to_canonical() {
        _ if port.name() == other.name() => true,
        _ if port.fabric != Fabric::Roce => {
            shares_prefix && port.subnet_manager() == other.subnet_manager() && port.key() == other.key()
        }
        IpAddr::V4(address) => {
            routes.lines().any(|route| leads_to(route, &gid.interface, address) == Some(true))
        }
        IpAddr::V6(address) => shares_prefix && !address.is_unicast_link_local(),
    }
}

fn leads_to(route: &str, interface: &str, address: Ipv4Addr) -> Option<bool> {
    let fields = Vec::from_iter(route.split_whitespace());
    let number = |column: usize| u32::from_str_radix(fields.get(column)?, 16).ok();
    Some(*fields.first()? == interface && u32::from_ne_bytes(address.octets()) & number(7)? == number(1)?)
}
