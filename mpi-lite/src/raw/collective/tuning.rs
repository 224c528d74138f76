//! Where one algorithm gives way to another. The choice uses only what every rank knows.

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
/// From this many bytes, sending less is worth twice the steps.
pub const LONG_BROADCAST: usize = 64 << 10;
/// The same for reductions, which gain sooner because they also compute less.
pub const LONG_REDUCTION: usize = 32 << 10;

/// A piece of a pipeline: it hides the cost of a message, and stays in the second-level cache.
pub const SEGMENT: usize = 128 << 10;
/// A longer reduction goes in slabs of this many bytes, which bounds its scratch memory.
pub const SLAB: usize = if cfg!(test) { 256 << 10 } else { 8 << 20 };
/// A rank's part of an allreduce's slab is still in its cache when it is shared.
pub const CACHED_PART: usize = 256 << 10;
