//! Messages that come before their receive: keeping them, and handing them over.
//!
//! A whole message is kept in the queue itself. Only one of several frames needs a request.

use std::hint::cold_path;
use std::mem;

use mpi_lite_transport::Peer;
use smallvec::SmallVec;

use super::frame::Offer;
use super::link::cost;
use super::request::{Stage, Transfer};
use super::unexpected::Ticket;
use super::{Envelope, Protocol, RequestId, Status};
use crate::raw::{Buffer, Plain};

/// A payload this short needs no allocation. With it, an entry of the queue is one cache line.
const INLINE: usize = 24;

/// A message in the queue of unexpected ones.
#[derive(Default)]
pub(super) struct Early {
    pub peer: Peer,
    /// The request of a message that was announced. Otherwise `payload` is all of it.
    pub request: Option<RequestId>,
    pub payload: SmallVec<[u8; INLINE]>,
}

/// What a receive found in the queue.
pub(super) enum Search {
    Absent,
    /// A message of this length, which it has received.
    Taken(usize),
    /// A message that needs a request.
    Left,
}

impl Protocol {
    /// Keeps a whole message, unless it has a wildcard as only a pattern may.
    #[inline(always)]
    pub(super) fn hold_whole(&mut self, peer: Peer, envelope: Envelope, payload: &[u8]) -> Option<()> {
        (!envelope.has_wildcard()).then_some(())?;
        self.links.get(peer).held += cost(payload.len());
        let (_, early) = self.unexpected.push(envelope);
        (early.peer, early.request) = (peer, None);
        if payload.len() <= INLINE {
            early.payload = SmallVec::from_buf_and_len([0; INLINE], payload.len());
            mpi_lite_transport::copy_slice(payload, &mut early.payload);
        } else {
            cold_path();
            early.payload = SmallVec::from_slice(payload);
        }
        Some(())
    }

    /// Keeps a message that is announced, on the same terms, and makes room for its lead.
    pub(super) fn hold_announced(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        len: usize,
        offer: Offer,
    ) -> Option<RequestId> {
        (!envelope.has_wildcard()).then_some(())?;
        let id = self.requests.add(Stage::Unexpected, Some(peer), envelope, Buffer::EMPTY);
        let (ticket, early) = self.unexpected.push(envelope);
        *early = Early { peer, request: Some(id), payload: SmallVec::new() };
        let weight = if offer.charged { cost(offer.lead as usize) } else { 0 };
        self.links.get(peer).held += weight;
        let request = &mut self.requests[id];
        (request.len, request.transfer) = (len, Transfer { offer, weight, ticket, ..Transfer::default() });
        request.held.reserve_exact(offer.lead as usize);
        if let Some(sender) = offer.sender {
            self.offered.insert((peer, sender), id);
            if offer.starved {
                self.starved.insert((peer, id));
                self.fetch_starved(peer, self.links.allowance);
            }
        }
        Some(id)
    }

    /// A message that waits for credit, of the lowest sender from `peer` on.
    pub(super) fn first_starved(&self, peer: Peer) -> Option<(Peer, RequestId)> {
        self.starved.range((peer, RequestId::SENT)..).next().copied()
    }

    /// Sends CTS for short messages that had no credit, while no more than `limit` is held of `peer`.
    #[cold]
    pub(super) fn fetch_starved(&mut self, peer: Peer, limit: usize) {
        while let Some((_, id)) = self.first_starved(peer).filter(|&(sender, _)| sender == peer) {
            let request = &mut self.requests[id];
            let (link, weight) = (self.links.get(peer), cost(request.len));
            if link.held + weight > limit {
                return;
            }
            self.starved.remove(&(peer, id));
            link.held += weight;
            (request.transfer.weight, request.transfer.end) = (weight, Some(request.len));
            request.held.reserve_exact(request.len);
            request.transfer.offer.sender.map(|sender| self.offered.remove(&(peer, sender)));
            self.links.outbox(peer).clears.push_back(id);
        }
    }

    /// What a probe says of a message in the queue.
    pub(super) fn early_status(&self, ticket: Ticket) -> Status {
        let (envelope, early) = self.unexpected.get(ticket);
        Status::of(envelope, early.request.map_or(early.payload.len(), |id| self.requests[id].len))
    }

    /// Receives the oldest message that `pattern` accepts, if that is whole, fits, and needed no wildcard.
    #[inline(never)]
    pub(super) fn take_exact(&mut self, pattern: Envelope, into: Plain) -> Search {
        if pattern.has_wildcard() {
            return self.unexpected.find(pattern).map_or(Search::Absent, |_| Search::Left);
        }
        let Some(ticket) = self.unexpected.find_exact(pattern) else { return Search::Absent };
        self.take_whole(ticket, into).map_or(Search::Left, Search::Taken)
    }

    /// Receives a message from the queue, if it is whole and fits, and gives its length.
    #[inline(always)]
    pub(super) fn take_whole(&mut self, ticket: Ticket, into: Plain) -> Option<usize> {
        let (_, early) = self.unexpected.get(ticket);
        let (peer, len) = (early.peer, early.payload.len());
        (early.request.is_none() && into.fill(&early.payload)).then_some(())?;
        let early = self.unexpected.remove(ticket);
        if len > INLINE {
            cold_path();
            early.payload = SmallVec::new();
        }
        self.links.repay(peer, cost(len));
        self.lighten(peer, cost(len));
        Some(len)
    }

    /// Takes a message out of the queue, as a request that no receive can match.
    #[inline(never)]
    pub(super) fn claim(&mut self, ticket: Ticket) -> RequestId {
        let (envelope, _) = self.unexpected.get(ticket);
        let Early { peer, request, payload } = mem::take(self.unexpected.remove(ticket));
        if let Some(id) = request {
            self.requests[id].stage = Stage::Claimed;
            return id;
        }
        let id = self.requests.add(Stage::Claimed, Some(peer), envelope, Buffer::EMPTY);
        let (request, len) = (&mut self.requests[id], payload.len());
        let offer = Offer { lead: len as u32, charged: true, ..Offer::default() };
        request.transfer = Transfer { offer, offset: len, weight: cost(len), ..Transfer::default() };
        (request.len, request.held) = (len, payload.into_vec());
        id
    }

    /// Gives a buffer to a message that has been claimed.
    #[inline(never)]
    pub(super) fn receive_claimed(&mut self, id: RequestId, buffer: Buffer) {
        let request = &mut self.requests[id];
        buffer.write(0, &request.held);
        request.buffer = buffer;
        let peer = self.let_go(id);
        self.begin_receiving(peer, id);
    }

    /// Frees what is held of a message that has a request.
    pub(super) fn let_go(&mut self, id: RequestId) -> Peer {
        let request = &mut self.requests[id];
        let (peer, weight) = (request.peer.expect("a message has a sender"), request.transfer.weight);
        request.held = Vec::new();
        request.transfer.offer.sender.map(|sender| self.offered.remove(&(peer, sender)));
        self.starved.remove(&(peer, id));
        self.lighten(peer, weight);
        peer
    }

    #[inline(always)]
    fn lighten(&mut self, peer: Peer, weight: usize) {
        let link = self.links.get(peer);
        link.held -= weight;
        if weight > 0 {
            link.stalled = 0;
        }
        if !self.starved.is_empty() {
            self.fetch_starved(peer, self.links.allowance);
        }
    }
}
