//! Error handlers.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::handle::handle_kind;
use crate::prelude::*;

/// It gets the handle of a communicator, a window or a file.
pub type Callback = unsafe extern "C-unwind" fn(*mut usize, *mut c_int, ...);

pub struct Handler {
    /// The program's function, and the noun of the kind of object that it is for. `None` for a predefined handler.
    callback: Option<(Callback, &'static str)>,
    /// The program's copies of the handle, and the objects that use it. The last one frees the handle.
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
    /// A handler for objects with handles of kind `H`.
    pub fn new<H: Handle>(callback: Option<Callback>) -> Result<Self> {
        let callback = callback.ok_or_else(|| failure!(ERR_ARG, "the function is null"))?;
        Ok(Self::register(Handler { callback: Some((callback, H::NOUN)), users: AtomicUsize::new(1) }))
    }

    /// The program's function, unless the handler is predefined or invalid.
    pub fn callback(self) -> Option<Callback> {
        Some(self.peek().ok()?.callback?.0)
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

/// The handler that the program chose for an object, if it chose one.
#[derive(Default)]
pub struct HandlerSlot(Mutex<Option<Errhandler>>);

impl HandlerSlot {
    pub fn inherit(&self, parent: &Self) {
        let inherited = lock(&parent.0).and_then(|handler| handler.retain().ok());
        *lock(&self.0) = inherited;
    }

    /// The object has a handle of kind `H`.
    pub fn set<H: Handle>(&self, handler: Errhandler) -> Result {
        if let Some((_, noun)) = handler.peek()?.callback {
            ensure!(noun == H::NOUN, ERR_ARG, "the error handler is for a {noun}, not for a {}", H::NOUN);
        }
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
