//! Gather to all.

use std::ops::Range;

use super::blocks::cuts_of;
use super::pattern::{ahead, arc, behind, doublings, transfer_all};
use super::port::Port;
use super::scratch::Scratch;
use super::{Blocks, tuning};
use crate::buffer::Buffer;

/// Collects each rank's block on every rank. Without `own`, this rank's block is in place in `all`.
pub async fn allgather(port: &impl Port, own: Option<Buffer>, all: Blocks) {
    let (rank, size) = (port.rank(), port.size());
    if let Some(own) = own {
        port.copy(&own, &all.block(rank));
    }
    match &all {
        Blocks::Even { whole, len } => {
            share_parts(port, None, |ranks| [whole.slice(ranks.start * len..ranks.end * len)]).await;
        }
        Blocks::Uneven(blocks) => {
            let total: usize = blocks.iter().map(Buffer::len).sum();
            if size > tuning::FEW_RANKS && total <= size * tuning::SHORT_BLOCK {
                staged(port, blocks).await;
            } else {
                share_parts(port, None, |ranks| blocks[ranks].iter().cloned()).await;
            }
        }
    }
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

/// Gives every rank the `parts` of all, where each has its own to begin with. What a rank holds
/// doubles in each of log P rounds, and it receives each part once (Bruck's algorithm, in place).
/// The rank that is `complete` has everything already, and its memory is not written.
pub(super) async fn share_parts<I: IntoIterator<Item = Buffer>>(
    port: &impl Port,
    complete: Option<usize>,
    parts: impl Fn(Range<usize>) -> I,
) {
    let (rank, size) = (port.rank(), port.size());
    for held in doublings(size) {
        let (to, from) = (behind(rank, held, size), ahead(rank, held, size));
        let count = |receiver| if complete == Some(receiver) { 0 } else { held.min(size - held) };
        let sends = arc(rank, count(to), size).flat_map(&parts).map(|data| Some((to, data)));
        let receives = arc(from, count(rank), size).flat_map(&parts).map(|into| Some((from, into)));
        transfer_all(port, sends, receives).await;
    }
}
