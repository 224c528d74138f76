//! Reduce to all.

use super::allgather::share_parts;
use super::blocks::even_cut;
use super::operands::{Items, Merge, Operands, Side};
use super::pattern::{ahead, behind};
use super::port::Port;
use super::reduce_scatter::{is_worth_splitting, reduce_parts};
use super::scratch::Scratch;
use super::tuning;
use crate::buffer::Buffer;

/// Gives every rank the same bits: all ranks' input, combined.
#[inline]
pub async fn allreduce(port: &impl Port, operands: &Operands) {
    let [input, output] = operands.items();
    if is_worth_splitting(input, port.size()) {
        Box::pin(in_parts(port, input, output)).await;
    } else if port.size() == 2 {
        with_partner(port, port.rank() ^ 1, input, output).await;
    } else {
        Box::pin(in_rounds(port, input, output)).await;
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

/// One round for tiny data, in a team of 2 to [`FLAT_RANKS`](tuning::FLAT_RANKS): each member sends to all
/// others, and all compute the same expression. This rank has `place` in the team, and a `slot` for each member.
#[inline(always)]
pub(super) async fn within_team<O: Operand, P: Port>(
    port: &P,
    (place, team): (usize, usize),
    member: impl Fn(usize) -> usize,
    slot: impl Fn(usize) -> O,
    mine: O,
    output: O,
) {
    let mut sends = smallvec::SmallVec::<[P::Pending; tuning::FLAT_RANKS]>::new();
    for step in 1..team {
        sends.push(port.start_send(member(ahead(place, step, team)), mine.buffer()));
    }
    slot(place).assign(mine);
    for from in (1..team).map(|step| behind(place, step, team)) {
        port.receive(member(from), slot(from).buffer()).await;
    }
    while let Some(send) = sends.pop() {
        port.wait(send).await;
    }
    output.combine(slot(team - 2), slot(team - 1));
    (0..team - 2).rev().for_each(|index| output.combine(slot(index), output));
}

/// Both ranks compute the same expression, with the lower rank's data on the left.
#[inline]
async fn with_partner(port: &impl Port, partner: usize, mine: Items<'_>, out: Items<'_>) {
    let mut scratch = Scratch::new();
    let merge = Merge::afterwards(mine, out, Side::of(partner, port.rank()), &mut scratch);
    port.exchange(partner, mine.buffer(), partner, merge.buffer()).await;
    merge.finish();
}

/// Recursive doubling, with teams of more than two where the data is tiny. Unless one team holds
/// everyone, the first ranks pair up and share a seat, so that the seats are a power of two.
pub(super) async fn in_rounds(port: &impl Port, input: Items<'_>, output: Items<'_>) {
    let (rank, size) = (port.rank(), port.size());
    let largest_team = if input.bytes() <= tuning::TINY_BLOCK { tuning::FLAT_RANKS } else { 2 };
    let seats = if size <= largest_team { size } else { 1 << size.ilog2() };
    let pairs = size - seats;
    let (paired, mut mine, mut scratch) = (rank < 2 * pairs, input, Scratch::new());
    if paired && rank % 2 == 1 {
        port.send(rank - 1, input.buffer()).await;
        return port.receive(rank - 1, output.buffer()).await;
    }
    if paired {
        let merge = Merge::on_arrival(input, output, Side::Right, &mut scratch);
        port.receive(rank + 1, merge.buffer()).await;
        merge.finish();
        mine = output;
    }

    let (seat, mut stride) = (if paired { rank / 2 } else { rank - pairs }, 1);
    while stride < seats {
        let team = largest_team.min(seats / stride);
        let place = seat / stride % team;
        let member = |index: usize| {
            let seat = seat - place * stride + index * stride;
            seat + seat.min(pairs)
        };
        if team == 2 {
            with_partner(port, member(place ^ 1), mine, output).await;
        } else {
            within_team(port, (place, team), member, mine.several_like(team, &mut scratch), mine, output)
                .await;
        }
        (mine, stride) = (output, stride * team);
    }
    output.assign(mine);
    if paired {
        port.send(rank + 1, output.buffer()).await;
    }
}

/// Each rank reduces one part, and then all share theirs. No rank sends more than twice the data.
async fn in_parts(port: &impl Port, input: Items<'_>, output: Items<'_>) {
    let rank = port.rank();
    for slab in input.pieces(tuning::SLAB.min(port.size() * tuning::CACHED_PART)) {
        let (cut, input, output) =
            (even_cut(slab.len(), port.size()), input.part(slab.clone()), output.part(slab));
        reduce_parts(port, input, output, output.part(cut(rank)..cut(rank + 1)), cut).await;
        share_parts(port, None, |ranks| [output.part(cut(ranks.start)..cut(ranks.end)).buffer()]).await;
    }
}
