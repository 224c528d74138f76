//! Which ranks of a group share a host.

use std::collections::BTreeMap;
use std::ops::Range;

/// A group's ranks, host by host. A rank's place in that order is its *position*.
#[derive(Debug)]
pub struct Placement {
    /// Each host's first position, and then the number of ranks.
    starts: Vec<u32>,
    /// The rank at each position, and the position of each rank. Both are empty if those are the same.
    ranks: Vec<u32>,
    positions: Vec<u32>,
}

impl Placement {
    pub fn one_host(size: usize) -> Self {
        Self { starts: vec![0, size as u32], ranks: Vec::new(), positions: Vec::new() }
    }

    /// Keeps the ranks in order: each run of consecutive ranks on one host counts as a host of its own.
    pub fn in_rank_order(size: usize, host_of: impl Fn(usize) -> u32) -> Self {
        let starts = (0..size).filter(|&rank| rank == 0 || host_of(rank) != host_of(rank - 1));
        Self {
            starts: starts.chain([size]).map(|rank| rank as u32).collect(),
            ranks: Vec::new(),
            positions: Vec::new(),
        }
    }

    /// Puts each host's ranks together, and the hosts in the order of their lowest ranks.
    pub fn by_host(size: usize, host_of: impl Fn(usize) -> u32) -> Self {
        // For each host, its lowest rank and how many it has.
        let mut hosts = BTreeMap::new();
        let mut is_in_blocks = true;
        for rank in 0..size {
            let (lowest, count) = hosts.entry(host_of(rank)).or_insert((rank, 0));
            is_in_blocks &= *lowest + *count == rank;
            *count += 1;
        }
        if is_in_blocks {
            return Self::in_rank_order(size, host_of);
        }
        let mut ranks = Vec::from_iter(0..size as u32);
        ranks.sort_by_cached_key(|&rank| hosts[&host_of(rank as usize)].0 as u32);
        let mut positions = vec![0; size];
        (0..).zip(&ranks).for_each(|(position, &rank)| positions[rank as usize] = position);
        let Self { starts, .. } = Self::in_rank_order(size, |position| host_of(ranks[position] as usize));
        Self { starts, ranks, positions }
    }

    /// How many hosts there are.
    pub fn hosts(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether each rank's position is its own number.
    pub fn keeps_order(&self) -> bool {
        self.ranks.is_empty()
    }

    pub fn rank(&self, position: usize) -> usize {
        self.ranks.get(position).map_or(position, |&rank| rank as usize)
    }

    pub fn position(&self, rank: usize) -> usize {
        self.positions.get(rank).map_or(rank, |&position| position as usize)
    }

    /// The host that a position is on.
    pub fn host(&self, position: usize) -> usize {
        self.starts.partition_point(|&start| start as usize <= position) - 1
    }

    /// The positions on a range of hosts.
    pub fn span(&self, hosts: Range<usize>) -> Range<usize> {
        self.starts[hosts.start] as usize..self.starts[hosts.end] as usize
    }

    /// The positions on one host.
    pub fn on(&self, host: usize) -> Range<usize> {
        self.span(host..host + 1)
    }

    /// The position that serves `lane` on `host`. Lanes are dealt out to a host's ranks in turn.
    pub fn owner(&self, host: usize, lane: usize) -> usize {
        self.on(host).start + lane % self.on(host).len()
    }
}
