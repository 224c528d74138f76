//! The memory that a message comes from or goes to.

use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use mpi_lite_transport::{GRAIN, copy_bytes, copy_past_cache, copy_uncached, exceeds_cache};

/// A message of this size is seldom in a core's own cache.
const LONG_MESSAGE: usize = 1 << 20;

/// How a stream of bytes maps onto memory, where that is more than a plain copy: a derived
/// datatype, or a reduction applied as the bytes arrive.
pub trait Access: Send + Sync {
    /// Fills `into` with the stream's bytes from `offset` on.
    ///
    /// # Safety
    /// `base` is the address that the [`Buffer`] was made with, and the range lies within its length.
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]);

    /// Stores the stream's bytes from `offset` on. A message is written once, in order, and is cut only at
    /// multiples of 64 bytes; what a window gives is cut anywhere. `bytes` has any alignment.
    ///
    /// # Safety
    /// As for [`read`](Self::read), and the memory is writable.
    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]);
}

/// A [`Buffer`] that is plain memory. It has nothing to drop, so it travels in registers.
#[derive(Clone, Copy)]
pub struct Plain {
    base: *mut u8,
    len: usize,
}

impl Plain {
    /// # Safety
    /// As for [`Buffer::new`], and `base` is not null.
    #[inline(always)]
    pub unsafe fn new(base: *const u8, len: usize) -> Self {
        Self { base: base.cast_mut(), len }
    }

    #[inline(always)]
    pub(crate) fn base(self) -> *mut u8 {
        self.base
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        // SAFETY: the maker promised `len` readable bytes.
        unsafe { slice::from_raw_parts(self.base, self.len) }
    }

    #[inline(always)]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.base < other.base.wrapping_add(other.len) && other.base < self.base.wrapping_add(self.len)
    }

    /// The block with this `index`, where each has `len` bytes.
    #[inline(always)]
    pub(crate) fn block(self, index: usize, len: usize) -> Self {
        assert!((index + 1) * len <= self.len);
        Self { base: self.base.wrapping_add(index * len), len }
    }

    /// Stores a whole message, if it fits.
    #[inline(always)]
    pub(crate) fn fill(self, message: &[u8]) -> bool {
        let fits = message.len() <= self.len;
        if fits {
            // SAFETY: the maker promised `len` writable bytes.
            unsafe { copy_bytes(message.as_ptr(), self.base, message.len()) };
        }
        fits
    }
}

impl From<Plain> for Buffer {
    #[inline(always)]
    fn from(Plain { base, len }: Plain) -> Self {
        Self { base, len, access: None }
    }
}

/// Borrowed memory, seen as a stream of bytes.
#[derive(Clone)]
pub struct Buffer {
    base: *mut u8,
    len: usize,
    access: Option<Arc<dyn Access>>,
}

// SAFETY: whoever makes a buffer lends the memory to the library, whichever thread makes progress.
unsafe impl Send for Buffer {}

impl Buffer {
    /// No memory at all.
    pub const EMPTY: Self = Self { base: ptr::dangling_mut(), len: 0, access: None };

    /// `len` contiguous bytes at `base`.
    ///
    /// # Safety
    /// Until every operation on this buffer, its clones and its slices is complete, the memory stays
    /// valid and nothing else writes it. If it is received into, it is writable and nothing else reads it.
    #[inline]
    pub unsafe fn new(base: *const u8, len: usize) -> Self {
        Self { base: base.cast_mut(), len, access: None }
    }

    /// A stream of `len` bytes that `access` maps onto the memory around `base`.
    ///
    /// # Safety
    /// As for [`new`](Self::new), for all the memory that `access` reaches.
    pub unsafe fn with_access(base: *const u8, len: usize, access: Arc<dyn Access>) -> Self {
        Self { base: base.cast_mut(), len, access: Some(access) }
    }

    /// The length of the stream in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the stream has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first byte, if the stream is plain memory.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.access.is_none().then_some(self.base)
    }

    /// The same memory, if it is plain.
    #[inline(always)]
    pub fn plain(&self) -> Option<Plain> {
        // An empty C buffer may be null, which a slice may not.
        let base = if self.base.is_null() { ptr::dangling_mut() } else { self.base };
        self.access.is_none().then_some(Plain { base, len: self.len })
    }

    /// Stores a whole message, if this is plain memory and the message fits.
    #[inline(always)]
    pub(crate) fn fill(&self, message: &[u8]) -> bool {
        // A null base has no length, and a copy of no bytes does not look at it.
        self.access.is_none() && Plain { base: self.base, len: self.len }.fill(message)
    }

    /// The stream itself, if it is plain memory.
    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        // SAFETY: the maker promised `len` readable bytes.
        self.plain().map(|Plain { base, len }| unsafe { slice::from_raw_parts(base.cast_const(), len) })
    }

    /// Lets go of a datatype or operation that the buffer keeps alive.
    #[inline]
    pub(crate) fn release(&mut self) {
        if self.access.is_some() {
            mpi_lite_transport::cold_path();
            *self = Self::EMPTY;
        }
    }

    /// A part of the stream.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        let len = range.len();
        match &self.access {
            None => Self { base: self.base.wrapping_add(range.start), len, access: None },
            Some(whole) => {
                let access = Arc::new(Skip { whole: Arc::clone(whole), skipped: range.start });
                Self { base: self.base, len, access: Some(access) }
            }
        }
    }

    /// Fills `into` from `offset` on.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        assert!(offset <= self.len && into.len() <= self.len - offset);
        // SAFETY: the range is within the stream, which the maker promised is readable.
        unsafe {
            match &self.access {
                None => copy_bytes(self.base.wrapping_add(offset), into.as_mut_ptr(), into.len()),
                Some(access) => access.read(self.base, offset, into),
            }
        }
    }

    /// Stores `bytes` from `offset` on, and drops what does not fit.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.write_part(offset, bytes, bytes.len());
    }

    /// [`write`](Self::write), for a part of a message of `whole` bytes.
    #[inline]
    pub(crate) fn write_part(&self, offset: usize, bytes: &[u8], whole: usize) {
        let bytes = &bytes[..bytes.len().min(self.len.saturating_sub(offset))];
        // SAFETY: the range is within the stream, which the maker promised is writable.
        unsafe {
            match &self.access {
                None if whole >= LONG_MESSAGE && !bytes.is_empty() => {
                    write_long(bytes, slice::from_raw_parts_mut(self.base.add(offset), bytes.len()), whole)
                }
                None => copy_bytes(bytes.as_ptr(), self.base.wrapping_add(offset), bytes.len()),
                Some(_) if bytes.is_empty() => {}
                Some(access) => access.write(self.base, offset, bytes),
            }
        }
    }

    /// Stores as much of `source` as fits. The two may overlap if both are plain memory.
    pub fn copy_from(&self, source: &Self) {
        let len = self.len.min(source.len);
        // Programs name their own block of a gather where they mean `MPI_IN_PLACE`, and put from within a window.
        if let Some((to, from)) = self.contiguous().zip(source.contiguous())
            && to.addr().abs_diff(from.addr()) < len
        {
            // SAFETY: the makers promised `len` bytes at each. Memory that is its own source may be read-only.
            return unsafe { ptr::copy(from, to, if to == from { 0 } else { len }) };
        }
        if let Some(bytes) = source.as_bytes() {
            return self.write(0, &bytes[..len]);
        }
        if let Some(base) = self.contiguous().filter(|_| len > 0) {
            // SAFETY: the maker promised `len` writable bytes that nothing else uses.
            return source.read(0, unsafe { slice::from_raw_parts_mut(base, len) });
        }
        // Small enough to stay in the first-level cache between the two copies.
        let mut stage = [0; 128 * GRAIN];
        for offset in (0..len).step_by(stage.len()) {
            let fragment = &mut stage[..(len - offset).min(128 * GRAIN)];
            source.read(offset, fragment);
            self.write(offset, fragment);
        }
    }
}

/// Copies a part of a message of `whole` bytes.
#[inline(never)]
fn write_long(from: &[u8], to: &mut [u8], whole: usize) {
    if exceeds_cache(whole) { copy_past_cache(from, to) } else { copy_uncached(from, to) }
}

/// The tail of another stream.
struct Skip {
    whole: Arc<dyn Access>,
    skipped: usize,
}

impl Access for Skip {
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        // SAFETY: `slice` checked that the part lies within the whole.
        unsafe { self.whole.read(base, self.skipped + offset, into) }
    }

    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: `slice` checked that the part lies within the whole.
        unsafe { self.whole.write(base, self.skipped + offset, bytes) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting(len: usize) -> Vec<u8> {
        Vec::from_iter((0..len).map(|index| (index % 251) as u8))
    }

    #[test]
    fn a_copy_may_overlap_its_source() {
        for (len, from, to) in
            [(12, 0, 5), (12, 5, 0), (12, 3, 3), (LONG_MESSAGE, 0, 7), (LONG_MESSAGE, 7, 0)]
        {
            let (mut memory, mut expected) = (counting(len + 7), counting(len + 7));
            expected.copy_within(from..from + len, to);
            // SAFETY: the memory outlives the copy.
            let whole = unsafe { Buffer::new(memory.as_mut_ptr(), memory.len()) };
            whole.slice(to..to + len).copy_from(&whole.slice(from..from + len));
            assert!(memory == expected, "{len} bytes from {from} to {to}");
        }
    }

    #[test]
    fn a_part_of_a_long_message_is_stored_as_far_as_it_fits() {
        let part = counting(LONG_MESSAGE / 2 + 9);
        for whole in [LONG_MESSAGE, usize::MAX] {
            let mut memory = vec![0xee; part.len() + 3];
            // SAFETY: the memory outlives the writes.
            let buffer = unsafe { Buffer::new(memory.as_mut_ptr(), part.len()) };
            buffer.write_part(3, &part, whole);
            buffer.write_part(part.len() + 1, &part, whole);
            assert!(memory == [&[0xee; 3], &part[..part.len() - 3], &[0xee; 3]].concat());
        }
    }
}
