//! Copies between typed memory and any fragment of its packed stream.
//!
//! Each function here has one safety contract: the fragment lies within the layout's stream, the memory
//! that the layout places around `base` is valid, and so are the fragment's own bytes, apart from it.

use std::ptr;

use super::layout::{Layout, Shape, Shortcut};
use super::typemap::Typemap;
use crate::raw::Access;

impl Access for Typemap {
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        let fragment = Fragment::<true> { offset, bytes: into.as_mut_ptr(), len: into.len() };
        // SAFETY: the caller vouches for the memory and the range. Packing does not write through `base`.
        unsafe { fragment.strided(&self.layout, base.cast_mut(), self.extent()) }
    }

    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        let fragment = Fragment::<false> { offset, bytes: bytes.as_ptr().cast_mut(), len: bytes.len() };
        // SAFETY: the caller vouches for the memory and the range. Unpacking does not write the fragment.
        unsafe { fragment.strided(&self.layout, base, self.extent()) }
    }
}

/// The `len` bytes of a stream from `offset` on, held at `bytes`: filled if `PACK`, and otherwise stored.
#[derive(Clone, Copy)]
struct Fragment<const PACK: bool> {
    offset: usize,
    bytes: *mut u8,
    len: usize,
}

impl<const PACK: bool> Fragment<PACK> {
    /// Splits off what belongs to the current part, which has `size` bytes, and moves on to the next part.
    #[inline(always)]
    fn take(&mut self, size: usize) -> Self {
        let taken = Self { len: self.len.min(size - self.offset), ..*self };
        *self = Self { offset: 0, bytes: self.bytes.wrapping_add(taken.len), len: self.len - taken.len };
        taken
    }

    /// Copies the fragment of one `layout`.
    #[inline(always)]
    unsafe fn one(self, layout: &Layout, base: *mut u8) {
        let base = base.wrapping_offset(layout.start);
        // SAFETY: the contract is passed on.
        unsafe {
            match &layout.shape {
                None => Self::copy(base.wrapping_add(self.offset), self.bytes, self.len),
                Some(shape) => self.shaped(shape, base),
            }
        }
    }

    /// Recurses only into parts of at most half the size, so the stack stays shallow however types nest.
    unsafe fn shaped(mut self, mut shape: &Shape, mut base: *mut u8) {
        loop {
            let parts = match shape {
                // SAFETY: the contract is passed on.
                Shape::Strided { part, stride } => return unsafe { self.strided(part, base, *stride) },
                Shape::Scattered { part, displacements } => {
                    // SAFETY: the contract is passed on.
                    return unsafe { self.scattered(part, base, displacements) };
                }
                Shape::Mixed { shortcut: Some(Shortcut { offset, target, .. }), .. }
                    if self.offset >= *offset && self.offset + self.len <= offset + target.size =>
                {
                    self.offset -= offset;
                    shape = target.shape.as_deref().expect("a shortcut leads to a mixed shape");
                    base = base.wrapping_offset(target.start);
                    continue;
                }
                Shape::Mixed { parts, .. } => parts,
            };
            let half = parts[parts.len() - 1].0 / 2;
            let mut next = 0;
            if self.offset >= parts[0].0 {
                next = parts.partition_point(|&(end, _)| end <= self.offset);
                self.offset -= parts[next - 1].0;
            }
            let mut largest = None;
            while self.len > 0 {
                let (_, part) = &parts[next];
                let fragment = self.take(part.size);
                match &part.shape {
                    Some(inner) if part.size > half => {
                        largest = Some((fragment, &**inner, base.wrapping_offset(part.start)))
                    }
                    // SAFETY: `take` kept the fragment within this part.
                    _ => unsafe { fragment.one(part, base) },
                }
                next += 1;
            }
            let Some(rest) = largest else { return };
            (self, shape, base) = rest;
        }
    }

    unsafe fn strided(self, part: &Layout, base: *mut u8, stride: isize) {
        // SAFETY: the contract is passed on.
        unsafe { self.copies(part, |index| base.wrapping_offset(stride.wrapping_mul(index as isize))) }
    }

    unsafe fn scattered(self, part: &Layout, base: *mut u8, displacements: &[isize]) {
        // SAFETY: the contract is passed on. The fragment lies within the stream, so each index names a copy.
        unsafe { self.copies(part, |index| base.wrapping_offset(*displacements.get_unchecked(index))) }
    }

    /// Copies the fragment of many copies of `part`, whose bases `place` gives.
    #[inline(always)]
    unsafe fn copies(mut self, part: &Layout, place: impl Fn(usize) -> *mut u8) {
        let (start, size) = (part.start, part.size);
        let mut index = 0;
        if self.offset >= size && self.len > 0 {
            (index, self.offset) = (self.offset / size, self.offset % size);
        }
        while self.len > 0 {
            if part.is_run() && self.offset == 0 && self.len >= size {
                let count = self.len / size;
                let (bytes, place) =
                    (self.take(count * size).bytes, |run| place(index + run).wrapping_offset(start));
                // SAFETY: the fragment covers `count` whole runs.
                unsafe {
                    // With a constant size, each run is one load and one store.
                    match size {
                        1 => Self::runs(place, bytes, count, 1),
                        2 => Self::runs(place, bytes, count, 2),
                        4 => Self::runs(place, bytes, count, 4),
                        8 => Self::runs(place, bytes, count, 8),
                        16 => Self::runs(place, bytes, count, 16),
                        _ => Self::runs(place, bytes, count, size),
                    }
                }
                index += count;
            } else {
                // SAFETY: `take` kept the fragment within this copy.
                unsafe { self.take(size).one(part, place(index)) };
                index += 1;
            }
        }
    }

    #[inline(always)]
    unsafe fn runs(place: impl Fn(usize) -> *mut u8, bytes: *mut u8, count: usize, size: usize) {
        // SAFETY: the fragment holds `count` runs of `size` bytes.
        let copy = |run| unsafe { Self::copy(place(run), bytes.add(run * size), size) };
        // For the shortest runs, counting them one by one would take as long as copying them.
        let unrolled = if size <= 16 { count / 4 * 4 } else { 0 };
        for four in 0..unrolled / 4 {
            (0..4).for_each(|run| copy(4 * four + run));
        }
        (unrolled..count).for_each(copy);
    }

    /// Copies at least one byte. Short runs are the common ones, and a call to `memcpy` would cost more than they do.
    #[inline(always)]
    unsafe fn copy(memory: *mut u8, stream: *mut u8, len: usize) {
        let (from, to) = if PACK { (memory, stream) } else { (stream, memory) };
        // SAFETY: both sides hold `len` bytes, and each arm's width is at least half of that and at most all.
        unsafe {
            match len {
                8..=16 => copy_ends::<u64>(from, to, len),
                4..8 => copy_ends::<u32>(from, to, len),
                17..=32 => copy_ends::<u128>(from, to, len),
                33..=64 => copy_ends::<[u128; 2]>(from, to, len),
                2..4 => copy_ends::<u16>(from, to, len),
                1 => copy_ends::<u8>(from, to, len),
                _ => ptr::copy_nonoverlapping(from, to, len),
            }
        }
    }
}

/// Copies the first and the last `T` of `len` bytes, which need not be initialised.
#[inline(always)]
unsafe fn copy_ends<T>(from: *const u8, to: *mut u8, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: both sides hold `len` bytes, which is at least one `T`.
    unsafe {
        ptr::copy_nonoverlapping(from, to, size_of::<T>());
        if last > 0 {
            ptr::copy_nonoverlapping(from.add(last), to.add(last), size_of::<T>());
        }
    }
}
