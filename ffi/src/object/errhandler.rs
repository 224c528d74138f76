//! Error handlers.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::handle::handle_kind;
use crate::prelude::*;

pub type Callback = unsafe extern "C-unwind" fn(*mut Comm, *mut c_int, ...);

pub struct Handler {
    /// `None` for a predefined handler.
    callback: Option<Callback>,
    /// The program's copies of the handle, and the communicators that use it. The last one frees the handle.
    users: AtomicUsize,
}

handle_kind!(Errhandler: Handler, ERRHANDLER_NULL, "error handler", ERR_ERRHANDLER);

impl Object for Handler {
    fn predefined(handle: usize) -> Option<Self> {
        let known =
            [abi::ERRORS_ARE_FATAL, abi::ERRORS_ABORT, abi::ERRORS_RETURN].contains(&Errhandler(handle));
        known.then(|| Self { callback: None, users: AtomicUsize::new(1) })
    }
}

impl Errhandler {
    pub fn new(callback: Callback) -> Self {
        Self::register(Handler { callback: Some(callback), users: AtomicUsize::new(1) })
    }

    /// The program's function, unless the handler is predefined or invalid.
    pub fn callback(self) -> Option<Callback> {
        self.peek().ok()?.callback
    }

    fn retain(self) -> Result<Self> {
        self.peek()?.users.fetch_add(1, Ordering::Relaxed);
        Ok(self)
    }

    pub fn release(self) -> Result {
        if self.peek()?.users.fetch_sub(1, Ordering::AcqRel) == 1 && !self.is_predefined() {
            self.unregister()?;
        }
        Ok(())
    }
}

/// The handler that the program chose for a communicator, if it chose one.
#[derive(Default)]
pub struct HandlerSlot(Mutex<Option<Errhandler>>);

impl HandlerSlot {
    pub fn inherit(&self, parent: &Self) {
        let inherited = lock(&parent.0).and_then(|handler| handler.retain().ok());
        *lock(&self.0) = inherited;
    }

    pub fn set(&self, handler: Errhandler) -> Result {
        let previous = lock(&self.0).replace(handler.retain()?);
        previous.map_or(Ok(()), Errhandler::release)
    }

    /// The handler in use, as a copy of the handle that the program must free.
    pub fn share(&self) -> Result<Errhandler> {
        lock(&self.0).unwrap_or(abi::ERRORS_ARE_FATAL).retain()
    }

    pub fn chosen(&self) -> Option<Errhandler> {
        *lock(&self.0)
    }
}

impl Drop for HandlerSlot {
    fn drop(&mut self) {
        // This fails only if the program freed the handle too often, which it has been told.
        drop(self.chosen().map(Errhandler::release));
    }
}
