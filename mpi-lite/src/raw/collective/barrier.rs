//! Barrier.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::cluster::Cluster;
use super::pattern::{ahead, behind, transfer_all};
use super::port::Port;
use super::{flat, tree, tuning};
use crate::buffer::Buffer;

/// Ends on no rank before every rank has begun it.
#[inline(always)]
pub fn barrier(port: &impl Port) -> impl Future<Output = ()> {
    barrier_with(port, || ())
}

/// A barrier after stores to memory that other ranks read.
///
/// For speed only, a rank waits for its stores to finish before it polls. Its message leaves behind them, and if the
/// ranks polled sooner, that cache line would cross twice.
#[inline(always)]
pub fn barrier_after_stores(port: &impl Port) -> impl Future<Output = ()> {
    barrier_with(port, || fence(SeqCst))
}

/// A barrier of one round runs `after_sending` before it polls.
#[inline(always)]
#[allow(clippy::manual_async_fn)] // Only an `async` block can be told to be inlined.
fn barrier_with(port: &impl Port, after_sending: impl FnOnce()) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        if port.size() == 2 || flat::suits(port) {
            flat::exchange(port, |_| Some(Buffer::EMPTY), |_| Some(Buffer::EMPTY), after_sending).await;
        } else if let Some(placement) = port.placement(true) {
            Box::pin(tree::barrier(&Cluster::new(port, placement))).await;
        } else {
            Box::pin(disseminate(port)).await;
        }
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
