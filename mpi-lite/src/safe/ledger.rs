//! The operations that a scope has started and not yet completed.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::Status;
use crate::Result;
use crate::raw::{RequestId, Runtime};

/// A halo exchange with six neighbours needs no allocation.
const INLINE_OPERATIONS: usize = 16;

/// The operations that a scope must wait for, whatever becomes of their requests.
#[derive(Default)]
pub(super) struct Ledger(RefCell<Lines>);

#[derive(Default)]
struct Lines {
    /// Each operation, with the size of its values.
    operations: SmallVec<[Option<(RequestId, usize)>; INLINE_OPERATIONS]>,
    vacant: SmallVec<[usize; INLINE_OPERATIONS]>,
}

/// An operation's line in a ledger.
pub(super) struct Entry<'a>(&'a Ledger, usize);

impl Entry<'_> {
    /// Says that the operation's outcome has been taken.
    #[inline]
    pub fn strike(self) {
        let mut lines = self.0.0.borrow_mut();
        lines.operations[self.1] = None;
        lines.vacant.push(self.1);
    }
}

impl Ledger {
    /// `None` for a send that is complete already.
    #[inline]
    pub fn enter(&self, id: RequestId, item_size: usize) -> Option<Entry<'_>> {
        if id == RequestId::SENT {
            return None;
        }
        let mut lines = self.0.borrow_mut();
        let (line, operation) = (lines.vacant.pop().unwrap_or(lines.operations.len()), Some((id, item_size)));
        match lines.operations.get_mut(line) {
            Some(vacant) => *vacant = operation,
            None => lines.operations.push(operation),
        }
        Some(Entry(self, line))
    }

    /// Waits for every operation, and gives the first error.
    #[inline]
    pub fn settle(&self, runtime: &Runtime, withdraw: bool) -> Result<()> {
        const NAME: &str = "MPI_Waitall";
        let lines = self.0.borrow();
        let operations = lines.operations.iter().flatten();
        if withdraw {
            operations.clone().for_each(|&(id, _)| runtime.lock().cancel(id));
        }
        if operations.clone().next().is_none() {
            // A wait ends the burst, even if every send was complete at once.
            runtime.wait(NAME, RequestId::SENT);
        }
        let mut result = Ok(());
        for &(id, item_size) in operations {
            let status = runtime.wait(NAME, id).into_result();
            result = result.and(status.and_then(|status| Status::counting(status, item_size)).map(drop));
        }
        result
    }
}
