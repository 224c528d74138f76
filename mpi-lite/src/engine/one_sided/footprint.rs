//! The bytes of a window that one frame reaches.

use std::ops::Range;
use std::sync::Arc;

use mpi_lite_transport::copy_bytes;

use crate::buffer::{Access, Buffer};

/// `len` bytes in evenly spaced blocks. The first and the last block may be shorter than the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// Where the first byte is: an offset in the window, or an address if the window is dynamic.
    pub start: usize,
    pub len: usize,
    /// The bytes before the first gap, and between two gaps. Neither is zero.
    pub first: usize,
    pub block: usize,
    /// From the end of one block to the start of the next.
    pub gap: isize,
}

impl Footprint {
    #[inline]
    pub fn contiguous(start: usize, len: usize) -> Self {
        Self { start, len, first: len.max(1), block: 1, gap: 0 }
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.len <= self.first
    }

    /// All but the first `skipped` bytes.
    #[inline]
    pub fn after(self, skipped: usize) -> Self {
        let (start, len) = (self.start.wrapping_add(skipped), self.len - skipped);
        let Some(beyond) = skipped.checked_sub(self.first) else {
            return Self { start, len, first: self.first - skipped, ..self };
        };
        let gaps = self.gap.wrapping_mul((beyond / self.block + 1) as isize);
        Self { start: start.wrapping_add_signed(gaps), len, first: self.block - beyond % self.block, ..self }
    }

    /// The start and the length of each block.
    pub fn blocks(mut self) -> impl Iterator<Item = (usize, usize)> {
        std::iter::from_fn(move || {
            let (start, len) = (self.start, self.first.min(self.len));
            self.start = start.wrapping_add(len).wrapping_add_signed(self.gap);
            (self.len, self.first) = (self.len - len, self.block);
            (len > 0).then_some((start, len))
        })
    }

    /// From the lowest byte to the end of the highest. `None` if any lies outside the address space.
    #[inline]
    pub fn hull(&self) -> Option<Range<usize>> {
        let mut hull = self.start..self.start.checked_add(self.first.min(self.len))?;
        if let Some(rest) = self.len.checked_sub(self.first).filter(|&rest| rest > 0) {
            let (last, stride) = ((rest - 1) / self.block, self.block as i128 + self.gap as i128);
            for index in [0, last.saturating_sub(1), last] {
                let second = self.start as i128 + self.first as i128 + self.gap as i128;
                let start = usize::try_from(stride.checked_mul(index as i128)?.checked_add(second)?).ok()?;
                let end = start.checked_add(self.block.min(rest - index * self.block))?;
                hull = hull.start.min(start)..hull.end.max(end);
            }
        }
        Some(hull)
    }

    /// # Safety
    /// As for [`Buffer::new`], for the blocks, counted from `base`.
    #[inline]
    pub unsafe fn buffer(self, base: *mut u8) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_contiguous() {
                true => Buffer::new(base.wrapping_add(self.start), self.len),
                false => Buffer::with_access(base, self.len, Arc::new(self)),
            }
        }
    }
}

impl Access for Footprint {
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        let mut next = into.as_mut_ptr();
        for (start, len) in (Self { len: into.len(), ..self.after(offset) }).blocks() {
            // SAFETY: the block is a part of the buffer, and all blocks together are as long as `into`.
            unsafe { copy_bytes(base.wrapping_add(start), next, len) };
            next = next.wrapping_add(len);
        }
    }

    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        let mut next = bytes.as_ptr();
        for (start, len) in (Self { len: bytes.len(), ..self.after(offset) }).blocks() {
            // SAFETY: the block is a part of the buffer, and all blocks together are as long as `bytes`.
            unsafe { copy_bytes(next, base.wrapping_add(start), len) };
            next = next.wrapping_add(len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(footprint: Footprint) -> Vec<usize> {
        footprint.blocks().flat_map(|(start, len)| start..start + len).collect()
    }

    #[test]
    fn the_hull_and_every_tail_follow_from_the_bytes() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (len, first, block) = (random.usize(1..30), random.usize(1..9), random.usize(1..9));
            let footprint = Footprint { start: 1000, len, first, block, gap: random.isize(-20..20) };
            let (all, skipped) = (bytes(footprint), random.usize(..=len));
            assert_eq!(all.len(), len);
            assert_eq!(footprint.hull(), Some(*all.iter().min().unwrap()..all.iter().max().unwrap() + 1));
            assert_eq!(bytes(footprint.after(skipped)), all[skipped..]);
        }
    }

    #[test]
    fn blocks_that_wrap_round_have_no_hull() {
        for gap in [-6, isize::MAX, isize::MIN] {
            assert_eq!(Footprint { start: 8, len: 5, first: 1, block: 1, gap }.hull(), None);
        }
    }
}
