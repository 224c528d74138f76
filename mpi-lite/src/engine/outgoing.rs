//! Turning what waits in an outbox into frames, as far as there is room.

use std::mem;

use mpi_lite_transport::{Bulk, Departure, GRAIN, Limits, Peer, Transport};

use super::frame::{FIELDS, Frame, Offer};
use super::link::{Link, Outbox, cost};
use super::request::{Request, Stage, Transfer};
use super::{Engine, RequestId, Status};

/// A long message yields to arriving frames after this many of its own. In an exchange, taking
/// turns piece by piece would have each rank read lines that the other is still writing.
const PIECES_PER_TURN: usize = 32;

/// Behind this many unanswered sends, the wait for an answer is filled already. A lead may cost a copy.
const LEADS_AT_ONCE: u32 = 2;

/// Each step gives `None` when the transport has no room. It is repeated later, from the start.
impl<T: Transport> Engine<T> {
    /// Sends what waits, for all peers.
    #[inline]
    pub(super) fn transmit(&mut self) {
        if !self.protocol.links.busy.is_empty() {
            std::hint::cold_path();
            self.transmit_to_busy();
        }
    }

    #[inline(never)]
    fn transmit_to_busy(&mut self) {
        let mut busy = mem::take(&mut self.protocol.links.busy);
        busy.retain(|&peer| {
            self.transmit_to(peer);
            self.protocol.links.get(peer).settle()
        });
        self.protocol.links.busy = busy;
    }

    #[inline(always)]
    fn outbox(&mut self, peer: Peer) -> &mut Outbox {
        self.protocol.links.get(peer).outbox.as_mut().expect("a busy link has an outbox")
    }

    /// Sends what waits for a peer that is in the busy list.
    pub(super) fn transmit_to(&mut self, peer: Peer) -> Option<()> {
        while let Some(&frame) = self.outbox(peer).replies.front() {
            self.emit(peer, frame, Departure::Now)?;
            self.outbox(peer).replies.pop_front();
        }
        while let Some(&id) = self.outbox(peer).clears.front() {
            self.clear(peer, id)?;
            self.outbox(peer).clears.pop_front();
        }
        while let Some(signal) = self.outbox(peer).signals.front().cloned() {
            self.transport.send(peer, Frame::Signal.encode().0, &signal, Departure::Now).then_some(())?;
            self.outbox(peer).signals.pop_front();
        }
        while let Some(&id) = self.outbox(peer).starts.front() {
            self.start(peer, id)?;
            self.outbox(peer).starts.pop_front();
        }
        while let Some(&id) = self.outbox(peer).rests.front() {
            self.send_rest(peer, id)?;
            self.outbox(peer).rests.pop_front();
        }
        Some(())
    }

    fn emit(&mut self, peer: Peer, frame: Frame, departure: Departure) -> Option<()> {
        let (header, fields) = frame.encode();
        self.transport
            .send(peer, header, fields.as_ref().map_or(&[], |fields| fields), departure)
            .then_some(())?;
        self.protocol.traffic.sent += 1;
        Some(())
    }

    /// The limits of the path to `peer`, which a first reservation makes the transport choose.
    fn limits(&mut self, peer: Peer) -> Option<Limits> {
        self.transport.reserve(peer, FIELDS)?;
        let limits = self.transport.limits(peer);
        self.protocol.links.get(peer).eager = limits.eager;
        Some(limits)
    }

    /// Answers the sender of the message that `id` receives.
    fn clear(&mut self, peer: Peer, id: RequestId) -> Option<()> {
        let limits = self.limits(peer)?;
        let request = &mut self.protocol.requests[id];
        let Transfer { offer, end, in_bulk, .. } = request.transfer;
        let (sender, end) = offer.sender.zip(end).expect("a clear is owed");
        let lead = offer.lead as usize;
        // A starved message may have been fetched, in full, before its buffer was known.
        let may_use_bulk = limits.bulk && offer.bulk && !offer.starved && end > lead && !in_bulk;
        if let Some(base) = request.buffer.contiguous().filter(|_| may_use_bulk) {
            request.transfer.in_bulk = true;
            let into = Bulk {
                peer,
                id: id.number(),
                token: id.number(),
                base: base.wrapping_add(lead),
                len: end - lead,
            };
            // SAFETY: `end` is within the buffer, and the request is not complete before `BulkDone`.
            unsafe { self.transport.receive_bulk(into) };
            self.protocol.traffic.sent += 1;
        }
        let bulk = self.protocol.requests[id].transfer.in_bulk;
        self.emit(peer, Frame::Clear { sender, receiver: id, end, bulk }, Departure::Now)?;
        let transfer = &mut self.protocol.requests[id].transfer;
        (transfer.offer.sender, transfer.end) = (None, Some(if bulk { lead } else { end }));
        self.protocol.finish_if_received(id);
        Some(())
    }

    /// Announces a send, and sends its lead.
    fn start(&mut self, peer: Peer, id: RequestId) -> Option<()> {
        if self.protocol.requests[id].stage == Stage::Queued {
            let limits = self.limits(peer)?;
            if self.send_whole(peer, id) {
                return Some(());
            }
            let offer = self.plan(peer, id, limits);
            let request = &self.protocol.requests[id];
            self.emit(peer, Frame::Start(request.envelope, request.len, offer), Departure::Soon)?;
            let link = self.protocol.links.get(peer);
            link.credit -= if offer.charged { cost(offer.lead as usize) } else { 0 };
            link.unanswered += u32::from(offer.sender.is_some());
            let request = &mut self.protocol.requests[id];
            (request.stage, request.transfer.offer) = (Stage::Sending, offer);
        }
        let offer = self.protocol.requests[id].transfer.offer;
        self.send_pieces(peer, id, Frame::Lead, offer.lead as usize, usize::MAX)?;
        let transfer = self.protocol.requests[id].transfer;
        if offer.sender.is_none() {
            self.protocol.requests.finish(id, Status::EMPTY.into());
        } else if transfer.end.is_some() {
            self.outbox(peer).rests.push_back(id);
        } else if transfer.cancelling {
            self.outbox(peer).replies.push_back(Frame::Cancel(id));
        }
        Some(())
    }

    /// Sends and completes a message as one frame, or does nothing.
    fn send_whole(&mut self, peer: Peer, id: RequestId) -> bool {
        let Request { envelope, len, ref buffer, transfer, .. } = self.protocol.requests[id];
        let link = self.protocol.links.get(peer);
        if transfer.synchronous || !link.admits(len) {
            return false;
        }
        let sent = match buffer.as_bytes() {
            Some(bytes) => self.transport.send(peer, envelope.header(), bytes, Departure::Soon),
            None => {
                let room = self.transport.reserve(peer, len).filter(|room| room.len() == len);
                let packed = room.map(|room| buffer.read(0, room));
                packed.map(|()| self.transport.commit(peer, envelope.header(), Departure::Soon)).is_some()
            }
        };
        if sent {
            link.credit -= cost(len);
            self.protocol.traffic.sent += 1;
            self.protocol.requests.finish(id, Status::EMPTY.into());
        }
        sent
    }

    /// Decides how much of a message goes unasked.
    fn plan(&mut self, peer: Peer, id: RequestId, limits: Limits) -> Offer {
        let request = &self.protocol.requests[id];
        let (len, synchronous) = (request.len, request.transfer.synchronous);
        let allowance = self.protocol.links.allowance;
        let Link { credit, unanswered, .. } = *self.protocol.links.get(peer);
        let short = len <= limits.eager;
        let lead = if short {
            Some(len).filter(|_| cost(len) <= credit)
        } else {
            // Long messages leave half of the allowance to the short ones, which programs expect not to block.
            let spare = credit.saturating_sub(allowance / 2 + cost(0)) / GRAIN * GRAIN;
            Some(limits.lead.min(len).min(spare)).filter(|&lead| lead > 0 && unanswered < LEADS_AT_ONCE)
        };
        Offer {
            sender: (synchronous || !short || lead.is_none()).then_some(id),
            lead: lead.unwrap_or(0) as u32,
            charged: lead.is_some(),
            starved: short && lead.is_none() && !synchronous,
            bulk: limits.bulk && request.buffer.contiguous().is_some(),
        }
    }

    /// Sends what the receiver has asked for beyond the lead.
    fn send_rest(&mut self, peer: Peer, id: RequestId) -> Option<()> {
        let request = &self.protocol.requests[id];
        let Transfer { receiver, end, offset, in_bulk, .. } = request.transfer;
        let (receiver, end) = receiver.zip(end).expect("the send has been cleared");
        if let Some(base) = request.buffer.contiguous().filter(|_| in_bulk && end > offset) {
            let (base, len) = (base.wrapping_add(offset), end - offset);
            // SAFETY: `end` is within the buffer, and the request is not complete before `BulkDone`.
            unsafe {
                self.transport.send_bulk(Bulk { peer, id: receiver.number(), token: id.number(), base, len })
            };
            self.protocol.traffic.sent += 1;
        } else {
            self.send_pieces(peer, id, Frame::Rest(receiver), end, PIECES_PER_TURN)?;
            self.protocol.requests.finish(id, Status::EMPTY.into());
        }
        Some(())
    }

    /// Packs the message up to `end` straight into the transport's memory, in at most `most` frames.
    fn send_pieces(
        &mut self,
        peer: Peer,
        id: RequestId,
        frame: Frame,
        end: usize,
        most: usize,
    ) -> Option<()> {
        let request = &mut self.protocol.requests[id];
        let (offset, header) = (&mut request.transfer.offset, frame.encode().0);
        for _ in 0..most {
            if *offset >= end {
                break;
            }
            *offset += match request.buffer.as_bytes() {
                Some(bytes) => {
                    self.transport.send_piece(peer, header, &bytes[*offset..end], Departure::Soon)?
                }
                None => {
                    let room = self.transport.reserve(peer, end - *offset)?;
                    let len = room.len();
                    request.buffer.read(*offset, room);
                    self.transport.commit(peer, header, Departure::Soon);
                    len
                }
            };
            self.protocol.traffic.sent += 1;
        }
        (*offset >= end).then_some(())
    }
}
