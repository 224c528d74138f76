//! Reduce and scatter.

use super::allreduce::among_all;
use super::blocks::cuts_of;
use super::cluster::Cluster;
use super::operands::{Merge, Operands, Side};
use super::port::Port;
use super::scratch::Scratch;
use super::{flat, ring, tuning};
use crate::raw::placement::Placement;

/// Combines all ranks' input, and gives each rank its part of the result, at the start of its output.
/// The parts have `counts` items, or else are equal.
pub async fn reduce_scatter(port: &impl Port, operands: &Operands, counts: Option<&[usize]>) {
    let (rank, size, [input, output]) = (port.rank(), port.size(), operands.items());
    let (cuts, each) = (counts.map(|counts| cuts_of(counts.iter().copied())), input.count() / size);
    let cut = |index: usize| cuts.as_ref().map_or(index * each, |cuts| cuts[index]);
    let (own, mut scratch) = (cut(rank)..cut(rank + 1), Scratch::new());
    let output = output.part(0..own.len());
    let part = |rank: usize| input.part(cut(rank)..cut(rank + 1));
    if counts.is_none() && output.bytes() <= tuning::TINY_BLOCK && flat::suits(port) {
        return flat::reduce(port, output.several_like(size, &mut scratch), |to| Some(part(to)), output)
            .await;
    }
    let suits_ring = size > 1 && ring::suits(input, size);
    if size != 2 && !suits_ring {
        let all = input.like(&mut scratch);
        among_all(port, input, all).await;
        return output.assign(all.part(own));
    }
    // In place, the output holds input that is needed until the last step.
    let out = if output.is(input) { output.like(&mut scratch) } else { output };
    if suits_ring {
        let one_host = Placement::one_host(size);
        let placement = port.placement(true).unwrap_or(&one_host);
        ring::reduce_parts(&Cluster::new(port, placement), |position| part(placement.rank(position)), out)
            .await;
    } else {
        let (partner, mut landing) = (rank ^ 1, Scratch::new());
        let merge = Merge::afterwards(part(rank), out, Side::of(partner, rank), &mut landing);
        port.exchange(partner, part(partner).buffer(), partner, merge.buffer()).await;
        merge.finish();
    }
    output.assign(out);
}
