//! Receiving: choosing which rings to poll, and consuming their frames.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use super::Shm;
use super::pair::{Pair, Polling, pair};
use crate::shm::host_fence::Ticket;
use crate::{Header, Peer, Sink};

/// Polling this many idle rings costs less than the doorbell does when they wake up.
const FEW_RINGS: usize = 8;
/// A busy rank looks for idle rings to stop polling once in this many scans.
const SCANS_PER_SWEEP: u32 = 1 << 14;

/// The answer to a frame that [`Shm::take_frames`] offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Take {
    /// Consume the frame, and offer the next.
    More,
    /// Consume the frame, and stop.
    Last,
    /// Leave the frame in the ring, and stop.
    No,
}

impl Shm {
    /// Gives `sink` the frames of one ring. A `hint` is a rank of this host.
    #[inline(always)]
    pub(crate) fn poll(&mut self, hint: Option<Peer>, sink: &mut (impl Sink + ?Sized)) {
        let expected = hint.filter(|&peer| pair(&mut self.pairs, peer).from.spin(0));
        // With a hint, only one other ring is scanned per call, so that latency does not grow with the job.
        let Some(peer) = expected.or_else(|| self.scan(if hint.is_some() { 1 } else { usize::MAX })) else {
            return;
        };
        self.take_frames(
            peer,
            0,
            #[inline(always)]
            |header, payload| {
                if sink.frame(peer, header, payload).is_break() { Take::Last } else { Take::More }
            },
        );
    }

    /// Offers `take` the frames from `peer`, a rank of this host.
    /// If the ring is empty, it first polls up to `polls` more times.
    #[inline(always)]
    pub fn take_frames(&mut self, peer: Peer, polls: u32, mut take: impl FnMut(Header, &[u8]) -> Take) {
        let pair = pair(&mut self.pairs, peer);
        if !pair.from.spin(polls) {
            return;
        }
        while let Some((header, payload)) = pair.peek() {
            match take(header, payload) {
                Take::More => pair.advance(),
                Take::Last => {
                    pair.advance();
                    break;
                }
                Take::No => break,
            }
        }
        if pair.awaits_space(self.fence) {
            self.wake(peer);
        }
    }

    /// Looks at up to `count` polled rings, in turn, for one that has a frame.
    #[inline]
    fn scan(&mut self, count: usize) -> Option<Peer> {
        if self.doorbell.has_rung() {
            self.answer_doorbell();
        }
        if self.polled.len() > FEW_RINGS {
            self.scans = self.scans.wrapping_add(1);
            if self.scans.is_multiple_of(SCANS_PER_SWEEP) {
                self.sweep();
            }
        }
        (0..count.min(self.polled.len())).find_map(|_| {
            self.turn = if self.turn + 1 < self.polled.len() { self.turn + 1 } else { 0 };
            let peer = self.polled[self.turn];
            pair(&mut self.pairs, peer).from.spin(0).then_some(peer)
        })
    }

    #[cold]
    fn answer_doorbell(&mut self) {
        self.doorbell.answer(|sender| {
            let peer = self.members[sender];
            let pair = pair(&mut self.pairs, peer);
            pair.from.ring.flags().polled.store(true, Relaxed);
            if mem::replace(&mut pair.polling, Polling::On) == Polling::Off {
                self.polled.push(peer);
            }
        });
    }

    /// Begins to drop the rings that have had no frame since the last sweep.
    #[cold]
    fn sweep(&mut self) {
        let served = self.host_fence.served();
        self.drop_rings(served);
        self.ask_for_doorbell(|pair| {
            mem::replace(&mut pair.consumed_at_sweep, pair.from.consumed()) == pair.from.consumed()
        });
    }

    /// Asks the senders of the rings that are `idle` to ring the doorbell, and says whether any had not been asked before.
    pub(super) fn ask_for_doorbell(&mut self, mut idle: impl FnMut(&mut Pair) -> bool) -> bool {
        let mut has_asked = false;
        for &peer in &self.polled {
            let pair = pair(&mut self.pairs, peer);
            if pair.polling == Polling::On && idle(pair) {
                pair.from.ring.flags().polled.store(false, Relaxed);
                (pair.polling, has_asked) = (Polling::Off, true);
            }
        }
        if has_asked {
            // The ticket must follow the stores. Those rings are the ones in the list that are marked off.
            let ticket = self.host_fence.request();
            for &peer in &self.polled {
                let polling = &mut pair(&mut self.pairs, peer).polling;
                if *polling == Polling::Off {
                    *polling = Polling::Until(ticket);
                }
            }
        }
        has_asked
    }

    /// Stops polling the rings whose fence has been `served`, unless a last look finds a frame.
    pub(super) fn drop_rings(&mut self, served: Ticket) {
        self.polled.retain(|&peer| {
            let pair = pair(&mut self.pairs, peer);
            if matches!(pair.polling, Polling::Until(ticket) if ticket <= served) && !pair.from.spin(0) {
                pair.polling = Polling::Off;
            }
            pair.polling != Polling::Off
        });
    }
}
