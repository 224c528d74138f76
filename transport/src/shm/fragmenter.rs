//! Cutting a long payload into fragments, so that both ranks copy at once.

use super::pool::CHUNK;

/// Every frame costs the receiver two cache misses in a row, which a shorter fragment would not repay.
const SHORTEST_FRAGMENT: usize = 8 << 10;
/// A longer payload would push the ping-pong buffers out of the cache before they come back.
pub const PING_PONG_UP_TO: usize = 256 << 10;

/// Chooses the fragments of the payload that is being sent to one peer.
#[derive(Default)]
pub struct Fragmenter {
    /// The length of the fragments after the first, or zero between payloads.
    fragment: usize,
    is_long: bool,
}

impl Fragmenter {
    /// How many of the `left` bytes to send next: about a quarter of the payload. The first fragment is
    /// half as long, so that the receiver starts sooner. In a stream the payload before keeps the receiver
    /// busy, so the fragments are as long as they can be.
    #[inline(always)]
    pub fn next_fragment(&mut self, left: usize, is_stream: bool) -> usize {
        if self.fragment > 0 {
            return self.fragment.min(left);
        }
        let shortest = if is_stream { CHUNK } else { SHORTEST_FRAGMENT };
        let share = |parts: usize| (left.next_power_of_two() / parts).clamp(shortest, CHUNK);
        *self = Self { fragment: share(4), is_long: left > PING_PONG_UP_TO };
        share(8).min(left)
    }

    #[inline(always)]
    pub fn end(&mut self) {
        *self = Self::default();
    }

    /// Whether the payload is too long for the ping-pong buffers.
    #[inline(always)]
    pub fn is_long(&self) -> bool {
        self.is_long
    }
}
