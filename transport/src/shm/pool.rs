//! The memory through which one sender pipelines payloads to all of its peers.
//!
//! Its chunks are used in rotation, and together are larger than a core's private cache. Writing a line that
//! is still in the receiver's private cache takes three times as long as writing one in the shared cache.

use std::collections::VecDeque;
use std::ptr::NonNull;

use rustix::mm::{Advice, madvise};

use crate::{GRAIN, Peer};

/// The unit that is lent to one peer. That peer's payloads fill it one after another.
pub const CHUNK: usize = 32 << 10;
const CHUNKS: usize = 64;
pub const POOL_BYTES: usize = CHUNK * CHUNKS;
/// The most chunks that one receiver may hold, so that a receiver which is computing leaves some for
/// the others.
const CHUNKS_PER_PEER: usize = CHUNKS / 2;

/// Long payloads rotate through only this many chunks, which spares the shared cache. Copying them out
/// evicts the receiver's private cache anyway.
const LONG_ROTATION: usize = CHUNKS / 4 * 3;

/// A pool's memory, as any rank of the host sees it.
#[derive(Clone, Copy)]
pub struct PoolMemory(pub NonNull<u8>);

// SAFETY: the pointer is into shared memory, which belongs to no thread.
unsafe impl Send for PoolMemory {}

impl PoolMemory {
    #[inline]
    pub fn at(self, offset: usize) -> *mut u8 {
        self.0.as_ptr().wrapping_add(offset)
    }
}

/// The part of the pool that one peer holds.
#[derive(Default)]
pub struct Loan {
    /// The offset for the peer's next payload. At a chunk boundary, that payload needs a new chunk.
    next: usize,
    /// The last frame in each chunk that the peer may still hold, oldest first.
    last_frames: VecDeque<u32>,
}

impl Loan {
    /// Whether the peer may have another chunk.
    #[inline]
    pub fn may_grow(&mut self, mut is_consumed: impl FnMut(u32) -> bool) -> bool {
        self.last_frames.len() < CHUNKS_PER_PEER
            || self.last_frames.pop_front_if(|frame| is_consumed(*frame)).is_some()
    }
}

/// The owner's record of which frame last used each chunk.
pub struct Pool {
    pub memory: PoolMemory,
    lent: [Option<(Peer, u32)>; CHUNKS],
    next: usize,
    populated: bool,
}

impl Pool {
    pub fn new(memory: PoolMemory) -> Self {
        Self { memory, lent: [None; CHUNKS], next: 0, populated: false }
    }

    /// The offset of space for `len` bytes in the chunk that `peer` is filling.
    #[inline]
    pub fn continue_chunk(&self, peer: Peer, loan: &Loan, len: usize) -> Option<usize> {
        let used = loan.next % CHUNK;
        // Once its frames are consumed, a partly filled chunk may have been lent again.
        let still_lent =
            || self.lent[loan.next / CHUNK % CHUNKS] == loan.last_frames.back().map(|&frame| (peer, frame));
        (used != 0 && used + len <= CHUNK && !loan.last_frames.is_empty() && still_lent())
            .then_some(loan.next)
    }

    /// The offset of the next chunk whose last frame `is_consumed`.
    pub fn free_chunk(
        &mut self,
        for_long_payload: bool,
        mut is_consumed: impl FnMut(Peer, u32) -> bool,
    ) -> Option<usize> {
        if !std::mem::replace(&mut self.populated, true) {
            // SAFETY: the advice changes no contents. It saves a fault per page, where the kernel knows it.
            let _ = unsafe { madvise(self.memory.at(0).cast(), POOL_BYTES, Advice::LinuxPopulateWrite) };
        }
        let first = if for_long_payload { self.next % LONG_ROTATION } else { self.next };
        let mut rotation = (first..first + CHUNKS).map(|index| index % CHUNKS);
        let free =
            rotation.find(|&index| self.lent[index].is_none_or(|(peer, frame)| is_consumed(peer, frame)));
        free.map(|index| index * CHUNK)
    }

    /// Records that `frame` to `peer` has its `len` bytes at `offset`.
    #[inline]
    pub fn lend(&mut self, peer: Peer, loan: &mut Loan, frame: u32, offset: usize, len: usize) {
        if offset.is_multiple_of(CHUNK) {
            self.next = offset / CHUNK + 1;
            loan.last_frames.push_back(frame);
        } else if let Some(last) = loan.last_frames.back_mut() {
            *last = frame;
        }
        self.lent[offset / CHUNK % CHUNKS] = Some((peer, frame));
        loan.next = offset + len.next_multiple_of(GRAIN);
    }
}
