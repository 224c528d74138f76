//! Broadcast.

use super::allgather::share_parts;
use super::blocks::even_cut;
use super::pattern::Tree;
use super::port::Port;
use super::scatter::scatter_parts;
use super::tuning;
use crate::buffer::Buffer;

/// Copies the root's `data` to every other rank's.
#[inline]
pub async fn broadcast(port: &impl Port, data: Buffer, root: usize) {
    if port.size() > tuning::FEW_RANKS && data.len() >= tuning::LONG_BROADCAST {
        return Box::pin(in_parts(port, data, root)).await;
    }
    let tree = Tree::new(port, root);
    if let Some(parent) = tree.parent() {
        port.receive(parent, data.clone()).await;
    }
    for child in tree.children().rev() {
        port.send(child.start, data.clone()).await;
    }
}

/// Scatters and then gathers to all, so that no rank sends more than twice the data.
async fn in_parts(port: &impl Port, data: Buffer, root: usize) {
    let cut = even_cut(data.len(), port.size());
    let part = |ranks: std::ops::Range<usize>| data.slice(cut(ranks.start)..cut(ranks.end));
    scatter_parts(port, root, part).await;
    share_parts(port, Some(root), |ranks| [part(ranks)]).await;
}
