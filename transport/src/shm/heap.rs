//! Memory that is allocated after start-up, and that the host's other ranks can map.
//!
//! It is the rest of the host's sparse file. Space in the file costs nothing, so it is handed out
//! in order, and a block's pages go back to the kernel when it is freed.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use rustix::fs::FallocateFlags;
use rustix::mm::{Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::segment::{HEAP_USED, Mapping, grow};

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// One rank's handle on its host's heap.
pub struct Heap {
    file: Arc<OwnedFd>,
    head: Mapping,
    /// Where it begins in the file.
    start: u64,
}

// SAFETY: of the mapping, only an atomic word is used.
unsafe impl Sync for Heap {}

impl Heap {
    pub(super) fn new(file: Arc<OwnedFd>, start: usize) -> io::Result<Self> {
        Ok(Self { head: Mapping::new(&file, HEAP_USED + size_of::<u64>())?, file, start: start as u64 })
    }

    fn used(&self) -> &AtomicU64 {
        // SAFETY: the word is mapped and aligned, and is only ever used as an atomic.
        unsafe { self.head.at(HEAP_USED).as_ref() }
    }

    /// The part of the file that has been handed out.
    pub(super) fn used_range(&self) -> Range<u64> {
        self.start..self.start + self.used().load(Acquire)
    }

    /// `len` zeroed bytes. No rank may use them once the result is dropped.
    pub fn allocate(self: &Arc<Self>, len: usize) -> io::Result<Block> {
        let len = whole_pages(len)?;
        // Growing a file past its limit would end the process with a signal.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(i64::MAX as u64);
        let more = |used: u64| Some(used + len as u64).filter(|used| self.start + used <= limit);
        let used = self.used().fetch_update(AcqRel, Acquire, more);
        let offset = self.start + used.map_err(|_| io::Error::other("`ulimit -f` leaves no space for it"))?;
        grow(&self.file, offset + len as u64)?;
        let mut block = self.map(offset, len)?;
        block.owner = Some(Arc::clone(self));
        Ok(block)
    }

    /// The block that another rank has allocated at this [`offset`](Block::offset).
    pub fn map(&self, offset: u64, len: usize) -> io::Result<Block> {
        // SAFETY: a new mapping at an address of the kernel's choice.
        let base =
            unsafe { rustix::mm::mmap(ptr::null_mut(), len, ACCESS, MapFlags::SHARED, &self.file, offset)? };
        Ok(Block { base: NonNull::new(base.cast()).expect("mmap succeeded"), len, offset, owner: None })
    }

    fn free(&self, offset: u64, len: u64) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if rustix::fs::fallocate(&self.file, hole, offset, len).is_ok() {
            // The last block's place is used again, so that a loop stays within `ulimit -f`.
            let before = offset - self.start;
            let _ = self.used().compare_exchange(before + len, before, AcqRel, Acquire);
        }
    }
}

/// The kernel would map any amount of a sparse file, and kill the job once too much of it is touched.
fn whole_pages(len: usize) -> io::Result<usize> {
    let host = rustix::system::sysinfo();
    let memory = (host.totalram + host.totalswap) * u64::from(host.mem_unit);
    if len as u64 > memory {
        return Err(io::Error::other(format!("the host has only {memory} bytes of memory")));
    }
    Ok(len.next_multiple_of(rustix::param::page_size()))
}

/// Mapped pages: a block of the heap, or memory that no other rank sees.
pub struct Block {
    base: NonNull<u8>,
    len: usize,
    offset: u64,
    /// Set in the rank that has allocated it.
    owner: Option<Arc<Heap>>,
}

// SAFETY: a mapping belongs to no thread, and a block only gives its address.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// `len` zeroed bytes for this rank alone.
    pub fn private(len: usize) -> io::Result<Self> {
        // SAFETY: a new mapping at an address of the kernel's choice.
        let base = unsafe { rustix::mm::mmap_anonymous(ptr::null_mut(), len, ACCESS, MapFlags::PRIVATE)? };
        Ok(Self { base: NonNull::new(base.cast()).expect("mmap succeeded"), len, offset: 0, owner: None })
    }

    /// Its address in this process.
    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }

    /// Its length in bytes.
    pub(super) fn size(&self) -> usize {
        self.len
    }

    /// Keeps other ranks' memory out of this one's core file.
    pub(super) fn left_out_of_core(self) -> Self {
        // SAFETY: the advice changes no content.
        let _ = unsafe { rustix::mm::madvise(self.base().cast(), self.len, Advice::LinuxDontDump) };
        self
    }

    /// What another rank needs in order to [map](Heap::map) it.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.len) };
        self.owner.iter().for_each(|heap| heap.free(self.offset, self.len as u64));
    }
}
