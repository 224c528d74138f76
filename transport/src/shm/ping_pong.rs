//! Ping-pong buffers, which travel back and forth between two ranks.
//!
//! A rank that has just read a buffer has it in its own cache, where writing costs almost nothing.
//! So a frame hands its buffer over to the receiver, which replies in it. A rank that only
//! sends soon has no buffer left, and uses its pool instead.

use std::ptr::NonNull;

/// The size of one buffer. A longer payload takes several adjacent ones.
const BUFFER_BYTES: usize = 8 << 10;
/// Each rank begins with at most this many buffers.
const PER_HALF: u32 = u64::BITS / 2;

/// One rank's view of the ping-pong buffers that it shares with a peer.
pub struct PingPongBuffers {
    /// The buffers that the lower rank owns at first, which have the low numbers, and then the higher rank's.
    halves: [NonNull<u8>; 2],
    /// A bit for each buffer that this rank owns now. Taking the lowest keeps the same few in use.
    owned: u64,
}

// SAFETY: the pointers are into shared memory, which belongs to no thread.
unsafe impl Send for PingPongBuffers {}

impl PingPongBuffers {
    /// Each half has `bytes`. Both ranks give the halves in the same order.
    pub fn new(halves: [NonNull<u8>; 2], bytes: usize, is_lower: bool) -> Self {
        let own = (1 << (bytes / BUFFER_BYTES).min(PER_HALF as usize)) - 1;
        Self { halves, owned: if is_lower { own } else { own << PER_HALF } }
    }

    #[inline(always)]
    pub fn at(&self, number: u32) -> *mut u8 {
        self.halves[usize::from(number >= PER_HALF)]
            .as_ptr()
            .wrapping_add((number % PER_HALF) as usize * BUFFER_BYTES)
    }

    /// The number of this rank's first buffer, and the bytes in the run of its adjacent buffers that
    /// starts there.
    #[inline(always)]
    pub fn first_run(&self) -> Option<(u32, usize)> {
        let first = self.owned.trailing_zeros();
        let count = self.owned.checked_shr(first)?.trailing_ones().min(PER_HALF - first % PER_HALF);
        Some((first, count as usize * BUFFER_BYTES))
    }

    /// A bit for each buffer that `len` bytes take, from number `first` on. `len` is not zero.
    #[inline(always)]
    pub fn run(first: u32, len: usize) -> u64 {
        ((1 << len.div_ceil(BUFFER_BYTES)) - 1) << first
    }

    /// Gives up a [`run`](Self::run) when its frame is sent, or takes it over when its frame is consumed.
    #[inline(always)]
    pub fn change_hands(&mut self, run: u64) {
        self.owned ^= run;
    }
}
