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

    /// The first run of this rank's adjacent buffers that holds `least` bytes: its first number, and its bytes.
    #[inline(always)]
    pub fn first_run(&self, least: usize) -> Option<(u32, usize)> {
        let mut left = self.owned;
        loop {
            let first = left.trailing_zeros();
            let count = left.checked_shr(first)?.trailing_ones().min(PER_HALF - first % PER_HALF);
            let bytes = count as usize * BUFFER_BYTES;
            if bytes >= least {
                return Some((first, bytes));
            }
            left ^= Self::run(first, bytes);
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_is_too_short_is_passed_over() {
        let owning = |owned| PingPongBuffers { halves: [NonNull::dangling(); 2], owned };
        let (one, three) = (BUFFER_BYTES, 3 * BUFFER_BYTES);
        assert_eq!(owning(0b111_0101).first_run(0), Some((0, one)));
        assert_eq!(owning(0b111_0101).first_run(one + 1), Some((4, three)));
        assert_eq!(owning(0b111_0101).first_run(three + 1), None);
        assert_eq!(owning(0).first_run(0), None);
        // The halves are not adjacent in memory.
        assert_eq!(owning(0b1111 << (PER_HALF - 1)).first_run(one + 1), Some((PER_HALF, three)));
    }
}
