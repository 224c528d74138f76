//! Buffered sends, which complete at once because the library keeps a copy.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::{Buffer, Communicator, PROC_NULL, RequestId, Runtime, SendMode};
use crate::{Error, ErrorClass, Result};

/// A message's bytes, set aside so that their memory may be reused.
pub(super) struct Snapshot(Vec<u8>);

impl Snapshot {
    pub fn of(data: &Buffer) -> Result<Self> {
        let (mut copy, len) = (Vec::new(), data.len());
        copy.try_reserve_exact(len)
            .map_err(|_| Error::new(ErrorClass::NoMemory, format!("no memory for a copy of {len} bytes")))?;
        match data.as_bytes() {
            Some(bytes) => copy.extend_from_slice(bytes),
            None => {
                copy.resize(len, 0);
                data.read(0, &mut copy);
            }
        }
        Ok(Self(copy))
    }

    /// # Safety
    /// The result is only sent, and the snapshot outlives that send. Moving it is allowed.
    pub unsafe fn buffer(&self) -> Buffer {
        // SAFETY: the bytes are on the heap, and nothing changes them.
        unsafe { Buffer::new(self.0.as_ptr(), self.0.len()) }
    }
}

/// A budget of memory for copies of messages that have not left yet. Clones share it.
#[derive(Clone)]
pub struct SendBuffer(Arc<Mutex<Budget>>);

#[derive(Default)]
struct Budget {
    capacity: usize,
    used: usize,
    next_number: u64,
    /// The messages that have not left yet, by number, each with its send once that has started.
    held: BTreeMap<u64, Option<RequestId>>,
    /// Each request completes once all messages below its number have left.
    flushes: VecDeque<(u64, RequestId)>,
}

impl Budget {
    fn space(&self) -> usize {
        self.capacity - self.used
    }

    /// Whether some message is complete or in the middle of its transfer, and so does not wait for a receive.
    fn has_leaving_message(&self, runtime: &Runtime) -> bool {
        let mut locked = runtime.lock_within_call();
        let requests = locked.engine().requests();
        self.held.values().flatten().any(|&send| requests.poll(send, None) || requests[send].is_moving())
    }
}

impl SendBuffer {
    /// What a message takes beyond its length: the least `MPI_BSEND_OVERHEAD` among the headers of MPICH's ABI.
    pub const OVERHEAD: usize = 95;

    /// With space for `capacity` bytes. `usize::MAX` leaves memory as the only limit.
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Budget { capacity, ..Budget::default() })))
    }

    /// Copies a message and starts to send it, or fails if there is no space for it.
    pub fn send(&self, comm: &Communicator, data: &Buffer, to: i32, tag: i32) -> Result<()> {
        comm.check_send(to, tag)?;
        if to == PROC_NULL {
            return Ok(());
        }
        let (copy, cost) = (Snapshot::of(data)?, data.len() + Self::OVERHEAD);
        let number = self.reserve(comm.runtime(), cost)?;
        // SAFETY: the task below owns the copy until the send is complete.
        let send = comm.start_send(unsafe { copy.buffer() }, to, tag, SendMode::Standard)?;
        self.0.lock().held.insert(number, Some(send));
        let buffer = self.clone();
        // SAFETY: the task borrows nothing, and all that it holds is `Send`.
        let task = unsafe {
            comm.runtime().spawn(comm.context(), false, |waiter| async move {
                waiter.until_done(send).await;
                drop(copy);
                buffer.release(waiter.runtime(), number, cost);
                // Taken last, since the id must not name another request while the budget has it.
                waiter.wait(send).await
            })
        };
        comm.runtime().release(task);
        Ok(())
    }

    /// Starts a request that completes when all messages that were sent so far have left.
    pub fn start_flush(&self, runtime: &Runtime) -> RequestId {
        let budget = &mut *self.0.lock();
        if budget.held.is_empty() {
            return RequestId::SENT;
        }
        let flush = runtime.lock().start_generalized();
        budget.flushes.push_back((budget.next_number, flush));
        flush
    }

    fn reserve(&self, runtime: &Runtime, cost: usize) -> Result<u64> {
        // Earlier messages may be able to leave, and a program that only sends makes no other call.
        if !self.0.lock().held.is_empty() {
            runtime.catch_up();
        }
        let mut budget = self.0.lock();
        // A program that knows of a message's receipt counts on its space, even if the send has yet to end here.
        while budget.space() < cost && budget.has_leaving_message(runtime) {
            MutexGuard::unlocked(&mut budget, || runtime.poll_once());
        }
        if budget.space() < cost {
            let (len, free, capacity) = (cost - Self::OVERHEAD, budget.space(), budget.capacity);
            let message = format!(
                "a message of {len} bytes needs {cost} in the attached buffer, but {free} of {capacity} are free"
            );
            return Err(Error::new(ErrorClass::Buffer, message));
        }
        let number = budget.next_number;
        budget.held.insert(number, None);
        budget.used += cost;
        budget.next_number += 1;
        Ok(number)
    }

    fn release(&self, runtime: &Runtime, number: u64, cost: usize) {
        let budget = &mut *self.0.lock();
        budget.used -= cost;
        budget.held.remove(&number);
        let oldest = budget.held.keys().next().copied().unwrap_or(u64::MAX);
        while let Some((_, flush)) = budget.flushes.pop_front_if(|(below, _)| *below <= oldest) {
            runtime.lock().finish_generalized(flush);
        }
    }
}
