//! Operations of several steps, such as non-blocking collectives. Any thread that makes progress advances them.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{self, Poll, Waker};

use super::locked::Locked;
use super::state::Runtime;
use super::task_table::{Handle, Task};
use crate::engine::{Context, Outcome, RequestId, Stage};

/// A task's way to wait for requests.
#[derive(Clone)]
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
        self.when_done(id, |locked| locked.take(id).expect("the request is done")).await
    }

    /// Suspends the task until the operation is complete, and leaves its outcome.
    pub(crate) async fn until_done(&self, id: RequestId) {
        self.when_done(id, |_| ()).await;
    }

    fn when_done<R>(&self, id: RequestId, then: impl Fn(&mut Locked) -> R) -> impl Future<Output = R> {
        poll_fn(move |task| {
            self.handle.awaited.store(id.number(), SeqCst);
            let mut locked = self.runtime.lock_within_call();
            let is_done = locked.engine().requests().poll(id, Some(task.waker()));
            if is_done { Poll::Ready(then(&mut locked)) } else { Poll::Pending }
        })
    }
}

impl Runtime {
    /// Starts a task on behalf of the communicator with `context`, and runs it until it first waits.
    /// It runs without the lock, so it may call a function of the program's if it says that it `has_callback`.
    ///
    /// # Safety
    /// Whichever thread makes progress runs the future and drops it, so it holds nothing that is
    /// tied to a thread. All that it borrows outlives the request.
    pub unsafe fn spawn<'a, F: Future<Output = Outcome> + 'a>(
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
    /// Runs the tasks and wakes the futures that can go on, and says whether there were any.
    #[inline(always)]
    pub(super) fn run_tasks(&mut self, with_callbacks: bool) -> bool {
        (!self.state.tasks.is_empty() && self.run_ready_tasks(with_callbacks)) | self.wake_ready_futures()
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
                Poll::Ready(outcome) => {
                    // Dropped outside the lock, which the task's destructors may take.
                    drop(task);
                    Ok(outcome)
                }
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
