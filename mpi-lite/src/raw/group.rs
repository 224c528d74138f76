//! Ordered sets of processes.

use std::sync::Arc;

use mpi_lite_transport::Peer;

/// An ordered set of processes. Cloning is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group(Arc<[Peer]>);

impl Group {
    /// The processes in order of rank.
    #[inline]
    pub fn peers(&self) -> &[Peer] {
        &self.0
    }

    /// The number of processes.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The rank of `peer` in this group.
    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        self.0.iter().position(|&member| member == peer)
    }
}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Self(peers.into_iter().collect())
    }
}
