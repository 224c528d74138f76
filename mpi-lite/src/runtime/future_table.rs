//! The wakers of the program's pending futures.
//!
//! Requests complete under the rank's lock, and an executor's waker may poll or drop a future, which takes that lock.
//! So a request only reports its id, and the program's waker is woken and dropped outside the lock.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crossbeam_queue::SegQueue;

use crate::engine::{RequestId, Traffic};

#[derive(Default)]
pub(super) struct Futures {
    pub wakers: BTreeMap<RequestId, Waker>,
    /// An id may be stale, which costs a needless poll at worst.
    complete: Arc<SegQueue<RequestId>>,
    /// The counts when a future last made progress itself.
    pub polled_at: Traffic,
}

impl Futures {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.wakers.is_empty()
    }

    pub fn has_ready(&self) -> bool {
        !self.is_empty() && !self.complete.is_empty()
    }

    /// Keeps `waker`, and gives the one that the request is to wake.
    pub fn add(&mut self, id: RequestId, waker: Waker) -> Waker {
        while self.is_empty() && self.complete.pop().is_some() {}
        self.wakers.insert(id, waker);
        Waker::from(Arc::new(Report { id, complete: Arc::clone(&self.complete) }))
    }

    /// Takes out the wakers whose requests are complete.
    pub fn take_ready(&mut self) -> Vec<Waker> {
        iter::from_fn(|| self.complete.pop()).filter_map(|id| self.wakers.remove(&id)).collect()
    }
}

struct Report {
    id: RequestId,
    complete: Arc<SegQueue<RequestId>>,
}

impl Wake for Report {
    fn wake(self: Arc<Self>) {
        self.complete.push(self.id);
    }
}
