//! Requests.
//!
//! An ordinary request needs no object: its handle is the engine's id, with the communicator for errors in
//! the high half. Persistent and generalized requests are in a table, like other handles.

use raw::RequestId;

use super::comm::CommObject;
use super::generalized::Callbacks;
use crate::failure::Subject;
use crate::handle::{handle_kind, invalid};
use crate::prelude::*;
use crate::process::runtime;
use crate::unwind::clean_up_on_exception;

/// Marks the handle of an ordinary request. No table grows this long.
const ORDINARY: u32 = 1 << 30;
/// These mark a window or a file in the high half.
const ON_WINDOW: u32 = 1 << 31;
const ON_FILE: u32 = 1 << 30;

pub enum RequestObject {
    Persistent { request: raw::Persistent<Failure>, comm_low_half: u32 },
    Generalized { request: raw::Generalized, callbacks: Callbacks },
}

handle_kind!(Request: RequestObject, REQUEST_NULL, "request", ERR_REQUEST);

impl Object for RequestObject {}

/// What becomes of a request that is found complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    Complete,
    /// As in `MPI_Request_get_status`.
    Keep,
}

impl Request {
    /// `subject` names the object whose handler gets the operation's error: see [`subject`].
    #[inline(always)]
    fn new_ordinary(id: RequestId, subject: u32) -> Self {
        Self((subject as usize) << 32 | (ORDINARY | id.number()) as usize)
    }

    /// The handle for an operation that has just started on `comm`.
    #[inline(always)]
    pub fn started(id: RequestId, comm: Comm) -> Self {
        Self::new_ordinary(id, comm.low_half())
    }

    /// The handle for a one-sided access that has just started.
    pub fn on_window(id: RequestId, window: Win) -> Self {
        Self::new_ordinary(id, ON_WINDOW | window.low_half())
    }

    /// The handle for a read or a write that has just started.
    pub fn on_file(id: RequestId, file: File) -> Self {
        Self::new_ordinary(id, ON_FILE | file.low_half())
    }

    /// An inactive request, which calls `start` whenever it is started.
    pub fn persistent(
        comm: Comm,
        buffer: raw::Buffer,
        start: impl Fn(&CommObject, raw::Buffer) -> Result<RequestId> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (comm_low_half, comm) = (comm.low_half(), comm.get()?.share());
        let request = raw::Persistent::new(buffer, move |buffer| start(&comm, buffer));
        Ok(Self::register(RequestObject::Persistent { request, comm_low_half }))
    }

    /// An inactive request for a persistent collective.
    pub fn prepared(comm: Comm, start: impl Fn() -> RequestId + Send + Sync + 'static) -> Result<Self> {
        Self::persistent(comm, raw::Buffer::EMPTY, move |_, _| Ok(start()))
    }

    /// The id in an ordinary request's handle. The engine may not know it.
    #[inline(always)]
    pub fn ordinary(self) -> Option<RequestId> {
        RequestId::from_number((self.0 as u32).checked_sub(ORDINARY)?)
    }

    /// The operation, unless the request is null or inactive. It takes no lock.
    #[inline]
    pub fn operation(self) -> Result<Option<RequestId>> {
        if self.ordinary().is_some() || self == abi::REQUEST_NULL {
            return Ok(self.ordinary());
        }
        Ok(match self.peek()? {
            RequestObject::Persistent { request, .. } => request.operation(),
            RequestObject::Generalized { request, .. } => Some(request.operation()),
        })
    }

    /// [`operation`](Self::operation), refusing one that has been completed or freed.
    #[inline]
    pub fn checked_operation(self, engine: &mut raw::Locked) -> Result<Option<RequestId>> {
        match self.operation()? {
            Some(id) if !engine.is_active(id) => Err(invalid(self)),
            operation => Ok(operation),
        }
    }

    /// Reports on a request that is complete, null or inactive.
    pub fn finish(&mut self, then: Then, status: Option<&mut Status>) -> Result {
        let handle = *self;
        let Some(id) = handle.operation()? else {
            status.into_iter().for_each(|status| *status = Status::EMPTY);
            return Ok(());
        };
        // Shared, since a callback may free the handle.
        let object = if handle.ordinary().is_some() { None } else { Some(handle.get()?.share()) };
        let outcome = match (then, object.as_deref()) {
            (Then::Keep, _) => runtime().lock().outcome(id),
            (_, Some(RequestObject::Persistent { request, .. })) => request.take(&mut runtime().lock()),
            _ => runtime().lock().take(id),
        };
        let outcome = outcome.ok_or_else(|| invalid(handle))?;
        let owner = match object.as_deref() {
            None => {
                *self = if then == Then::Complete { abi::REQUEST_NULL } else { handle };
                (handle.0 >> 32) as u32
            }
            Some(RequestObject::Persistent { comm_low_half, .. }) => *comm_low_half,
            Some(RequestObject::Generalized { callbacks, .. }) if then == Then::Keep => {
                return callbacks.query(status);
            }
            Some(RequestObject::Generalized { callbacks, .. }) => {
                let queried = clean_up_on_exception(
                    || callbacks.query(status),
                    || {
                        *self = abi::REQUEST_NULL;
                        drop(handle.free_generalized());
                    },
                );
                *self = abi::REQUEST_NULL;
                return handle.free_generalized().and(queried);
            }
        };
        status.into_iter().for_each(|status| status.fill(outcome.status));
        outcome.error.map_or(Ok(()), |error| Err(Failure::from(error).on(subject(owner))))
    }

    /// Frees the handle of a generalized request, and then runs its free callback.
    pub fn free_generalized(self) -> Result {
        match &*self.unregister()? {
            RequestObject::Generalized { callbacks, .. } => callbacks.free(),
            RequestObject::Persistent { .. } => Ok(()),
        }
    }

    pub fn start(self) -> Result {
        let object = if self.ordinary().is_some() { None } else { Some(self.peek()?) };
        let Some(RequestObject::Persistent { request, comm_low_half }) = object else {
            return Err(failure!(ERR_REQUEST, "{self} is not a persistent request"));
        };
        let started = request.start().and_then(|is_started| {
            ensure!(is_started, ERR_REQUEST, "the persistent request with {self} is already active");
            Ok(())
        });
        started.map_err(|failure| failure.on(Comm::from_low_half(*comm_low_half)))
    }

    /// The operation and the object of a request that must not be null.
    pub fn parts<'call>(self) -> Result<(Option<RequestId>, Option<&'call RequestObject>)> {
        let operation = self.checked_operation(&mut runtime().lock())?;
        Ok((operation, if self.ordinary().is_some() { None } else { Some(self.peek()?) }))
    }
}

/// The object that the high half of a request's handle names.
fn subject(high_half: u32) -> Subject {
    match high_half {
        ON_WINDOW.. => Win::from_low_half(high_half - ON_WINDOW).into(),
        ON_FILE.. => File::from_low_half(high_half - ON_FILE).into(),
        _ => Comm::from_low_half(high_half).into(),
    }
}
