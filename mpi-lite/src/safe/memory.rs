//! Memory for long messages.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::plain::item_size;
use super::{Comm, Plain};
use crate::raw::{Runtime, SharedMemory};
use crate::{Error, ErrorClass, Result};

/// A slice in memory that the library has allocated. Within a host, a long message from it is copied once and not
/// twice. RDMA networks register it once, and not for each message.
///
/// ```
/// # mpi_lite::testing::run(2, |world| {
/// let mut field = world.allocate::<f64>(100_000)?;
/// field[7] = world.rank() as f64;
/// world.broadcast(&mut field, 1)?;
/// assert_eq!(field[6..9], [0.0, 1.0, 0.0]);
/// # Ok(()) });
/// ```
pub struct Memory<T> {
    values: NonNull<[T]>,
    /// What holds the values, unless they come from a box.
    shared: Option<SharedMemory>,
    runtime: Arc<Runtime>,
}

// SAFETY: it owns its values, as a `Box` does.
unsafe impl<T: Send> Send for Memory<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Memory<T> {}

impl Comm<'_> {
    /// `len` zeroed values, for use as a slice in any call.
    #[doc(alias = "MPI_Alloc_mem")]
    #[track_caller]
    pub fn allocate<T: Plain>(&self, len: usize) -> Result<Memory<T>> {
        let bytes = len.saturating_mul(item_size::<T>());
        let shared =
            (align_of::<T>() <= SharedMemory::ALIGNMENT).then(|| SharedMemory::new(&self.runtime, bytes));
        let shared = shared.flatten();
        let values = match &shared {
            // SAFETY: the block is long enough, aligned and not null, and zeros are a `Plain` value.
            Some(block) => unsafe {
                block.base().write_bytes(0, bytes);
                NonNull::slice_from_raw_parts(NonNull::new_unchecked(block.base().cast()), len)
            },
            None => {
                let mut values = Vec::new();
                if values.try_reserve_exact(len).is_err() {
                    let message = format!("cannot allocate {len} values of {} bytes", size_of::<T>());
                    return Err(Error::of_caller(ErrorClass::NoMemory, message));
                }
                values.resize(len, T::zeroed());
                NonNull::from(Box::leak(values.into_boxed_slice()))
            }
        };
        let memory = Memory { values, shared, runtime: Arc::clone(&self.runtime) };
        // SAFETY: dropping it releases the memory before that is freed.
        unsafe { self.runtime.retain_memory(memory.bytes()) };
        Ok(memory)
    }
}

impl<T> Memory<T> {
    fn bytes(&self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.values.as_ptr().cast(), self.values.len() * size_of::<T>())
    }
}

impl<T> Drop for Memory<T> {
    fn drop(&mut self) {
        self.runtime.release_memory(self.bytes());
        if self.shared.is_none() {
            // SAFETY: the values came from a box, and nothing uses them any more.
            drop(unsafe { Box::from_raw(self.values.as_ptr()) });
        }
    }
}

impl<T> Deref for Memory<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it owns the values.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for Memory<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: it owns the values.
        unsafe { self.values.as_mut() }
    }
}

impl<T> AsRef<[T]> for Memory<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for Memory<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: fmt::Debug> fmt::Debug for Memory<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(out)
    }
}
