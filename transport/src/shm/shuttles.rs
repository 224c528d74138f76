//! Buffers that travel back and forth between two ranks.
//!
//! A rank that has just read a buffer has it in its own cache, where writing costs almost nothing.
//! So a frame in a shuttle hands the shuttle over, and the receiver answers in it. A rank that only
//! sends soon has none, and goes on through its pool.

use std::ptr::NonNull;

/// The bytes in one. A longer payload takes several that lie side by side.
const SHUTTLE: usize = 8 << 10;
/// Each rank begins with at most this many.
const PER_HALF: u32 = u64::BITS / 2;

/// One rank's view of the shuttles that it shares with a peer.
pub struct Shuttles {
    /// Those that began with the lower rank, which have the low numbers, and the others.
    halves: [NonNull<u8>; 2],
    /// A bit for each that is here. Taking the lowest keeps the same few in use.
    here: u64,
}

// SAFETY: the pointers are into shared memory, which belongs to no thread.
unsafe impl Send for Shuttles {}

impl Shuttles {
    /// Each half has `bytes`. Both ranks give the halves in the same order.
    pub fn new(halves: [NonNull<u8>; 2], bytes: usize, is_lower: bool) -> Self {
        let own = (1 << (bytes / SHUTTLE).min(PER_HALF as usize)) - 1;
        Self { halves, here: if is_lower { own } else { own << PER_HALF } }
    }

    #[inline(always)]
    pub fn at(&self, number: u32) -> *mut u8 {
        self.halves[usize::from(number >= PER_HALF)]
            .as_ptr()
            .wrapping_add((number % PER_HALF) as usize * SHUTTLE)
    }

    /// The first that is here, and the bytes in it and in those here that directly follow it.
    #[inline(always)]
    pub fn first_run(&self) -> Option<(u32, usize)> {
        let first = self.here.trailing_zeros();
        let count = self.here.checked_shr(first)?.trailing_ones().min(PER_HALF - first % PER_HALF);
        Some((first, count as usize * SHUTTLE))
    }

    /// Those that hold `len` bytes, at least one, from number `first` on.
    #[inline(always)]
    pub fn run(first: u32, len: usize) -> u64 {
        ((1 << len.div_ceil(SHUTTLE)) - 1) << first
    }

    /// Notes that a [`run`](Self::run) has left in a frame, or that the frame in which it came has been consumed.
    #[inline(always)]
    pub fn change_hands(&mut self, run: u64) {
        self.here ^= run;
    }
}
