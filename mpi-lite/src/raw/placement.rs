//! Which ranks of a group share a host.

use std::ops::Range;

use foldhash::HashMap;

/// A group's ranks, host by host. A rank's place in that order is its *position*.
#[derive(Debug)]
pub struct Placement {
    /// Each host's first position, and then the number of ranks.
    starts: Vec<u32>,
    order: Order,
}

/// How ranks and positions correspond.
#[derive(Debug)]
enum Order {
    /// They are the same.
    Kept,
    /// Blocks of so many ranks go round the hosts in turn.
    RoundRobin(usize),
    /// The rank at each position, and the position of each rank.
    Listed(Vec<u32>, Vec<u32>),
}

impl Placement {
    pub fn one_host(size: usize) -> Self {
        Self { starts: vec![0, size as u32], order: Order::Kept }
    }

    /// Keeps the ranks in order: each run of consecutive ranks on one host counts as a host of its own.
    pub fn in_rank_order(size: usize, host_of: impl Fn(usize) -> u32) -> Self {
        let starts = (0..size).filter(|&rank| rank == 0 || host_of(rank) != host_of(rank - 1));
        Self { starts: starts.chain([size]).map(|rank| rank as u32).collect(), order: Order::Kept }
    }

    /// Puts each host's ranks together, and the hosts in the order of their lowest ranks.
    /// With ranks in blocks or round-robin, its memory grows only with the hosts.
    pub fn by_host(size: usize, host_of: impl Fn(usize) -> u32) -> Self {
        let block = (0..size).take_while(|&rank| host_of(rank) == host_of(0)).count();
        let (mut numbers, mut counts) = (HashMap::default(), Vec::new());
        let (mut is_in_blocks, mut is_round_robin) = (true, true);
        for rank in 0..size {
            let host = *numbers.entry(host_of(rank)).or_insert(counts.len());
            // No host may turn up after the first round.
            is_round_robin &= host < counts.len() || rank == host * block;
            counts.resize(counts.len().max(host + 1), 0);
            counts[host] += 1;
            is_in_blocks &= host + 1 == counts.len();
            is_round_robin &= host == rank / block % counts.len();
        }
        let ends = counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        let starts = Vec::from_iter([0].into_iter().chain(ends));
        let order = if is_in_blocks {
            Order::Kept
        } else if is_round_robin {
            Order::RoundRobin(block)
        } else {
            let (mut ranks, mut positions, mut next) = (vec![0; size], vec![0; size], starts.clone());
            for (rank, position) in positions.iter_mut().enumerate() {
                let next = &mut next[numbers[&host_of(rank)]];
                (*position, ranks[*next as usize]) = (*next, rank as u32);
                *next += 1;
            }
            Order::Listed(ranks, positions)
        };
        Self { starts, order }
    }

    /// How many hosts there are.
    pub fn hosts(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether each rank's position is its own number.
    pub fn keeps_order(&self) -> bool {
        matches!(self.order, Order::Kept)
    }

    pub fn rank(&self, position: usize) -> usize {
        match &self.order {
            Order::Kept => position,
            Order::RoundRobin(block) => {
                let host = self.host(position);
                let index = position - self.on(host).start;
                (index / block * self.hosts() + host) * block + index % block
            }
            Order::Listed(ranks, _) => ranks[position] as usize,
        }
    }

    pub fn position(&self, rank: usize) -> usize {
        match &self.order {
            Order::Kept => rank,
            Order::RoundRobin(block) => {
                let (round, host) = (rank / block / self.hosts(), rank / block % self.hosts());
                self.on(host).start + round * block + rank % block
            }
            Order::Listed(_, positions) => positions[rank] as usize,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The placement of ranks on `hosts`, once it has been checked against a sort.
    fn checked(hosts: &[u32]) -> Placement {
        let placement = Placement::by_host(hosts.len(), |rank| hosts[rank]);
        let mut ranks = Vec::from_iter(0..hosts.len());
        ranks.sort_by_key(|&rank| hosts.iter().position(|&host| host == hosts[rank]));
        for (position, &rank) in ranks.iter().enumerate() {
            assert_eq!((placement.rank(position), placement.position(rank)), (rank, position), "{hosts:?}");
            let neighbours = ranks[placement.on(placement.host(position))].iter().copied();
            assert!(
                neighbours.eq((0..hosts.len()).filter(|&other| hosts[other] == hosts[rank])),
                "{hosts:?}"
            );
        }
        assert_eq!(placement.keeps_order(), ranks.is_sorted(), "{hosts:?}");
        placement
    }

    #[test]
    fn every_placement_of_a_few_ranks_is_put_in_order() {
        for size in 1..=8 {
            for digits in 0..3_u32.pow(size) {
                checked(&Vec::from_iter((0..size).map(|rank| digits / 3_u32.pow(rank) % 3)));
            }
        }
    }

    #[test]
    fn round_robin_ranks_are_not_listed() {
        for (size, block, hosts) in [(35, 1, 5), (33, 1, 5), (48, 4, 3), (41, 4, 3), (7, 3, 2)] {
            let placement = checked(&Vec::from_iter((0..size).map(|rank| 9 - rank / block % hosts)));
            assert!(matches!(placement.order, Order::RoundRobin(_)));
        }
    }
}
