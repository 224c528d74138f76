//! Lending large rings to the peers that get most of this rank's frames.
//!
//! On a host with many ranks a pair's own ring is small, so that all-to-all jobs stay within their memory.
//! Each rank also has a few large rings. It moves a busy pair into one, and moves it out again once it is idle
//! and another pair needs the ring.

use super::Shm;
use super::lender::{Lender, Use};
use super::pair::pair;
use crate::Peer;
use crate::shm::ring::FRAMES_PER_REVIEW;

/// Between two looks for idle borrowers, this many reviews pass. A pair that waits for a ring has sent
/// several times [`FRAMES_PER_REVIEW`] by then, so two pairs that are equally busy do not take turns.
const REVIEWS_PER_RECALL: u32 = 64;

impl Shm {
    /// Gives `peer` a large ring if it is one of so few busy peers that each could have one.
    pub(super) fn review(&mut self, peer: Peer) {
        let Lender { uses, reviews, recalled_at } = &mut self.lender;
        *reviews = reviews.wrapping_add(1);
        let previous = pair(&mut self.pairs, peer).reviewed_at.replace(*reviews);
        if previous.is_none_or(|previous| reviews.wrapping_sub(previous) as usize > uses.len()) {
            return;
        }
        let may_recall = reviews.wrapping_sub(*recalled_at) >= REVIEWS_PER_RECALL;
        if !self.lend_large_ring(peer) && may_recall {
            self.recall_idle_rings();
        }
    }

    /// Moves `peer` from its own ring to a large one, unless the former is full. Says whether one was free.
    pub(crate) fn lend_large_ring(&mut self, peer: Peer) -> bool {
        let is_free = |ring: &Use| match *ring {
            Use::Free => true,
            Use::Lent { .. } => false,
            Use::Recalled { peer, last_frame } => pair(&mut self.pairs, peer).to.is_consumed(last_frame),
        };
        let Some(number) = self.lender.uses.iter().position(is_free) else { return false };
        let to = &mut pair(&mut self.pairs, peer).to;
        // SAFETY: no other pair uses the ring, and its last consumer has left it.
        if unsafe { to.move_to_large_ring(number) } {
            self.lender.uses[number] = Use::Lent { peer, sent: to.next_frame() };
            self.announce_move(peer);
        }
        true
    }

    /// Moves the pairs that have sent little since the last call back to their own rings.
    pub(crate) fn recall_idle_rings(&mut self) {
        self.lender.recalled_at = self.lender.reviews;
        for number in 0..self.lender.uses.len() {
            let Use::Lent { peer, sent } = self.lender.uses[number] else { continue };
            let to = &mut pair(&mut self.pairs, peer).to;
            let next = to.next_frame();
            if next.wrapping_sub(sent) < FRAMES_PER_REVIEW && to.move_back() {
                self.lender.uses[number] = Use::Recalled { peer, last_frame: next };
                self.announce_move(peer);
            } else {
                self.lender.uses[number] = Use::Lent { peer, sent: next };
            }
        }
    }

    fn announce_move(&mut self, peer: Peer) {
        self.fence.light();
        self.ring_doorbell_unless_polled(peer);
    }
}
