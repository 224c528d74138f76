//! Calls of one round, in which a few ranks of one host send straight to each other.
//!
//! The fast paths need these functions' bodies inlined. An `async` block can be told that, and an `async fn` cannot.
#![allow(clippy::manual_async_fn)]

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

/// Sends `data(rank)` to each other rank and receives `into(rank)` from it, where those are given.
/// `meanwhile` runs while the messages travel.
///
/// It receives one message at a time, so that each can use the fast path. That is quick only for eager messages.
/// A message that goes by rendezvous causes no deadlock, since all sends start first.
#[inline(always)]
pub(super) fn exchange<P: Port>(
    port: &P,
    data: impl Fn(usize) -> Option<Buffer>,
    into: impl Fn(usize) -> Option<Buffer>,
    meanwhile: impl FnOnce(),
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let (rank, size) = (port.rank(), port.size());
        // With two ranks, skipping the loops saves about a tenth of the time.
        if size == 2 {
            let send = data(rank ^ 1).map(|data| port.start_send(rank ^ 1, data));
            meanwhile();
            if let Some(into) = into(rank ^ 1) {
                port.receive(rank ^ 1, into).await;
            }
            if let Some(send) = send {
                port.wait(send).await;
            }
            return;
        }
        let mut sends = SmallVec::<[P::Pending; FLAT_RANKS]>::new();
        for to in (1..size).map(|distance| ahead(rank, distance, size)) {
            if let Some(data) = data(to) {
                sends.push(port.start_send(to, data));
            }
        }
        meanwhile();
        for from in (1..size).map(|distance| behind(rank, distance, size)) {
            if let Some(into) = into(from) {
                port.receive(from, into).await;
            }
        }
        while let Some(send) = sends.pop() {
            port.wait(send).await;
        }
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
        Items::buffer(self)
    }

    fn assign(self, source: Self) {
        Items::assign(self, source);
    }

    fn combine(self, left: Self, right: Self) {
        Items::combine(self, left, right);
    }
}

/// A reduction of tiny data. `input(rank)` is this rank's operands for that rank's result, if it gets one.
/// Such a rank receives each rank's operands into `slot(rank)`, and combines them as a balanced tree.
#[inline(always)]
pub(super) fn reduce<O: Operand>(
    port: &impl Port,
    slot: impl Fn(usize) -> O,
    input: impl Fn(usize) -> Option<O>,
    output: O,
) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let (rank, size) = (port.rank(), port.size());
        let own = input(rank);
        let keep_own = || own.into_iter().for_each(|own| slot(rank).assign(own));
        exchange(port, |to| input(to).map(O::buffer), |from| own.map(|_| slot(from).buffer()), keep_own)
            .await;
        if own.is_none() {
            return;
        }
        // A subtree's result is in the slot of its last rank.
        let ending_at = |end: usize| slot(end.min(size) - 1);
        let mut width = 1;
        while 2 * width < size {
            for middle in (width..size).step_by(2 * width) {
                let right = ending_at(middle + width);
                right.combine(ending_at(middle), right);
            }
            width *= 2;
        }
        output.combine(ending_at(width), ending_at(size));
    }
}
