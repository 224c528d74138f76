//! Where one rank's data lies in an aggregator's buffer.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use mpi_lite::raw::{Access, Buffer, Run};
use mpi_lite::transport::copy_bytes;

/// A [`Run`] within a buffer, as it travels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    start: u32,
    len: u32,
    count: u32,
    stride: u32,
}

impl Entry {
    /// The run ascends, and lies in the buffer that begins at offset `base`.
    pub fn new(run: Run, base: u64) -> Self {
        let stride = if run.count > 1 { run.stride as u32 } else { 0 };
        Self { start: (run.start as u64 - base) as u32, len: run.len as u32, count: run.count as u32, stride }
    }

    fn block(self, index: usize) -> Range<usize> {
        let start = self.start as usize + index * self.stride as usize;
        start..start + self.len as usize
    }

    fn blocks(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count as usize).map(move |index| self.block(index))
    }

    fn size(self) -> usize {
        self.len as usize * self.count as usize
    }
}

/// Ascending blocks, whose bytes make a stream.
pub struct List {
    entries: Vec<Entry>,
    /// Where each entry ends in the stream.
    ends: Vec<usize>,
    span: Range<usize>,
}

impl List {
    /// `None` unless there are entries, and they ascend within a buffer of `size` bytes.
    pub fn new(entries: Vec<Entry>, size: usize) -> Option<Arc<Self>> {
        let (mut ends, mut span) = (Vec::with_capacity(entries.len()), entries.first()?.start as usize..0);
        for entry in &entries {
            let ascends = entry.start as usize >= span.end && (entry.count == 1 || entry.stride >= entry.len);
            span.end = entry.block(entry.count.checked_sub(1)? as usize).end;
            (ascends && entry.len > 0 && span.end <= size).then_some(())?;
            ends.push(ends.last().unwrap_or(&0) + entry.size());
        }
        Some(Arc::new(Self { entries, ends, span }))
    }

    /// The part of the stream that lies before byte `end` of the buffer at `base`.
    ///
    /// # Safety
    /// As for [`Buffer::new`], for a buffer of the size that the list was made with.
    pub unsafe fn stream(self: &Arc<Self>, base: *mut u8, end: usize) -> Buffer {
        let all = self.ends[self.ends.len() - 1];
        let len = match end >= self.span.end {
            true => all,
            false => self.blocks().map(|block| block.end.min(end).saturating_sub(block.start)).sum(),
        };
        // SAFETY: the caller's promise, and `new` has checked that all blocks lie in the buffer.
        unsafe {
            match all == self.span.len() {
                true => Buffer::new(base.add(self.span.start), len),
                false => Buffer::with_access(base, len, Arc::clone(self) as Arc<dyn Access>),
            }
        }
    }

    fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        self.entries.iter().flat_map(|entry| entry.blocks())
    }

    /// Visits `len` bytes of the stream from `offset` on: their place in the buffer, the bytes so far, and their number.
    #[inline(always)]
    fn walk(&self, offset: usize, len: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let (mut at, mut done) = (self.ends.partition_point(|&end| end <= offset), 0);
        while done < len {
            let entry = self.entries[at];
            let (within, block_len) = (offset + done + entry.size() - self.ends[at], entry.len as usize);
            let (mut index, mut skipped) = (within / block_len, within % block_len);
            while done < len && index < entry.count as usize {
                let part = (block_len - skipped).min(len - done);
                visit(entry.block(index).start + skipped, done, part);
                (index, skipped, done) = (index + 1, 0, done + part);
            }
            at += 1;
        }
    }
}

impl Access for List {
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        let stream = into.as_mut_ptr();
        // SAFETY: each block lies in the buffer at `base`, and the walk stays within `into`.
        let copy = |at, done, len| unsafe { copy_bytes(base.add(at), stream.add(done), len) };
        self.walk(offset, into.len(), copy);
    }

    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        let stream = bytes.as_ptr();
        // SAFETY: each block lies in the buffer at `base`, and the walk stays within `bytes`.
        let copy = |at, done, len| unsafe { copy_bytes(stream.add(done), base.add(at), len) };
        self.walk(offset, bytes.len(), copy);
    }
}

/// The stretches of the buffer that the lists cover, in order. Gaps of up to `most_gap` bytes count as covered.
pub fn stretches(lists: &[Arc<List>], most_gap: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    // One flag stands for as many bytes as all blocks are aligned to.
    let entries = lists.iter().flat_map(|list| &list.entries);
    let shift =
        entries.fold(1 << 30, |bits, entry| bits | entry.start | entry.len | entry.stride).trailing_zeros();
    let start = lists.iter().map(|list| list.span.start).min().unwrap_or(0);
    let end = lists.iter().map(|list| list.span.end).max().unwrap_or(0);
    let mut covered = vec![false; (end - start) >> shift];
    for block in lists.iter().flat_map(|list| list.blocks()) {
        covered[(block.start - start) >> shift..(block.end - start) >> shift].fill(true);
    }
    let mut at = 0;
    iter::from_fn(move || {
        let next = |flag, from| {
            covered[from..].iter().position(|&found| found == flag).map(|skipped| from + skipped)
        };
        let first = next(true, at)?;
        at = first;
        loop {
            at = next(false, at).unwrap_or(covered.len());
            match next(true, at) {
                Some(resumed) if (resumed - at) << shift <= most_gap => at = resumed,
                _ => return Some(start + (first << shift)..start + (at << shift)),
            }
        }
    })
}
