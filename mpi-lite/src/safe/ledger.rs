//! The operations that a scope has started and not yet completed.

use std::cell::RefCell;
use std::mem;
use std::panic::Location;

use smallvec::SmallVec;

use super::{Plain, Status};
use crate::Result;
use crate::raw::{self, RequestId, Runtime};

/// A halo exchange with six neighbours needs no allocation.
const INLINE_OPERATIONS: usize = 16;

/// The operations that a scope must wait for, whatever becomes of their requests.
pub(super) struct Ledger<'a> {
    runtime: &'a Runtime,
    lines: RefCell<Lines>,
}

// SAFETY: the lines are used only under the rank's lock, which costs less than a mutex of their own.
unsafe impl Sync for Ledger<'_> {}

#[derive(Default)]
struct Lines {
    operations: SmallVec<[Option<Line>; INLINE_OPERATIONS]>,
    vacant: SmallVec<[usize; INLINE_OPERATIONS]>,
}

#[derive(Clone, Copy)]
struct Line {
    id: RequestId,
    /// Checks the message against the type of the buffer.
    check: fn(raw::Status) -> Result<Status>,
    caller: &'static Location<'static>,
}

/// An operation's line in a ledger.
pub(super) struct Entry<'a>(&'a Ledger<'a>, usize);

impl Entry<'_> {
    /// Says that the operation's outcome has been taken.
    #[inline]
    pub fn strike(&self) {
        self.0.edit(|lines| {
            lines.operations[self.1] = None;
            lines.vacant.push(self.1);
        });
    }
}

impl<'a> Ledger<'a> {
    #[inline]
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, lines: RefCell::default() }
    }

    #[inline(always)]
    fn edit<R>(&self, change: impl FnOnce(&mut Lines) -> R) -> R {
        let _locked = self.runtime.lock_within_call();
        change(&mut self.lines.borrow_mut())
    }

    /// Adds an operation that receives `T`s, or nothing. `None` for a send that is complete already.
    #[inline]
    #[track_caller]
    pub fn enter<T: Plain>(&self, id: RequestId) -> Option<Entry<'_>> {
        if id == RequestId::SENT {
            return None;
        }
        let operation = Some(Line { id, check: Status::of::<T>, caller: Location::caller() });
        self.edit(|lines| {
            let line = lines.vacant.pop().unwrap_or(lines.operations.len());
            match lines.operations.get_mut(line) {
                Some(vacant) => *vacant = operation,
                None => lines.operations.push(operation),
            }
            Some(Entry(self, line))
        })
    }

    /// Waits for every operation, and gives the first error.
    #[inline]
    pub fn settle(&self, withdraw: bool) -> Result<()> {
        const NAME: &str = "MPI_Waitall";
        let (runtime, lines) = (self.runtime, self.edit(|lines| mem::take(&mut lines.operations)));
        let operations = lines.iter().flatten();
        if withdraw {
            operations.clone().for_each(|line| runtime.lock().cancel(line.id));
        }
        if operations.clone().next().is_none() {
            // A wait ends the burst, even if every send was complete at once.
            runtime.wait(NAME, RequestId::SENT);
        }
        let mut result = Ok(());
        for &Line { id, check, caller } in operations {
            let status = runtime.wait(NAME, id).into_result().and_then(check);
            result = result.and(status.map(drop).map_err(|error| error.at(caller)));
        }
        result
    }
}
