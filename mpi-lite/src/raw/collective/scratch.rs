//! Temporary memory that is reused from call to call.

use std::cell::RefCell;
use std::mem;

use crate::buffer::Buffer;

/// A thread keeps this many freed areas, which is as many as one call uses at a time.
const SPARE_AREAS: usize = 3;
/// A larger area goes back to the system, so that one huge call does not hold its memory for good.
pub(super) const SPARE_BYTES: usize = 32 << 20;

/// Enough for any element and any vector instruction.
const ALIGNMENT: usize = 64;

thread_local! {
    /// The allocator would hand large areas back to the kernel, and each call would fault them in anew.
    static SPARES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Memory with any content, though never uninitialised: if ranks disagree on a length, part of it is
/// read without having been received. A few elements fit in the value itself, so it must not move while in use.
pub(super) struct Scratch {
    inline: [u128; 4],
    area: Vec<u8>,
}

impl Scratch {
    #[inline]
    pub fn new() -> Self {
        Self { inline: [0; 4], area: Vec::new() }
    }

    /// Space for `len` bytes, aligned for any element. What was in it before is lost.
    #[inline]
    pub fn area(&mut self, len: usize) -> *mut u8 {
        if len <= size_of_val(&self.inline) { self.inline.as_mut_ptr().cast() } else { self.grow(len) }
    }

    /// [`area`](Self::area) as a buffer.
    ///
    /// # Safety
    /// Every use of the buffer is over before `self` is moved, dropped or asked again.
    #[inline]
    pub unsafe fn buffer(&mut self, len: usize) -> Buffer {
        // SAFETY: the area has `len` bytes, and the caller keeps it for long enough.
        unsafe { Buffer::new(self.area(len), len) }
    }

    fn grow(&mut self, len: usize) -> *mut u8 {
        if self.area.capacity() == 0 {
            self.area =
                SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        }
        if self.area.len() < len + ALIGNMENT {
            // Fresh pages are zero already, so this touches none of a large area.
            self.area = vec![0; len + ALIGNMENT];
        }
        let start = self.area.as_mut_ptr();
        start.wrapping_add(start.align_offset(ALIGNMENT))
    }

    fn recycle(&mut self) {
        let area = mem::take(&mut self.area);
        if area.len() <= SPARE_BYTES + ALIGNMENT {
            // A thread that is exiting has no spares, and the area is simply freed.
            let _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() < SPARE_AREAS {
                    spares.push(area);
                }
            });
        }
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.area.capacity() != 0 {
            self.recycle();
        }
    }
}
