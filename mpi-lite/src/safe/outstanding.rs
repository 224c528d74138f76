//! The operations that a scope has started and not yet completed.

use std::cell::RefCell;
use std::mem;
use std::panic::Location;

use smallvec::SmallVec;

use super::job::abort_on_panic;
use super::{Plain, Status};
use crate::Result;
use crate::raw::{self, RequestId, Runtime};

/// A halo exchange with six neighbours needs no allocation.
const INLINE_OPERATIONS: usize = 16;

/// The operations that a scope must wait for, whatever becomes of their requests.
pub(super) struct Outstanding<'a> {
    runtime: &'a Runtime,
    slots: RefCell<Slots>,
}

// SAFETY: the slots are used only under the rank's lock, which costs less than a mutex of their own.
unsafe impl Sync for Outstanding<'_> {}

#[derive(Default)]
struct Slots {
    operations: SmallVec<[Option<Operation>; INLINE_OPERATIONS]>,
    vacant: SmallVec<[usize; INLINE_OPERATIONS]>,
    /// The runtime may have wakers for them, which a request that is forgotten does not remove.
    are_awaited: bool,
}

#[derive(Clone, Copy)]
struct Operation {
    id: RequestId,
    /// Checks the message against the type of the buffer.
    check: fn(raw::Status) -> Result<Status>,
    caller: &'static Location<'static>,
}

/// An operation's slot in the table.
pub(super) struct Entry<'a>(&'a Outstanding<'a>, usize);

impl Entry<'_> {
    /// Removes the operation, whose outcome has been taken.
    #[inline]
    pub fn remove(&self) {
        self.0.edit(|slots| {
            slots.operations[self.1] = None;
            slots.vacant.push(self.1);
        });
    }

    /// Notes that the runtime has a waker for the operation.
    pub fn note_waker(&self) {
        self.0.edit(|slots| slots.are_awaited = true);
    }
}

impl<'a> Outstanding<'a> {
    #[inline]
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, slots: RefCell::default() }
    }

    #[inline(always)]
    fn edit<R>(&self, change: impl FnOnce(&mut Slots) -> R) -> R {
        let _locked = self.runtime.lock_within_call();
        change(&mut self.slots.borrow_mut())
    }

    /// Adds an operation that receives `T`s, or nothing. `None` for a send that is complete already.
    #[inline]
    #[track_caller]
    pub fn add<T: Plain>(&self, id: RequestId) -> Option<Entry<'_>> {
        if id == RequestId::SENT {
            return None;
        }
        let operation = Some(Operation { id, check: Status::of::<T>, caller: Location::caller() });
        self.edit(|slots| {
            let index = slots.vacant.pop().unwrap_or(slots.operations.len());
            match slots.operations.get_mut(index) {
                Some(vacant) => *vacant = operation,
                None => slots.operations.push(operation),
            }
            Some(Entry(self, index))
        })
    }

    /// Waits for every operation, and gives the first error. With `cancel`, it first withdraws those that are not matched.
    #[inline]
    pub fn wait_all(&self, cancel: bool) -> Result<()> {
        const NAME: &str = "MPI_Waitall";
        let (slots, are_awaited) = self.edit(|slots| (mem::take(&mut slots.operations), slots.are_awaited));
        let (runtime, operations) = (self.runtime, slots.iter().flatten());
        if are_awaited {
            // Dropping a waker runs the program's code, which must not unwind while the buffers are in use.
            abort_on_panic(runtime, || {
                operations.clone().for_each(|operation| runtime.forget_waker(operation.id))
            });
        }
        if cancel {
            operations.clone().for_each(|operation| runtime.lock().cancel(operation.id));
        }
        if operations.clone().next().is_none() {
            // A wait ends the burst, even if every send was complete at once.
            runtime.wait(NAME, RequestId::SENT);
        }
        let mut result = Ok(());
        for &Operation { id, check, caller } in operations {
            let status = runtime.wait(NAME, id).into_result().and_then(check);
            result = result.and(status.map(drop).map_err(|error| error.at(caller)));
        }
        result
    }
}
