//! Gather.

use std::iter;
use std::ops::Range;

use super::pattern::{Tree, ahead, transfer_all};
use super::port::Port;
use super::scratch::Scratch;
use super::{Blocks, Rooted};
use crate::buffer::Buffer;

/// Collects each rank's block at the root.
pub async fn gather(port: &impl Port, role: Rooted, root: usize) {
    let (rank, size) = (port.rank(), port.size());
    let relayed = role.relayed_len(size);
    if relayed.is_none() {
        port.allow_spare_room();
    }
    match (role, relayed) {
        (Rooted::Root { all, own }, _) => {
            if let Some(own) = own {
                port.copy(&own, &all.block(rank));
            }
            if let (Blocks::Even { whole, .. }, Some(len)) = (&all, relayed) {
                gather_parts(port, root, |ranks| whole.slice(ranks.start * len..ranks.end * len)).await;
            } else {
                let others = (1..size).map(|distance| ahead(rank, distance, size));
                transfer_all(port, iter::empty(), others.map(|from| Some((from, all.block(from))))).await;
            }
        }
        (Rooted::Even(own), Some(len)) => {
            let (mine, mut scratch) = (Tree::new(port, root).subtree(), Scratch::new());
            // SAFETY: `scratch` outlives every step below.
            let stage = unsafe { scratch.buffer(mine.len() * len) };
            port.copy(&own, &stage.slice(0..len));
            gather_parts(port, root, |ranks| {
                stage.slice((ranks.start - rank) * len..(ranks.end - rank) * len)
            })
            .await;
        }
        (Rooted::Even(own) | Rooted::Uneven(own), _) => port.send(root, own).await,
    }
}

/// Passes up the tree, from each rank, the `part` that belongs to the ranks of its subtree.
pub(super) async fn gather_parts(port: &impl Port, root: usize, part: impl Fn(Range<usize>) -> Buffer) {
    let tree = Tree::new(port, root);
    for child in tree.children() {
        port.receive(child.start, part(child)).await;
    }
    if let Some(parent) = tree.parent() {
        port.send(parent, part(tree.subtree())).await;
    }
}
