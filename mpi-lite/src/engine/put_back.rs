//! Giving back the message of a receive that the program has dropped, so that the next receive gets it.
//!
//! The message may still be arriving. So a stand-in takes its place in matching at once, and gets the bytes later.

use std::mem;

use mpi_lite_transport::Peer;

use super::dispatch::Clients;
use super::envelope::{ANY_TAG, Envelope, Lane};
use super::fabric::Fabric;
use super::progress::Engine;
use super::request::{RequestId, Stage, Transfer};
use super::tagged::{Message, Ticket};
use crate::buffer::Buffer;

/// A message that has been put back, and whose bytes are still in the dropped receive's buffer.
pub struct StandIn {
    id: RequestId,
    source: Buffer,
}

impl<F: Fabric> Engine<F> {
    /// [`start_receive`](Self::start_receive), for a receive that may be [withdrawn](Self::withdraw_receive).
    #[inline]
    pub fn start_withdrawable(&mut self, from: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        let queue = &mut self.clients.matcher.unexpected;
        // If no message waits, the matcher sets `arrival` when one comes.
        let arrival = queue.find(pattern).map_or(0, |ticket| queue.arrival(ticket));
        let id = self.start_receive(from, pattern, into.clone());
        let request = &mut self.requests()[id];
        // A receive that is complete at once has not kept its buffer.
        (request.arrival, request.buffer) = (arrival, into);
        id
    }

    /// Cancels a receive, or puts back the message that it has matched, unless that was too long for it.
    /// The receive must still be completed, and the stand-in then [filled](Self::fill). `peer_of` maps the sender's rank.
    pub fn withdraw_receive(
        &mut self,
        id: RequestId,
        peer_of: impl FnOnce(usize) -> Option<Peer>,
    ) -> Option<StandIn> {
        let request = &self.requests()[id];
        let (status, context) = (request.outcome.status, request.envelope.context());
        let fits = request.len <= request.buffer.len();
        let (envelope, len) = match request.stage {
            Stage::Receiving if fits => (request.envelope, request.len),
            // An eager message that fits and has the pattern's signature leaves no length or envelope here.
            Stage::Done if status.source >= 0 && (request.outcome.error.is_none() || fits) => {
                let envelope = Envelope::new(context, Lane::PointToPoint, status.source, status.tag);
                (envelope.signed(request.envelope.signature()), status.bytes)
            }
            _ => {
                self.cancel(id);
                return None;
            }
        };
        let peer = request.peer.or_else(|| peer_of(envelope.source() as usize))?;
        let (source, arrival) = (request.buffer.clone(), request.arrival);
        Some(StandIn { id: self.put_back(peer, envelope, len, arrival), source })
    }

    fn put_back(&mut self, peer: Peer, envelope: Envelope, len: usize, arrival: u64) -> RequestId {
        let Clients { common, matcher, .. } = &mut self.clients;
        let posted = matcher.posted.take(envelope);
        let id =
            posted.unwrap_or_else(|| common.requests.add(Stage::Unexpected, None, envelope, Buffer::EMPTY));
        let request = &mut common.requests[id];
        let signature = request.envelope.signature();
        (request.peer, request.envelope, request.len, request.arrival) = (Some(peer), envelope, len, arrival);
        // No credit is owed for it and nothing is asked of its sender. The busy fragment keeps it from ending.
        request.transfer = Transfer { end: Some(len), busy_fragments: 1, signature, ..Transfer::default() };
        if posted.is_some() {
            common.begin_receiving(peer, id);
            return id;
        }
        // The queue can only add at its ends. So the sender's older messages leave, and return ahead of this one.
        let of_sender = Envelope::new(envelope.context(), Lane::PointToPoint, envelope.source(), ANY_TAG);
        let (queue, mut messages) = (&mut matcher.unexpected, Vec::new());
        while let Some(ticket) = queue.find(of_sender)
            && queue.arrival(ticket) < arrival
        {
            messages.push((queue.get(ticket).0, queue.arrival(ticket), mem::take(queue.remove(ticket))));
        }
        messages.push((envelope, arrival, Message { peer, request: Some(id), ..Message::default() }));
        for (envelope, arrival, message) in messages.into_iter().rev() {
            let (Ticket(ticket), place) = queue.push_oldest(envelope, arrival);
            if let Some(id) = message.request {
                common.requests[id].transfer.ticket = ticket;
            }
            *place = message;
        }
        id
    }

    /// Gives a stand-in its bytes, once the withdrawn receive is complete.
    pub fn fill(&mut self, StandIn { id, source }: StandIn) {
        let common = &mut self.clients.common;
        let request = &mut common.requests[id];
        let (source, peer) = (source.slice(0..request.len), request.peer.expect("a message has a sender"));
        (request.transfer.moved, request.transfer.busy_fragments) = (request.len, 0);
        if request.stage == Stage::Receiving {
            request.buffer.copy_from(&source);
            common.finish_receive(peer, id);
        } else {
            request.held = vec![0; request.len];
            source.read(0, &mut request.held);
        }
    }
}
