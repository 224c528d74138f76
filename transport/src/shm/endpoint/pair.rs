//! What a rank keeps for each peer on its host.

use std::sync::atomic::Ordering::Relaxed;
use std::{mem, slice};

use crate::cold_path;
use crate::shm::distance::Distance;
use crate::shm::doorbell::Doorbell;
use crate::shm::fragmenter::Fragmenter;
use crate::shm::host_fence::Ticket;
use crate::shm::ping_pong::PingPongBuffers;
use crate::shm::pool::{Loan, PoolMemory};
use crate::shm::ring::{Consumer, Place, Position, Producer};
use crate::shm::segment::Segment;
use crate::{Fence, Header, Peer, PeerMap};

/// Whether this rank polls the ring from a peer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Polling {
    Off,
    On,
    /// The ring's `polled` flag is clear, but the peer may miss that until this fence has passed.
    Until(Ticket),
}

/// This rank's ends of the two rings that it shares with a peer.
pub struct Pair {
    pub to: Producer,
    pub from: Consumer,
    pool: PoolMemory,
    pub doorbell: Doorbell,
    /// The name of the peer's wake-up socket.
    pub socket_name: u64,
    pub ping_pong: PingPongBuffers,
    /// A bit for each ping-pong buffer that holds the frame last peeked at.
    arriving: u64,
    pub fragmenter: Fragmenter,
    pub loan: Loan,
    pub distance: Distance,
    /// How far the peer had consumed when a send last found no buffer space.
    pub refused_at: Option<Position>,
    /// The fence after which the peer is sure to see that buffer space is wanted.
    pub space_ticket: Ticket,
    pub polling: Polling,
    /// Whether the pair is due to be considered for a large ring, and when it last was.
    pub needs_review: bool,
    pub reviewed_at: Option<u32>,
    /// How many frames had been consumed at the last sweep for idle rings.
    pub consumed_at_sweep: u32,
}

impl Pair {
    /// `ours` and `theirs` are the two ranks' indices on the host.
    ///
    /// # Safety
    /// The pair is not used after `segment` is dropped, and no other pair is made with the same indices.
    pub unsafe fn new(segment: &Segment, ours: usize, theirs: usize, socket_name: u64) -> Self {
        // SAFETY: by the caller's promise the segment lives long enough, and each ring gets one end of each kind.
        let (to, from, doorbell) =
            unsafe { (segment.ring(ours, theirs), segment.ring(theirs, ours), segment.doorbell(theirs)) };
        Self {
            to: Producer::new(to),
            from: Consumer::new(from),
            pool: PoolMemory(segment.pool(theirs)),
            doorbell,
            socket_name,
            ping_pong: segment.ping_pong(ours, theirs),
            arriving: 0,
            fragmenter: Fragmenter::default(),
            loan: Loan::default(),
            distance: Distance::default(),
            refused_at: None,
            space_ticket: Ticket::default(),
            polling: Polling::Off,
            needs_review: false,
            reviewed_at: None,
            consumed_at_sweep: 0,
        }
    }

    /// Publishes a frame, and says whether the peer's doorbell or a review is due.
    ///
    /// # Safety
    /// As for [`Producer::publish`].
    #[inline(always)]
    pub unsafe fn publish(&mut self, header: Header, place: Place, len: usize, fence: Fence) -> bool {
        // SAFETY: the caller's promise.
        if unsafe { self.to.publish(header, place, len) } {
            cold_path();
            self.needs_review = true;
            fence.light();
            return true;
        }
        fence.light();
        !self.to.ring.flags().polled.load(Relaxed)
    }

    /// The oldest frame. The caller uses the payload only until it calls `advance`.
    #[inline(always)]
    pub fn peek<'a>(&mut self) -> Option<(Header, &'a [u8])> {
        let frame = self.from.peek(
            #[inline(always)]
            |place, len| match place.ping_pong_number() {
                Some(first) => {
                    self.arriving = PingPongBuffers::run(first, len);
                    self.ping_pong.at(first)
                }
                None => self.pool.at(place.pool_offset().unwrap_or(0)),
            },
        )?;
        // A short message often has a prompt reply. Its slot is fetched while this call returns and the next begins.
        if frame.is_inline {
            self.to.prefetch_slot();
        }
        // SAFETY: the sender filled these bytes, and leaves them alone until the frame is consumed.
        Some((frame.header, unsafe { slice::from_raw_parts(frame.payload, frame.len) }))
    }

    /// Consumes the frame last peeked at.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.from.advance();
        if self.arriving != 0 {
            cold_path();
            self.ping_pong.change_hands(mem::take(&mut self.arriving));
        }
    }

    /// Says, after frames were consumed, whether the peer must be woken to use the freed space.
    #[inline(always)]
    pub fn awaits_space(&self, fence: Fence) -> bool {
        fence.light();
        let wanted = &self.from.ring.flags().space_wanted;
        wanted.load(Relaxed) && wanted.swap(false, Relaxed)
    }
}

/// A function of the table alone, so that the caller can borrow the transport's other fields too.
#[inline(always)]
pub fn pair(pairs: &mut PeerMap<Pair>, peer: Peer) -> &mut Pair {
    pairs.get_mut(peer).expect("the peer shares memory")
}
