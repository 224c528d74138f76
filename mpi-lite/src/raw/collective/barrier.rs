//! Barrier.

use super::cluster::Cluster;
use super::pattern::{ahead, behind, transfer_all};
use super::port::Port;
use super::{tree, tuning};
use crate::buffer::Buffer;

/// Ends on no rank before every rank has begun it.
#[inline]
pub async fn barrier(port: &impl Port) {
    if port.size() == 2 {
        let partner = port.rank() ^ 1;
        port.exchange(partner, Buffer::EMPTY, partner, Buffer::EMPTY).await;
    } else if let Some(placement) = port.placement(true) {
        Box::pin(tree::barrier(&Cluster::new(port, placement))).await;
    } else {
        Box::pin(disseminate(port)).await;
    }
}

/// Each round multiplies the number of ranks that this one knows to have begun.
async fn disseminate(port: &impl Port) {
    let (rank, size, mut known) = (port.rank(), port.size(), 1);
    while known < size {
        let distances = (known..size).step_by(known).take(tuning::FLAT_RANKS - 1);
        let sends = distances.clone().map(|distance| Some((ahead(rank, distance, size), Buffer::EMPTY)));
        let receives = distances.map(|distance| Some((behind(rank, distance, size), Buffer::EMPTY)));
        transfer_all(port, sends, receives).await;
        known *= tuning::FLAT_RANKS;
    }
}
