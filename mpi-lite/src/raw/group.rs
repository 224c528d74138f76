//! Ordered sets of processes.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use mpi_lite_transport::{Hosts, Peer};

use super::placement::Placement;
use crate::{Error, ErrorClass, Result};

/// An ordered set of processes. Cloning is cheap.
///
/// One whose ranks in the job are evenly spaced, such as the world or a row of a grid, takes no memory for them.
#[derive(Clone, Debug, Default)]
pub struct Group {
    size: usize,
    /// Unless the members are listed: the first, and the step to each next, which wraps.
    spacing: (u32, u32),
    list: Option<Arc<[Peer]>>,
    derived: Arc<Derived>,
}

/// What most groups are never asked for.
#[derive(Debug, Default)]
struct Derived {
    list: OnceLock<Vec<Peer>>,
    ranks: OnceLock<BTreeMap<Peer, u32>>,
    by_host: OnceLock<Placement>,
    in_rank_order: OnceLock<Placement>,
}

/// How alike two groups or communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The same communicator, or groups with the same members in the same order.
    Identical,
    /// Different communicators with identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

impl Group {
    /// The first `size` ranks of the job.
    pub(super) fn first(size: u32) -> Self {
        Self { size: size as usize, spacing: (0, 1), ..Self::default() }
    }

    /// The processes in order of rank. [`get`](Self::get) and [`members`](Self::members) need no such list.
    pub fn peers(&self) -> &[Peer] {
        self.list.as_deref().unwrap_or_else(|| self.derived.list.get_or_init(|| self.members().collect()))
    }

    /// The process that has `rank`.
    #[inline(always)]
    pub fn get(&self, rank: usize) -> Option<Peer> {
        let (first, step) = self.spacing;
        match &self.list {
            None => (rank < self.size).then(|| Peer(first.wrapping_add(step.wrapping_mul(rank as u32)))),
            Some(list) => list.get(rank).copied(),
        }
    }

    #[inline(always)]
    pub(crate) fn peer(&self, rank: usize) -> Peer {
        self.get(rank).expect("the rank is in the group")
    }

    /// The processes in order of rank.
    pub fn members(&self) -> impl Iterator<Item = Peer> {
        (0..self.size).map(|rank| self.peer(rank))
    }

    /// The number of processes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The rank of `peer` in this group.
    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        if self.list.is_none() {
            let (first, step) = self.spacing;
            let rank = (i64::from(peer.0) - i64::from(first)).checked_div((step as i32).into()).unwrap_or(0);
            return usize::try_from(rank).ok().filter(|&rank| self.get(rank) == Some(peer));
        }
        let ranks = self.derived.ranks.get_or_init(|| self.members().zip(0..).collect());
        ranks.get(&peer).map(|&rank| rank as usize)
    }

    /// Which members share a host, unless all do. Only if a call `may_renumber` are the ranks of each host put together.
    pub(super) fn placement(&self, hosts: &Hosts, may_renumber: bool) -> Option<&Placement> {
        let host_of = |rank| hosts.host_of(self.peer(rank));
        let by_host = self.derived.by_host.get_or_init(|| Placement::by_host(self.size, host_of));
        let in_rank_order =
            || self.derived.in_rank_order.get_or_init(|| Placement::in_rank_order(self.size, host_of));
        (by_host.hosts() > 1)
            .then(|| if may_renumber || by_host.keeps_order() { by_host } else { in_rank_order() })
    }

    /// Whether `peer` is a member.
    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    /// The rank in `other` of the process that has `rank` here.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        Ok(other.rank_of(self.peer(self.checked(rank)?)))
    }

    /// How alike the two groups are.
    pub fn compare(&self, other: &Self) -> Likeness {
        if self == other {
            Likeness::Identical
        } else if self.size() == other.size() && self.members().all(|peer| other.contains(peer)) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    /// This group's members, followed by the rest of `other`'s.
    pub fn union(&self, other: &Self) -> Self {
        self.members().chain(other.members().filter(|&peer| !self.contains(peer))).collect()
    }

    /// The members that are also in `other`, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        self.members().filter(|&peer| other.contains(peer)).collect()
    }

    /// The members that are not in `other`, in this group's order.
    pub fn difference(&self, other: &Self) -> Self {
        self.members().filter(|&peer| !other.contains(peer)).collect()
    }

    /// The members that have `ranks`, in that order. A rank may be listed only once.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut listed = vec![false; self.size()];
        let member = |rank| match std::mem::replace(&mut listed[self.checked(rank)?], true) {
            false => Ok(self.peer(rank)),
            true => Err(Error::new(ErrorClass::Rank, format!("rank {rank} is listed twice"))),
        };
        ranks.into_iter().map(member).collect()
    }

    /// The members that do not have `ranks`. A rank may be listed only once.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// [`include`](Self::include) for ranks given as ranges: first, last and stride.
    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        for &[first, last, stride] in ranges {
            let range = || format!("the range from {first} to {last} in steps of {stride}");
            if stride == 0 || (stride > 0 && first > last) || (stride < 0 && first < last) {
                return Err(Error::new(ErrorClass::Arg, format!("{} never gets there", range())));
            }
            if steps([first, last, stride]).next_back().min(Some(first.into())) < Some(0) {
                return Err(Error::new(ErrorClass::Rank, format!("{} has a negative rank", range())));
            }
        }
        self.include(ranges.iter().flat_map(|&range| steps(range)).map(|rank| rank as usize))
    }

    /// [`exclude`](Self::exclude) for ranks given as ranges: first, last and stride.
    pub fn exclude_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }

    fn checked(&self, rank: usize) -> Result<usize> {
        if rank >= self.size() {
            let message = format!("rank {rank} is not in a group of {}", self.size());
            return Err(Error::new(ErrorClass::Rank, message));
        }
        Ok(rank)
    }
}

/// The values of a range whose stride leads from `first` towards `last`.
fn steps(range: [i32; 3]) -> impl DoubleEndedIterator<Item = i64> {
    let [first, last, stride] = range.map(i64::from);
    (0..=(last - first) / stride).map(move |step| first + step * stride)
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.size == other.size && self.members().eq(other.members())
    }
}

impl Eq for Group {}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        let (mut group, mut peers) = (Self::default(), peers.into_iter());
        for peer in peers.by_ref() {
            match group.size {
                0 => group.spacing = (peer.0, 0),
                1 => group.spacing.1 = peer.0.wrapping_sub(group.spacing.0),
                _ => {}
            }
            group.size += 1;
            if group.peer(group.size - 1) != peer {
                let list: Arc<[Peer]> =
                    group.members().take(group.size - 1).chain([peer]).chain(peers).collect();
                return Self { size: list.len(), list: Some(list), ..Self::default() };
            }
        }
        group
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(peers: &[u32]) -> Group {
        peers.iter().copied().map(Peer).collect()
    }

    #[test]
    fn set_operations_keep_the_order_of_the_first_group() {
        let (a, b) = (group(&[4, 1, 7, 2]), group(&[2, 9, 4, 0]));
        assert_eq!(a.union(&b), group(&[4, 1, 7, 2, 9, 0]));
        assert_eq!(a.intersection(&b), group(&[4, 2]));
        assert_eq!(a.difference(&b), group(&[1, 7]));
        assert_eq!([0, 1, 3].map(|rank| a.translate(rank, &b).unwrap()), [Some(2), None, Some(0)]);
        assert_eq!(a.compare(&group(&[4, 1, 7, 2])), Likeness::Identical);
        assert_eq!(a.compare(&group(&[1, 2, 4, 7])), Likeness::Similar);
        assert_eq!(a.compare(&b), Likeness::Unequal);
    }

    #[test]
    fn evenly_spaced_members_are_not_listed() {
        for peers in [&[][..], &[5], &[3, 4, 5], &[9, 6, 3, 0], &[2, 4, 7]] {
            let group = group(peers);
            assert_eq!((group.list.is_some(), group.size()), (peers == [2, 4, 7], peers.len()));
            assert!(group.peers().iter().map(|peer| &peer.0).eq(peers));
            assert!(
                (0..12)
                    .all(|peer| group.rank_of(Peer(peer)) == peers.iter().position(|&other| other == peer))
            );
        }
    }

    #[test]
    fn ranges_run_either_way_and_may_end_between_ranks() {
        let all = group(&[10, 11, 12, 13, 14, 15]);
        assert_eq!(all.include_ranges(&[[5, -1, -4], [0, 7, 4]]).unwrap(), group(&[15, 11, 10, 14]));
        assert_eq!(all.exclude_ranges(&[[4, 0, -2], [3, 3, 9]]).unwrap(), group(&[11, 15]));
    }

    #[test]
    fn bad_ranks_and_ranges_are_refused() {
        let all = group(&[0, 1, 2]);
        assert_eq!(all.include([0, 3]).unwrap_err().to_string(), "rank 3 is not in a group of 3");
        assert_eq!(all.exclude([1, 1]).unwrap_err().to_string(), "rank 1 is listed twice");
        let class = |range| all.include_ranges(&[range]).unwrap_err().class();
        assert_eq!([[0, 2, 0], [2, 0, 1], [0, 2, -1]].map(class), [ErrorClass::Arg; 3]);
        assert_eq!([[-1, 2, 1], [2, i32::MIN, -1], [0, i32::MAX, 1]].map(class), [ErrorClass::Rank; 3]);
    }
}
