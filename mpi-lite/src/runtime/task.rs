//! Operations of several steps, such as non-blocking collectives, which any wait or test advances.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{self, Poll, Waker};

use foldhash::HashMap;

use super::{Locked, Runtime};
use crate::engine::{Context, Outcome, RequestId};

pub(super) struct Task {
    future: Pin<Box<dyn Future<Output = Outcome>>>,
    /// The number of the request at which the future last stopped.
    awaited: Arc<AtomicU32>,
}

impl Task {
    pub(super) fn awaited(&self) -> Option<RequestId> {
        RequestId::from_number(self.awaited.load(Ordering::Relaxed))
    }
}

// SAFETY: promised by the caller of `spawn`.
unsafe impl Send for Task {}

/// The tasks that are not running, by their own request.
pub(super) type Tasks = HashMap<RequestId, Task>;

/// A task's way to wait. It may await nothing else, and one request at a time.
pub struct Waiter {
    runtime: Arc<Runtime>,
    awaited: Arc<AtomicU32>,
}

impl Waiter {
    /// The rank that the task runs in.
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// Suspends the task until the operation is complete, and takes its outcome.
    pub async fn wait(&self, id: RequestId) -> Outcome {
        poll_fn(|_| {
            self.awaited.store(id.number(), Ordering::Relaxed);
            self.runtime.lock().take(id).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Runtime {
    /// Starts a task on behalf of the communicator with `context`, and runs it until it first waits.
    /// It runs without the lock, so it may call the program's functions.
    ///
    /// # Safety
    /// Whichever thread makes progress runs the future and drops it, so it holds nothing that is
    /// tied to a thread. All that it borrows outlives the request.
    pub unsafe fn spawn<'a, F: Future<Output = Outcome> + 'a>(
        self: &Arc<Self>,
        context: Context,
        body: impl FnOnce(Waiter) -> F,
    ) -> RequestId {
        let awaited = Arc::new(AtomicU32::new(0));
        let future: Pin<Box<dyn Future<Output = Outcome> + 'a>> =
            Box::pin(body(Waiter { runtime: Arc::clone(self), awaited: Arc::clone(&awaited) }));
        // SAFETY: only the lifetime changes, for which the caller vouches.
        let future = unsafe {
            std::mem::transmute::<
                Pin<Box<dyn Future<Output = Outcome> + 'a>>,
                Pin<Box<dyn Future<Output = Outcome>>>,
            >(future)
        };
        let id = self.lock().start_external(context);
        self.step(id, Task { future, awaited });
        id
    }

    fn step(&self, id: RequestId, mut task: Task) {
        match task.future.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => {
                drop(task);
                self.lock().finish_external(id, outcome);
            }
            Poll::Pending => {
                let awaited = task.awaited();
                let mut locked = self.lock();
                locked.state.tasks.insert(id, task);
                locked.watch(awaited.expect("a task awaits only its waiter"), id);
            }
        }
    }
}

impl Locked<'_> {
    /// Runs `first`, and then every other task that can go on.
    #[inline(never)]
    pub(super) fn run_tasks(&mut self, first: RequestId) {
        let (runtime, mut next) = (self.runtime, Some(first));
        while let Some(id) = next {
            let task = self.state.tasks.remove(&id).expect("a task that is ready is not running");
            self.share_news();
            self.state.unlocked(|| runtime.step(id, task));
            next = self.next_ready();
        }
        mpi_lite_transport::Transport::flush(&mut self.transport);
    }
}
