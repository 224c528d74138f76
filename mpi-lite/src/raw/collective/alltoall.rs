//! All to all.

use super::cluster::Cluster;
use super::pattern::{ahead, behind, doublings, transfer_all};
use super::port::Port;
use super::relay::{Bundle, is_relayed};
use super::scratch::Scratch;
use super::{Blocks, tuning};

/// Sends block `i` of `data` to rank `i`, and puts what rank `i` sends in block `i` of `into`.
/// Without `data`, the blocks of `into` are sent and replaced.
#[inline]
pub async fn alltoall(port: &impl Port, data: Option<Blocks>, into: Blocks) {
    let is_long = matches!(into, Blocks::Even { len, .. } if !is_relayed(len));
    if let Some(placement) =
        port.placement(true).filter(|placement| placement.hosts() < port.size() && !is_long)
    {
        let radix = match into {
            Blocks::Even { len, .. } => tuning::alltoall_radix(len, port.size(), placement.hosts()),
            Blocks::Uneven(_) => None,
        };
        return Box::pin(across_hosts(port, &Cluster::new(port, placement), data.as_ref(), &into, radix))
            .await;
    }
    match (&data, &into) {
        (_, &Blocks::Even { len, .. })
            if port.size() > tuning::DIRECT_ALLTOALL_RANKS && len <= tuning::TINY_BLOCK =>
        {
            Box::pin(in_rounds(port, data.as_ref().unwrap_or(&into), &into, len)).await;
        }
        (Some(data), _) => direct(port, data, &into, |_| true, |_| true).await,
        (None, _) => Box::pin(in_place(port, &into, |_| true)).await,
    }
}

/// Short blocks for other hosts are relayed, in rounds if there is a `radix`. The rest then go straight to their ranks.
pub(super) async fn across_hosts<P: Port>(
    port: &P,
    cluster: &Cluster<'_, P>,
    data: Option<&Blocks>,
    into: &Blocks,
    radix: Option<usize>,
) {
    let (placement, sent, mut bundle) = (cluster.placement, data.unwrap_or(into), Bundle::default());
    let is_local = |rank| cluster.local.contains(&placement.position(rank));
    if !matches!(into, Blocks::Even { .. }) {
        port.allow_spare_space();
    }
    for to in (0..port.size()).filter(|&to| !is_local(to)) {
        bundle.pack(cluster.me, placement.position(to), &sent.block(to));
    }
    let arrived = match radix {
        Some(radix) => cluster.relay_in_rounds(bundle, radix).await,
        None => cluster.relay_to_all(bundle).await,
    };
    let following = arrived.unpack(&cluster.everyone(), |from| into.block(placement.rank(from)));
    let comes = |from| is_local(from) || following.binary_search(&placement.position(from)).is_ok();
    match data {
        Some(data) => {
            direct(port, data, into, |to| is_local(to) || !is_relayed(data.block(to).len()), comes).await
        }
        None => in_place(port, into, comes).await,
    }
}

/// A message for each rank that it `goes` to or `comes` from. None waits for the one before it, so ranks that share a core need not
/// take turns.
#[inline]
pub(super) async fn direct(
    port: &impl Port,
    data: &Blocks,
    into: &Blocks,
    goes: impl Fn(usize) -> bool,
    comes: impl Fn(usize) -> bool,
) {
    let (rank, size) = (port.rank(), port.size());
    if !matches!(into, Blocks::Even { .. }) {
        port.allow_spare_space();
    }
    // A sparse exchange then costs nothing, not even a connection, for the pairs that it leaves out.
    let transfer = |blocks: &Blocks, other| {
        let block = blocks.block(other);
        (matches!(blocks, Blocks::Even { .. }) || !block.is_empty()).then_some((other, block))
    };
    let sends = (1..size).map(|distance| {
        Some(ahead(rank, distance, size)).filter(|&to| goes(to)).and_then(|to| transfer(data, to))
    });
    let receives = (1..size).map(|distance| {
        Some(behind(rank, distance, size)).filter(|&from| comes(from)).and_then(|from| transfer(into, from))
    });
    transfer_all(port, sends, receives).await;
    port.copy(&data.block(rank), &into.block(rank));
}

/// Swaps blocks with one partner at a time, a segment at a time.
async fn in_place(port: &impl Port, blocks: &Blocks, is_partner: impl Fn(usize) -> bool) {
    let (rank, size) = (port.rank(), port.size());
    let mut scratch = Scratch::new();
    // In each step, the two ranks whose sum is the step meet.
    for other in
        (0..size).map(|step| behind(step, rank, size)).filter(|&other| other != rank && is_partner(other))
    {
        let block = blocks.block(other);
        for start in (0..block.len()).step_by(tuning::SEGMENT) {
            let segment = block.slice(start..block.len().min(start + tuning::SEGMENT));
            // SAFETY: the copy is last used by the exchange below.
            let copy = unsafe { scratch.buffer(segment.len()) };
            port.copy(&segment, &copy);
            port.exchange(other, copy, other, segment).await;
        }
    }
}

/// Bruck's algorithm: in each of log P rounds, the blocks whose distance has that round's bit
/// move on together.
async fn in_rounds(port: &impl Port, data: &Blocks, into: &Blocks, len: usize) {
    let (rank, size) = (port.rank(), port.size());
    let mut scratch = Scratch::new();
    // SAFETY: `scratch` outlives every step below.
    let stage = unsafe { scratch.buffer(2 * size * len) };
    let slots = |first: usize, count: usize| stage.slice(first * len..(first + count) * len);
    // A slot for each distance, and then the slots of one message each way: at most half as many.
    let (outgoing, incoming) = (size, size + size / 2);

    for distance in 0..size {
        port.copy(&data.block(ahead(rank, distance, size)), &slots(distance, 1));
    }
    for bit in doublings(size) {
        let moving = || (bit..size).filter(|distance| distance & bit != 0).enumerate();
        let count = moving().count();
        moving().for_each(|(place, distance)| slots(outgoing + place, 1).copy_from(&slots(distance, 1)));
        let (to, from) = (ahead(rank, bit, size), behind(rank, bit, size));
        port.exchange(to, slots(outgoing, count), from, slots(incoming, count)).await;
        moving().for_each(|(place, distance)| slots(distance, 1).copy_from(&slots(incoming + place, 1)));
    }
    for distance in 0..size {
        port.copy(&slots(distance, 1), &into.block(behind(rank, distance, size)));
    }
}
