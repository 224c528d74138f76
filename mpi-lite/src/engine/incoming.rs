//! What each frame does to the receiving rank. Nothing here touches a transport.

use std::mem;

use mpi_lite_transport::{GRAIN, Header, Peer};
use smallvec::SmallVec;

use super::frame::{Frame, Offer};
use super::link::cost;
use super::request::{Stage, Transfer, received};
use super::{Envelope, Protocol, RequestId, Status};
use crate::raw::Buffer;

impl Protocol {
    /// `None` if the frame makes no sense, which only another version or a corrupted path can cause.
    #[inline]
    pub(super) fn on_frame(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Option<()> {
        let Some(envelope) = Frame::whole(header) else { return self.on_other_frame(peer, header, payload) };
        self.traffic.consumed += 1;
        match self.posted.take(envelope) {
            Some(id) => {
                self.requests.deliver(id, envelope, payload);
                self.links.repay(peer, cost(payload.len()));
            }
            None => self.hold_whole(peer, envelope, payload)?,
        }
        Some(())
    }

    #[inline(never)]
    pub(super) fn hold_whole(&mut self, peer: Peer, envelope: Envelope, payload: &[u8]) -> Option<()> {
        let offer = Offer { lead: payload.len() as u32, charged: true, ..Offer::default() };
        let id = self.hold(peer, envelope, payload.len(), offer)?;
        let request = &mut self.requests[id];
        request.transfer.offset = payload.len();
        request.held = SmallVec::from_slice(payload);
        Some(())
    }

    #[inline(never)]
    fn on_other_frame(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Option<()> {
        let frame = Frame::decode(header, payload)?;
        self.traffic.consumed += u64::from(frame != Frame::Signal);
        match frame {
            Frame::Whole(_) => return None,
            Frame::Start(envelope, len, offer) => self.on_start(peer, envelope, len, offer)?,
            Frame::Lead => {
                let id = self.links.get(peer).leading?;
                let Transfer { offset, offer, .. } = self.requests[id].transfer;
                if left_after(payload, offset, offer.lead as usize)? == 0 {
                    self.links.get(peer).leading = None;
                }
                self.store(id, payload);
            }
            Frame::Rest(id) => {
                let Transfer { offer, offset, end, .. } =
                    self.expect(peer, id, &[Stage::Receiving, Stage::Unexpected, Stage::Claimed])?;
                // It follows both the sender's lead and this rank's `Clear`.
                (offset >= offer.lead as usize && offer.sender.is_none()).then_some(())?;
                left_after(payload, offset, end?)?;
                self.store(id, payload);
            }
            Frame::Clear { sender, receiver, end, bulk } => {
                let Transfer { offer, offset, .. } = self.expect(peer, sender, &[Stage::Sending])?;
                let request = &mut self.requests[sender];
                (end <= request.len && (offer.bulk || !bulk) && request.transfer.end.is_none())
                    .then_some(())?;
                request.transfer =
                    Transfer { receiver: Some(receiver), end: Some(end), in_bulk: bulk, ..request.transfer };
                // While the lead is still leaving, its end takes this step.
                if offset == offer.lead as usize && end > offset {
                    self.links.outbox(peer).rests.push_back(sender);
                } else if offset == offer.lead as usize {
                    // Not by way of the outbox, which a peer that has finalized no longer drains.
                    self.requests.finish(sender, Status::EMPTY.into());
                }
            }
            Frame::Credit(cost) => {
                let link = self.links.get(peer);
                link.credit = link.credit.checked_add(cost)?;
            }
            Frame::Cancel(sender) => self.on_cancel(peer, sender)?,
            Frame::Cancelled(sender) => {
                let Transfer { offer, offset, end, cancelling, .. } =
                    self.expect(peer, sender, &[Stage::Sending])?;
                (cancelling && end.is_none() && offset == offer.lead as usize).then_some(())?;
                self.requests.finish(sender, Status { cancelled: true, ..Status::EMPTY }.into());
            }
            Frame::Signal => self.signals.push_back((peer, payload.to_vec())),
        }
        Some(())
    }

    /// The transfer that a frame names, if it is `peer`'s and at one of `stages`.
    fn expect(&self, peer: Peer, id: RequestId, stages: &[Stage]) -> Option<Transfer> {
        let request = self.requests.get(id)?;
        (request.peer == Some(peer) && stages.contains(&request.stage)).then_some(request.transfer)
    }

    fn on_start(&mut self, peer: Peer, envelope: Envelope, len: usize, offer: Offer) -> Option<()> {
        (self.links.get(peer).leading.is_none() && offer.lead as usize <= self.links.allowance)
            .then_some(())?;
        let matched = self.posted.take(envelope);
        let id = matched.or_else(|| {
            let id = self.hold(peer, envelope, len, offer)?;
            self.requests[id].held.reserve_exact(offer.lead as usize);
            Some(id)
        })?;
        self.links.get(peer).leading = (offer.lead > 0).then_some(id);
        if matched.is_some() {
            let request = &mut self.requests[id];
            (request.peer, request.envelope, request.len) = (Some(peer), envelope, len);
            request.transfer = Transfer { offer, ..Transfer::default() };
            self.begin_receiving(peer, id);
        } else if let Some(sender) = offer.sender {
            self.offered.insert((peer, sender), id);
            if offer.starved {
                self.links.get(peer).starved.insert(id);
                self.fetch_starved(peer);
            }
        }
        Some(())
    }

    /// Queues a message that no receive wants yet, unless it has a wildcard as only a pattern may.
    #[inline(always)]
    fn hold(&mut self, peer: Peer, envelope: Envelope, len: usize, offer: Offer) -> Option<RequestId> {
        (envelope.shape() == 0).then_some(())?;
        let id = self.requests.add(Stage::Unexpected, Some(peer), envelope, Buffer::EMPTY);
        let weight = if offer.charged { cost(offer.lead as usize) } else { 0 };
        let request = &mut self.requests[id];
        (request.len, request.transfer) = (len, Transfer { offer, weight, ..Transfer::default() });
        self.links.get(peer).held += weight;
        self.unexpected.push(envelope, id);
        Some(id)
    }

    /// Lets senders go whose credit ran out at the wrong moment, as far as the allowance permits.
    /// So a short send blocks only while its receiver really holds a full allowance.
    fn fetch_starved(&mut self, peer: Peer) {
        while let Some(&id) = self.links.get(peer).starved.first() {
            let (allowance, request) = (self.links.allowance, &mut self.requests[id]);
            let (link, weight) = (self.links.get(peer), cost(request.len));
            if link.held + weight > allowance {
                return;
            }
            link.starved.pop_first();
            link.held += weight;
            (request.transfer.weight, request.transfer.end) = (weight, Some(request.len));
            request.held.reserve_exact(request.len);
            request.transfer.offer.sender.map(|sender| self.offered.remove(&(peer, sender)));
            self.links.outbox(peer).clears.push_back(id);
        }
    }

    /// Takes the next piece of a message.
    #[inline]
    fn store(&mut self, id: RequestId, piece: &[u8]) {
        let request = &mut self.requests[id];
        let offset = request.transfer.offset;
        request.transfer.offset += piece.len();
        if request.stage == Stage::Receiving {
            request.buffer.write(offset, piece);
            self.finish_if_received(id);
        } else {
            request.held.extend_from_slice(piece);
        }
    }

    /// Gives a buffer to a message that came first.
    #[inline(never)]
    pub(super) fn receive_held(&mut self, id: RequestId, buffer: Buffer) {
        let request = &mut self.requests[id];
        buffer.write(0, &request.held);
        request.buffer = buffer;
        let peer = self.let_go(id);
        self.begin_receiving(peer, id);
    }

    /// Frees what is held of a message.
    #[inline(always)]
    pub(super) fn let_go(&mut self, id: RequestId) -> Peer {
        let request = &mut self.requests[id];
        let peer = request.peer.expect("a message has a sender");
        mem::take(&mut request.held);
        request.transfer.offer.sender.map(|sender| self.offered.remove(&(peer, sender)));
        let link = self.links.get(peer);
        link.held -= request.transfer.weight;
        if !link.starved.is_empty() {
            link.starved.remove(&id);
            self.fetch_starved(peer);
        }
        peer
    }

    fn begin_receiving(&mut self, peer: Peer, id: RequestId) {
        let request = &mut self.requests[id];
        let Transfer { offer, end, .. } = request.transfer;
        request.stage = Stage::Receiving;
        if end.is_none() {
            request.transfer.end = Some(request.len.min(request.buffer.len()).max(offer.lead as usize));
            if offer.sender.is_some() {
                self.links.outbox(peer).clears.push_back(id);
            }
        }
        if offer.charged {
            self.links.repay(peer, cost(offer.lead as usize));
        }
        self.finish_if_received(id);
    }

    /// A receive is complete once all has arrived and its sender has been answered.
    pub(super) fn finish_if_received(&mut self, id: RequestId) {
        let request = &self.requests[id];
        let Transfer { offer, offset, end, in_bulk, .. } = request.transfer;
        if request.stage == Stage::Receiving && Some(offset) == end && !in_bulk && offer.sender.is_none() {
            self.requests.finish(id, received(request.envelope, request.len, request.buffer.len()));
        }
    }

    pub(super) fn on_bulk_done(&mut self, id: RequestId) {
        self.traffic.consumed += 1;
        let request = &mut self.requests[id];
        request.transfer.in_bulk = false;
        match request.stage {
            Stage::Sending => self.requests.finish(id, Status::EMPTY.into()),
            _ => self.finish_if_received(id),
        }
    }

    /// A message that has been matched or fetched is past withdrawing: its `Clear` is the answer.
    fn on_cancel(&mut self, peer: Peer, sender: RequestId) -> Option<()> {
        let offered = self.offered.get(&(peer, sender)).copied();
        let Some(id) = offered.filter(|&id| self.requests[id].stage == Stage::Unexpected) else {
            return Some(());
        };
        (self.links.get(peer).leading != offered).then_some(())?;
        self.unexpected.remove(id);
        self.let_go(id);
        self.links.repay(peer, self.requests[id].transfer.weight);
        self.requests.remove(id);
        self.links.outbox(peer).replies.push_back(Frame::Cancelled(sender));
        Some(())
    }
}

/// How far from `end` a piece at `offset` stops. All but the last stop at a grain, as buffers expect.
fn left_after(piece: &[u8], offset: usize, end: usize) -> Option<usize> {
    end.checked_sub(offset + piece.len()).filter(|&left| left == 0 || piece.len().is_multiple_of(GRAIN))
}
