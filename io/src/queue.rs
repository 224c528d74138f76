//! Non-blocking calls that run one after another, in the order in which they were started.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use mpi_lite::raw::{Communicator, Outcome, RequestId, Status, Waiter};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Queue(Arc<Mutex<Tickets>>);

#[derive(Default)]
struct Tickets {
    issued: u64,
    finished: u64,
    waiting: BTreeMap<u64, Waker>,
}

impl Queue {
    /// Runs `body` as a task, after the earlier ones and never within this call.
    ///
    /// # Safety
    /// The body holds nothing that is tied to a thread.
    pub unsafe fn start(
        &self,
        comm: &Communicator,
        body: impl AsyncFnOnce(Waiter) -> Outcome + 'static,
    ) -> RequestId {
        let tickets = Arc::clone(&self.0);
        let mine = {
            let mut tickets = tickets.lock();
            tickets.issued += 1;
            tickets.issued - 1
        };
        let task = async move |waiter| {
            wait_for_turn(&tickets, mine).await;
            let outcome = body(waiter).await;
            let mut tickets = tickets.lock();
            tickets.finished += 1;
            tickets.waiting.remove(&(mine + 1)).into_iter().for_each(Waker::wake);
            outcome
        };
        // SAFETY: the caller's promise, and the task borrows nothing.
        unsafe { comm.runtime().spawn(comm.context(), false, task) }
    }

    /// Waits until all tasks have finished. `name` is that of the waiting call.
    pub fn drain(&self, comm: &Communicator, name: &'static str) {
        let is_busy = |tickets: &Tickets| tickets.finished != tickets.issued;
        if is_busy(&self.0.lock()) {
            // SAFETY: the body holds nothing.
            comm.runtime().wait(name, unsafe { self.start(comm, async |_| Status::EMPTY.into()) });
        }
    }
}

async fn wait_for_turn(tickets: &Mutex<Tickets>, mine: u64) {
    let mut is_starting = true;
    poll_fn(|task| {
        let (mut tickets, is_starting) = (tickets.lock(), mem::take(&mut is_starting));
        if tickets.finished != mine {
            tickets.waiting.insert(mine, task.waker().clone());
        } else if is_starting {
            // The disk is left to the progress thread, or to the program's next wait.
            task.waker().wake_by_ref();
        } else {
            return Poll::Ready(());
        }
        Poll::Pending
    })
    .await;
}
