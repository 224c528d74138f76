//! Generalized requests, which the program completes itself.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::failure::callback_result;
use crate::prelude::*;
use crate::process::runtime;
use crate::request::RequestObject;

type Query = unsafe extern "C-unwind" fn(usize, *mut Status) -> c_int;
type Free = unsafe extern "C-unwind" fn(usize) -> c_int;
type Cancel = unsafe extern "C-unwind" fn(usize, c_int) -> c_int;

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
    /// Says whether it is time to [`free`] it.
    pub fn abandon(&self) -> bool {
        self.events.fetch_or(ABANDONED, Ordering::AcqRel) == COMPLETED
    }
}

pub fn free(handle: Request) -> Result {
    match &*handle.unregister()? {
        RequestObject::Generalized(Generalized { free: Some(free), state, .. }) => {
            // SAFETY: the program registered the callback for this parameter.
            callback_result(unsafe { free(*state) }, "free")
        }
        _ => Ok(()),
    }
}

calls!(
    fn Grequest_start(
        query: Option<Query>,
        free: Option<Free>,
        cancel: Option<Cancel>,
        state: usize,
        request: Out<Request>,
    ) {
        let request = request.checked()?;
        let id = runtime().lock().start_external(raw::Context::SELF);
        let generalized = Generalized { id, query, free, cancel, state, events: AtomicU8::new(0) };
        request.set(Request::register(RequestObject::Generalized(generalized)))
    }

    fn Grequest_complete(request: Request) {
        // Shared, since the thread that waits frees the request as soon as it is complete.
        let object = request.get()?.share();
        let RequestObject::Generalized(generalized) = &*object else {
            return Err(failure!(ERR_REQUEST, "{request} is not a generalized request"));
        };
        let before = generalized.events.fetch_or(COMPLETED, Ordering::AcqRel);
        ensure!(before & COMPLETED == 0, ERR_REQUEST, "the request with {request} is already complete");
        runtime().lock().finish_external(generalized.id, raw::Status::EMPTY.into());
        if before == ABANDONED { free(request) } else { Ok(()) }
    }
);
