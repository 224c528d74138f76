//! One rank's end of shared memory: sending, polling and sleeping.

use std::hint::cold_path;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, slice};

use super::distance::Distance;
use super::doorbell::Doorbell;
use super::fragmenter::{Fragmenter, PING_PONG_UP_TO};
use super::ping_pong::PingPongBuffers;
use super::pool::{self, Loan, Pool, PoolMemory};
use super::ring::{Consumer, INLINE, Place, Position, Producer};
use super::segment::Segment;
use super::wake_up::WakeUpSocket;

use crate::{
    Capabilities, Error, Fence, Header, Location, Payload, Peer, Result, Sink, Transport, Wait, copy_bytes,
};

/// Above the eager limit, a CTS costs little compared with the copy. The RTS payload is long, so that
/// when two ranks exchange messages, each is still copying when its CTS arrives.
const CAPABILITIES: Capabilities =
    Capabilities { rts_payload: PING_PONG_UP_TO, ..Capabilities::new("shm", 0) };
/// Up to this length, one frame on the fast path is quicker than pipelined fragments.
const LONGEST_WHOLE: usize = pool::CHUNK;
/// Packing is slower than copying, so a shorter fragment keeps both ranks busy for more of the time.
const PACKED_FRAGMENT: usize = 8 << 10;
/// With no ping-pong buffer at hand, a payload up to this length uses the bounce buffer, and a longer
/// one the pool.
const BOUNCE_UP_TO: usize = 256;
/// Polling this many idle rings costs less than the fence that it takes to stop polling them.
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

#[derive(Debug, thiserror::Error)]
#[error("it ended without MPI_Finalize")]
struct Ended;

/// This rank's ends of the two rings that it shares with a peer.
struct Pair {
    to: Producer,
    from: Consumer,
    pool: PoolMemory,
    doorbell: Doorbell,
    /// The name of the peer's wake-up socket.
    socket_name: u64,
    ping_pong: PingPongBuffers,
    /// A bit for each ping-pong buffer that holds the frame last peeked at.
    arriving: u64,
    fragmenter: Fragmenter,
    loan: Loan,
    distance: Distance,
    /// How far the peer had consumed when a send last found no buffer space.
    refused_at: Option<Position>,
    consumed_at_sweep: u32,
}

impl Pair {
    /// Publishes a frame, and says whether the peer's doorbell must be rung.
    ///
    /// # Safety
    /// As for [`Producer::publish`].
    #[inline(always)]
    unsafe fn publish(&mut self, header: Header, place: Place, len: usize, fence: Fence) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.to.publish(header, place, len) };
        fence.light();
        !self.to.ring.flags().polled.load(Relaxed)
    }

    /// The oldest frame. The caller uses the payload only until it calls `advance`.
    #[inline(always)]
    fn peek<'a>(&mut self) -> Option<(Header, &'a [u8])> {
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
        // SAFETY: the sender filled these bytes, and leaves them alone until the frame is consumed.
        Some((frame.header, unsafe { slice::from_raw_parts(frame.payload, frame.len) }))
    }

    /// Consumes the frame last peeked at.
    #[inline(always)]
    fn advance(&mut self) {
        self.from.advance();
        if self.arriving != 0 {
            cold_path();
            self.ping_pong.change_hands(mem::take(&mut self.arriving));
        }
    }

    /// Says, after frames were consumed, whether the peer must be woken to use the freed space.
    #[inline(always)]
    fn awaits_space(&self, fence: Fence) -> bool {
        fence.light();
        let wanted = &self.from.ring.flags().space_wanted;
        wanted.load(Relaxed) && wanted.swap(false, Relaxed)
    }
}

/// The shared-memory transport.
pub struct Shm {
    /// By peer; `None` for this rank and for those of other hosts.
    pairs: Vec<Option<Box<Pair>>>,
    fence: Fence,
    pool: Pool,
    doorbell: Doorbell,
    /// The peers whose rings are polled. All others ring the doorbell.
    polled: Vec<Peer>,
    /// The index in `polled` of the ring that was looked at last.
    turn: usize,
    scans: u32,
    /// The peers for which a send has found no buffer space since the last `arm`.
    refused: Vec<Peer>,
    /// The ranks of this host, and this rank's index among them.
    members: Vec<Peer>,
    local_rank: usize,
    /// What a thread that waits in an MPI call sleeps on.
    socket: WakeUpSocket,
    /// What the progress thread sleeps on.
    progress_socket: WakeUpSocket,
    is_armed: bool,
    host: String,
    failure: Option<Error>,
    _segment: Segment,
}

#[inline(always)]
fn pair(pairs: &mut [Option<Box<Pair>>], peer: Peer) -> &mut Pair {
    pairs[peer.index()].as_mut().expect("the peer shares memory")
}

impl Shm {
    /// `roster` has the host's ranks in order, each with the name of its wake-up socket.
    pub(super) fn new(
        me: Peer,
        host: &str,
        roster: &[(Peer, u64)],
        segment: Segment,
        [progress_socket, socket]: [WakeUpSocket; 2],
        fence: Fence,
    ) -> Self {
        let members: Vec<_> = roster.iter().map(|&(peer, _)| peer).collect();
        let local_rank = members.binary_search(&me).expect("this rank has enrolled");
        let mut pairs = Vec::new();
        for (theirs, &(peer, socket_name)) in
            roster.iter().enumerate().filter(|&(theirs, _)| theirs != local_rank)
        {
            // SAFETY: the transport owns the segment, and each rank takes only its own ends of the rings.
            let (to, from, doorbell) = unsafe {
                (segment.ring(local_rank, theirs), segment.ring(theirs, local_rank), segment.doorbell(theirs))
            };
            pairs.resize_with(peer.index(), || None);
            pairs.push(Some(Box::new(Pair {
                to: Producer::new(to),
                from: Consumer::new(from),
                pool: PoolMemory(segment.pool(theirs)),
                doorbell,
                socket_name,
                ping_pong: segment.ping_pong(local_rank, theirs),
                arriving: 0,
                fragmenter: Fragmenter::default(),
                loan: Loan::default(),
                distance: Distance::default(),
                refused_at: None,
                consumed_at_sweep: 0,
            })));
        }
        Self {
            pairs,
            fence,
            pool: Pool::new(PoolMemory(segment.pool(local_rank))),
            // SAFETY: the transport owns the segment.
            doorbell: unsafe { segment.doorbell(local_rank) },
            polled: Vec::new(),
            turn: 0,
            scans: 0,
            refused: Vec::new(),
            members,
            local_rank,
            socket,
            progress_socket,
            is_armed: false,
            host: host.to_owned(),
            failure: None,
            _segment: segment,
        }
    }

    /// Whether `peer` is another rank of this host.
    #[inline(always)]
    pub fn reaches(&self, peer: Peer) -> bool {
        matches!(self.pairs.get(peer.index()), Some(Some(_)))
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

    /// Looks for a rank that has died. Each rank watches the next, so the cost does not grow with the host.
    pub fn check_peers(&mut self) {
        let (me, next) =
            (self.members[self.local_rank], self.members[(self.local_rank + 1) % self.members.len()]);
        if next != me && WakeUpSocket::is_gone(pair(&mut self.pairs, next).socket_name) {
            let [here, there] = [me, next].map(|rank| Location { rank, host: self.host.clone() });
            self.failure = Some(Error::Lost { here, there, path: "shm".into(), cause: Arc::new(Ended) });
        }
    }

    /// Finds a free slot, and buffer space for `want` bytes or a fragment of them. Ping-pong buffers are
    /// chosen only if they hold at least `least` bytes.
    #[inline(always)]
    fn find_space(&mut self, peer: Peer, want: usize, least: usize) -> Option<(Place, *mut u8, usize)> {
        let space = match pair(&mut self.pairs, peer).to.free_slot() {
            Some(inline) if want <= INLINE => Some((Place::INLINE, inline, want)),
            Some(_) => self.space_outside_slot(peer, want.min(pool::CHUNK), least),
            None => None,
        };
        if space.is_none() {
            self.note_refusal(peer);
        }
        space
    }

    #[inline(always)]
    fn space_outside_slot(
        &mut self,
        peer: Peer,
        len: usize,
        least: usize,
    ) -> Option<(Place, *mut u8, usize)> {
        let Pair { to, loan, ping_pong, fragmenter, .. } = pair(&mut self.pairs, peer);
        let is_long = fragmenter.is_long();
        if let Some((first, space)) = ping_pong.first_run().filter(|&(_, space)| space >= least && !is_long) {
            return Some((Place::ping_pong(first), ping_pong.at(first), len.min(space)));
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
                return Some((Place::pool(offset), self.pool.memory.at(offset), len));
            }
        }
        let to = &mut pair(&mut self.pairs, peer).to;
        let len = len.min(to.bounce_limit());
        Some((Place::BOUNCE, to.bounce_space(len)?, len))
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
            self.ring_doorbell(peer);
        }
    }

    /// Sends `bytes` as one frame, or nothing at all.
    #[inline(always)]
    pub fn try_send_whole(&mut self, to: Peer, header: Header, bytes: &[u8]) -> bool {
        let pair = pair(&mut self.pairs, to);
        if bytes.len() <= INLINE
            && let Some(inline) = pair.to.free_slot()
        {
            // SAFETY: the slot is free and has space for the payload.
            let must_ring = unsafe {
                copy_bytes(bytes.as_ptr(), inline, bytes.len());
                pair.publish(header, Place::INLINE, bytes.len(), self.fence)
            };
            if must_ring {
                self.ring_doorbell(to);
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
        let (place, start, capacity) = self.find_space(to, payload.fit(fragment)?, 0)?;
        let len = payload.fit(capacity)?;
        // SAFETY: the space is mapped and free, so no other rank touches it before it is handed over.
        unsafe {
            payload.copy_to(slice::from_raw_parts_mut(start, len));
            self.hand_over(to, header, place, len);
        }
        Some(len)
    }

    /// Sends at least `least` bytes of a payload as one frame, and says how many it sent. The header
    /// comes as two words, so that the fast path need not store it for this call.
    #[inline(never)]
    fn send_copy(
        &mut self,
        peer: Peer,
        (first, second): (u64, u64),
        payload: &[u8],
        least: usize,
    ) -> Option<usize> {
        let (place, start, len) =
            self.find_space(peer, payload.len(), least).filter(|&(_, _, len)| len >= least)?;
        // SAFETY: the space is mapped and free, so no other rank touches it before it is handed over.
        let space = unsafe { slice::from_raw_parts_mut(start, len) };
        match place.pool_offset() {
            Some(_) => pair(&mut self.pairs, peer).distance.write(&payload[..len], space),
            None => crate::copy::copy_slice(&payload[..len], space),
        }
        // SAFETY: the space was found and filled above.
        unsafe { self.hand_over(peer, [first, second], place, len) };
        let Pair { to, distance, .. } = pair(&mut self.pairs, peer);
        distance.note(len, || to.known() != to.refresh());
        Some(len)
    }

    #[cold]
    fn ring_doorbell(&mut self, peer: Peer) {
        pair(&mut self.pairs, peer).doorbell.ring(self.local_rank);
        self.wake(peer);
    }

    #[cold]
    fn wake(&mut self, peer: Peer) {
        let pair = pair(&mut self.pairs, peer);
        if pair.doorbell.take_sleeper() {
            self.socket.wake(pair.socket_name);
        }
    }

    #[cold]
    fn answer_doorbell(&mut self) {
        self.doorbell.answer(|sender| {
            let peer = self.members[sender];
            if !pair(&mut self.pairs, peer).from.ring.flags().polled.swap(true, Relaxed) {
                self.polled.push(peer);
            }
        });
    }

    /// Stops polling the rings that are `idle`, unless a last look finds a frame.
    #[cold]
    fn stop_polling(&mut self, mut idle: impl FnMut(&mut Pair) -> bool) {
        for &peer in &self.polled {
            let pair = pair(&mut self.pairs, peer);
            if idle(pair) {
                pair.from.ring.flags().polled.store(false, Relaxed);
            }
        }
        self.fence.heavy();
        self.polled.retain(|&peer| {
            let from = &mut pair(&mut self.pairs, peer).from;
            if from.spin(0) {
                from.ring.flags().polled.store(true, Relaxed);
            }
            from.ring.flags().polled.load(Relaxed)
        });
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
                self.stop_polling(|pair| {
                    mem::replace(&mut pair.consumed_at_sweep, pair.from.consumed()) == pair.from.consumed()
                });
            }
        }
        (0..count.min(self.polled.len())).find_map(|_| {
            self.turn = if self.turn + 1 < self.polled.len() { self.turn + 1 } else { 0 };
            let peer = self.polled[self.turn];
            pair(&mut self.pairs, peer).from.spin(0).then_some(peer)
        })
    }

    /// Offers `take` the frames from `peer`, a rank of this host, and says whether there were any.
    /// If the ring is empty, it first polls up to `polls` more times.
    #[inline(always)]
    pub fn take_frames(
        &mut self,
        peer: Peer,
        polls: u32,
        mut take: impl FnMut(Header, &[u8]) -> Take,
    ) -> bool {
        let pair = pair(&mut self.pairs, peer);
        if !pair.from.spin(polls) {
            return false;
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
        true
    }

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
}

// SAFETY: the transport borrows no memory beyond a call.
unsafe impl Transport for Shm {
    fn capabilities(&self, _: Peer) -> Capabilities {
        CAPABILITIES
    }

    #[inline(always)]
    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        let Some(bytes) = payload.as_bytes() else { return self.send_packed(to, header, payload) };
        if !payload.is_divisible() {
            return self.try_send_whole(to, header, bytes).then_some(bytes.len());
        }
        let fragment = pair(&mut self.pairs, to).fragmenter.next_fragment(bytes.len());
        let sent = self.send_copy(to, header.into(), &bytes[..fragment], 0)?;
        if sent == bytes.len() {
            pair(&mut self.pairs, to).fragmenter.end();
        }
        Some(sent)
    }

    #[inline(always)]
    fn progress(&mut self, hint: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        self.poll(hint.filter(|&peer| self.reaches(peer)), sink);
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn arm(&mut self) -> Wait {
        self.is_armed = true;
        self.doorbell.set_asleep(true);
        for &peer in &self.refused {
            pair(&mut self.pairs, peer).to.ring.flags().space_wanted.swap(true, Relaxed);
        }
        if !self.polled.is_empty() || !self.refused.is_empty() {
            self.stop_polling(|_| true);
        }
        let mut busy = !self.polled.is_empty() || self.doorbell.has_rung() || self.failure.is_some();
        for peer in self.refused.drain(..) {
            let pair = pair(&mut self.pairs, peer);
            busy |= pair.refused_at.take() != Some(pair.to.refresh());
        }
        if busy { Wait::NOT_AT_ALL } else { Wait::until_readable(self.socket.descriptor()) }
    }

    fn disarm(&mut self) {
        if mem::take(&mut self.is_armed) {
            self.doorbell.set_asleep(false);
            self.socket.clear();
        }
    }
}
