//! A buffer for a message of unknown length.

use std::mem;
use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::plain::{Plain, item_size};
use crate::raw::{Access, Buffer};

/// A vector that grows as the message arrives. So its receive is posted like any other, and keeps its turn in matching.
pub(super) struct Growing<T>(Mutex<Vec<T>>);

impl<T: Plain> Growing<T> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Vec::new())))
    }

    /// Has space for any message.
    pub fn buffer(self: &Arc<Self>) -> Buffer {
        // SAFETY: the access reaches only its own vector, and the buffer keeps that alive.
        unsafe { Buffer::with_access(ptr::dangling(), isize::MAX as usize, Arc::clone(self) as _) }
    }

    pub fn take(&self) -> Vec<T> {
        mem::take(&mut self.0.lock())
    }
}

impl<T: Plain> Access for Growing<T> {
    unsafe fn read(&self, _: *const u8, offset: usize, into: &mut [u8]) {
        into.copy_from_slice(&bytemuck::cast_slice(&self.0.lock())[offset..][..into.len()]);
    }

    unsafe fn write(&self, _: *mut u8, offset: usize, bytes: &[u8]) {
        let mut values = self.0.lock();
        let count = values.len().max((offset + bytes.len()).div_ceil(item_size::<T>()));
        values.resize(count, T::zeroed());
        bytemuck::cast_slice_mut(&mut values)[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}
