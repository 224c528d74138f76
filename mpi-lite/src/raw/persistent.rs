//! Persistent requests, which start the same operation again and again.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Buffer, Locked, Outcome, RequestId};
use crate::{Error, Result};

/// A request that is active from [`start`](Self::start) until [`take`](Self::take) gives its outcome.
///
/// Dropping it leaves an active operation running. The promise of the buffer's maker covers every start.
pub struct Persistent<E = Error> {
    start: Box<dyn Fn(Buffer) -> Result<RequestId, E> + Send + Sync>,
    buffer: Buffer,
    /// The number of the operation that it has started, or zero.
    active: AtomicU32,
}

// SAFETY: only the buffer is not `Sync`. A shared reference just clones it, and a clone may go to any thread.
unsafe impl<E> Sync for Persistent<E> {}

impl<E> Persistent<E> {
    /// An inactive request, which gives `buffer` to `start` whenever it is started.
    pub fn new(
        buffer: Buffer,
        start: impl Fn(Buffer) -> Result<RequestId, E> + Send + Sync + 'static,
    ) -> Self {
        Self { start: Box::new(start), buffer, active: 0.into() }
    }

    /// The operation, while the request is active.
    #[inline]
    pub fn operation(&self) -> Option<RequestId> {
        RequestId::from_number(self.active.load(Relaxed))
    }

    /// Starts the operation. Gives `false`, and starts nothing, if the request is active already.
    pub fn start(&self) -> Result<bool, E> {
        let is_inactive = self.operation().is_none();
        if is_inactive {
            self.active.store((self.start)(self.buffer.clone())?.number(), Relaxed);
        }
        Ok(is_inactive)
    }

    /// The outcome of the operation, if that is complete. The request is then inactive.
    pub fn take(&self, locked: &mut Locked) -> Option<Outcome> {
        locked.take(self.operation()?).inspect(|_| self.active.store(0, Relaxed))
    }
}
