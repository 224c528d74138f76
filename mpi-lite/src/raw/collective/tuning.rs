//! Where one algorithm gives way to another. The choice uses only what every rank knows.
//!
//! `tests/thresholds.rs` holds the choices between hosts to a cost model.

/// Up to this many ranks, a tree is so shallow that cutting a broadcast up saves no bandwidth.
pub const FEW_RANKS: usize = 4;
/// Posting a short message to each of this many ranks takes less time than another round, above all
/// where ranks take turns on a core. A power of two.
pub const FLAT_RANKS: usize = 8;
/// Up to this many ranks, a message for each costs less than relaying every block log P times.
pub const DIRECT_ALLTOALL_RANKS: usize = 16;

/// Up to this many bytes, starting a message costs more than copying the block once more.
pub const SHORT_BLOCK: usize = 1024;
/// The same where a block would be copied many times more.
pub const TINY_BLOCK: usize = 256;
/// Up to this many bytes, shared memory takes a block in one frame, so posting the receives beforehand gains nothing.
pub const FLAT_BLOCK: usize = 32 << 10;
/// From this many bytes, sending less is worth twice the steps.
pub const LONG_BROADCAST: usize = 64 << 10;
/// The same for reductions, which gain sooner because they also compute less.
pub const LONG_REDUCTION: usize = 32 << 10;

/// A segment of a pipeline: it hides the cost of a message, and stays in the second-level cache.
pub const SEGMENT: usize = 128 << 10;
/// A longer reduction goes in slabs of this many bytes, which bounds its scratch memory.
pub const SLAB: usize = if cfg!(test) { 256 << 10 } else { 8 << 20 };
/// A rank's part of an allreduce's slab is still in its cache when it is shared.
pub const CACHED_PART: usize = 256 << 10;

/// Between hosts, a block up to this many bytes travels with others.
pub const RELAYED_BLOCK: usize = 1024;
/// Between hosts, a reduction leaves the tree for recursive halving from this many bytes. Both keep one order of operands.
pub const HALVED_REDUCTION: usize = 8 << 10;
/// Between hosts, a broadcast leaves the tree for a pipeline from this many bytes.
pub const PIPELINED_BROADCAST: usize = 32 << 10;
/// From this many bytes for each rank, a reduction goes round the ring, which takes a step for each host.
pub const RING_PART: usize = 4 << 10;
/// The shortest and the longest segment of a broadcast between hosts.
pub const BROADCAST_SEGMENTS: [usize; 2] = [16 << 10, 64 << 10];

/// Whether an allgather of `bytes` in all goes round the ring. That takes a step for each host, and a message for each rank.
pub fn gathers_round_the_ring(bytes: usize, ranks: usize, hosts: usize) -> bool {
    bytes >= (hosts * (8 << 10)).max(ranks * SHORT_BLOCK)
}

/// The radix of the rounds in which an alltoall's blocks of `bytes` pass between hosts, if that beats a message for each
/// pair of hosts. It does where each rank would deal with many hosts, and one rank can carry a host's data.
pub fn alltoall_radix(bytes: usize, ranks: usize, hosts: usize) -> Option<usize> {
    /// What precedes each relayed block.
    const RECORD: usize = 12;
    /// Relaying this many bytes once takes about as long as one more message.
    const MESSAGE: usize = 4 << 10;
    let (each, rounds) = (ranks.div_ceil(hosts), (hosts - 1).ilog(FLAT_RANKS) + 1);
    // For each other host, the leader relays `each²` blocks in every round, where a rank would send `1 / each` messages.
    let pays =
        hosts >= DIRECT_ALLTOALL_RANKS * each && each.pow(3) * (bytes + RECORD) * rounds as usize <= MESSAGE;
    (2..hosts).find(|radix| radix.pow(rounds) >= hosts).filter(|_| pays)
}

/// How many ranks meet at a node of the tree, for messages of `bytes` within a host or between hosts.
pub fn radix(bytes: usize, between_hosts: bool) -> usize {
    if bytes <= if between_hosts { SHORT_BLOCK } else { TINY_BLOCK } { FLAT_RANKS } else { 2 }
}

/// How many lanes a reduction of `bytes` has, where hosts have from `fewest` to `most` ranks.
/// A rank serves its lanes one after another, so none gets more than a few.
pub fn lanes(bytes: usize, fewest: usize, most: usize) -> usize {
    (bytes / SHORT_BLOCK).clamp(1, most.min(4 * fewest))
}

/// To how many hosts each passes on a long broadcast, and in segments of how many bytes. A chain
/// uses each link once, but takes a step for each host to fill.
pub fn broadcast_pipeline(bytes: usize, hosts: usize) -> (usize, usize) {
    let [shortest, longest] = BROADCAST_SEGMENTS;
    let (children, depth) =
        if bytes >= 2 * hosts * shortest { (1, hosts) } else { (2, hosts.ilog2() as usize) };
    (children, (bytes / (8 * depth)).clamp(shortest, longest).next_power_of_two())
}

/// The [`SLAB`] of an allreduce among `size` ranks. With few ranks it is shorter, so that each rank's part stays in its cache.
pub fn slab(size: usize) -> usize {
    SLAB.min(size * CACHED_PART)
}
