//! Temporary memory that is reused from call to call.

use std::cell::RefCell;
use std::mem::{self, MaybeUninit};

use crate::raw::Buffer;

/// A thread keeps this many freed areas, which is as many as one call uses at a time.
const SPARE_AREAS: usize = 3;
/// A larger area goes back to the system, so that one huge call does not hold its memory for good.
const SPARE_BYTES: usize = 32 << 20;

/// The unit of scratch memory, aligned for any element and any vector instruction.
#[repr(C, align(64))]
struct Line([u8; 64]);

thread_local! {
    /// The allocator would hand large areas back to the kernel, and each call would fault them in anew.
    static SPARES: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// Uninitialised memory. A few elements fit in the value itself, so it must not move while in use.
pub(super) struct Scratch {
    inline: MaybeUninit<[u128; 4]>,
    /// Always empty: only its capacity is used.
    area: Vec<Line>,
}

impl Scratch {
    #[inline]
    pub fn new() -> Self {
        Self { inline: MaybeUninit::uninit(), area: Vec::new() }
    }

    /// Room for `len` bytes, aligned for any element. What was in it before is lost.
    #[inline]
    pub fn room(&mut self, len: usize) -> *mut u8 {
        if len <= size_of_val(&self.inline) { self.inline.as_mut_ptr().cast() } else { self.grow(len) }
    }

    /// [`room`](Self::room) as a buffer.
    ///
    /// # Safety
    /// Every use of the buffer is over before `self` is moved, dropped or asked again.
    #[inline]
    pub unsafe fn buffer(&mut self, len: usize) -> Buffer {
        // SAFETY: the room has `len` bytes, and the caller keeps it for long enough.
        unsafe { Buffer::new(self.room(len), len) }
    }

    fn grow(&mut self, len: usize) -> *mut u8 {
        let lines = len.div_ceil(size_of::<Line>());
        if self.area.capacity() == 0 {
            self.area =
                SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        }
        if self.area.capacity() < lines {
            self.area = Vec::with_capacity(lines);
        }
        self.area.as_mut_ptr().cast()
    }

    fn recycle(&mut self) {
        let area = mem::take(&mut self.area);
        if area.capacity() * size_of::<Line>() <= SPARE_BYTES {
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
