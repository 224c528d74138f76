//! Gather.

use std::iter;
use std::ops::Range;

use super::cluster::Cluster;
use super::pattern::{Tree, ahead, transfer_all};
use super::port::Port;
use super::relay::{Bundle, is_relayed};
use super::scratch::Scratch;
use super::{Blocks, Rooted};
use crate::buffer::Buffer;

/// Collects each rank's block at the root.
pub async fn gather(port: &impl Port, role: Rooted, root: usize) {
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
            if let Some(own) = own {
                port.copy(&own, &all.block(rank));
            }
            if let (Blocks::Even { whole, .. }, Some(len)) = (&all, along_tree) {
                gather_parts(port, root, |ranks| whole.slice(ranks.start * len..ranks.end * len)).await;
            } else {
                let others = (1..size).map(|distance| ahead(rank, distance, size));
                transfer_all(port, iter::empty(), others.map(|from| Some((from, all.block(from))))).await;
            }
        }
        (Rooted::Even(own), Some(len)) => {
            let tree = Tree::new(port, root);
            if let Some(parent) = tree.parent_of_leaf() {
                return port.send(parent, own).await;
            }
            let (mine, mut scratch) = (tree.subtree(), Scratch::new());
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

/// Each other host's first rank passes on its host's short blocks. All others go straight to the root.
async fn across_hosts(cluster: &Cluster<'_, impl Port>, role: Rooted, root: usize) {
    let (port, local, mut bundle) = (&cluster.everyone(), &cluster.local, Bundle::default());
    port.allow_spare_space();
    match role {
        Rooted::Root { all, own } => {
            let block = |position| all.block(cluster.placement.rank(position));
            if let Some(own) = own {
                port.copy(&own, &block(root));
            }
            let following =
                bundle.hop(port, None, cluster.leaders(cluster.host), |_| root).await.unpack(port, block);
            let direct = local.clone().filter(|&from| from != root).chain(following);
            transfer_all(port, iter::empty(), direct.map(|from| Some((from, block(from))))).await;
        }
        Rooted::Even(own) | Rooted::Uneven(own) if local.contains(&root) => port.send(root, own).await,
        Rooted::Even(own) | Rooted::Uneven(own) => {
            bundle.pack(cluster.me, root, &own);
            if cluster.me == local.start {
                let of_host = bundle.hop(port, None, local.clone(), |_| cluster.me).await;
                of_host.hop(port, [root], None, |_| root).await;
            } else {
                bundle.hop(port, [local.start], None, |_| local.start).await;
            }
            if !is_relayed(own.len()) {
                port.send(root, own).await;
            }
        }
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
