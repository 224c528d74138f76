//! Going to sleep, and waking a peer or its progress thread.

use std::mem;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;

use super::Shm;
use super::pair::{Pair, pair};
use crate::shm::timer::{PERIOD, let_stores_land};
use crate::shm::wake_up::WakeUpSocket;
use crate::{Peer, Wait};

impl Shm {
    /// Asks peers for a wake-up when a frame arrives or buffer space returns, and then looks once more for both.
    ///
    /// A peer that acts at this very moment may miss the request. So until a heavy fence has passed, the sleep
    /// is only a nap.
    pub(super) fn begin_sleep(&mut self) -> Wait {
        self.is_armed = true;
        self.doorbell.set_asleep(true);
        if self.ask_for_space() | self.ask_for_doorbell(|_| true) {
            // Otherwise a frame that a peer is writing right now would often be noticed only after the nap.
            let_stores_land();
        }
        let served = self.host_fence.served();
        self.drop_rings(served);
        let mut busy = self.polled.iter().any(|&peer| pair(&mut self.pairs, peer).from.spin(0));
        busy |= self.doorbell.has_rung() || self.failure.is_some();
        self.refused.retain(|&peer| {
            let pair = pair(&mut self.pairs, peer);
            let has_space = pair.refused_at != Some(pair.to.refresh());
            busy |= has_space;
            pair.refused_at.take_if(|_| has_space || pair.space_ticket <= served).is_none()
        });
        if busy {
            return Wait::NOT_AT_ALL;
        }
        let is_fenced = self.polled.is_empty() && self.refused.is_empty();
        let timeout = if is_fenced { Wait::FOREVER } else { Wait::at_most(PERIOD) };
        Wait::until_readable(self.socket.descriptor()).or(timeout)
    }

    /// Asks the peers that have refused a send for a wake-up, and says whether any had not been asked before.
    fn ask_for_space(&mut self) -> bool {
        let mut has_asked = false;
        for &peer in &self.refused {
            let pair = pair(&mut self.pairs, peer);
            if !pair.to.ring.flags().space_wanted.swap(true, Relaxed) {
                (pair.space_ticket, has_asked) = (self.host_fence.request(), true);
            }
        }
        has_asked
    }

    pub(super) fn end_sleep(&mut self) {
        if mem::take(&mut self.is_armed) {
            self.doorbell.set_asleep(false);
            self.socket.clear();
        }
    }

    /// Wakes `peer` if it sleeps.
    #[cold]
    pub(super) fn wake(&mut self, peer: Peer) {
        let pair = pair(&mut self.pairs, peer);
        if pair.doorbell.take_sleeper() {
            self.socket.wake(pair.socket_name);
        }
    }

    /// Tells the host's other ranks that this one is yielding its core, or has got it back.
    pub fn set_yielding(&self, yielding: bool) {
        self.doorbell.set_yielding(yielding);
    }

    /// Whether `peer`, a rank of this host, is likely to be on a core.
    pub fn is_running(&mut self, peer: Peer) -> bool {
        pair(&mut self.pairs, peer).doorbell.is_running()
    }

    /// Tells the host's other ranks whether [`wake_progress_thread`](Self::wake_progress_thread) is of
    /// any use.
    pub fn set_wakeable(&self, wakeable: bool) {
        self.doorbell.set_wakeable(wakeable);
    }

    /// Wakes the progress thread of `peer`, a rank of this host, if it has frames to consume
    /// and none of its threads is yielding or asleep in MPI.
    pub fn wake_progress_thread(&mut self, peer: Peer) {
        let Pair { to, doorbell, socket_name, .. } = pair(&mut self.pairs, peer);
        if doorbell.is_wakeable() && doorbell.is_running() && to.refresh().frames != to.next_frame() {
            self.socket.wake(WakeUpSocket::progress_name(*socket_name));
        }
    }

    /// Becomes readable when a peer calls `wake_progress_thread`, and stays so until
    /// [`clear_wake_ups`](Self::clear_wake_ups).
    pub fn wake_up_descriptor(&self) -> BorrowedFd<'_> {
        self.progress_socket.descriptor()
    }

    /// Drains the [`wake_up_descriptor`](Self::wake_up_descriptor).
    pub fn clear_wake_ups(&self) {
        self.progress_socket.clear();
    }
}
