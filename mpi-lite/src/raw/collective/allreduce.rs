//! Reduce to all.

use std::ops::Range;

use super::blocks::even_cut;
use super::cluster::Cluster;
use super::operands::{Items, Merge, Operands, Side};
use super::pattern::share_parts;
use super::port::Port;
use super::scratch::Scratch;
use super::{flat, halving, ring, tree, tuning};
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
    } else if is_tiny && flat::suits(port) {
        let mut scratch = Scratch::new();
        return flat::reduce(port, input.several_like(size, &mut scratch), |_| Some(input), output).await;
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

/// Both ranks compute the same expression, with the lower rank's data on the left.
#[inline]
async fn with_partner(port: &impl Port, partner: usize, mine: Items<'_>, out: Items<'_>) {
    let mut scratch = Scratch::new();
    let merge = Merge::afterwards(mine, out, Side::of(partner, port.rank()), &mut scratch);
    port.exchange(partner, mine.buffer(), partner, merge.buffer()).await;
    merge.finish();
}
