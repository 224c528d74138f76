//! The job's map of hosts.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use mpi_lite_bootstrap::{Bootstrap, MAX_VALUE};

use crate::{Peer, Result};

/// The launcher's keys for a host's ranks, and for the parts of the whole map.
const RANKS: &str = "ranks";
const MAP: &str = "hosts";

/// Where the job's ranks are, as one of them sees it.
pub struct Locality {
    /// Which host each rank is on.
    pub hosts: Hosts,
    /// The ranks of this host, this one included, in order.
    pub neighbours: Vec<Peer>,
}

impl Locality {
    pub(crate) fn on_one_host(neighbours: Vec<Peer>) -> Arc<Self> {
        Arc::new(Self { hosts: Hosts::new(&[0]), neighbours })
    }
}

/// Which host each rank is on. A host is a set of ranks that can share memory. Hosts are numbered
/// from 0, in the order of their lowest ranks.
///
/// Its size grows with the hosts and not with the ranks, for any placement in blocks or round-robin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts(Vec<Round>);

/// From `first_rank` on, blocks of `block` ranks go round `hosts` consecutive hosts, again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
struct Round {
    first_rank: u32,
    first_host: u32,
    hosts: u32,
    block: u32,
}

impl Round {
    fn host_of(self, rank: u32) -> u32 {
        self.first_host + (rank - self.first_rank) / self.block % self.hosts
    }
}

impl Hosts {
    /// The map in which rank `r` is on host `hosts[r]`. There is at least one rank.
    pub fn new(hosts: &[u32]) -> Self {
        let (mut rounds, mut first) = (Vec::new(), 0);
        while let Some(&first_host) = hosts.get(first) {
            let rest = &hosts[first..];
            let block = rest.iter().take_while(|&&host| host == first_host).count();
            let is_on = |(ranks, host): &(&[u32], u32)| ranks.iter().all(|other| other == host);
            let count = rest.chunks(block).zip(first_host..).take_while(is_on).count();
            let round =
                Round { first_rank: first as u32, first_host, hosts: count as u32, block: block as u32 };
            first += rest
                .iter()
                .zip(round.first_rank..)
                .take_while(|&(&host, rank)| round.host_of(rank) == host)
                .count();
            rounds.push(round);
        }
        Self(rounds)
    }

    /// The number of the host that `peer` is on.
    pub fn host_of(&self, peer: Peer) -> u32 {
        self.0[self.0.partition_point(|round| round.first_rank <= peer.0) - 1].host_of(peer.0)
    }

    /// How many hosts there are.
    pub fn count(&self) -> u32 {
        self.0.iter().map(|round| round.first_host + round.hosts).max().unwrap_or(0)
    }

    /// The first step of an exchange. `local` has the ranks of this host in order, and the lowest publishes
    /// them: each run of equal gaps as that gap and its length.
    pub(crate) fn publish(bootstrap: &dyn Bootstrap, local: &[Peer]) -> Result<()> {
        if local[0].0 == bootstrap.rank() {
            let gaps = Vec::from_iter(local.windows(2).map(|pair| pair[1].0 - pair[0].0));
            let runs = Vec::from_iter(gaps.chunk_by(u32::eq).map(|run| [run[0], run.len() as u32]));
            bootstrap.put(RANKS, bytemuck::cast_slice(&runs))?;
        }
        Ok(())
    }

    /// The second step, after a barrier. Rank 0 reads one record for each host, and all others read its result.
    pub(crate) fn gather(bootstrap: &dyn Bootstrap) -> Result<Self> {
        if bootstrap.rank() == 0 {
            let map = Self::assemble(bootstrap)?;
            let bytes = bytemuck::cast_slice(&map.0);
            // A part that is not full is the last.
            for part in 0..=bytes.len() / MAX_VALUE {
                let rest = &bytes[part * MAX_VALUE..];
                bootstrap.put(&format!("{MAP}{part}"), &rest[..rest.len().min(MAX_VALUE)])?;
            }
        }
        bootstrap.barrier("waiting for the map of the job's hosts")?;
        let (mut bytes, mut parts) = (Vec::new(), 0);
        while bytes.len() == parts * MAX_VALUE {
            bytes.extend(bootstrap.get(0, &format!("{MAP}{parts}"))?);
            parts += 1;
        }
        Ok(Self(bytemuck::pod_collect_to_vec(&bytes)))
    }

    fn assemble(bootstrap: &dyn Bootstrap) -> Result<Self> {
        const UNKNOWN: u32 = u32::MAX;
        let (mut hosts, mut count) = (vec![UNKNOWN; bootstrap.size() as usize], 0);
        for lowest in 0..bootstrap.size() {
            if hosts[lowest as usize] == UNKNOWN {
                let runs: Vec<[u32; 2]> = bytemuck::pod_collect_to_vec(&bootstrap.get(lowest, RANKS)?);
                let gaps = runs.into_iter().flat_map(|[gap, len]| (0..len).map(move |_| gap));
                let mut rank = lowest;
                for gap in [0].into_iter().chain(gaps) {
                    rank += gap;
                    hosts[rank as usize] = count;
                }
                count += 1;
            }
        }
        Ok(Self::new(&hosts))
    }
}

#[cfg(test)]
mod tests {
    use mpi_lite_bootstrap::in_process;

    use super::*;

    /// The number of rounds in the map of `size` ranks, once that has been checked.
    fn rounds(size: u32, host_of: impl FnMut(u32) -> u32) -> usize {
        let hosts = Vec::from_iter((0..size).map(host_of));
        let map = Hosts::new(&hosts);
        assert!((0..size).all(|rank| map.host_of(Peer(rank)) == hosts[rank as usize]));
        assert_eq!(map.count(), hosts.iter().max().unwrap() + 1);
        map.0.len()
    }

    #[test]
    fn the_map_of_a_regular_placement_is_small() {
        assert_eq!(rounds(128_000, |rank| rank / 128), 1);
        assert_eq!(rounds(127_990, |rank| rank % 1000), 1);
        assert_eq!(rounds(128_000, |rank| rank / 4 % 1000), 1);
        assert!(rounds(128_000, |rank| rank / 200 * 2 + u32::from(rank % 200 >= 72)) <= 1280);
    }

    #[test]
    fn any_placement_is_mapped() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in 1..200 {
            rounds(size, |_| random.u32(..1 + size % 5));
        }
    }

    #[test]
    fn ranks_agree_on_the_map() {
        const HOSTS: [u32; 9] = [0, 1, 0, 0, 2, 1, 0, 3, 1];
        std::thread::scope(|threads| {
            for bootstrap in in_process(HOSTS.len() as u32) {
                threads.spawn(move || {
                    let is_local = |peer: &Peer| HOSTS[peer.index()] == HOSTS[bootstrap.rank() as usize];
                    Hosts::publish(&*bootstrap, &Vec::from_iter((0..9).map(Peer).filter(is_local))).unwrap();
                    bootstrap.barrier("testing").unwrap();
                    assert_eq!(Hosts::gather(&*bootstrap).unwrap(), Hosts::new(&HOSTS));
                    bootstrap.finalize().unwrap();
                });
            }
        });
    }
}
