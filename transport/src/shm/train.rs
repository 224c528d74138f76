//! Cutting a long payload into pieces, so that both ranks copy at once.

use super::pool::CHUNK;

/// Every frame costs the receiver two cache misses in a row, which a shorter piece would not repay.
const SHORTEST_PIECE: usize = 8 << 10;
/// A longer payload would push the shuttles out of the cache before they come back.
pub const SHUTTLE_UP_TO: usize = 256 << 10;

/// The payload that is leaving for one peer.
#[derive(Default)]
pub struct Train {
    /// Its whole length, or zero between payloads.
    total: usize,
    under_way: bool,
}

impl Train {
    /// How much to send of the `left` bytes: a quarter of the payload, and at first half of that, so
    /// that the receiver starts early.
    #[inline(always)]
    pub fn next_piece(&mut self, left: usize) -> usize {
        if !self.under_way {
            self.total = left;
        }
        let share = self.total.next_power_of_two() / if self.under_way { 4 } else { 8 };
        share.clamp(SHORTEST_PIECE, CHUNK).min(left)
    }

    #[inline(always)]
    pub fn note_sent(&mut self, was_last: bool) {
        *self = if was_last { Self::default() } else { Self { under_way: true, ..*self } };
    }

    #[inline(always)]
    pub fn suits_shuttles(&self) -> bool {
        self.total <= SHUTTLE_UP_TO
    }
}
