//! `MPI_Status`.

use std::ffi::c_int;

use mpi_lite::raw;

use crate::abi;
use crate::argument::{Array, Out};
use crate::failure::{Failure, Result, failure};

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    pub cancelled: c_int,
    /// The length of the message.
    pub bytes: usize,
    unused: u64,
}

impl Status {
    /// What a null or inactive request gives.
    pub const EMPTY: Self = Self {
        source: abi::ANY_SOURCE,
        tag: abi::ANY_TAG,
        error: abi::SUCCESS,
        cancelled: 0,
        bytes: 0,
        unused: 0,
    };

    /// Sets all but the error code, which only the calls on many requests set.
    #[inline(always)]
    pub fn fill(&mut self, found: raw::Status) {
        (self.source, self.tag) = (found.source, found.tag);
        (self.bytes, self.cancelled) = (found.bytes, found.cancelled.into());
    }
}

impl Out<Status> {
    #[inline(always)]
    pub fn store(self, found: raw::Status) {
        if let Some(status) = self.optional() {
            status.fill(found);
        }
    }

    /// Stores the status of a receive, and gives its error.
    #[inline(always)]
    pub fn report(self, outcome: raw::Outcome) -> Result {
        self.store(outcome.status);
        outcome.error.map_or(Ok(()), |error| Err(error.into()))
    }

    /// The status itself, in a call where it may not be `MPI_STATUS_IGNORE`.
    pub fn required<'call>(self) -> Result<&'call mut Status> {
        self.optional().ok_or_else(ignored)
    }
}

impl Array<Status> {
    /// The one status of a call that only reads it, and so may be given constant memory.
    pub fn required<'call>(self) -> Result<&'call Status> {
        self.slice(1).map(|one| &one[0]).map_err(|_| ignored())
    }
}

fn ignored() -> Failure {
    failure!(ERR_ARG, "the status is null or MPI_STATUS_IGNORE")
}
