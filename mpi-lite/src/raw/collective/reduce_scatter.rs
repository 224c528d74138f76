//! Reduce and scatter. It is also the first half of the other long reductions.

use std::ops::Range;

use super::allreduce::in_rounds;
use super::blocks::cuts_of;
use super::operands::{Items, Merge, Side};
use super::pattern::{ahead, arc, behind, transfer_all};
use super::port::Port;
use super::scratch::Scratch;
use super::{Operands, tuning};

/// Combines all ranks' input, and gives each rank its part of the result, at the start of its output.
/// The parts have `counts` items, or else are equal.
pub async fn reduce_scatter(port: &impl Port, operands: &Operands, counts: Option<&[usize]>) {
    let (rank, size, [input, output]) = (port.rank(), port.size(), operands.items());
    let (cuts, each) = (counts.map(|counts| cuts_of(counts.iter().copied())), input.count() / size);
    let cut = |index: usize| cuts.as_ref().map_or(index * each, |cuts| cuts[index]);
    let (own, mut scratch) = (cut(rank)..cut(rank + 1), Scratch::new());
    let (work, output) = (input.like(&mut scratch), output.part(0..own.len()));

    if size == 1 || !(input.commutes() || is_worth_splitting(input, size)) {
        in_rounds(port, input, work).await;
        output.assign(work.part(own));
    } else {
        // In place, the output holds input that is needed until the last step.
        let out = if output.is(input) { work.part(own) } else { output };
        reduce_parts(port, input, work, out, cut).await;
        output.assign(out);
    }
}

/// Whether [`reduce_parts`] beats an algorithm that sends whole arrays.
#[inline]
pub(super) fn is_worth_splitting(items: Items, size: usize) -> bool {
    let bytes = items.bytes();
    bytes >= tuning::LONG_REDUCTION && size > 1 && (items.commutes() || bytes > size * tuning::SHORT_BLOCK)
}

/// Sets `out` to this rank's part of all ranks' input, combined; part `i` begins at item `cut(i)`.
/// There are at least two ranks, and each sends each other part once. `work` is as long as the input,
/// may be the input, and is overwritten. `out` is this rank's part of `work`, or lies apart from both.
pub(super) async fn reduce_parts(
    port: &impl Port,
    input: Items<'_>,
    work: Items<'_>,
    out: Items<'_>,
    cut: impl Fn(usize) -> usize,
) {
    let items = |ranks: Range<usize>| cut(ranks.start)..cut(ranks.end);
    if input.commutes() {
        by_halving(port, input, work, out, items).await;
    } else {
        in_rank_order(port, input, out, items).await;
    }
}

/// A rank holds the parts of an arc of the ring that begins with itself. In each of log P rounds it
/// hands the far half to the rank where that half begins (Träff's algorithm, for any number of ranks).
async fn by_halving(
    port: &impl Port,
    input: Items<'_>,
    work: Items<'_>,
    out: Items<'_>,
    items: impl Fn(Range<usize>) -> Range<usize>,
) {
    let (rank, size) = (port.rank(), port.size());
    let (mut held, mut mine, mut landings) = (size, input, [Scratch::new(), Scratch::new()]);
    while held > 1 {
        let (kept, handed) = (held.div_ceil(2), held / 2);
        let (to, from) = (ahead(rank, kept, size), behind(rank, kept, size));
        let mut merged = arc(rank, handed, size).map(&items);
        let merges = landings.each_mut().map(|landing| {
            let range = merged.next()?;
            let out = if kept == 1 { out } else { work.part(range.clone()) };
            Some(Merge::on_arrival(mine.part(range), out, Side::Left, landing))
        });
        let sends = arc(to, handed, size).map(|ranks| Some((to, mine.part(items(ranks)).buffer())));
        transfer_all(port, sends, merges.iter().flatten().map(|merge| Some((from, merge.buffer())))).await;
        merges.into_iter().flatten().for_each(Merge::finish);

        for unmerged in arc(ahead(rank, handed, size), kept - handed, size).map(&items) {
            work.part(unmerged.clone()).assign(mine.part(unmerged));
        }
        (held, mine) = (kept, work);
    }
}

/// Each rank gets its part from every other, downwards round the ring. That makes two runs of
/// consecutive ranks, each of which grows to the left: up to this rank, and above it.
async fn in_rank_order(
    port: &impl Port,
    input: Items<'_>,
    out: Items<'_>,
    items: impl Fn(Range<usize>) -> Range<usize>,
) {
    let (rank, size) = (port.rank(), port.size());
    let (mut scratch, mut landing) = (Scratch::new(), Scratch::new());
    let (mut lower, upper) = (input.part(items(rank..rank + 1)), out.like(&mut scratch));
    for distance in 1..size {
        let (to, from) = (ahead(rank, distance, size), behind(rank, distance, size));
        let data = input.part(items(to..to + 1)).buffer();
        if from == size - 1 {
            port.exchange(to, data, from, upper.buffer()).await;
            continue;
        }
        let (mine, run) =
            if from < rank { (std::mem::replace(&mut lower, out), out) } else { (upper, upper) };
        let merge = Merge::afterwards(mine, run, Side::Left, &mut landing);
        port.exchange(to, data, from, merge.buffer()).await;
        merge.finish();
    }
    if rank < size - 1 {
        out.combine(lower, upper);
    }
}
