//! Reduce to all.

use std::ops::Range;

use super::blocks::even_cut;
use super::cluster::Cluster;
use super::operands::{Items, Merge, Operands, Side};
use super::pattern::{ahead, behind, share_parts};
use super::port::Port;
use super::scratch::Scratch;
use super::{halving, ring, tree, tuning};
use crate::buffer::Buffer;
use crate::raw::placement::Placement;

/// Gives every rank the same bits: all ranks' input, combined.
#[inline]
pub async fn allreduce(port: &impl Port, operands: &Operands) {
    let [input, output] = operands.items();
    if port.size() == 2 && input.bytes() < tuning::LONG_REDUCTION {
        with_partner(port, port.rank() ^ 1, input, output).await;
    } else {
        Box::pin(among_all(port, input, output)).await;
    }
}

/// [`allreduce`] on any number of ranks.
pub(super) async fn among_all(port: &impl Port, input: Items<'_>, output: Items<'_>) {
    let (size, placement) = (port.size(), port.placement(input.commutes()));
    let is_tiny = input.bytes() <= tuning::TINY_BLOCK;
    if size == 1 {
        return output.assign(input);
    } else if placement.is_none() && is_tiny && size <= tuning::FLAT_RANKS {
        let mut scratch = Scratch::new();
        return within_team(port, input.several_like(size, &mut scratch), input, output).await;
    } else if placement.is_none() && !is_tiny && input.bytes() < tuning::LONG_REDUCTION {
        return halving::by_doubling(port, input, output).await;
    }
    let one_host = Placement::one_host(size);
    let cluster = &Cluster::new(port, placement.unwrap_or(&one_host));
    if input.bytes() < tuning::HALVED_REDUCTION {
        return tree::reduce(cluster, input, output, None).await;
    }
    for slab in input.segments(tuning::slab(size)) {
        let (input, output) = (input.part(slab.clone()), output.part(slab));
        if ring::suits(input, size) {
            round_the_ring(cluster, input, output).await;
        } else {
            halving::in_lanes(cluster, input, output, None).await;
        }
    }
}

/// A reduce-scatter, and then an allgather.
pub(super) async fn round_the_ring(cluster: &Cluster<'_, impl Port>, input: Items<'_>, output: Items<'_>) {
    let (port, me) = (cluster.everyone(), cluster.me);
    let cut = even_cut(input.count(), port.size());
    let result = |positions: Range<usize>| output.part(cut(positions.start)..cut(positions.end));
    ring::reduce_parts(cluster, |position| input.part(cut(position)..cut(position + 1)), result(me..me + 1))
        .await;
    if cluster.placement.hosts() > 1 {
        ring::share_parts(cluster, |position| result(position..position + 1).buffer()).await;
    } else {
        share_parts(&port, None, |ranks| [result(ranks).buffer()]).await;
    }
}

/// An array of operands, as [`within_team`] needs it.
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

/// One round for tiny data among 2 to [`FLAT_RANKS`](tuning::FLAT_RANKS) ranks: each sends to all others, and all
/// combine the operands as a balanced tree. There is a `slot` for each rank's.
#[inline(always)]
pub(super) async fn within_team<O: Operand, P: Port>(
    port: &P,
    slot: impl Fn(usize) -> O,
    mine: O,
    output: O,
) {
    let (place, team) = (port.rank(), port.size());
    let mut sends = smallvec::SmallVec::<[P::Pending; tuning::FLAT_RANKS]>::new();
    for step in 1..team {
        sends.push(port.start_send(ahead(place, step, team), mine.buffer()));
    }
    slot(place).assign(mine);
    for from in (1..team).map(|step| behind(place, step, team)) {
        port.receive(from, slot(from).buffer()).await;
    }
    while let Some(send) = sends.pop() {
        port.wait(send).await;
    }
    // A subtree's result is in the slot of its last rank.
    let (mut width, last) = (1, |end: usize| slot(end.min(team) - 1));
    while 2 * width < team {
        for middle in (width..team).step_by(2 * width) {
            last(middle + width).combine(last(middle), last(middle + width));
        }
        width *= 2;
    }
    output.combine(last(width), last(team));
}

/// Both ranks compute the same expression, with the lower rank's data on the left.
#[inline]
async fn with_partner(port: &impl Port, partner: usize, mine: Items<'_>, out: Items<'_>) {
    let mut scratch = Scratch::new();
    let merge = Merge::afterwards(mine, out, Side::of(partner, port.rank()), &mut scratch);
    port.exchange(partner, mine.buffer(), partner, merge.buffer()).await;
    merge.finish();
}
