//! Moving the bytes of a message that is too long for one frame.
//!
//! The first bytes follow the RTS unasked. The receiver asks for the rest with one CTS, and gets it in data frames.
//! Where the path has remote memory, it instead registers a few fragments at a time and sends a CTS for
//! each, and the sender puts them. What either end cannot register goes in data frames.

use std::ops::Range;
use std::ptr;

use mpi_lite_transport::{Destination, GRAIN, Header, Payload, Peer, Put, Token};

use super::common::{Common, Fragment};
use super::fabric::Fabric;
use super::frame::{FRAMES_PER_TURN, Kind, arguments};
use super::peers::{Grant, Registration};
use super::request::{Request, RequestId, Stage, Transfer};
use super::status::{Status, received};

/// Registered fragments of one message: enough to hide registration and a round trip, or to fill eight adapters.
const PIPELINE: u32 = 8;

/// The header and payload of a CTS. `end` is how much of the message the receiver wants in all.
pub fn cts(Grant { sender, receiver, range, key }: Grant, end: usize) -> (Header, [u64; 5]) {
    let requests = u64::from(sender.number()) | u64::from(receiver.number()) << 32;
    let [first, second] = key.unwrap_or_default();
    let fields = [end as u64, range.start as u64, range.end as u64, first, second];
    (Kind::Cts.header(key.is_some().into(), requests), fields.map(u64::to_le))
}

/// The header of a data frame. With no `receiver`, it is for the message of the last RTS.
pub fn data(receiver: Option<RequestId>, offset: usize) -> Header {
    Kind::Data.header(offset as u64, receiver.map_or(0, RequestId::number).into())
}

/// The receiver's side.
impl Common {
    /// Follows the match of a message whose request has its buffer, envelope, length and transfer.
    pub fn begin_receiving(&mut self, peer: Peer, id: RequestId) {
        self.open_transfer(peer);
        let request = &mut self.requests[id];
        let (transfer, wanted) = (&mut request.transfer, request.len.min(request.buffer.len()));
        request.stage = Stage::Receiving;
        let paid = transfer.paid;
        // A short message that had no credit may have been asked for already.
        if transfer.end.is_none() {
            transfer.end = Some(wanted.max(transfer.rts_payload));
            transfer.zero_copy &= wanted > transfer.rts_payload && request.buffer.contiguous().is_some();
            if transfer.source.is_some() && wanted > 0 {
                self.peers.outbox(peer).registrations.push_back(Registration::Fetch(id));
            } else if transfer.zero_copy {
                self.peers.outbox(peer).registrations.push_back(Registration::More(id));
            } else {
                self.ask_for_rest(peer, id);
            }
        }
        self.peers.repay(peer, paid);
        self.finish_if_received(peer, id);
    }

    /// Sends one CTS for all that has not been asked for, if the sender waits for one.
    pub fn ask_for_rest(&mut self, peer: Peer, id: RequestId) {
        let Transfer { asked, end, .. } = self.requests[id].transfer;
        self.ask(peer, id, asked..end.expect("the end is agreed"), None);
    }

    fn ask(&mut self, peer: Peer, receiver: RequestId, range: Range<usize>, key: Option<[u64; 2]>) {
        let transfer = &mut self.requests[receiver].transfer;
        transfer.asked = transfer.asked.max(range.end);
        if let Some((sender, end)) = transfer.sender.zip(transfer.end) {
            let (header, fields) = cts(Grant { sender, receiver, range, key }, end);
            self.peers.tell(peer, header, bytemuck::bytes_of(&fields));
        }
    }

    /// Takes the first step of the outbox that needs remote memory. `None` while the path to `peer` is not chosen.
    pub fn register(&mut self, fabric: &mut impl Fabric, peer: Peer, step: Registration) -> Option<()> {
        let lengths = fabric.connect(peer)?.zero_copy;
        let id = match step {
            Registration::More(id) => id,
            Registration::Fetch(id) => return self.fetch(fabric, peer, id),
            Registration::Declined(token) => {
                let Some(Fragment { request, registered }) = self.fragments.remove(&token) else {
                    return Some(());
                };
                fabric.remote_memory(peer)?.deregister(token);
                self.requests[request].transfer.busy_fragments -= 1;
                self.ask(peer, request, registered, None);
                request
            }
        };
        let is_alone = self.peers.get(peer).transfers == 1;
        if let Some(request) = self.requests.named(peer, id, &[Stage::Receiving])
            && let Transfer { asked, end: Some(end), busy_fragments, zero_copy: true, .. } = request.transfer
            && asked < end
            && busy_fragments < PIPELINE
        {
            let base = request.buffer.contiguous().expect("zero-copy needs plain memory");
            let next = |len| ptr::slice_from_raw_parts_mut(base.wrapping_add(asked), len);
            let len = lengths.filter(|lengths| end - asked >= *lengths.start()).and_then(|lengths| {
                let wanted = fabric.remote_memory(peer)?.fragment_len(peer, next(end - asked), is_alone);
                (wanted > 0).then(|| wanted.clamp(*lengths.start(), *lengths.end()).min(end - asked))
            });
            let Some(len) = len else {
                self.ask_for_rest(peer, id);
                return Some(());
            };
            let (range, memory, token) = (asked..asked + len, next(len), self.next_token());
            // SAFETY: the range is within the buffer, and the request does not end while it has a busy fragment.
            let key = unsafe { fabric.remote_memory(peer)?.register(peer, memory, token) };
            if key.is_some() {
                self.fragments.insert(token, Fragment { request: id, registered: range.clone() });
                self.requests[id].transfer.busy_fragments += 1;
            } else if busy_fragments > 0 {
                // A fragment that completes gives back its share of the locked memory.
                return Some(());
            }
            self.ask(peer, id, range, key);
            // The CTS leaves first, so that the sender registers this fragment while this end registers the next.
            self.peers.outbox(peer).registrations.insert(1, Registration::More(id));
        }
        Some(())
    }

    /// Checks a data frame of `len` bytes, and gives its request and its offset in the message.
    #[inline(always)]
    fn locate(&mut self, peer: Peer, header: Header, len: usize) -> Option<(RequestId, usize)> {
        let (offset, named) = arguments(header);
        let (offset, named) = (usize::try_from(offset).ok()?, RequestId::from_number(named as u32));
        let id = named.or(self.peers.get(peer).arriving)?;
        let request = self.requests.named(peer, id, &[Stage::Receiving, Stage::Unexpected, Stage::Probed])?;
        let Transfer { rts_payload, asked, moved, zero_copy, .. } = request.transfer;
        let allowed = if named.is_some() { rts_payload..asked } else { 0..rts_payload };
        let left = allowed.end.checked_sub(offset + len).filter(|_| offset >= allowed.start)?;
        // A datatype must be written in order, and cut only between numbers.
        let is_in_order = offset == moved && (left == 0 || len.is_multiple_of(GRAIN));
        (is_in_order || zero_copy && request.stage == Stage::Receiving).then_some((id, offset))
    }

    #[inline(always)]
    fn count_arrival(&mut self, peer: Peer, id: RequestId, range: Range<usize>) {
        let transfer = &mut self.requests[id].transfer;
        transfer.moved += range.len();
        if range.end == transfer.rts_payload {
            self.peers.get(peer).arriving.take_if(|arriving| *arriving == id);
        }
    }

    /// Says whether the message's receive is now complete.
    #[inline]
    pub fn on_data(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Option<bool> {
        let (id, offset) = self.locate(peer, header, payload.len())?;
        self.count_arrival(peer, id, offset..offset + payload.len());
        let request = &mut self.requests[id];
        if request.stage != Stage::Receiving {
            request.held.extend_from_slice(payload);
            return Some(false);
        }
        request.buffer.write_part(offset, payload, request.len);
        Some(self.finish_if_received(peer, id))
    }

    /// Lends the memory for a data frame that has begun to arrive, if it can go straight there.
    pub fn direct_data(&mut self, peer: Peer, header: Header, len: usize) -> Option<Destination> {
        let (id, offset) = self.locate(peer, header, len)?;
        self.lend(peer, id, offset..offset + len)
    }

    /// Lends a range of a matched receive's buffer, if that is plain memory and long enough.
    pub fn lend(&mut self, peer: Peer, id: RequestId, range: Range<usize>) -> Option<Destination> {
        let request = self.requests.named(peer, id, &[Stage::Receiving])?;
        let base = request.buffer.contiguous().filter(|_| range.end <= request.buffer.len())?;
        request.transfer.busy_fragments += 1;
        let (memory, token) =
            (ptr::slice_from_raw_parts_mut(base.wrapping_add(range.start), range.len()), self.next_token());
        self.fragments.insert(token, Fragment { request: id, registered: 0..0 });
        self.count_arrival(peer, id, range);
        // SAFETY: the range is within the buffer, and the request does not end while it has a busy fragment.
        Some(unsafe { Destination::new(memory, token) })
    }

    pub fn on_decline(&mut self, peer: Peer, header: Header) -> Option<()> {
        let (offset, receiver) = arguments(header);
        let id = RequestId::from_number(receiver as u32)?;
        self.requests.named(peer, id, &[Stage::Receiving])?;
        let is_named = |fragment: &Fragment| {
            fragment.request == id
                && fragment.registered.start as u64 == offset
                && !fragment.registered.is_empty()
        };
        let (&token, _) = self.fragments.iter().find(|(_, fragment)| is_named(fragment))?;
        self.peers.outbox(peer).registrations.push_back(Registration::Declined(token));
        Some(())
    }

    /// The transport has let go of a fragment, at either end.
    pub fn on_completed(&mut self, token: Token) {
        let Some(Fragment { request: id, registered }) = self.fragments.remove(&token) else { return };
        self.traffic.consumed += 1;
        let request = &mut self.requests[id];
        let (peer, transfer) = (request.peer.expect("a transfer has a peer"), &mut request.transfer);
        transfer.busy_fragments -= 1;
        transfer.moved += registered.len();
        if request.stage == Stage::Sending {
            return self.finish_if_sent(peer, id);
        }
        if Some(transfer.asked) < transfer.end {
            self.peers.outbox(peer).registrations.push_back(Registration::More(id));
        }
        self.finish_if_received(peer, id);
    }

    #[inline(always)]
    pub fn finish_if_received(&mut self, peer: Peer, id: RequestId) -> bool {
        let is_over = self.requests[id].transfer.is_over();
        if is_over {
            self.finish_receive(peer, id);
        }
        is_over
    }

    #[inline(always)]
    pub fn finish_receive(&mut self, peer: Peer, id: RequestId) {
        let Request { envelope, len, ref buffer, ref transfer, .. } = self.requests[id];
        let outcome = received(&self.me, envelope, len, buffer.len(), transfer.signature);
        self.finish_transfer(peer, id, outcome);
    }
}

/// The sender's side.
impl Common {
    pub fn on_cts(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Option<()> {
        let (has_key, requests) = arguments(header);
        let [sender, receiver] = [requests as u32, (requests >> 32) as u32].map(RequestId::from_number);
        let [end, from, to, first, second] =
            bytemuck::try_pod_read_unaligned::<[u64; 5]>(payload).ok()?.map(u64::from_le);
        let (sender, end, range) = (sender?, end as usize, from as usize..to as usize);
        let grant =
            Grant { sender, receiver: receiver?, range, key: (has_key != 0).then_some([first, second]) };

        let request = self.requests.named(peer, sender, &[Stage::Sending])?;
        let transfer = &mut request.transfer;
        let is_possible = transfer.sender.is_some()
            && [transfer.rts_payload, grant.range.start, grant.range.end, end, request.len].is_sorted()
            && transfer.end.is_none_or(|agreed| agreed == end)
            && (transfer.zero_copy || grant.key.is_none() && grant.range.start == transfer.rts_payload);
        is_possible.then_some(())?;
        let is_first = transfer.end.replace(end).is_none();
        transfer.busy_fragments += u32::from(!grant.range.is_empty());
        self.peers.get(peer).unanswered -= u32::from(is_first);
        if grant.range.is_empty() {
            // Not by way of the outbox, which a peer that has finalized no longer drains.
            self.finish_if_sent(peer, sender);
        } else {
            self.peers.outbox(peer).grants.push_back(grant);
        }
        Some(())
    }

    /// Sends what a CTS has asked for. `None` if there is more to do, in which case `grant` has the rest.
    pub fn serve(&mut self, fabric: &mut impl Fabric, peer: Peer, grant: &mut Grant) -> Option<()> {
        if self.requests[grant.sender].transfer.source.is_some() {
            if self.deposit(fabric, peer, grant).is_some() {
                grant.range.start = grant.range.end;
            }
            grant.key = None;
        }
        let Grant { sender: id, receiver, ref mut range, key } = *grant;
        if let Some((key, base)) = key.zip(self.requests[id].buffer.contiguous()) {
            let (memory, token) =
                (ptr::slice_from_raw_parts(base.wrapping_add(range.start), range.len()), self.next_token());
            // SAFETY: the range is within the buffer, and the request does not end while it has a busy fragment.
            match unsafe { fabric.remote_memory(peer)?.put(peer, memory, key, token) } {
                Put::Busy => return None,
                Put::Started => {
                    self.fragments.insert(token, Fragment { request: id, registered: 0..0 });
                    self.requests[id].transfer.moved += range.len();
                    self.traffic.sent += 2;
                    return Some(());
                }
                Put::Declined => self.peers.tell(
                    peer,
                    Kind::Decline.header(range.start as u64, receiver.number().into()),
                    &[],
                ),
            }
        } else {
            self.send_data(fabric, peer, id, Some(receiver), range)?;
        }
        self.requests[id].transfer.busy_fragments -= 1;
        self.finish_if_sent(peer, id);
        Some(())
    }

    /// Sends `range` of a message in data frames. `None` if there is more to do, in which case `range` has the rest.
    pub fn send_data(
        &mut self,
        fabric: &mut impl Fabric,
        peer: Peer,
        id: RequestId,
        receiver: Option<RequestId>,
        range: &mut Range<usize>,
    ) -> Option<()> {
        let request = &mut self.requests[id];
        for _ in 0..FRAMES_PER_TURN {
            if range.start >= range.end {
                break;
            }
            let pack = |frame: &mut [u8]| request.buffer.read(range.start, frame);
            let payload = match request.buffer.as_bytes() {
                Some(bytes) => bytes[range.clone()].into(),
                None => Payload::packed(range.len(), &pack),
            };
            let len = fabric.try_send(peer, data(receiver, range.start), payload.divisible(), true)?;
            range.start += len;
            request.transfer.moved += len;
            self.traffic.sent += 1;
        }
        (range.start >= range.end).then_some(())
    }

    pub fn finish_if_sent(&mut self, peer: Peer, id: RequestId) {
        if self.requests[id].transfer.is_over() {
            self.finish_transfer(peer, id, Status::EMPTY.into());
        }
    }
}

impl Transfer {
    #[inline(always)]
    fn is_over(&self) -> bool {
        self.end.is_some_and(|end| self.moved >= end) && self.busy_fragments == 0
    }
}
