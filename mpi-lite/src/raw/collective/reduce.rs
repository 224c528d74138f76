//! Reduce.

use std::iter;

use super::blocks::even_cut;
use super::cluster::Cluster;
use super::operands::{Items, Merge, Operands, Side};
use super::pattern::{Tree, transfer_all};
use super::port::Port;
use super::scratch::Scratch;
use super::{flat, halving, ring, tree, tuning};
use crate::raw::placement::Placement;

/// Gives the root all ranks' input, combined. The output of the other ranks is not touched.
#[inline]
pub async fn reduce(port: &impl Port, operands: &Operands, root: usize) {
    let [input, output] = operands.items();
    to_root(port, input, output, root).await;
}

/// [`reduce`], into any array.
#[inline]
pub(super) async fn to_root(port: &impl Port, input: Items<'_>, output: Items<'_>, root: usize) {
    let placement = port.placement(input.commutes());
    if input.bytes() <= tuning::TINY_BLOCK && flat::suits(port) {
        let mut scratch = Scratch::new();
        let slot = input.several_like(port.size(), &mut scratch);
        flat::reduce(port, slot, |to| (to == root).then_some(input), output).await;
    } else if placement.is_none() && input.bytes() < tuning::LONG_REDUCTION {
        up_the_tree(port, input, output, root).await;
    } else {
        Box::pin(in_general(port, placement, input, output, root)).await;
    }
}

async fn in_general(
    port: &impl Port,
    placement: Option<&Placement>,
    input: Items<'_>,
    output: Items<'_>,
    root: usize,
) {
    let (size, one_host, mut scratch) = (port.size(), Placement::one_host(port.size()), Scratch::new());
    let cluster = &Cluster::new(port, placement.unwrap_or(&one_host));
    let (everyone, me, top) = (cluster.everyone(), cluster.me, cluster.placement.position(root));
    if input.bytes() < tuning::HALVED_REDUCTION {
        return tree::reduce(cluster, input, output, Some(top)).await;
    }
    for slab in input.segments(tuning::SLAB) {
        let (input, output) = (input.part(slab.clone()), output.part(slab));
        let cut = even_cut(input.count(), size);
        let items = |position: usize| cut(position)..cut(position + 1);
        if size <= 2 {
            // The root of two would take in just as many bytes, in two steps.
            up_the_tree(port, input, output, root).await;
        } else if !ring::suits(input, size) {
            halving::in_lanes(cluster, input, output, Some(top)).await;
        } else if me == top {
            ring::reduce_parts(cluster, |position| input.part(items(position)), output.part(items(me))).await;
            let others = (0..size).filter(|&from| from != me);
            transfer_all(
                &everyone,
                iter::empty(),
                others.map(|from| Some((from, output.part(items(from)).buffer()))),
            )
            .await;
        } else {
            let result = input.part(items(me)).like(&mut scratch);
            ring::reduce_parts(cluster, |position| input.part(items(position)), result).await;
            everyone.send(top, result.buffer()).await;
        }
    }
}

/// Within one host, a binomial tree is the balanced tree over the ranks.
#[inline]
async fn up_the_tree(port: &impl Port, input: Items<'_>, output: Items<'_>, root: usize) {
    let (rank, tree) = (port.rank(), Tree::new(port, root));
    let (mut partial, mut landing, mut mine) = (Scratch::new(), Scratch::new(), input);
    let is_inner = rank != root && tree.subtree().len() > 1;
    let out = if is_inner { input.like(&mut partial) } else { output };
    for child in tree.children() {
        let merge = Merge::on_arrival(mine, out, Side::of(child.start, rank), &mut landing);
        port.receive(child.start, merge.buffer()).await;
        merge.finish();
        mine = out;
    }
    match tree.parent() {
        Some(parent) => port.send(parent, mine.buffer()).await,
        None => output.assign(mine),
    }
}
