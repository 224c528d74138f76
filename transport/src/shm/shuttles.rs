//! Buffers that travel back and forth between two ranks.
//!
//! A rank that has just read a buffer has it in its own cache, where writing costs almost nothing.
//! So a frame in a shuttle hands the shuttle over, and the receiver answers in it. A rank that only
//! sends soon has none, and goes on through its pool.

use std::ptr::NonNull;

/// As long as the longest payload that is worth sending in one piece.
pub const LONGEST: usize = 8 << 10;

/// One rank's view of the shuttles that it shares with a peer.
pub struct Shuttles {
    /// Those that began with the lower rank, which have the even numbers, and the others.
    halves: [NonNull<u8>; 2],
    len: usize,
    /// A bit for each that is here. Taking the lowest keeps the same few in use.
    here: u64,
}

// SAFETY: the pointers are into shared memory, which belongs to no thread.
unsafe impl Send for Shuttles {}

impl Shuttles {
    /// Each half has `bytes`, a power of two, for at most 32 shuttles. Both ranks give the halves in the same order.
    pub fn new(halves: [NonNull<u8>; 2], bytes: usize, is_lower: bool) -> Self {
        let len = bytes.min(LONGEST);
        let evens = (0..bytes / len).fold(0, |bits, index| bits | 1 << (2 * index));
        Self { halves, len, here: evens << u32::from(!is_lower) }
    }

    /// The bytes in each.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn at(&self, number: u32) -> *mut u8 {
        self.halves[number as usize % 2].as_ptr().wrapping_add(number as usize / 2 * self.len)
    }

    /// One that is here.
    #[inline(always)]
    pub fn any(&self) -> Option<u32> {
        (self.here != 0).then(|| self.here.trailing_zeros())
    }

    /// Notes that one has left in a frame, or that the frame in which it came has been consumed.
    #[inline(always)]
    pub fn change_hands(&mut self, number: u32) {
        self.here ^= 1 << number;
    }
}
