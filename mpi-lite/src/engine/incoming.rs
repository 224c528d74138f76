//! What each frame does to the receiving rank. Nothing here touches a transport.

use mpi_lite_transport::{Bulk, GRAIN, Header, Peer};

use super::frame::{Frame, Offer};
use super::link::cost;
use super::request::{Stage, Transfer, received};
use super::{Envelope, Protocol, RequestId, Status};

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

    /// Matches a whole message that has begun to arrive, if it can go straight into its receive's memory.
    #[inline(never)]
    pub(super) fn on_coming(&mut self, peer: Peer, header: Header, len: usize) -> Option<Bulk> {
        let envelope = Frame::whole(header)?;
        let id = self.posted.peek(envelope)?;
        let request = &mut self.requests[id];
        let base = request.buffer.contiguous().filter(|_| len <= request.buffer.len())?;
        self.posted.take(envelope);
        let offer = Offer { lead: len as u32, charged: true, ..Offer::default() };
        (request.peer, request.envelope, request.len) = (Some(peer), envelope, len);
        request.transfer = Transfer { offer, offset: len, in_bulk: true, ..Transfer::default() };
        self.begin_receiving(peer, id);
        Some(Bulk { peer, id: id.number(), token: id.number(), base, len })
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
                (offer.sender.is_some()
                    && end <= request.len
                    && (offer.bulk || !bulk)
                    && request.transfer.end.is_none())
                .then_some(())?;
                request.transfer =
                    Transfer { receiver: Some(receiver), end: Some(end), in_bulk: bulk, ..request.transfer };
                self.links.get(peer).unanswered -= 1;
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
                self.links.get(peer).unanswered -= 1;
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
        let id = match self.posted.take(envelope) {
            Some(id) => {
                let request = &mut self.requests[id];
                (request.peer, request.envelope, request.len) = (Some(peer), envelope, len);
                request.transfer = Transfer { offer, ..Transfer::default() };
                self.begin_receiving(peer, id);
                id
            }
            None => self.hold_announced(peer, envelope, len, offer)?,
        };
        self.links.get(peer).leading = (offer.lead > 0).then_some(id);
        Some(())
    }

    /// Takes the next piece of a message.
    #[inline(always)]
    fn store(&mut self, id: RequestId, piece: &[u8]) {
        let request = &mut self.requests[id];
        let offset = request.transfer.offset;
        request.transfer.offset += piece.len();
        if request.stage == Stage::Receiving {
            request.buffer.write(offset, piece);
            if request.transfer.end == Some(request.transfer.offset) {
                self.finish_if_received(id);
            }
        } else {
            request.held.extend_from_slice(piece);
        }
    }

    /// Follows the match of a message of several frames.
    pub(super) fn begin_receiving(&mut self, peer: Peer, id: RequestId) {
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
        self.unexpected.remove(self.requests[id].transfer.ticket);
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
