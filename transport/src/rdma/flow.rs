//! Packets in and out: order, credits and gathering.

use std::collections::VecDeque;
use std::mem;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use super::beacon::Beacon;
use super::bulk::Transfers;
use super::channel::Errand;
use super::contact::Contact;
use super::handshake::Message;
use super::packet::{HEAD, Head, RECORD, Record, split};
use super::watch::Watch;
use super::{Completion, Mode, Pool, Posted, Slot, Wire, secret_number};
use crate::{Error, GRAIN, Job, Peer, Result};

/// Packets that a peer may have sent and this rank not yet consumed: enough to cover a round trip.
const WINDOW: u8 = 64;
/// Up to here, a second copy of a record, into the gathered packet, costs less than a packet of its own.
const RECOPIED_RECORD: usize = 2 << 10;
/// A gathered packet leaves at this size, so that the receiver works while the next one fills.
const GATHER_PACKET: usize = 16 << 10;
/// Where packets are long, it waits for so many longer records, which then share a system call.
const GATHER_RECORDS: usize = 4;

/// What a rank knows of one peer.
#[derive(Default)]
pub struct Link {
    pub contact: Contact,
    pub key: u64,
    /// The longest packet and piece that both ends take.
    pub packet: usize,
    pub piece: usize,
    /// Send slots that the wire holds.
    pub in_flight: u32,
    /// The burst in which frames last went to the peer, and how many.
    pub burst: (u64, u32),
    /// Packets of records for the peer that it has not yet credited.
    unconsumed: u8,
    /// Credits for the peer that no packet has carried yet.
    owed: u8,
    owes_notice: bool,
    next_out: u16,
    next_in: u16,
    /// Packets that overtook others, by sequence number.
    early: Vec<(u16, Incoming)>,
    /// Packets for which the wire had no room, with their lengths.
    backlog: VecDeque<(Slot, usize)>,
    /// Checks since the peer was last heard.
    pub silence: u32,
    /// A probe is due, and there was no room for it.
    pub probe_refused: bool,
    pub watch: Option<Watch>,
}

impl Link {
    /// Whether the wire has finished with every packet for the peer.
    pub fn is_drained(&self) -> bool {
        self.in_flight == 0 && !self.probe_refused
    }
}

/// The records of a packet that has arrived.
pub struct Incoming {
    pub peer: Peer,
    records: *const [u8],
    /// What holds them: a receive slot, or else the heap.
    slot: Option<Slot>,
    _heap: Vec<u8>,
}

// SAFETY: the packet owns its slot or its copy.
unsafe impl Send for Incoming {}

impl Incoming {
    #[inline]
    pub fn records(&self) -> &[u8] {
        // SAFETY: the memory is not used again before `retire` has taken the packet.
        unsafe { &*self.records }
    }
}

/// A channel's state, which its user and its service thread share under a lock.
pub struct Flow<W> {
    pub wire: W,
    pub pool: Arc<Pool>,
    pub job: Job,
    links: Vec<Option<Box<Link>>>,
    /// The peers that are ready, in the order of their next check.
    pub known: VecDeque<Peer>,
    /// The peers whose answer to a greeting is due.
    pub asking: Vec<Peer>,
    /// The peers whose answer to a probe is due.
    pub probed: Vec<Peer>,
    pub beacon: Beacon,
    pub transfers: Transfers,
    pub inbox: VecDeque<Incoming>,
    pub failure: Option<Error>,
    pub errands: Sender<Errand>,
    pub alarm: Alarm,
    key: u64,
    free: Vec<Slot>,
    /// Where the next record is written. The service thread leaves it alone.
    spare: Option<Slot>,
    gathered: Option<(Peer, Slot, usize)>,
    /// The peers for which something could not be posted.
    stalled: Vec<Peer>,
    /// Receive slots in the inbox.
    held: u32,
    found: Vec<Completion>,
}

/// Ends the user's sleep when another thread has taken the completion that would have.
pub struct Alarm {
    pub bell: OwnedFd,
    pub sleeping: bool,
    pub rung: bool,
    /// A reservation was refused, and no room has come back since.
    pub wants_room: bool,
    /// Something has changed that no event will show.
    pub news: bool,
}

impl Alarm {
    #[inline]
    pub fn ring(&mut self) {
        if self.sleeping && !mem::replace(&mut self.rung, true) {
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    pub fn announce(&mut self) {
        self.news = true;
        self.ring();
    }

    #[inline]
    fn room_returned(&mut self) {
        if mem::take(&mut self.wants_room) {
            self.announce();
        }
    }
}

/// What packets for `peer` start with.
pub fn key_of(job: &Job, peer: Peer) -> u64 {
    secret_number(job, &[b"rdma packet", &peer.0.to_le_bytes()[..]].concat())
}

impl<W: Wire> Flow<W> {
    pub fn new(wire: W, beacon: Beacon, job: &Job, errands: Sender<Errand>, bell: OwnedFd) -> Self {
        let pool = Arc::clone(wire.pool());
        Self {
            links: (0..job.size).map(|_| None).collect(),
            known: VecDeque::new(),
            asking: Vec::new(),
            probed: Vec::new(),
            transfers: Transfers::default(),
            inbox: VecDeque::new(),
            failure: None,
            alarm: Alarm { bell, sleeping: false, rung: false, wants_room: false, news: false },
            key: key_of(job, job.me),
            free: pool.send_slots().rev().collect(),
            spare: None,
            gathered: None,
            stalled: Vec::new(),
            held: 0,
            found: Vec::new(),
            job: job.clone(),
            errands,
            beacon,
            wire,
            pool,
        }
    }

    #[inline]
    pub fn link(&mut self, peer: Peer) -> &mut Link {
        self.links[peer.index()].get_or_insert_with(Box::default)
    }

    pub fn existing_link(&self, peer: Peer) -> &Link {
        self.links[peer.index()].as_ref().expect("first contact has made the link")
    }

    /// The send slots that one peer's records may hold, and then one probe. As many are left for the
    /// others, so that peers which are stopped cannot hold them all.
    #[inline]
    pub fn slot_share(&self) -> u32 {
        self.free.len() as u32 + 1
    }

    /// Room for the payload of the next record to `peer`: `want` bytes, or fewer in whole grains.
    pub fn room(&mut self, peer: Peer, want: usize) -> Option<*mut [u8]> {
        self.spare = self.spare.or_else(|| self.free.pop());
        let share = self.slot_share();
        let link = self.link(peer);
        let open = link.contact.handshake.is_ready() && link.backlog.is_empty();
        let open = open && link.unconsumed < WINDOW && link.in_flight < share;
        let most = link.packet.saturating_sub(HEAD + RECORD);
        let len = if want <= most { want } else { most / GRAIN * GRAIN };
        let slot = self.spare.filter(|_| open && self.failure.is_none());
        self.alarm.wants_room |= slot.is_none();
        // SAFETY: the spare slot is neither free nor posted.
        Some(unsafe { self.pool.bytes(slot?, HEAD + RECORD..HEAD + RECORD + len) })
    }

    /// Adds the record whose payload fills the last [`room`](Self::room) to the gathered packet, or
    /// begins the next one with it.
    pub fn gather(&mut self, peer: Peer, record: Record) {
        let (spare, len) = (self.spare.expect("a record follows its room"), RECORD + record.len as usize);
        // SAFETY: the spare slot is neither free nor posted.
        let (front, payload) = unsafe { self.pool.bytes(spare, HEAD..HEAD + len) }.split_at_mut(RECORD);
        if len > RECOPIED_RECORD || !self.append(peer, record, payload) {
            front.copy_from_slice(bytemuck::bytes_of(&record));
            self.depart();
            self.link(peer).unconsumed += 1;
            (self.gathered, self.spare) = (Some((peer, spare, HEAD + len)), None);
            self.depart_unless_fits(peer, len);
        }
    }

    /// Copies a record to the end of the gathered packet, if it belongs there.
    #[inline]
    pub fn append(&mut self, peer: Peer, record: Record, payload: &[u8]) -> bool {
        let len = RECORD + payload.len();
        let Some((slot, end)) = self.place_for(peer, len) else { return false };
        // SAFETY: the gathered slot is neither free nor posted, and not the spare one.
        let (front, rest) = unsafe { self.pool.bytes(slot, end..end + len) }.split_at_mut(RECORD);
        front.copy_from_slice(bytemuck::bytes_of(&record));
        rest.copy_from_slice(payload);
        self.gathered = Some((peer, slot, end + len));
        self.depart_unless_fits(peer, len);
        true
    }

    /// Where the gathered packet would take a record of `len` bytes.
    #[inline]
    fn place_for(&mut self, peer: Peer, len: usize) -> Option<(Slot, usize)> {
        let (_, slot, end) = self.gathered.filter(|&(to, ..)| to == peer)?;
        let most = self.link(peer).packet.min(GATHER_PACKET.max(HEAD + GATHER_RECORDS * len));
        (end + len <= most).then_some((slot, end))
    }

    /// The next record is likely to be as long as the last.
    #[inline]
    fn depart_unless_fits(&mut self, peer: Peer, len: usize) {
        if self.place_for(peer, len).is_none() {
            self.depart();
        }
    }

    /// Sends the gathered packet.
    #[inline]
    pub fn depart(&mut self) {
        let Some((peer, slot, len)) = self.gathered.take() else { return };
        if !self.link(peer).backlog.is_empty() || !self.post_records(peer, slot, len) {
            self.link(peer).backlog.push_back((slot, len));
            self.stall(peer);
        }
    }

    /// Whether committed frames are still waiting on this side.
    pub fn is_holding(&self) -> bool {
        self.gathered.is_some() || !self.stalled.is_empty()
    }

    fn stall(&mut self, peer: Peer) {
        if !self.stalled.contains(&peer) {
            self.stalled.push(peer);
        }
    }

    fn post_records(&mut self, peer: Peer, slot: Slot, len: usize) -> bool {
        let posted = self.post(peer, slot, len, Head::RECORDS);
        let link = self.link(peer);
        link.next_out = link.next_out.wrapping_add(posted.into());
        posted
    }

    /// Writes the head, and gives the slot to the wire unless that is full.
    fn post(&mut self, peer: Peer, slot: Slot, len: usize, kind: u8) -> bool {
        let (from, link) = (self.job.me.0, self.link(peer));
        let head = Head { key: link.key, from, sequence: link.next_out, credits: link.owed, kind };
        let mode = if kind == Head::PROBE { Mode::Probe } else { Mode::Reliable };
        // SAFETY: the caller has taken the slot, and it is not posted yet.
        unsafe { self.pool.bytes(slot, 0..HEAD) }.copy_from_slice(bytemuck::bytes_of(&head));
        let posted = self.hand_over(peer, slot, len, mode);
        if posted {
            let link = self.link(peer);
            (link.owed, link.owes_notice) = (0, false);
        }
        posted
    }

    fn hand_over(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> bool {
        match self.wire.send(peer, slot, len, mode) {
            Ok(Posted::Full) => return false,
            Ok(Posted::Started) => self.link(peer).in_flight += 1,
            Ok(Posted::Done) => self.free.push(slot),
            Err(error) => {
                self.free.push(slot);
                self.lost(peer, error.0);
            }
        }
        true
    }

    /// Sends a whole greeting, or drops it.
    pub fn post_greeting(&mut self, peer: Peer, packet: &[u8]) {
        let Some(slot) = self.free.pop() else { return };
        // SAFETY: the slot was free.
        unsafe { self.pool.bytes(slot, 0..packet.len()) }.copy_from_slice(packet);
        if !self.hand_over(peer, slot, packet.len(), Mode::Greeting) {
            self.free.push(slot);
        }
    }

    pub fn post_head(&mut self, peer: Peer, kind: u8) -> bool {
        let Some(slot) = self.free.pop() else { return false };
        let posted = self.post(peer, slot, HEAD, kind);
        self.free.extend((!posted).then_some(slot));
        posted
    }

    /// Tells `peer` of its credits, and that this rank lives, as soon as there is room.
    pub fn notify(&mut self, peer: Peer) {
        if !self.post_head(peer, Head::NOTICE) {
            self.link(peer).owes_notice = true;
            self.stall(peer);
        }
    }

    /// Takes a batch of completions from the wire, and says whether there were any.
    pub fn pump(&mut self) -> bool {
        let mut found = mem::take(&mut self.found);
        let polled = self.wire.poll(&mut found);
        let any = !found.is_empty();
        for completion in found.drain(..) {
            match completion {
                Completion::Received(slot, range) => {
                    // SAFETY: the device has given the slot back, and it is posted again only after its last use.
                    self.arrived(slot, unsafe { self.pool.bytes(slot, range) })
                }
                Completion::Sent(peer, slot) => {
                    self.free.push(slot);
                    self.link(peer).in_flight -= 1;
                    self.alarm.room_returned();
                }
                Completion::Moved(piece) => {
                    self.transfers.moved.push(piece);
                    self.alarm.ring();
                }
                Completion::Lost(peer, cause) => self.lost(peer, cause),
            }
        }
        self.found = found;
        self.check(polled);
        if !self.stalled.is_empty() {
            mem::take(&mut self.stalled).into_iter().for_each(|peer| self.retry(peer));
        }
        any
    }

    fn retry(&mut self, peer: Peer) {
        while let Some(&(slot, len)) = self.link(peer).backlog.front() {
            if !self.post_records(peer, slot, len) {
                return self.stall(peer);
            }
            self.link(peer).backlog.pop_front();
            self.alarm.room_returned();
        }
        if self.link(peer).owes_notice {
            self.notify(peer);
        }
    }

    fn arrived(&mut self, slot: Slot, packet: &[u8]) {
        let mut kept = false;
        match split::<Head>(packet).filter(|(head, _)| head.from < self.job.size) {
            Some((head, _)) if head.kind >= Head::HELLO => self.greeted(head, packet),
            Some((head, records)) if head.key == self.key => kept = self.accept(head, slot, records),
            _ => log::debug!("{} dropped a packet from outside the job", self.job.me),
        }
        if !kept {
            let posted = self.wire.receive(slot);
            self.check(posted);
        }
    }

    /// Acts on a peer's packet, and says whether its slot is still in use.
    fn accept(&mut self, head: Head, slot: Slot, records: &[u8]) -> bool {
        let peer = Peer(head.from);
        let link = self.link(peer);
        link.silence = 0;
        link.unconsumed = link.unconsumed.saturating_sub(head.credits);
        let in_order = head.sequence == link.next_in;
        if !link.contact.handshake.is_ready() {
            self.hear(peer, Message::Confirmation);
        }
        if head.credits > 0 {
            self.alarm.room_returned();
        }
        if head.kind != Head::RECORDS {
            if head.kind == Head::PROBE {
                self.notify(peer);
            }
            return false;
        }
        // Half of the slots stay posted, so that credits and greetings always get through.
        let keep = in_order && self.held < self.pool.shape.receives / 2;
        let slot = keep.then_some(slot);
        self.held += u32::from(keep);
        let heap = if keep { Vec::new() } else { records.to_vec() };
        let records: *const [u8] = if keep { records } else { heap.as_slice() };
        let mut next = Some(Incoming { peer, records, slot, _heap: heap });
        if !in_order {
            self.link(peer).early.extend(next.take().map(|packet| (head.sequence, packet)));
        }
        while let Some(packet) = next {
            self.inbox.push_back(packet);
            self.alarm.ring();
            let link = self.link(peer);
            link.next_in = link.next_in.wrapping_add(1);
            let waiting = link.early.iter().position(|(sequence, _)| *sequence == link.next_in);
            next = waiting.map(|index| link.early.swap_remove(index).1);
        }
        keep
    }

    /// Gives back a packet whose records have all been consumed.
    pub fn retire(&mut self, packet: Incoming) {
        if let Some(slot) = packet.slot {
            self.held -= 1;
            let posted = self.wire.receive(slot);
            self.check(posted);
        }
        let link = self.link(packet.peer);
        link.owed += 1;
        if link.owed == WINDOW / 2 {
            self.notify(packet.peer);
        }
    }

    /// Notes that something did not reach `peer`. That is the end, unless it was only a greeting.
    #[cold]
    pub fn lost(&mut self, peer: Peer, cause: String) {
        let contact = &mut self.link(peer).contact;
        if contact.handshake.is_ready() {
            self.fail(format!("lost {peer}: {cause}. Its process has ended, or its host or link is down"));
        } else {
            contact.obstacle = Some(cause);
        }
    }

    #[inline]
    fn check(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.fail(format!("failed: {error}"));
        }
    }

    /// An error that begins with this rank and its device.
    pub fn error(&self, what: String) -> Error {
        let (Job { me, host, .. }, device) = (&self.job, self.wire.description());
        Error(format!("{me} on {host}, over {} on {device}, {what}", W::NAME))
    }

    #[cold]
    pub fn fail(&mut self, what: String) {
        if self.failure.is_none() {
            self.failure = Some(self.error(what));
            self.alarm.ring();
        }
    }
}
