//! Ordered sets of processes.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use mpi_lite_transport::Peer;

use crate::{Error, ErrorClass, Result};

/// An ordered set of processes. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Group {
    peers: Arc<[Peer]>,
    /// The inverse of `peers`. Most groups are never asked for it.
    ranks: Arc<OnceLock<BTreeMap<Peer, u32>>>,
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
    /// The processes in order of rank.
    #[inline]
    pub fn peers(&self) -> &[Peer] {
        &self.peers
    }

    /// The number of processes.
    #[inline]
    pub fn size(&self) -> usize {
        self.peers.len()
    }

    /// The rank of `peer` in this group.
    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        if self.peers.get(peer.index()) == Some(&peer) {
            return Some(peer.index());
        }
        let ranks = self.ranks.get_or_init(|| self.members().zip(0..).collect());
        ranks.get(&peer).map(|&rank| rank as usize)
    }

    /// Whether `peer` is a member.
    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    /// The rank in `other` of the process that has `rank` here.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        Ok(other.rank_of(self.peers[self.checked(rank)?]))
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
            false => Ok(self.peers[rank]),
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

    fn members(&self) -> impl Iterator<Item = Peer> {
        self.peers.iter().copied()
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
        self.peers == other.peers
    }
}

impl Eq for Group {}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Self { peers: peers.into_iter().collect(), ranks: Arc::default() }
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

impl AsRef<[Peer]> for Group {
    fn as_ref(&self) -> &[Peer] {
        self.peers()
    }
}
