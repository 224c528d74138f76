//! The tasks of a rank, and which of them can go on.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::Wake;

use crossbeam_queue::SegQueue;

use crate::engine::{Outcome, RequestId};

/// A task's waker, and where the task stands.
pub(super) struct Handle {
    pub id: RequestId,
    pub is_woken: AtomicBool,
    /// The number of the request at which the task last stopped.
    pub awaited: AtomicU32,
    pub ready: Arc<SegQueue<RequestId>>,
}

impl Wake for Handle {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.ready.push(self.id);
    }
}

pub(super) struct Task {
    pub future: Pin<Box<dyn Future<Output = Outcome>>>,
    pub handle: Arc<Handle>,
    /// It calls a function of the program's.
    pub has_callback: bool,
}

// SAFETY: promised by the caller of `spawn`.
unsafe impl Send for Task {}

#[derive(Default)]
pub(super) struct Tasks {
    /// By their own request. A task that is running is not here.
    pub suspended: BTreeMap<RequestId, Task>,
    pub running: usize,
    pub ready: Arc<SegQueue<RequestId>>,
    /// Ready tasks that the progress thread has left for the program's next call.
    deferred: Vec<RequestId>,
}

impl Tasks {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.suspended.is_empty()
    }

    pub fn has_ready(&self) -> bool {
        !self.is_empty() && (!self.ready.is_empty() || !self.deferred.is_empty())
    }

    /// Whether every task waits for a request.
    pub fn are_blocked(&self) -> bool {
        self.running == 0 && !self.has_ready()
    }

    /// The request at which the task with the request `id` stands.
    pub fn awaited(&self, id: RequestId) -> Option<RequestId> {
        RequestId::from_number(self.suspended.get(&id)?.handle.awaited.load(SeqCst))
    }

    pub fn next_ready(&mut self, with_callbacks: bool) -> Option<Task> {
        loop {
            let id = self.deferred.pop_if(|_| with_callbacks).or_else(|| self.ready.pop())?;
            match self.suspended.get(&id) {
                Some(task) if task.has_callback && !with_callbacks => self.deferred.push(id),
                Some(_) => return self.suspended.remove(&id),
                // It is running, and will be found woken when it stops.
                None => {}
            }
        }
    }
}
