//! The rank's lock, and what a thread arranges before it lets go of it.

use std::sync::atomic::Ordering;
use std::task::Wake;
use std::time::Duration;
use std::{mem, thread};

use mpi_lite_transport::cold_path;
use mpi_lite_transport::{self as transport, Router};

use super::lock::Guard;
use super::state::{Runtime, State};
use crate::engine::{Context, Engine, Outcome, RequestId, Stage, Status};

/// A rank's requests, for this thread alone.
pub struct Locked<'a> {
    pub(super) state: Guard<'a, State>,
    pub(super) runtime: &'a Runtime,
    /// Pending work will go on after this thread lets go of the lock.
    pub(super) is_arranged: bool,
    was_panicking: bool,
}

impl Runtime {
    /// Hold the result briefly, and call nothing else of the runtime meanwhile.
    #[inline(always)]
    pub fn lock(&self) -> Locked<'_> {
        Locked {
            state: self.state.lock(),
            runtime: self,
            is_arranged: false,
            was_panicking: thread::panicking(),
        }
    }

    /// [`lock`](Self::lock), for a step that a wait follows before the program gets control back.
    #[inline(always)]
    pub(crate) fn lock_within_call(&self) -> Locked<'_> {
        let mut locked = self.lock();
        locked.is_arranged = true;
        locked
    }

    /// Runs a step of the fast path, if this thread has the lock's bias.
    #[inline(always)]
    pub(super) fn fast<R>(&self, step: impl FnOnce(&mut State) -> Option<R>) -> Option<R> {
        /// Unwinding would free the buffers of posted receives, and a guard that closes the transports would cost every
        /// message. Only a fault in this library or in an `Access` can panic here.
        struct AbortOnUnwind;
        impl Drop for AbortOnUnwind {
            fn drop(&mut self) {
                std::process::abort();
            }
        }
        let guard = AbortOnUnwind;
        let result = self.state.if_biased(step);
        mem::forget(guard);
        result
    }

    /// Whether the rank has finalized or aborted. No transport touches memory after that, though
    /// another thread may still be in the middle of a task's step.
    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }

    /// Lets the networks keep `memory` registered. Retained ranges may overlap or repeat.
    ///
    /// # Safety
    /// The memory stays mapped until it is [released](Self::release_memory) or the rank [is over](Self::is_over).
    pub unsafe fn retain_memory(&self, memory: *mut [u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.lock().engine().fabric.retain(memory) }
    }

    /// Undoes one [`retain_memory`](Self::retain_memory) of just this range.
    pub fn release_memory(&self, memory: *mut [u8]) {
        self.lock().engine().fabric.release(memory);
    }

    /// Ends the whole job. The caller does not hold the lock.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        // A rank that is a thread unwinds from here.
        let _close = CloseOnUnwind(self, message);
        self.bootstrap.abort(status, message)
    }
}

/// Unwinding frees the buffers of transfers that are in flight, so those must stop first.
struct CloseOnUnwind<'a>(&'a Runtime, &'a str);

impl Drop for CloseOnUnwind<'_> {
    #[cold]
    fn drop(&mut self) {
        self.0.lock().close(self.1);
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(crate) fn engine(&mut self) -> &mut Engine<Router> {
        &mut self.state.engine
    }

    /// Whether `id` names an operation whose outcome its starter may still take.
    #[inline(always)]
    pub fn is_active(&mut self, id: RequestId) -> bool {
        self.engine().requests().is_active(id)
    }

    /// Whether the operation is complete.
    #[inline(always)]
    pub fn is_done(&mut self, id: RequestId) -> bool {
        self.engine().requests().poll(id, None)
    }

    /// The outcome of a complete operation, which stays.
    pub fn outcome(&mut self, id: RequestId) -> Option<Outcome> {
        self.is_done(id).then(|| self.engine().requests()[id].outcome.clone())
    }

    /// The outcome of a complete operation, whose id then names nothing.
    #[inline]
    pub fn take(&mut self, id: RequestId) -> Option<Outcome> {
        self.engine().requests().take(id)
    }

    /// [`take`](Self::take), for an operation that has succeeded.
    #[inline(always)]
    pub fn take_success(&mut self, id: RequestId) -> Option<&Status> {
        self.engine().requests().take_success(id)
    }

    /// Withdraws a send or a receive unless it has been matched. It must still be completed.
    pub fn cancel(&mut self, id: RequestId) {
        self.engine().cancel(id);
    }

    /// Lets an operation go on, with no one to take its outcome or to wait for it to leave.
    pub fn detach(&mut self, id: RequestId) {
        self.engine().requests().detach(id);
        self.engine().fabric.flush();
    }

    /// Starts an operation that ends with [`finish_generalized`](Self::finish_generalized).
    pub(crate) fn start_generalized(&mut self) -> RequestId {
        self.engine().start_owned(Stage::Generalized, Context::SELF)
    }

    /// Completes a generalized request. Any other is left as it is.
    pub(crate) fn finish_generalized(&mut self, id: RequestId) {
        if self.engine().requests().stage(id) == Stage::Generalized {
            self.engine().requests().finish(id, Status::EMPTY.into());
        }
    }

    /// Drops the transports, and wakes every thread to find that out.
    #[cold]
    pub(super) fn close(&mut self, reason: &str) {
        if !self.runtime.is_over() {
            self.state.watchdog.end_watch();
            self.engine().fabric.close(transport::Error::Closed(reason.to_owned()));
            self.runtime.over.store(true, Ordering::Release);
            self.state.waiters.sleepers.iter().for_each(Wake::wake_by_ref);
            self.state.watchdog.set(Some(Duration::ZERO));
        }
    }

    /// [`Runtime::abort`], for a caller that holds the lock.
    #[cold]
    pub(super) fn abort(&mut self, status: i32, message: &str) -> ! {
        self.state.unlocked(false, || self.runtime.abort(status, message))
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if thread::panicking() && !self.was_panicking {
            cold_path();
            self.close("an earlier call panicked");
        }
        let State { engine, tasks, futures, waiters, watchdog, .. } = &*self.state;
        let has_work = engine.fabric.has_networks()
            || engine.has_transfers()
            || !tasks.is_empty()
            || !futures.is_empty();
        if !self.is_arranged
            && (has_work || waiters.count > 0 || engine.expects_frames() && !watchdog.is_wakeable)
        {
            self.hand_over();
        }
    }
}
