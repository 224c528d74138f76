//! A pair's further connections, its lanes: one on each of several equal links, for the fragments of long messages.
//!
//! Within this transport a lane counts as a peer of its own, numbered after the job's ranks. So it is dialled,
//! watched and closed like any other connection.

use crate::{Job, Peer};

/// The engine keeps at most this many fragments of one message in flight, so further lanes would stay idle.
pub(super) const MAX_LANES: u32 = 4;

/// How many numbers the job's ranks and their lanes take.
pub(super) fn count(job: &Job) -> u32 {
    job.size * (1 + MAX_LANES)
}

/// The lane to `rank` with that index.
pub(super) fn to(job: &Job, rank: Peer, index: u32) -> Peer {
    Peer(rank.0 + (1 + index) * job.size)
}

#[inline]
pub(super) fn is_lane(job: &Job, peer: Peer) -> bool {
    peer.0 >= job.size
}

/// The rank at the other end.
pub(super) fn rank_of(job: &Job, peer: Peer) -> Peer {
    Peer(peer.0 % job.size)
}

/// The number by which `peer` knows this end: this rank, or the same lane to it. A stranger may name any `peer`.
pub(super) fn own_end(job: &Job, peer: Peer) -> Peer {
    Peer((peer.0 - rank_of(job, peer).0).wrapping_add(job.me.0))
}
