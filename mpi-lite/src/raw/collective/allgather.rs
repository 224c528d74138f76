//! Gather to all.

use std::ops::Range;

use super::blocks::cuts_of;
use super::broadcast::within_host;
use super::cluster::Cluster;
use super::gather::gather_parts;
use super::pattern::share_parts;
use super::port::Port;
use super::relay::receive_onto;
use super::scratch::Scratch;
use super::{Blocks, flat, ring, tuning};
use crate::buffer::Buffer;
use crate::raw::placement::Placement;

/// Collects each rank's block on every rank. Without `own`, this rank's block is in place in `all`.
pub async fn allgather(port: &impl Port, own: Option<Buffer>, all: Blocks) {
    let (rank, size) = (port.rank(), port.size());
    if let Some(own) = own {
        port.copy(&own, &all.block(rank));
    }
    if matches!(all, Blocks::Even { len, .. } if len <= tuning::FLAT_BLOCK) && flat::suits(port) {
        return flat::exchange(port, |_| Some(all.block(rank)), |from| Some(all.block(from)), || ()).await;
    }
    if let Some(placement) = port.placement(true) {
        return Box::pin(across_hosts(&Cluster::new(port, placement), &all)).await;
    }
    match &all {
        Blocks::Even { whole, len } => {
            share_parts(port, None, |ranks| [whole.slice(ranks.start * len..ranks.end * len)]).await;
        }
        Blocks::Uneven(blocks) => {
            if size > tuning::FEW_RANKS && all.total_len() <= size * tuning::SHORT_BLOCK {
                staged(port, blocks).await;
            } else {
                share_parts(port, None, |ranks| blocks[ranks].iter().cloned()).await;
            }
        }
    }
}

async fn across_hosts(cluster: &Cluster<'_, impl Port>, all: &Blocks) {
    let (placement, size) = (cluster.placement, cluster.everyone().size());
    if tuning::gathers_round_the_ring(all.total_len(), size, placement.hosts()) {
        ring::share_parts(cluster, |position| all.block(placement.rank(position))).await;
    } else {
        through_leaders(cluster, all).await;
    }
}

/// The data goes to each host's first rank, between those in log H rounds, and back to the others.
pub(super) async fn through_leaders(cluster: &Cluster<'_, impl Port>, all: &Blocks) {
    let (port, placement, local) = (cluster.everyone(), cluster.placement, &cluster.local);
    let (size, mut scratch) = (port.size(), Scratch::new());
    let block = |position| all.block(placement.rank(position));
    let cuts =
        matches!(all, Blocks::Uneven(_)).then(|| cuts_of((0..size).map(|position| block(position).len())));
    let cut =
        |position: usize| cuts.as_ref().map_or_else(|| position * block(0).len(), |cuts| cuts[position]);
    let in_order = match all {
        Blocks::Even { whole, .. } if placement.keeps_order() => Some(whole.clone()),
        _ => None,
    };
    // SAFETY: `scratch` outlives every step below.
    let stage = in_order.clone().unwrap_or_else(|| unsafe { scratch.buffer(cut(size)) });
    let part = |positions: Range<usize>| stage.slice(cut(positions.start)..cut(positions.end));
    if in_order.is_none() {
        part(cluster.me..cluster.me + 1).copy_from(&block(cluster.me));
    }
    gather_parts(&cluster.this_host(), 0, |ranks| part(local.start + ranks.start..local.start + ranks.end))
        .await;
    if cluster.me == local.start {
        let leaders = cluster.across(|host| placement.on(host).start);
        share_parts(&leaders, None, |hosts| [part(placement.span(hosts))]).await;
    }
    within_host(&cluster.this_host(), stage.clone(), 0).await;
    for other in (0..size).filter(|&other| in_order.is_none() && other != cluster.me) {
        block(other).copy_from(&part(other..other + 1));
    }
}

/// Gives every rank all ranks' `bytes`, end to end, host by host. On the way up the tree, `compress` may shorten them.
pub async fn concatenate(port: &impl Port, mut bytes: Vec<u8>, compress: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    let one_host = Placement::one_host(port.size());
    let cluster = Cluster::new(port, port.placement(true).unwrap_or(&one_host));
    let (port, me, teams) = (&cluster.everyone(), cluster.me, cluster.teams(0, 0));
    // SAFETY: the bytes are left alone until each send is complete.
    let lend = |bytes: &[u8]| unsafe { Buffer::new(bytes.as_ptr(), bytes.len()) };
    for team in &teams {
        if team.leader == me {
            for member in team.others(me) {
                receive_onto(port, member.position, &mut bytes).await;
            }
            compress(&mut bytes);
        } else {
            port.send(team.leader, lend(&bytes)).await;
            bytes.clear();
            receive_onto(port, team.leader, &mut bytes).await;
        }
    }
    let led = teams.iter().take_while(|team| team.leader == me).count();
    super::tree::pass_down(port, &teams[..led], &lend(&bytes)).await;
    bytes
}

/// Packs short blocks side by side, so that many travel in one message.
async fn staged(port: &impl Port, blocks: &[Buffer]) {
    let (rank, size) = (port.rank(), port.size());
    let (cuts, mut scratch) = (cuts_of(blocks.iter().map(Buffer::len)), Scratch::new());
    // SAFETY: `scratch` outlives every step below.
    let stage = unsafe { scratch.buffer(cuts[size]) };
    let part = |ranks: Range<usize>| stage.slice(cuts[ranks.start]..cuts[ranks.end]);
    port.copy(&blocks[rank], &part(rank..rank + 1));
    share_parts(port, None, |ranks| [part(ranks)]).await;
    for other in (0..size).filter(|&other| other != rank) {
        port.copy(&part(other..other + 1), &blocks[other]);
    }
}
