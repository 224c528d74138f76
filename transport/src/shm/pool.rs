//! The chunks through which one sender pipelines long payloads to all of its peers.

use std::ptr::NonNull;

use crate::Peer;

/// Small enough that the receiver starts early, large enough to hide the cost of a frame.
pub const CHUNK: usize = 16 << 10;
/// Used in rotation, so that a chunk has left the receiver's cache before it is written again.
const CHUNKS: usize = 128;
pub const POOL_BYTES: usize = CHUNK * CHUNKS;
/// What one receiver may hold, so that one which is computing leaves chunks for the others.
pub const CHUNKS_PER_PEER: usize = CHUNKS / 2;

/// A pool's memory, as any rank of the host sees it.
#[derive(Clone, Copy)]
pub struct Chunks(pub NonNull<u8>);

// SAFETY: the pointer is into shared memory, which belongs to no thread.
unsafe impl Send for Chunks {}

impl Chunks {
    #[inline]
    pub fn get(self, index: usize) -> *mut u8 {
        self.0.as_ptr().wrapping_add(index % CHUNKS * CHUNK)
    }
}

/// The owner's record of which frame last used each chunk.
pub struct Pool {
    pub chunks: Chunks,
    lent: [Option<(Peer, u32)>; CHUNKS],
    next: usize,
}

impl Pool {
    pub fn new(chunks: Chunks) -> Self {
        Self { chunks, lent: [None; CHUNKS], next: 0 }
    }

    /// The next chunk whose frame `is_consumed`.
    #[inline]
    pub fn find_free(&self, mut is_consumed: impl FnMut(Peer, u32) -> bool) -> Option<usize> {
        let mut rotation = (self.next..self.next + CHUNKS).map(|index| index % CHUNKS);
        rotation.find(|&index| self.lent[index].is_none_or(|(peer, frame)| is_consumed(peer, frame)))
    }

    #[inline]
    pub fn lend(&mut self, index: usize, peer: Peer, frame: u32) {
        self.lent[index] = Some((peer, frame));
        self.next = index + 1;
    }
}
