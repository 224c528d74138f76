//! Waiting and testing for any, some or all of a list of operations.

use mpi_lite_transport::{Links, Transport};

use super::{Call, RequestId, Runtime};
use crate::engine::Engine;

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
        self.look(patience, |engine| complete(engine, requests.clone()).next())
    }

    /// The positions of all complete operations. To wait, there must be an operation.
    pub fn find_some(
        &self,
        patience: Patience,
        requests: impl Iterator<Item = Option<RequestId>> + Clone,
    ) -> Vec<usize> {
        // One turn comes first, so that a peer whose message has arrived is not passed over for a busier one.
        self.advance();
        let found = self.look(patience, |engine| {
            Some(Vec::from_iter(complete(engine, requests.clone()))).filter(|found| !found.is_empty())
        });
        found.unwrap_or_default()
    }

    /// Makes some progress, and says whether all of the operations are complete.
    pub fn test_all(&self, requests: impl Iterator<Item = Option<RequestId>> + Clone) -> bool {
        self.test(|engine| requests.clone().flatten().all(|id| engine.is_done(id)).then_some(())).is_some()
    }

    /// Lets an operation go on, with no one to take its outcome or to wait for it to leave.
    pub fn release(&self, id: RequestId) {
        let mut engine = self.lock();
        engine.detach(id);
        engine.transport.flush();
    }

    fn look<R>(&self, patience: Patience, found: impl FnMut(&mut Engine<Links>) -> Option<R>) -> Option<R> {
        match patience {
            Patience::Wait(name) => Some(self.wait_until(Call::named(name), found)),
            Patience::Test => self.test(found),
        }
    }
}

fn complete(
    engine: &Engine<Links>,
    requests: impl Iterator<Item = Option<RequestId>>,
) -> impl Iterator<Item = usize> {
    requests.enumerate().filter(|(_, id)| id.is_some_and(|id| engine.is_done(id))).map(|(at, _)| at)
}
