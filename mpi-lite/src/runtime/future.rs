//! Requests as the program's futures. While one is pending, the progress thread sleeps on the transports for it.

use std::mem;
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use mpi_lite_transport::Peer;

use super::locked::Locked;
use super::state::Runtime;
use crate::engine::{Outcome, RequestId, StandIn};
use crate::error::Result;

/// How long a poll makes progress before it suspends: less than going to sleep and being woken would take.
const SPIN: Duration = Duration::from_micros(10);

impl Runtime {
    /// Takes the outcome of a complete operation. Otherwise its completion will wake `waker`.
    /// An error says that the job is over, and leaves the operation as it is.
    pub(crate) fn poll_request(&self, id: RequestId, waker: &Waker) -> Poll<Result<Outcome>> {
        // Declared first, so that it is dropped outside the lock.
        let _replaced;
        let mut locked = self.lock();
        _replaced = locked.state.futures.wakers.remove(&id);
        locked.engine().fabric.flush();
        if !locked.is_done(id) {
            locked.poll_briefly(id);
        }
        if let Some(outcome) = locked.take(id) {
            return Poll::Ready(Ok(outcome));
        }
        if self.is_over() {
            // Progress fails with the reason for the end.
            locked.engine().progress(None)?;
        }
        // A timer or a channel may wake the program, and only the progress thread is left to run its closures.
        self.allow_threads();
        self.allow_callbacks();
        if locked.state.futures.is_empty() {
            // The progress thread may be watching only the networks.
            locked.take_transports_back();
        }
        let report = locked.state.futures.add(id, waker.clone());
        locked.engine().requests().poll(id, Some(&report));
        locked.hand_over();
        locked.is_arranged = true;
        let has_thread = locked.state.watchdog.has_thread();
        drop(locked);
        if !has_thread {
            waker.wake_by_ref();
        }
        Poll::Pending
    }

    /// Says that no future waits for the operation any more.
    pub(crate) fn forget_waker(&self, id: RequestId) {
        let waker = self.lock().state.futures.wakers.remove(&id);
        drop(waker);
    }
}

impl Locked<'_> {
    fn poll_briefly(&mut self, id: RequestId) {
        let traffic = self.engine().traffic();
        // Of many futures that are polled in a row, only the first has anything to find.
        let is_watched = self.state.watchdog.is_watching() && !self.state.futures.is_empty();
        if is_watched && traffic == self.state.futures.polled_at {
            return;
        }
        let (start, peer) = (Instant::now(), self.engine().requests()[id].peer);
        while !self.runtime.is_over() {
            self.advance(peer);
            if self.is_done(id) || self.state.is_contended() || start.elapsed() > SPIN {
                break;
            }
        }
        self.state.futures.polled_at = self.engine().traffic();
    }

    /// Wakes the futures whose requests are complete, and says whether there were any.
    #[inline(always)]
    pub(super) fn wake_ready_futures(&mut self) -> bool {
        self.state.futures.has_ready() && {
            let wakers = self.state.futures.take_ready();
            self.wake(wakers);
            true
        }
    }

    /// Wakes every future, to find that the job has failed or is over.
    pub(super) fn wake_all_futures(&mut self) {
        let wakers = mem::take(&mut self.state.futures.wakers);
        self.wake(wakers.into_values().collect());
    }

    #[inline(never)]
    fn wake(&mut self, wakers: Vec<Waker>) {
        // The rank is not blocked while a wake-up is on its way.
        self.state.tasks.running += 1;
        self.state.unlocked(false, || wakers.into_iter().for_each(Waker::wake));
        self.state.tasks.running -= 1;
    }

    /// See [`Engine::withdraw_receive`](crate::engine::Engine::withdraw_receive).
    pub(crate) fn withdraw_receive(
        &mut self,
        id: RequestId,
        peer_of: impl FnOnce(usize) -> Option<Peer>,
    ) -> Option<StandIn> {
        let stand_in = self.engine().withdraw_receive(id, peer_of)?;
        // Another thread may be asleep in a probe for the message.
        self.state.waiters.sleepers.iter().for_each(Wake::wake_by_ref);
        Some(stand_in)
    }
}
