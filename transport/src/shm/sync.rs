//! The primitives of the ring and the doorbell. `tests/loom` puts checked ones in their place.

use std::cell::UnsafeCell;
pub use std::sync::atomic::{AtomicBool, AtomicU64, fence};

/// A value that two ranks access in turn.
#[derive(Default)]
#[repr(transparent)]
pub struct Handed<T>(UnsafeCell<T>);

impl<T: Copy> Handed<T> {
    /// # Safety
    /// It is the caller's turn.
    #[inline(always)]
    pub unsafe fn get(&self) -> T {
        // SAFETY: the other rank keeps away.
        unsafe { self.0.get().read() }
    }

    /// # Safety
    /// It is the caller's turn.
    #[inline(always)]
    pub unsafe fn set(&self, value: T) {
        // SAFETY: the other rank keeps away.
        unsafe { self.0.get().write(value) }
    }
}
