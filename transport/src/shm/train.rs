//! Cutting a long payload into pieces, so that both ranks copy at once.

use super::pool::CHUNK;

/// Every frame costs the receiver two cache misses in a row, which a shorter piece would not repay.
const SHORTEST_PIECE: usize = 8 << 10;
/// A longer payload would push the shuttles out of the cache before they come back.
pub const SHUTTLE_UP_TO: usize = 256 << 10;

/// The payload that is leaving for one peer.
#[derive(Default)]
pub struct Train {
    /// The length of its further pieces, or zero between payloads.
    piece: usize,
    is_long: bool,
}

impl Train {
    /// How much to send of the `left` bytes: a quarter of the payload, and at first half of that, so
    /// that the receiver starts early.
    #[inline(always)]
    pub fn next_piece(&mut self, left: usize) -> usize {
        if self.piece > 0 {
            return self.piece.min(left);
        }
        let share = |parts: usize| (left.next_power_of_two() / parts).clamp(SHORTEST_PIECE, CHUNK);
        *self = Self { piece: share(4), is_long: left > SHUTTLE_UP_TO };
        share(8).min(left)
    }

    #[inline(always)]
    pub fn end(&mut self) {
        *self = Self::default();
    }

    /// Whether the payload is too long for the shuttles.
    #[inline(always)]
    pub fn is_long(&self) -> bool {
        self.is_long
    }
}
