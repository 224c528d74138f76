//! Waiting and testing for any, some or all of a list of operations.

use std::task::Waker;

use mpi_lite_transport::Router;

use crate::deadlock::Call;
use crate::engine::{Engine, RequestId};
use crate::runtime::{Condition, Runtime};

/// Whether a call waits for what it asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// It waits. The name, such as `MPI_Waitany`, is for deadlock reports.
    Wait(&'static str),
    /// It makes some progress and returns.
    Test,
}

/// The `requests` of these calls may have gaps, as `None`. Outcomes are left to be taken.
impl Runtime {
    /// The position of a complete operation. To wait, there must be an operation.
    pub fn find_any(
        &self,
        patience: Patience,
        requests: impl Iterator<Item = Option<RequestId>> + Clone,
    ) -> Option<usize> {
        self.wait_or_test(patience, |engine, waker| complete(engine, requests.clone(), waker).next())
    }

    /// The positions of all complete operations. To wait, there must be an operation.
    pub fn find_some(
        &self,
        patience: Patience,
        requests: impl Iterator<Item = Option<RequestId>> + Clone,
    ) -> Vec<usize> {
        // So that a peer whose message has arrived is not passed over for a busier one.
        self.catch_up();
        let found = self.wait_or_test(patience, |engine, waker| {
            Some(Vec::from_iter(complete(engine, requests.clone(), waker))).filter(|found| !found.is_empty())
        });
        found.unwrap_or_default()
    }

    /// Makes some progress, and says whether all of the operations are complete.
    pub fn test_all(&self, requests: impl Iterator<Item = Option<RequestId>> + Clone) -> bool {
        self.test(|engine, _| {
            requests.clone().flatten().all(|id| engine.requests().poll(id, None)).then_some(())
        })
        .is_some()
    }

    /// Lets an operation go on, with no one to take its outcome or to wait for it to leave.
    pub fn release(&self, id: RequestId) {
        self.lock().detach(id);
    }

    fn wait_or_test<R>(&self, patience: Patience, found: impl Condition<R>) -> Option<R> {
        match patience {
            Patience::Wait(name) => Some(self.wait_until(Call::named(name), found)),
            Patience::Test => self.test(found),
        }
    }
}

/// The positions of the complete operations. The others will wake `waker`.
fn complete(
    engine: &mut Engine<Router>,
    requests: impl Iterator<Item = Option<RequestId>>,
    waker: Option<&Waker>,
) -> impl Iterator<Item = usize> {
    requests.enumerate().filter_map(move |(at, id)| engine.requests().poll(id?, waker).then_some(at))
}
