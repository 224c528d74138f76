//! Operations of several steps, such as non-blocking collectives. Any thread that makes progress advances them.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::{self, Poll, Wake, Waker};

use crossbeam_queue::SegQueue;

use super::locked::Locked;
use super::state::Runtime;
use crate::engine::{Context, Outcome, RequestId, Stage};

/// A task's waker, and where the task stands.
struct Handle {
    id: RequestId,
    is_woken: AtomicBool,
    /// The number of the request at which the task last stopped.
    awaited: AtomicU32,
    ready: Arc<SegQueue<RequestId>>,
}

impl Wake for Handle {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.ready.push(self.id);
    }
}

struct Task {
    future: Pin<Box<dyn Future<Output = Outcome>>>,
    handle: Arc<Handle>,
    /// It calls a function of the program's.
    has_callback: bool,
}

// SAFETY: promised by the caller of `spawn`.
unsafe impl Send for Task {}

#[derive(Default)]
pub(super) struct Tasks {
    /// By their own request. A task that is running is not here.
    suspended: BTreeMap<RequestId, Task>,
    running: usize,
    ready: Arc<SegQueue<RequestId>>,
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

    fn next_ready(&mut self, with_callbacks: bool) -> Option<Task> {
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

/// A task's way to wait for requests.
pub struct Waiter {
    runtime: Arc<Runtime>,
    handle: Arc<Handle>,
}

impl Waiter {
    /// The rank that the task runs in.
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// Suspends the task until the operation is complete, and takes its outcome.
    pub async fn wait(&self, id: RequestId) -> Outcome {
        poll_fn(|task| {
            self.handle.awaited.store(id.number(), SeqCst);
            let mut locked = self.runtime.lock_within_call();
            locked.engine().requests().poll(id, Some(task.waker()));
            locked.take(id).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Runtime {
    /// Starts a task on behalf of the communicator with `context`, and runs it until it first waits.
    /// It runs without the lock, so it may call a function of the program's if it says that it `has_callback`.
    ///
    /// # Safety
    /// Whichever thread makes progress runs the future and drops it, so it holds nothing that is
    /// tied to a thread. All that it borrows outlives the request.
    pub(crate) unsafe fn spawn<'a, F: Future<Output = Outcome> + 'a>(
        self: &Arc<Self>,
        context: Context,
        has_callback: bool,
        body: impl FnOnce(Waiter) -> F,
    ) -> RequestId {
        let mut locked = self.lock();
        let (id, ready) =
            (locked.engine().start_owned(Stage::Task, context), Arc::clone(&locked.state.tasks.ready));
        let handle = Arc::new(Handle { id, is_woken: false.into(), awaited: 0.into(), ready });
        let future: Pin<Box<dyn Future<Output = Outcome> + 'a>> =
            Box::pin(body(Waiter { runtime: Arc::clone(self), handle: Arc::clone(&handle) }));
        // SAFETY: only the lifetime changes, for which the caller vouches.
        let future = unsafe {
            mem::transmute::<
                Pin<Box<dyn Future<Output = Outcome> + 'a>>,
                Pin<Box<dyn Future<Output = Outcome>>>,
            >(future)
        };
        locked.step(Task { future, handle, has_callback });
        id
    }
}

impl Locked<'_> {
    /// Runs the tasks that can go on, and says whether there were any.
    #[inline(always)]
    pub(super) fn run_tasks(&mut self, with_callbacks: bool) -> bool {
        !self.state.tasks.is_empty() && self.run_ready_tasks(with_callbacks)
    }

    #[inline(never)]
    fn run_ready_tasks(&mut self, with_callbacks: bool) -> bool {
        let mut any = false;
        while let Some(task) = self.state.tasks.next_ready(with_callbacks) {
            self.step(task);
            any = true;
        }
        any
    }

    fn step(&mut self, mut task: Task) {
        let (id, waker) = (task.handle.id, Waker::from(Arc::clone(&task.handle)));
        task.handle.is_woken.store(false, SeqCst);
        self.state.tasks.running += 1;
        let stopped = self.state.unlocked(false, || {
            match task.future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
                Poll::Ready(outcome) => Ok((drop(task), outcome).1),
                Poll::Pending => Err(task),
            }
        });
        self.state.tasks.running -= 1;
        match stopped {
            Ok(outcome) => self.engine().requests().finish(id, outcome),
            Err(task) => {
                if task.handle.is_woken.load(SeqCst) {
                    self.state.tasks.ready.push(id);
                }
                self.state.tasks.suspended.insert(id, task);
            }
        }
        self.engine().fabric.flush();
    }
}
