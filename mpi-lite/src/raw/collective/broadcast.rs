//! Broadcast.

use super::blocks::even_cut;
use super::cluster::Cluster;
use super::pattern::{Tree, ahead, behind, share_parts, wait_all};
use super::port::Port;
use super::scatter::scatter_parts;
use super::{tree, tuning};
use crate::buffer::Buffer;

/// Copies the root's `data` to every other rank's.
#[inline]
pub async fn broadcast(port: &impl Port, data: Buffer, root: usize) {
    match port.placement(true) {
        Some(placement) => {
            Box::pin(across_hosts(&Cluster::new(port, placement), data, placement.position(root))).await
        }
        None => within_host(port, data, root).await,
    }
}

async fn across_hosts<P: Port>(cluster: &Cluster<'_, P>, data: Buffer, root: usize) {
    if data.len() < tuning::PIPELINED_BROADCAST {
        tree::pass_down(&cluster.everyone(), &cluster.teams(root, data.len()), &data).await;
    } else {
        let shape = tuning::broadcast_pipeline(data.len(), cluster.placement.hosts());
        in_a_pipeline(cluster, data, root, shape).await;
    }
}

/// Each host passes on each `segment` of bytes to so many `children`.
pub(super) async fn in_a_pipeline<P: Port>(
    cluster: &Cluster<'_, P>,
    data: Buffer,
    root: usize,
    (children, segment): (usize, usize),
) {
    let (port, placement, hosts) = (cluster.everyone(), cluster.placement, cluster.placement.hosts());
    let root_host = placement.host(root);
    // The hosts form a heap that begins at the root's.
    let leader = |place| if place == 0 { root } else { placement.on(ahead(root_host, place, hosts)).start };
    let place = behind(cluster.host, root_host, hosts);
    let slice = |start: usize, len: usize| data.slice(start..data.len().min(start + len));
    // The host's other ranks get several segments at once.
    for start in (0..data.len()).step_by(tuning::SEGMENT) {
        let (batch, mut sends) = (slice(start, tuning::SEGMENT), Vec::new());
        if cluster.me == leader(place) {
            let segments = Vec::from_iter(
                (start..start + batch.len()).step_by(segment).map(|start| slice(start, segment)),
            );
            let parent = place.checked_sub(1).map(|before| leader(before / children));
            let receives =
                segments.iter().map(|into| parent.map(|parent| port.start_receive(parent, into.clone())));
            for (receive, data) in Vec::from_iter(receives).into_iter().zip(&segments) {
                if let Some(receive) = receive {
                    port.wait(receive).await;
                }
                let below = (place * children + 1..hosts).take(children);
                sends.extend(below.map(|child| port.start_send(leader(child), data.clone())));
            }
        }
        within_host(&cluster.this_host(), batch, leader(place) - cluster.local.start).await;
        wait_all(&port, sends).await;
    }
}

#[inline]
pub(super) async fn within_host(port: &impl Port, data: Buffer, root: usize) {
    if port.size() > tuning::FEW_RANKS && data.len() >= tuning::LONG_BROADCAST {
        return Box::pin(in_parts(port, data, root)).await;
    }
    down_the_tree(port, || data.clone(), root).await;
}

#[inline(always)]
pub(super) async fn down_the_tree(port: &impl Port, data: impl Fn() -> Buffer, root: usize) {
    let tree = Tree::new(port, root);
    if let Some(parent) = tree.parent() {
        port.receive(parent, data()).await;
    }
    for child in tree.children().rev() {
        port.send(child.start, data()).await;
    }
}

/// Scatters and then gathers to all, so that no rank sends more than twice the data.
async fn in_parts(port: &impl Port, data: Buffer, root: usize) {
    let cut = even_cut(data.len(), port.size());
    let part = |ranks: std::ops::Range<usize>| data.slice(cut(ranks.start)..cut(ranks.end));
    scatter_parts(port, root, part).await;
    share_parts(port, Some(root), |ranks| [part(ranks)]).await;
}
