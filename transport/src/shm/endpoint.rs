//! One rank's end of shared memory: sending, polling and sleeping.

use std::hint::cold_path;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, slice};

use super::alarm::Alarm;
use super::distance::Distance;
use super::doorbell::Doorbell;
use super::pool::{self, Loan, Pool, PoolMemory};
use super::ring::{Consumer, INLINE, Place, Position, Producer};
use super::segment::Segment;
use super::shuttles::Shuttles;
use super::train::{SHUTTLE_UP_TO, Train};

use crate::{Departure, Error, Event, Fence, Header, Limits, Peer, Sleep, Take, Transport, copy_bytes};

/// Above `eager`, the receiver's answer costs little beside the copy. The lead is long, so that the two
/// ranks of an exchange are still copying when their answers come.
const LIMITS: Limits = Limits { eager: 64 << 10, lead: SHUTTLE_UP_TO, bulk: false };
/// Up to here, one frame by the express way is quicker than pieces that both ranks copy at once.
const LONGEST_WHOLE: usize = pool::CHUNK;
/// Packing is slower than copying, so a shorter piece keeps both ranks busy for more of the time.
const PACKED_PIECE: usize = 8 << 10;
/// A longer payload that finds no shuttle goes through the pool.
const SPILL_UP_TO: usize = 256;
/// Polling this many idle rings costs less than the fence that it takes to drop them.
const FEW_RINGS: usize = 8;
/// How often a busy rank looks for idle rings to drop.
const SCANS_PER_SWEEP: u32 = 1 << 14;

/// This rank's ends of the two rings that it shares with a peer.
struct Pair {
    to: Producer,
    from: Consumer,
    pool: PoolMemory,
    doorbell: Doorbell,
    alarm: u64,
    shuttles: Shuttles,
    /// The shuttles that the oldest frame came in, once that has been peeked at.
    arriving: u64,
    train: Train,
    loan: Loan,
    distance: Distance,
    /// Where the peer was when a reservation last failed.
    refused_at: Option<Position>,
    consumed_at_sweep: u32,
}

impl Pair {
    /// Says whether the peer's doorbell must be rung.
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
            |place, len| match place.shuttle_number() {
                Some(first) => {
                    self.arriving = Shuttles::run(first, len);
                    self.shuttles.at(first)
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
            self.shuttles.change_hands(mem::take(&mut self.arriving));
        }
    }

    /// Says, after frames were consumed, whether the peer must be woken to use the room.
    #[inline(always)]
    fn awaits_room(&self, fence: Fence) -> bool {
        fence.light();
        let wanted = &self.from.ring.flags().room_wanted;
        wanted.load(Relaxed) && wanted.swap(false, Relaxed)
    }
}

/// The shared-memory transport.
pub struct Shm {
    /// By peer; `None` for this rank and for those of other hosts.
    pairs: Vec<Option<Box<Pair>>>,
    fence: Fence,
    shown: Option<Peer>,
    /// With the length, and the number of the frame that it is for.
    reserved: Option<(Peer, Place, usize, u32)>,
    pool: Pool,
    doorbell: Doorbell,
    /// The peers whose rings are polled. All others ring the doorbell.
    polled: Vec<Peer>,
    turn: usize,
    scans: u32,
    refused: Vec<Peer>,
    /// The ranks of this host, and this one's place among them.
    members: Vec<Peer>,
    place: usize,
    alarm: Alarm,
    host: String,
    failure: Option<Error>,
    _segment: Segment,
}

#[inline(always)]
fn pair(pairs: &mut [Option<Box<Pair>>], peer: Peer) -> &mut Pair {
    pairs[peer.index()].as_mut().expect("the peer shares memory")
}

impl Shm {
    /// `roster` has the host's ranks in order, each with the name of its alarm.
    pub(super) fn new(
        me: Peer,
        host: &str,
        roster: &[(Peer, u64)],
        segment: Segment,
        alarm: Alarm,
        fence: Fence,
    ) -> Self {
        let members: Vec<_> = roster.iter().map(|&(peer, _)| peer).collect();
        let place = members.binary_search(&me).expect("this rank has enrolled");
        let mut pairs = Vec::new();
        for (theirs, &(peer, alarm)) in roster.iter().enumerate().filter(|&(theirs, _)| theirs != place) {
            // SAFETY: the transport owns the segment, and each rank takes only its own ends of the rings.
            let (to, from, doorbell) = unsafe {
                (segment.ring(place, theirs), segment.ring(theirs, place), segment.doorbell(theirs))
            };
            pairs.resize_with(peer.index(), || None);
            pairs.push(Some(Box::new(Pair {
                to: Producer::new(to),
                from: Consumer::new(from),
                pool: PoolMemory(segment.pool(theirs)),
                doorbell,
                alarm,
                shuttles: segment.shuttles(place, theirs),
                arriving: 0,
                train: Train::default(),
                loan: Loan::default(),
                distance: Distance::default(),
                refused_at: None,
                consumed_at_sweep: 0,
            })));
        }
        Self {
            pairs,
            fence,
            shown: None,
            reserved: None,
            pool: Pool::new(PoolMemory(segment.pool(place))),
            // SAFETY: the transport owns the segment.
            doorbell: unsafe { segment.doorbell(place) },
            polled: Vec::new(),
            turn: 0,
            scans: 0,
            refused: Vec::new(),
            members,
            place,
            alarm,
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

    /// Tells the host's other ranks that this one gives up its core, or has it back.
    pub fn set_yielding(&self, yielding: bool) {
        self.doorbell.set_yielding(yielding);
    }

    /// Whether `peer`, a rank of this host, is likely to be on a core.
    pub fn is_running(&mut self, peer: Peer) -> bool {
        pair(&mut self.pairs, peer).doorbell.is_running()
    }

    /// Finds a slot, and room for all or a piece of `want` bytes: for `least`, if there is a choice.
    #[inline(always)]
    fn find_room(&mut self, peer: Peer, want: usize, least: usize) -> Option<(Place, *mut u8, usize)> {
        let room = match pair(&mut self.pairs, peer).to.free_slot() {
            Some(inline) if want <= INLINE => Some((Place::INLINE, inline, want)),
            Some(_) => self.room_outside_slot(peer, want.min(pool::CHUNK), least),
            None => None,
        };
        if room.is_none() {
            self.note_refusal(peer);
        }
        room
    }

    #[inline(always)]
    fn room_outside_slot(&mut self, peer: Peer, len: usize, least: usize) -> Option<(Place, *mut u8, usize)> {
        let Pair { to, loan, shuttles, train, .. } = pair(&mut self.pairs, peer);
        let is_long = train.is_long();
        if let Some((first, room)) = shuttles.first_run().filter(|&(_, room)| room >= least && !is_long) {
            return Some((Place::shuttle(first), shuttles.at(first), len.min(room)));
        }
        if len > SPILL_UP_TO {
            let mut offset = self.pool.continue_chunk(peer, loan, len);
            if offset.is_none() {
                loan.may_grow(|frame| to.is_consumed(frame)).then_some(())?;
                offset = self
                    .pool
                    .free_chunk(is_long, |holder, frame| pair(&mut self.pairs, holder).to.is_consumed(frame));
            }
            // With no chunk free, the spill area carries on, so that no pair waits for another.
            if let Some(offset) = offset {
                return Some((Place::pool(offset), self.pool.memory.at(offset), len));
            }
        }
        let to = &mut pair(&mut self.pairs, peer).to;
        let len = len.min(to.spill_limit());
        Some((Place::SPILL, to.free_spill(len)?, len))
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
    /// [`find_room`](Self::find_room) has just given that room, and it has been filled.
    #[inline(always)]
    unsafe fn hand_over(&mut self, peer: Peer, header: Header, place: Place, len: usize) {
        let pair = pair(&mut self.pairs, peer);
        if let Some(offset) = place.pool_offset() {
            self.pool.lend(peer, &mut pair.loan, pair.to.next_frame(), offset, len);
        } else if let Some(number) = place.shuttle_number() {
            pair.shuttles.change_hands(Shuttles::run(number, len));
        }
        // SAFETY: the caller's promise.
        if unsafe { pair.publish(header, place, len, self.fence) } {
            self.ring_doorbell(peer);
        }
    }

    /// Sends at least `least` bytes of a payload as one frame, and says how many.
    #[inline(never)]
    fn send_copy(
        &mut self,
        peer: Peer,
        (first, second): (u64, u64),
        payload: &[u8],
        least: usize,
    ) -> Option<usize> {
        self.reserved = None;
        let (place, start, len) =
            self.find_room(peer, payload.len(), least).filter(|&(_, _, len)| len >= least)?;
        // SAFETY: the room is mapped and free, so no other rank touches it before it is handed over.
        let room = unsafe { slice::from_raw_parts_mut(start, len) };
        match place.pool_offset() {
            Some(_) => pair(&mut self.pairs, peer).distance.write(&payload[..len], room),
            None => crate::copy::copy_slice(&payload[..len], room),
        }
        // SAFETY: the room was found and filled above.
        unsafe { self.hand_over(peer, [first, second], place, len) };
        let Pair { to, distance, .. } = pair(&mut self.pairs, peer);
        distance.note(len, || to.known() != to.refresh());
        Some(len)
    }

    #[cold]
    fn ring_doorbell(&mut self, peer: Peer) {
        pair(&mut self.pairs, peer).doorbell.ring(self.place);
        self.wake(peer);
    }

    #[cold]
    fn wake(&mut self, peer: Peer) {
        let pair = pair(&mut self.pairs, peer);
        if pair.doorbell.claim_sleeper() {
            self.alarm.wake(pair.alarm);
        }
    }

    #[cold]
    fn answer_doorbell(&mut self) {
        self.doorbell.answer(|visitor| {
            let peer = self.members[visitor];
            if !pair(&mut self.pairs, peer).from.ring.flags().polled.swap(true, Relaxed) {
                self.polled.push(peer);
            }
        });
    }

    /// Stops polling the rings that are `idle`, except those on which a frame is just arriving.
    #[cold]
    fn drop_rings(&mut self, mut idle: impl FnMut(&mut Pair) -> bool) {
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
                self.drop_rings(|pair| {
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

    /// The oldest frame from `peer`. The caller ties the lifetime to its borrow of the transport.
    #[inline(always)]
    fn show<'a>(&mut self, peer: Peer) -> Option<Event<'a>> {
        let (header, payload) = self.pairs.get_mut(peer.index())?.as_mut()?.peek()?;
        self.shown = Some(peer);
        Some(Event::Frame { peer, header, payload })
    }
}

impl Transport for Shm {
    fn name(&self, _: Peer) -> &'static str {
        "shm"
    }

    #[inline]
    fn limits(&self, _: Peer) -> Limits {
        LIMITS
    }

    #[inline]
    fn reserve(&mut self, peer: Peer, want: usize) -> Option<&mut [u8]> {
        let piece = (want / 16).next_multiple_of(PACKED_PIECE).max(PACKED_PIECE);
        let (place, start, len) = self.find_room(peer, want.min(piece), 0)?;
        self.reserved = Some((peer, place, len, pair(&mut self.pairs, peer).to.next_frame()));
        // SAFETY: the room is mapped and free, so no other rank touches it before `commit`.
        Some(unsafe { slice::from_raw_parts_mut(start, len) })
    }

    #[inline(always)]
    fn commit(&mut self, _: Peer, header: Header, _: Departure) {
        let reserved = self
            .reserved
            .take()
            .filter(|&(peer, .., frame)| pair(&mut self.pairs, peer).to.next_frame() == frame);
        let (peer, place, len, _) = reserved.expect("commit follows reserve");
        // SAFETY: `reserve` found the room, and no frame has left for that peer since.
        unsafe { self.hand_over(peer, header, place, len) }
    }

    #[inline(always)]
    fn send(&mut self, peer: Peer, header: Header, payload: &[u8], _: Departure) -> bool {
        let pair = pair(&mut self.pairs, peer);
        if payload.len() <= INLINE
            && let Some(inline) = pair.to.free_slot()
        {
            // SAFETY: the slot is free and has room for the payload.
            let unheard = unsafe {
                copy_bytes(payload.as_ptr(), inline, payload.len());
                pair.publish(header, Place::INLINE, payload.len(), self.fence)
            };
            if unheard {
                self.ring_doorbell(peer);
            }
            return true;
        }
        cold_path();
        payload.len() <= LONGEST_WHOLE
            && self.send_copy(peer, header.into(), payload, payload.len()).is_some()
    }

    #[inline(always)]
    fn send_piece(&mut self, peer: Peer, header: Header, payload: &[u8], _: Departure) -> Option<usize> {
        let Pair { train, .. } = pair(&mut self.pairs, peer);
        let piece = train.next_piece(payload.len());
        let sent = self.send_copy(peer, header.into(), &payload[..piece], 0)?;
        if sent == payload.len() {
            pair(&mut self.pairs, peer).train.end();
        }
        Some(sent)
    }

    #[inline(always)]
    fn take_frames(&mut self, peer: Peer, polls: u32, mut take: impl FnMut(Header, &[u8]) -> Take) {
        let pair = pair(&mut self.pairs, peer);
        if !pair.from.spin(polls) {
            return;
        }
        self.shown = None;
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
        if pair.awaits_room(self.fence) {
            self.wake(peer);
        }
    }

    #[inline(always)]
    fn poll(&mut self, expected: Option<Peer>) -> Option<Event<'_>> {
        if let Some(event) = expected.and_then(|peer| self.show(peer)) {
            return Some(event);
        }
        // With a peer in mind, one other ring per call keeps the wait short in a job of any size.
        match self.scan(if expected.is_some() { 1 } else { usize::MAX }) {
            Some(peer) => self.show(peer),
            None => self.failure.as_ref().map(Event::Failed),
        }
    }

    #[inline(always)]
    fn release(&mut self) {
        let Some(peer) = self.shown.take() else { return };
        let pair = pair(&mut self.pairs, peer);
        pair.advance();
        if pair.awaits_room(self.fence) {
            self.wake(peer);
        }
    }

    fn begin_sleep(&mut self) -> Sleep {
        self.doorbell.set_asleep(true);
        for &peer in &self.refused {
            pair(&mut self.pairs, peer).to.ring.flags().room_wanted.swap(true, Relaxed);
        }
        if !self.polled.is_empty() || !self.refused.is_empty() {
            self.drop_rings(|_| true);
        }
        let mut busy = !self.polled.is_empty() || self.doorbell.has_rung() || self.failure.is_some();
        for peer in self.refused.drain(..) {
            let pair = pair(&mut self.pairs, peer);
            busy |= pair.refused_at.take() != Some(pair.to.refresh());
        }
        if busy { Sleep::No } else { Sleep::UntilReadable(self.alarm.descriptor()) }
    }

    fn end_sleep(&mut self) {
        self.doorbell.set_asleep(false);
        self.alarm.clear();
    }

    /// Each rank watches the next, so the cost does not grow with the host.
    fn check_peers(&mut self) {
        let (me, next) = (self.members[self.place], self.members[(self.place + 1) % self.members.len()]);
        if next != me && Alarm::is_gone(pair(&mut self.pairs, next).alarm) {
            let host = &self.host;
            self.failure = Some(Error(format!("{me} lost {next} on {host}: it ended without MPI_Finalize")));
        }
    }
}
