//! Reduce.

use super::blocks::even_cut;
use super::gather::gather_parts;
use super::operands::{Items, Merge, Side};
use super::pattern::Tree;
use super::port::Port;
use super::reduce_scatter::{is_worth_splitting, reduce_parts};
use super::scratch::Scratch;
use super::{Operands, tuning};

/// Gives the root all ranks' input, combined. The output of the other ranks is not touched.
#[inline]
pub async fn reduce(port: &impl Port, operands: &Operands, root: usize) {
    let [input, output] = operands.items();
    if is_worth_splitting(input, port.size()) {
        Box::pin(in_parts(port, input, output, root)).await;
    } else {
        up_the_tree(port, input, output, root).await;
    }
}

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

/// Each rank reduces one part, and the root gathers them.
async fn in_parts(port: &impl Port, input: Items<'_>, output: Items<'_>, root: usize) {
    let (rank, mut scratch) = (port.rank(), Scratch::new());
    for slab in input.pieces(tuning::SLAB) {
        let (cut, input, output) =
            (even_cut(slab.len(), port.size()), input.part(slab.clone()), output.part(slab));
        // The root of two would take in just as many bytes, in two steps.
        if port.size() == 2 {
            up_the_tree(port, input, output, root).await;
            continue;
        }
        let work = if rank == root { output } else { input.like(&mut scratch) };
        reduce_parts(port, input, work, work.part(cut(rank)..cut(rank + 1)), cut).await;
        gather_parts(port, root, |ranks| work.part(cut(ranks.start)..cut(ranks.end)).buffer()).await;
    }
}
