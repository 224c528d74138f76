//! Scatter.

use std::iter;
use std::ops::Range;

use super::cluster::Cluster;
use super::pattern::{Tree, ahead, transfer_all};
use super::port::Port;
use super::relay::{Bundle, Record, is_relayed};
use super::scratch::Scratch;
use super::{Blocks, Rooted};
use crate::buffer::Buffer;

/// Gives each rank its block of the root's.
pub async fn scatter(port: &impl Port, role: Rooted, root: usize) {
    let (rank, size) = (port.rank(), port.size());
    if let Some(placement) = role.bundling_hosts(port) {
        return Box::pin(across_hosts(&Cluster::new(port, placement), role, placement.position(root))).await;
    }
    let along_tree = role.len_along_tree(size);
    if along_tree.is_none() {
        port.allow_spare_space();
    }
    match (role, along_tree) {
        (Rooted::Root { all, own }, _) => {
            if let (Blocks::Even { whole, .. }, Some(len)) = (&all, along_tree) {
                scatter_parts(port, root, |ranks| whole.slice(ranks.start * len..ranks.end * len)).await;
            } else {
                let others = (1..size).map(|distance| ahead(rank, distance, size));
                transfer_all(port, others.map(|to| Some((to, all.block(to)))), iter::empty()).await;
            }
            if let Some(own) = own {
                port.copy(&all.block(rank), &own);
            }
        }
        (Rooted::Even(own), Some(len)) => {
            let tree = Tree::new(port, root);
            if let Some(parent) = tree.parent_of_leaf() {
                return port.receive(parent, own).await;
            }
            let (mine, mut scratch) = (tree.subtree(), Scratch::new());
            // SAFETY: `scratch` outlives every step below.
            let stage = unsafe { scratch.buffer(mine.len() * len) };
            scatter_parts(port, root, |ranks| {
                stage.slice((ranks.start - rank) * len..(ranks.end - rank) * len)
            })
            .await;
            port.copy(&stage.slice(0..len), &own);
        }
        (Rooted::Even(own) | Rooted::Uneven(own), _) => port.receive(root, own).await,
    }
}

/// Each other host's first rank passes on its host's short blocks. All others go straight to their ranks.
async fn across_hosts(cluster: &Cluster<'_, impl Port>, role: Rooted, root: usize) {
    let (port, placement, local) = (&cluster.everyone(), cluster.placement, &cluster.local);
    let mut bundle = Bundle::default();
    port.allow_spare_space();
    match role {
        Rooted::Root { all, own } => {
            let block = |position| all.block(placement.rank(position));
            (0..port.size())
                .filter(|to| !local.contains(to))
                .for_each(|to| bundle.pack(root, to, &block(to)));
            let leader = |record: Record| placement.on(placement.host(record.to as usize)).start;
            bundle.hop(port, cluster.leaders(cluster.host), None, leader).await;
            let direct = (0..port.size())
                .filter(|&to| to != root && (local.contains(&to) || !is_relayed(block(to).len())));
            transfer_all(port, direct.map(|to| Some((to, block(to)))), iter::empty()).await;
            if let Some(own) = own {
                port.copy(&block(root), &own);
            }
        }
        Rooted::Even(own) | Rooted::Uneven(own) if local.contains(&root) => port.receive(root, own).await,
        Rooted::Even(own) | Rooted::Uneven(own) => {
            let receiver = |record: Record| record.to as usize;
            let bundle = if cluster.me == local.start {
                bundle.hop(port, None, [root], receiver).await.hop(port, local.clone(), None, receiver).await
            } else {
                bundle.hop(port, None, [local.start], receiver).await
            };
            if !bundle.unpack(port, |_| own.clone()).is_empty() {
                port.receive(root, own).await;
            }
        }
    }
}

/// Passes down the tree, to each rank, the `part` that belongs to the ranks of its subtree.
pub(super) async fn scatter_parts(port: &impl Port, root: usize, part: impl Fn(Range<usize>) -> Buffer) {
    let tree = Tree::new(port, root);
    if let Some(parent) = tree.parent() {
        port.receive(parent, part(tree.subtree())).await;
    }
    for child in tree.children().rev() {
        port.send(child.start, part(child)).await;
    }
}
