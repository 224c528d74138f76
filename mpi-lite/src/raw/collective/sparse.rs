//! Space for one item whose data lies far apart, such as on the stack and on the heap.

use std::ops::Range;
use std::ptr;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::{Error, ErrorClass, Result};

/// Address space for a range of displacements. Only the pages that are touched take memory.
pub(super) struct SparseArea {
    start: *mut u8,
    displacements: Range<isize>,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for SparseArea {}
// SAFETY: a shared reference gives only the address.
unsafe impl Sync for SparseArea {}

impl SparseArea {
    pub fn reserve(displacements: Range<isize>) -> Result<Self> {
        let (len, access) = (displacements.len(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the place, so no memory that is in use changes.
        let start = unsafe {
            mm::mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE | MapFlags::NORESERVE)
        };
        let start = start.map_err(|error| {
            let message = format!(
                "a user operation needs its operands laid out as the datatype says, but there is no space \
                 for one that spans {len} bytes ({error}); keep the data closer together"
            );
            Error::new(ErrorClass::NoMemory, message)
        })?;
        // A huge page would be filled for one touch, and a core dump would walk all of the space.
        for advice in [Advice::LinuxNoHugepage, Advice::LinuxDontDump] {
            // SAFETY: the advice changes no content. A kernel refuses it only if it has no such feature.
            let _ = unsafe { mm::madvise(start, len, advice) };
        }
        Ok(Self { start: start.cast(), displacements })
    }

    /// Where displacement zero is.
    pub fn base(&self) -> *mut u8 {
        self.start.wrapping_offset(self.displacements.start.wrapping_neg())
    }
}

impl Drop for SparseArea {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `reserve` made, and what used it borrowed `self`.
        let _ = unsafe { mm::munmap(self.start.cast(), self.displacements.len()) };
    }
}
