//! Who talks to whom: the ring of ranks, the tree, and many transfers at once.

use std::ops::Range;

use super::port::Port;
use crate::buffer::Buffer;

/// The most sends, and the most receives, that one call has in flight. It is enough to keep a
/// network busy, and few enough that a receiver is not flooded.
const WINDOW: usize = 32;

/// The rank `distance` places after `rank` on the ring. The distance is at most `size`.
#[inline]
pub(super) fn ahead(rank: usize, distance: usize, size: usize) -> usize {
    if rank + distance >= size { rank + distance - size } else { rank + distance }
}

/// The rank `distance` places before `rank` on the ring. The distance is at most `size`.
#[inline]
pub(super) fn behind(rank: usize, distance: usize, size: usize) -> usize {
    ahead(rank, size - distance, size)
}

/// `count` consecutive ranks on the ring: one range, or two if they pass its end.
pub(super) fn arc(first: usize, count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = first + count;
    [first..end.min(size), 0..end.saturating_sub(size)].into_iter().filter(|ranks| !ranks.is_empty())
}

/// The powers of two below `limit`.
#[inline]
pub(super) fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().trailing_zeros()).map(|level| 1 << level)
}

/// One rank's place in a binomial tree. Whatever the root, every subtree is a range of ranks, so
/// blocks need no rotation and operands stay in order.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    rank: usize,
    size: usize,
    root: usize,
    /// The width of the largest aligned range that this rank leads. A range is led by the root if
    /// it holds the root, and otherwise by its first rank.
    span: usize,
}

impl Tree {
    #[inline]
    pub fn new(port: &impl Port, root: usize) -> Self {
        let (rank, size) = (port.rank(), port.size());
        let span = match (rank ^ root).checked_ilog2() {
            Some(apart) => 1 << apart.min(rank.trailing_zeros()),
            None => size.next_power_of_two(),
        };
        Self { rank, size, root, span }
    }

    #[inline]
    pub fn parent(self) -> Option<usize> {
        let beside_root = self.rank ^ self.root < 2 * self.span;
        (self.rank != self.root).then(|| if beside_root { self.root } else { self.rank - self.span })
    }

    /// The parent, if no rank is below this one.
    #[inline]
    pub fn parent_of_leaf(self) -> Option<usize> {
        self.parent().filter(|_| self.subtree().len() == 1)
    }

    /// This rank and all below it.
    pub fn subtree(self) -> Range<usize> {
        let first = self.rank & !(self.span - 1);
        first..self.size.min(first + self.span)
    }

    /// The subtrees below this rank, nearest first. Each is led by its first rank.
    #[inline]
    pub fn children(self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        doublings(self.span).filter_map(move |width| {
            let first = (self.rank & !(width - 1)) ^ width;
            (first < self.size).then(|| first..self.size.min(first + width))
        })
    }
}

/// The other rank and the memory of a message, if there is one.
pub(super) type Transfer = Option<(usize, Buffer)>;

/// One step with up to one message each way.
#[inline]
pub(super) async fn send_and_receive(port: &impl Port, send: Transfer, receive: Transfer) {
    match (send, receive) {
        (Some((to, data)), Some((from, into))) => port.exchange(to, data, from, into).await,
        (Some((to, data)), None) => port.send(to, data).await,
        (None, Some((from, into))) => port.receive(from, into).await,
        (None, None) => {}
    }
}

/// Completes transfers that have started.
pub(super) async fn wait_all<P: Port>(port: &P, transfers: impl IntoIterator<Item = P::Pending>) {
    for transfer in transfers {
        port.wait(transfer).await;
    }
}

/// Makes all the transfers, a window at a time. Each send must have the same place in its list as
/// the matching receive has in its own, or ranks could wait for each other in different windows.
pub(super) async fn transfer_all(
    port: &impl Port,
    sends: impl Iterator<Item = Transfer>,
    receives: impl Iterator<Item = Transfer>,
) {
    let (mut sends, mut receives) = (sends.peekable(), receives.peekable());
    let requests = |(known, _): (usize, _)| known.clamp(1, WINDOW) - 1;
    let mut pending = Vec::with_capacity(requests(sends.size_hint()) + requests(receives.size_hint()));
    while sends.peek().is_some() || receives.peek().is_some() {
        // The last of each kind is held back for a step that needs no request.
        let (mut send, mut receive) = (None, None);
        for next in sends.by_ref().take(WINDOW).flatten() {
            pending.extend(send.replace(next).map(|(to, data)| port.start_send(to, data)));
        }
        for next in receives.by_ref().take(WINDOW).flatten() {
            pending.extend(receive.replace(next).map(|(from, into)| port.start_receive(from, into)));
        }
        send_and_receive(port, send, receive).await;
        for transfer in pending.drain(..) {
            port.wait(transfer).await;
        }
    }
}

/// Gives every rank the `parts` of all, where each has its own to begin with. What a rank holds
/// doubles in each of log P rounds, and it receives each part once (Bruck's algorithm, in place).
/// The rank that is `complete` has everything already, and its memory is not written.
pub(super) async fn share_parts<I: IntoIterator<Item = Buffer>>(
    port: &impl Port,
    complete: Option<usize>,
    parts: impl Fn(Range<usize>) -> I,
) {
    let (rank, size) = (port.rank(), port.size());
    for held in doublings(size) {
        let (to, from) = (behind(rank, held, size), ahead(rank, held, size));
        let count = |receiver| if complete == Some(receiver) { 0 } else { held.min(size - held) };
        let sends = arc(rank, count(to), size).flat_map(&parts).map(|data| Some((to, data)));
        let receives = arc(from, count(rank), size).flat_map(&parts).map(|into| Some((from, into)));
        transfer_all(port, sends, receives).await;
    }
}
