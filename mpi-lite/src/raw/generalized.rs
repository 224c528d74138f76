//! Generalized requests, which the program completes itself.

use std::sync::atomic::{AtomicU8, Ordering};

use super::{RequestId, Runtime};

const COMPLETED: u8 = 1;
const ABANDONED: u8 = 2;

/// A request that any thread may complete.
///
/// Its owner frees the program's state once: after taking the outcome, or else when the later of
/// [`complete`](Self::complete) and [`abandon`](Self::abandon) says so.
pub struct Generalized {
    id: RequestId,
    events: AtomicU8,
}

/// Whether a call has made it time to free the program's state of a [`Generalized`] request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Cleanup {
    /// The request is both complete and abandoned.
    Now,
    /// Another call will do so.
    Later,
}

impl Generalized {
    /// A request that is not complete yet.
    pub fn start(runtime: &Runtime) -> Self {
        Self { id: runtime.lock().start_generalized(), events: AtomicU8::new(0) }
    }

    /// What to wait for.
    pub fn operation(&self) -> RequestId {
        self.id
    }

    /// Whether [`complete`](Self::complete) has been called.
    pub fn is_complete(&self) -> bool {
        self.events.load(Ordering::Acquire) & COMPLETED != 0
    }

    /// Completes the operation. `None` if it is complete already.
    pub fn complete(&self, runtime: &Runtime) -> Option<Cleanup> {
        self.record(COMPLETED).inspect(|_| runtime.lock().finish_generalized(self.id))
    }

    /// Notes that the operation has been [released](Runtime::release). It may still be completed.
    pub fn abandon(&self) -> Cleanup {
        self.record(ABANDONED).unwrap_or(Cleanup::Later)
    }

    /// `None` if `event` has happened before.
    fn record(&self, event: u8) -> Option<Cleanup> {
        let before = self.events.fetch_or(event, Ordering::AcqRel);
        (before & event == 0).then_some(if before == 0 { Cleanup::Later } else { Cleanup::Now })
    }
}
