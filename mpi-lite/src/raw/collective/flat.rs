//! Calls of one round, in which a few ranks of one host send straight to each other.

use smallvec::SmallVec;

use super::operands::Items;
use super::pattern::{ahead, behind};
use super::port::Port;
use super::tuning::FLAT_RANKS;
use crate::buffer::Buffer;

/// Whether the ranks are few, but more than one, and share a host.
#[inline]
pub(super) fn suits(port: &impl Port) -> bool {
    (2..=FLAT_RANKS).contains(&port.size()) && port.placement(true).is_none()
}

/// Sends each other rank its `data`, and receives from each `into` its place, where those are given.
/// This rank's `own_part` of the work is done while the messages travel.
///
/// The receives take turns, so that each can use the fast path. That suits only messages which are sent at once.
#[inline(always)]
pub(super) async fn exchange<P: Port>(
    port: &P,
    data: impl Fn(usize) -> Option<Buffer>,
    into: impl Fn(usize) -> Option<Buffer>,
    own_part: impl FnOnce(),
) {
    let (rank, size) = (port.rank(), port.size());
    let mut sends = SmallVec::<[P::Pending; FLAT_RANKS]>::new();
    for to in (1..size).map(|distance| ahead(rank, distance, size)) {
        if let Some(data) = data(to) {
            sends.push(port.start_send(to, data));
        }
    }
    own_part();
    for from in (1..size).map(|distance| behind(rank, distance, size)) {
        if let Some(into) = into(from) {
            port.receive(from, into).await;
        }
    }
    while let Some(send) = sends.pop() {
        port.wait(send).await;
    }
}

/// An array of operands, as [`reduce`] needs it.
pub(super) trait Operand: Copy {
    fn buffer(self) -> Buffer;

    /// Copies the data of `source`.
    fn assign(self, source: Self);

    /// Becomes `left op right`.
    fn combine(self, left: Self, right: Self);
}

impl Operand for Items<'_> {
    fn buffer(self) -> Buffer {
        self.buffer()
    }

    fn assign(self, source: Self) {
        self.assign(source);
    }

    fn combine(self, left: Self, right: Self) {
        self.combine(left, right);
    }
}

/// A reduction of tiny data. Each rank that is to get a result is sent its `input` by all, and keeps each
/// rank's in a `slot`. It then combines them as a balanced tree.
#[inline(always)]
pub(super) async fn reduce<O: Operand>(
    port: &impl Port,
    slot: impl Fn(usize) -> O,
    input: impl Fn(usize) -> Option<O>,
    output: O,
) {
    let (rank, size) = (port.rank(), port.size());
    let own = input(rank);
    let keep_own = || own.into_iter().for_each(|own| slot(rank).assign(own));
    exchange(port, |to| input(to).map(O::buffer), |from| own.map(|_| slot(from).buffer()), keep_own).await;
    if own.is_none() {
        return;
    }
    // A subtree's result is in the slot of its last rank.
    let (mut width, last) = (1, |end: usize| slot(end.min(size) - 1));
    while 2 * width < size {
        for middle in (width..size).step_by(2 * width) {
            last(middle + width).combine(last(middle), last(middle + width));
        }
        width *= 2;
    }
    output.combine(last(width), last(size));
}
