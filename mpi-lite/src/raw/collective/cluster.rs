//! A port whose ranks are numbered host by host, and parts of it.

use std::ops::Range;

use super::pattern::{Transfer, ahead, behind, transfer_all};
use super::port::Port;
use crate::buffer::Buffer;
use crate::raw::placement::Placement;

/// Some of a port's ranks, numbered from 0. They count as one host.
struct Subset<'a, P, F> {
    port: &'a P,
    rank: usize,
    size: usize,
    /// The port's rank for each of these.
    member: F,
}

impl<P: Port, F: Fn(usize) -> usize> Port for Subset<'_, P, F> {
    type Pending = P::Pending;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn placement(&self, _: bool) -> Option<&Placement> {
        None
    }

    fn start_send(&self, to: usize, data: Buffer) -> P::Pending {
        self.port.start_send((self.member)(to), data)
    }

    fn start_receive(&self, from: usize, into: Buffer) -> P::Pending {
        self.port.start_receive((self.member)(from), into)
    }

    fn wait(&self, pending: P::Pending) -> impl Future<Output = ()> {
        self.port.wait(pending)
    }

    fn probe(&self, from: usize) -> impl Future<Output = usize> {
        self.port.probe((self.member)(from))
    }

    fn deliver(&self, from: usize, data: &Buffer, into: &Buffer) {
        self.port.deliver((self.member)(from), data, into);
    }

    fn allow_spare_space(&self) {
        self.port.allow_spare_space();
    }

    fn send(&self, to: usize, data: Buffer) -> impl Future<Output = ()> {
        self.port.send((self.member)(to), data)
    }

    fn receive(&self, from: usize, into: Buffer) -> impl Future<Output = ()> {
        self.port.receive((self.member)(from), into)
    }

    fn exchange(&self, to: usize, data: Buffer, from: usize, into: Buffer) -> impl Future<Output = ()> {
        self.port.exchange((self.member)(to), data, (self.member)(from), into)
    }
}

/// One rank's view of the hosts of a call. It deals in positions, not in ranks: see [`Placement`].
pub(super) struct Cluster<'a, P> {
    port: &'a P,
    pub placement: &'a Placement,
    /// This rank's position and host, and the positions on that host.
    pub me: usize,
    pub host: usize,
    pub local: Range<usize>,
}

impl<'a, P: Port> Cluster<'a, P> {
    pub fn new(port: &'a P, placement: &'a Placement) -> Self {
        let me = placement.position(port.rank());
        Self { port, placement, me, host: placement.host(me), local: placement.on(placement.host(me)) }
    }

    /// The given positions, of which this rank is number `rank`.
    fn among(
        &self,
        rank: usize,
        size: usize,
        position: impl Fn(usize) -> usize,
    ) -> impl Port<Pending = P::Pending> {
        Subset { port: self.port, rank, size, member: move |index| self.placement.rank(position(index)) }
    }

    /// All ranks, by position.
    pub fn everyone(&self) -> impl Port<Pending = P::Pending> {
        self.among(self.me, self.port.size(), |position| position)
    }

    /// The ranks of this host.
    pub fn this_host(&self) -> impl Port<Pending = P::Pending> {
        self.among(self.me - self.local.start, self.local.len(), |index| self.local.start + index)
    }

    /// One rank of each host, by host. This rank is the one for its host.
    pub fn across(&self, position_on: impl Fn(usize) -> usize) -> impl Port<Pending = P::Pending> {
        self.among(self.host, self.placement.hosts(), position_on)
    }

    /// The lanes, out of `lanes`, that this rank owns. A lane is a slice of the data that one rank of each host works on.
    pub fn own_lanes(&self, lanes: usize) -> impl Iterator<Item = usize> + use<P> {
        (self.me - self.local.start..lanes).step_by(self.local.len())
    }

    /// Within this host, every rank sends its part of each lane to the lane's owner.
    /// `buffer(lane, position)` is that part, at either end, unless there is none.
    pub async fn collect(&self, lanes: usize, buffer: impl Fn(usize, usize) -> Option<Buffer>) {
        let (theirs, mine) = self.lane_transfers(lanes, ahead, behind, &buffer);
        transfer_all(&self.this_host(), theirs, mine).await;
    }

    /// The reverse of [`collect`](Self::collect).
    pub async fn spread(&self, lanes: usize, buffer: impl Fn(usize, usize) -> Option<Buffer>) {
        let (theirs, mine) = self.lane_transfers(lanes, behind, ahead, &buffer);
        transfer_all(&self.this_host(), mine, theirs).await;
    }

    /// This rank's transfers in the lanes of others, and in its own. A transfer has the same index in the
    /// sender's list as in the receiver's, as [`transfer_all`] needs.
    fn lane_transfers(
        &self,
        lanes: usize,
        owner_at: fn(usize, usize, usize) -> usize,
        other_at: fn(usize, usize, usize) -> usize,
        buffer: &impl Fn(usize, usize) -> Option<Buffer>,
    ) -> (impl Iterator<Item = Transfer>, impl Iterator<Item = Transfer>) {
        let (first, size, me) = (self.local.start, self.local.len(), self.me);
        let steps = move || {
            (0..lanes).step_by(size).flat_map(move |base| (1..size).map(move |distance| (base, distance)))
        };
        let part = move |lane: usize, position| (lane < lanes).then(|| buffer(lane, position)).flatten();
        let theirs = steps().map(move |(base, distance)| {
            let owner = owner_at(me - first, distance, size);
            Some((owner, part(base + owner, me)?))
        });
        let mine = steps().map(move |(base, distance)| {
            let other = other_at(me - first, distance, size);
            Some((other, part(base + me - first, first + other)?))
        });
        (theirs, mine)
    }
}
