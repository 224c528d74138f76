//! Sending: finding buffer space for a payload, filling it, and publishing the frame.

use std::sync::atomic::Ordering::Relaxed;
use std::{mem, slice};

use super::Shm;
use super::pair::{Pair, pair};
use crate::shm::ping_pong::PingPongBuffers;
use crate::shm::pool;
use crate::shm::ring::{INLINE, Place};
use crate::{Header, Payload, Peer, cold_path, copy_bytes, copy_slice};

/// Up to this length, one frame on the fast path is quicker than pipelined fragments.
const LONGEST_WHOLE: usize = pool::CHUNK;
/// Packing is slower than copying, so a shorter fragment keeps both ranks busy for more of the time.
const PACKED_FRAGMENT: usize = 8 << 10;
/// With no ping-pong buffer at hand, a payload up to this length uses the bounce buffer, and a longer
/// one the pool.
const BOUNCE_UP_TO: usize = 256;
/// Copying this much takes no longer than fetching the frame's slot, so the two are done at once.
const QUICK_COPY: usize = 2 << 10;

/// Free buffer space for the payload of the next frame.
struct Space {
    place: Place,
    start: *mut u8,
    len: usize,
}

impl Shm {
    /// Sends as much of `payload` as fits in one frame, and says how much that was.
    #[inline(always)]
    pub(super) fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        let Some(bytes) = payload.as_bytes() else { return self.send_packed(to, header, payload) };
        if !payload.is_divisible() {
            return self.try_send_whole(to, header, bytes).then_some(bytes.len());
        }
        let Pair { fragmenter, ping_pong, .. } = pair(&mut self.pairs, to);
        // Only a rank that sends more than it gets back runs out of ping-pong buffers.
        let fragment = fragmenter.next_fragment(bytes.len(), ping_pong.first_run(0).is_none());
        let sent = self.send_copy(to, header.into(), &bytes[..fragment], 0)?;
        if sent == bytes.len() {
            pair(&mut self.pairs, to).fragmenter.end();
        }
        Some(sent)
    }

    /// Sends `bytes` as one frame, or nothing at all.
    #[inline(always)]
    pub fn try_send_whole(&mut self, to: Peer, header: Header, bytes: &[u8]) -> bool {
        let pair = pair(&mut self.pairs, to);
        if bytes.len() <= INLINE
            && let Some(inline) = pair.to.free_slot()
        {
            // SAFETY: the slot is free and has space for the payload.
            let has_more_to_do = unsafe {
                copy_bytes(bytes.as_ptr(), inline, bytes.len());
                pair.publish(header, Place::INLINE, bytes.len(), self.fence)
            };
            if has_more_to_do {
                self.follow_up(to);
            }
            return true;
        }
        cold_path();
        bytes.len() <= LONGEST_WHOLE && self.send_copy(to, header.into(), bytes, bytes.len()).is_some()
    }

    /// Packs a payload straight into shared memory.
    #[inline(never)]
    fn send_packed(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        let fragment = (payload.size() / 16).next_multiple_of(PACKED_FRAGMENT).max(PACKED_FRAGMENT);
        let Space { place, start, len: capacity } = self.find_space(to, payload.fit(fragment)?, 0)?;
        let len = payload.fit(capacity)?;
        // SAFETY: the space is mapped and free, so no other rank touches it before it is handed over.
        unsafe {
            payload.copy_to(slice::from_raw_parts_mut(start, len));
            self.hand_over(to, header, place, len);
        }
        Some(len)
    }

    /// Copies as much of `payload` as fits into one frame, and says how much that was. It sends nothing if that is
    /// less than `least`. The header is a pair, which travels in registers, so that the fast path need not store it.
    #[inline(never)]
    fn send_copy(
        &mut self,
        peer: Peer,
        (first, second): (u64, u64),
        payload: &[u8],
        least: usize,
    ) -> Option<usize> {
        let Space { place, start, len } = self.find_space(peer, payload.len(), least)?;
        if len < least {
            return None;
        }
        // SAFETY: the space is mapped and free, so no other rank touches it before it is handed over.
        let space = unsafe { slice::from_raw_parts_mut(start, len) };
        let Pair { to, distance, .. } = pair(&mut self.pairs, peer);
        if len <= QUICK_COPY {
            to.prefetch_slot();
        }
        match place.pool_offset() {
            Some(_) => distance.write(&payload[..len], space),
            None => copy_slice(&payload[..len], space),
        }
        // SAFETY: the space was found and filled above.
        unsafe { self.hand_over(peer, [first, second], place, len) };
        let Pair { to, distance, .. } = pair(&mut self.pairs, peer);
        // The peer writes its position, so reading that shows how far away the peer's cache is.
        distance.note(len, || to.known() != to.refresh());
        Some(len)
    }

    /// Finds a free slot, and buffer space for `want` bytes or a fragment of them. Ping-pong buffers are
    /// chosen only if they hold at least `least` bytes.
    #[inline(always)]
    fn find_space(&mut self, peer: Peer, want: usize, least: usize) -> Option<Space> {
        let space = match pair(&mut self.pairs, peer).to.free_slot() {
            Some(inline) if want <= INLINE => Some(Space { place: Place::INLINE, start: inline, len: want }),
            Some(_) => self.space_outside_slot(peer, want.min(pool::CHUNK), least),
            None => None,
        };
        if space.is_none() {
            self.note_refusal(peer);
        }
        space
    }

    /// Tries the ping-pong buffers, then the pool, and then the bounce buffer.
    #[inline(always)]
    fn space_outside_slot(&mut self, peer: Peer, len: usize, least: usize) -> Option<Space> {
        let Pair { to, loan, ping_pong, fragmenter, .. } = pair(&mut self.pairs, peer);
        let is_long = fragmenter.is_long();
        if !is_long && let Some((first, space)) = ping_pong.first_run(least) {
            return Some(Space {
                place: Place::ping_pong(first),
                start: ping_pong.at(first),
                len: len.min(space),
            });
        }
        if len > BOUNCE_UP_TO {
            let mut offset = self.pool.continue_chunk(peer, loan, len);
            if offset.is_none() {
                loan.may_grow(|frame| to.is_consumed(frame)).then_some(())?;
                offset = self
                    .pool
                    .free_chunk(is_long, |holder, frame| pair(&mut self.pairs, holder).to.is_consumed(frame));
            }
            // With no chunk free, the bounce buffer is used, so that no pair waits for another.
            if let Some(offset) = offset {
                return Some(Space { place: Place::pool(offset), start: self.pool.memory.at(offset), len });
            }
        }
        let to = &mut pair(&mut self.pairs, peer).to;
        let len = len.min(to.bounce_limit());
        Some(Space { place: Place::BOUNCE, start: to.bounce_space(len)?, len })
    }

    #[cold]
    fn note_refusal(&mut self, peer: Peer) {
        let pair = pair(&mut self.pairs, peer);
        if pair.refused_at.replace(pair.to.known()).is_none() {
            self.refused.push(peer);
        }
    }

    /// Sends the frame whose payload is at `place`.
    ///
    /// # Safety
    /// [`find_space`](Self::find_space) has just given that space, and it has been filled.
    #[inline(always)]
    unsafe fn hand_over(&mut self, peer: Peer, header: Header, place: Place, len: usize) {
        let pair = pair(&mut self.pairs, peer);
        if let Some(offset) = place.pool_offset() {
            self.pool.lend(peer, &mut pair.loan, pair.to.next_frame(), offset, len);
        } else if let Some(number) = place.ping_pong_number() {
            pair.ping_pong.change_hands(PingPongBuffers::run(number, len));
        }
        // SAFETY: the caller's promise.
        if unsafe { pair.publish(header, place, len, self.fence) } {
            self.follow_up(peer);
        }
    }

    /// Does what [`Pair::publish`] has found due.
    #[cold]
    #[inline(never)]
    fn follow_up(&mut self, peer: Peer) {
        self.ring_doorbell_unless_polled(peer);
        if mem::take(&mut pair(&mut self.pairs, peer).needs_review) {
            self.review(peer);
        }
    }

    /// Follows a frame and the light fence.
    pub(super) fn ring_doorbell_unless_polled(&mut self, peer: Peer) {
        let pair = pair(&mut self.pairs, peer);
        if !pair.to.ring.flags().polled.load(Relaxed) {
            pair.doorbell.ring(self.local_rank);
            self.wake(peer);
        }
    }
}
