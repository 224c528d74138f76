//! Generalized requests, which the program completes itself.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::failure::callback_result;
use crate::prelude::*;
use crate::process::runtime;

pub type Query = unsafe extern "C-unwind" fn(usize, *mut Status) -> c_int;
pub type Free = unsafe extern "C-unwind" fn(usize) -> c_int;
pub type Cancel = unsafe extern "C-unwind" fn(usize, c_int) -> c_int;

/// The free callback runs when both of these have happened.
const COMPLETED: u8 = 1;
const ABANDONED: u8 = 2;

pub struct Generalized {
    pub id: raw::RequestId,
    query: Option<Query>,
    free: Option<Free>,
    cancel: Option<Cancel>,
    state: usize,
    events: AtomicU8,
}

impl Generalized {
    pub fn start(query: Option<Query>, free: Option<Free>, cancel: Option<Cancel>, state: usize) -> Self {
        let id = runtime().lock().start_generalized();
        Self { id, query, free, cancel, state, events: AtomicU8::new(0) }
    }

    /// Completes the request, which has `handle`. Says whether it is time to [`free`](Self::free) it.
    pub fn complete(&self, handle: Request) -> Result<bool> {
        let before = self.events.fetch_or(COMPLETED, Ordering::AcqRel);
        ensure!(before & COMPLETED == 0, ERR_REQUEST, "the request with {handle} is already complete");
        runtime().lock().finish_external(self.id, raw::Status::EMPTY.into());
        Ok(before == ABANDONED)
    }

    /// Asks the program for the status.
    pub fn query(&self, status: Option<&mut Status>) -> Result {
        let mut filled = Status::EMPTY;
        // SAFETY: the program registered the callback for these parameters.
        let code = self.query.map_or(abi::SUCCESS, |query| unsafe { query(self.state, &mut filled) });
        if let Some(status) = status {
            filled.error = status.error;
            *status = filled;
        }
        callback_result(code, "query")
    }

    pub fn cancel(&self) -> Result {
        let complete = c_int::from(self.events.load(Ordering::Acquire) & COMPLETED != 0);
        // SAFETY: the program registered the callback for these parameters.
        let code = self.cancel.map_or(abi::SUCCESS, |cancel| unsafe { cancel(self.state, complete) });
        callback_result(code, "cancel")
    }

    /// The program has freed the request, and may still complete it through a copy of the handle.
    /// Says whether it is time to [`free`](Self::free) it.
    pub fn abandon(&self) -> bool {
        self.events.fetch_or(ABANDONED, Ordering::AcqRel) == COMPLETED
    }

    /// Lets the program release its state.
    pub fn free(&self) -> Result {
        // SAFETY: the program registered the callback for this parameter.
        let code = self.free.map_or(abi::SUCCESS, |free| unsafe { free(self.state) });
        callback_result(code, "free")
    }
}
