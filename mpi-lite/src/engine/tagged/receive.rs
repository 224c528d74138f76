//! The receiver's side of tag matching: posted receives, unexpected messages and probes.
//!
//! An unexpected eager message is kept in the queue itself. Only an RTS needs a request.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;

use mpi_lite_transport::cold_path;
use mpi_lite_transport::{Destination, Header, Peer};
use smallvec::SmallVec;

use super::posted::Posted;
use super::rts::Rts;
use super::unexpected::{Ticket, Unexpected};
use crate::buffer::{Buffer, Plain};
use crate::engine::common::Common;
use crate::engine::envelope::Envelope;
use crate::engine::frame::Kind;
use crate::engine::peers::cost;
use crate::engine::request::{Request, RequestId, Stage, Transfer};
use crate::engine::status::{Outcome, Status, received};
use crate::signature::Signature;

/// A payload this short needs no allocation. With it, an entry of the queue is one cache line.
const INLINE: usize = 24;

/// A message in the queue of unexpected ones.
#[derive(Default)]
pub struct Message {
    pub peer: Peer,
    /// The request of an RTS. Otherwise `payload` is the whole message.
    pub request: Option<RequestId>,
    pub payload: SmallVec<[u8; INLINE]>,
}

#[derive(Default)]
pub struct Matcher {
    pub posted: Posted,
    pub unexpected: Unexpected<Message>,
    /// The unexpected messages whose sender waits, and so may cancel, by that sender's request.
    offered: BTreeMap<(Peer, RequestId), RequestId>,
    /// Those among them whose sender waits only because it had no credit.
    pub out_of_credit: BTreeSet<(Peer, RequestId)>,
    /// The patterns of the probes that sleep.
    probes: Vec<(Envelope, Waker)>,
}

/// Arriving frames.
impl Matcher {
    /// Says whether a posted receive took the message.
    #[inline(always)]
    pub fn on_eager(
        &mut self,
        common: &mut Common,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
    ) -> Option<bool> {
        let Some(id) = self.posted.take(envelope) else {
            return self.hold_eager(common, peer, envelope, payload).map(|()| false);
        };
        common.requests[id].arrival = common.traffic.consumed;
        common.requests.finish_with(
            id,
            #[inline(always)]
            |request| match request.envelope.signature() == envelope.signature()
                && request.buffer.fill(payload)
            {
                true => Status::of(envelope, payload.len()).into(),
                false => unpack(&common.me, request, envelope, payload),
            },
        );
        common.peers.repay(peer, cost(payload.len()));
        Some(true)
    }

    /// Matches an eager frame that has begun to arrive, if it can go straight into its receive's memory.
    pub fn direct_eager(
        &mut self,
        common: &mut Common,
        peer: Peer,
        envelope: Envelope,
        len: usize,
    ) -> Option<Destination> {
        let id = self.posted.peek(envelope)?;
        let request = &mut common.requests[id];
        request.buffer.contiguous().filter(|_| (1..=request.buffer.len()).contains(&len))?;
        self.posted.take(envelope);
        // This frame is counted only once it is whole.
        request.arrival = common.traffic.consumed + 1;
        describe(request, peer, Rts::of_eager(envelope, len));
        common.begin_receiving(peer, id);
        common.lend(peer, id, 0..len)
    }

    pub fn on_rts(&mut self, common: &mut Common, peer: Peer, header: Header, fields: &[u8]) -> Option<()> {
        let rts = Rts::decode(header, fields)?;
        let (payload, state) = (rts.payload.unwrap_or(0) as usize, common.peers.get(peer));
        (state.arriving.is_none() && payload <= state.extra_credit + common.peers.credit_limit)
            .then_some(())?;
        let id = match self.posted.take(rts.envelope) {
            Some(id) => {
                common.requests[id].arrival = common.traffic.consumed;
                describe(&mut common.requests[id], peer, rts);
                common.begin_receiving(peer, id);
                id
            }
            None => self.hold_rts(common, peer, rts)?,
        };
        common.peers.get(peer).arriving = (payload > 0).then_some(id);
        Some(())
    }

    /// A message that has been matched or has had its CTS cannot be withdrawn: the CTS answers the cancellation.
    pub fn on_cancel(&mut self, common: &mut Common, peer: Peer, [_, sender]: Header) -> Option<()> {
        let offered = self.offered.get(&(peer, RequestId::from_number(sender as u32)?)).copied();
        let Some(id) = offered.filter(|&id| common.requests[id].stage == Stage::Unexpected) else {
            return Some(());
        };
        (common.peers.get(peer).arriving != offered).then_some(())?;
        let Transfer { ticket, paid, .. } = common.requests[id].transfer;
        self.unexpected.remove(Ticket(ticket));
        self.release(common, id);
        common.peers.repay(peer, paid);
        common.requests.remove(id);
        common.peers.tell(peer, Kind::Cancelled.header(0, sender), &[]);
        Some(())
    }
}

#[inline(always)]
fn unpack(me: &Peer, request: &mut Request, envelope: Envelope, payload: &[u8]) -> Outcome {
    cold_path();
    let signature = request.envelope.signature();
    // The message may yet be put back.
    (request.envelope, request.len) = (envelope, payload.len());
    request.buffer.write(0, payload);
    received(me, envelope, payload.len(), request.buffer.len(), signature)
}

/// Makes `request` the receiving end of the message that `rts` announces.
fn describe(request: &mut Request, peer: Peer, rts: Rts) {
    let Rts { envelope, len, sender, zero_copy, source, .. } = rts;
    let (rts_payload, paid) =
        rts.payload.map_or((0, 0), |payload| (payload as usize, cost(payload as usize)));
    let signature = request.envelope.signature();
    (request.peer, request.envelope, request.len) = (Some(peer), envelope, len);
    request.transfer = Transfer {
        rts_payload,
        asked: rts_payload,
        sender,
        zero_copy,
        source,
        paid,
        signature,
        ..Transfer::default()
    };
}

/// Unexpected messages.
impl Matcher {
    /// Adds a message to the queue, unless it has a wildcard as only a pattern may.
    #[inline(always)]
    fn hold(
        &mut self,
        common: &mut Common,
        peer: Peer,
        envelope: Envelope,
        weight: usize,
    ) -> Option<(Ticket, &mut Message)> {
        (!envelope.has_wildcard()).then_some(())?;
        common.peers.get(peer).held += weight;
        if !self.probes.is_empty() {
            self.wake_probes(envelope);
        }
        Some(self.unexpected.push(envelope, common.traffic.consumed))
    }

    #[cold]
    #[inline(never)]
    fn wake_probes(&mut self, envelope: Envelope) {
        self.probes
            .extract_if(.., |(pattern, _)| pattern.unsigned().accepts(envelope.unsigned()))
            .for_each(|(_, waker)| waker.wake());
    }

    #[inline(always)]
    fn hold_eager(
        &mut self,
        common: &mut Common,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
    ) -> Option<()> {
        let (_, message) = self.hold(common, peer, envelope, cost(payload.len()))?;
        (message.peer, message.request) = (peer, None);
        if payload.len() <= INLINE {
            message.payload = SmallVec::from_buf_and_len([0; INLINE], payload.len());
            mpi_lite_transport::copy_slice(payload, &mut message.payload);
        } else {
            cold_path();
            message.payload = SmallVec::from_slice(payload);
        }
        Some(())
    }

    fn hold_rts(&mut self, common: &mut Common, peer: Peer, rts: Rts) -> Option<RequestId> {
        let weight = rts.payload.map_or(0, |payload| cost(payload as usize));
        let (Ticket(ticket), message) = self.hold(common, peer, rts.envelope, weight)?;
        let id = common.requests.add(Stage::Unexpected, Some(peer), rts.envelope, Buffer::EMPTY);
        *message = Message { peer, request: Some(id), payload: SmallVec::new() };
        let request = &mut common.requests[id];
        describe(request, peer, rts);
        (request.transfer.weight, request.transfer.ticket) = (weight, ticket);
        request.held.reserve_exact(request.transfer.rts_payload);
        self.offered.extend(rts.sender.map(|sender| ((peer, sender), id)));
        if rts.is_out_of_credit {
            self.out_of_credit.insert((peer, id));
            self.clear_out_of_credit(common, peer, common.peers.credit_limit);
        }
        Some(id)
    }

    /// A message that waits for credit, of the lowest sender from `peer` on.
    pub fn first_out_of_credit(&self, peer: Peer) -> Option<(Peer, RequestId)> {
        self.out_of_credit.range((peer, RequestId::SENT)..).next().copied()
    }

    /// Sends CTS for short messages that had no credit, while no more than `limit` is held of `peer`.
    #[cold]
    pub fn clear_out_of_credit(&mut self, common: &mut Common, peer: Peer, limit: usize) {
        while let Some((_, id)) = self.first_out_of_credit(peer).filter(|&(sender, _)| sender == peer) {
            let (request, state) = (&mut common.requests[id], common.peers.get(peer));
            let weight = cost(request.len);
            if state.held + weight > limit {
                return;
            }
            self.out_of_credit.remove(&(peer, id));
            if let Some(sender) = request.transfer.sender {
                self.offered.remove(&(peer, sender));
            }
            state.held += weight;
            request.transfer =
                Transfer { weight, end: Some(request.len), zero_copy: false, ..request.transfer };
            request.held.reserve_exact(request.len);
            common.ask_for_rest(peer, id);
        }
    }

    /// The oldest message that `pattern` accepts. If there is none, the next will wake `waker`.
    pub fn probe(&mut self, pattern: Envelope, waker: Option<&Waker>) -> Option<Ticket> {
        let found = self.unexpected.find(pattern);
        if let (None, Some(waker)) = (found, waker) {
            self.probes.retain(|(_, other)| !other.will_wake(waker));
            self.probes.push((pattern, waker.clone()));
        }
        found
    }

    /// What a probe says of a message in the queue.
    pub fn status(&self, common: &Common, ticket: Ticket) -> Status {
        let (envelope, message) = self.unexpected.get(ticket);
        Status::of(envelope, message.request.map_or(message.payload.len(), |id| common.requests[id].len))
    }

    /// Receives a message from the queue with no request, if it is eager, has that `signature` and fits.
    #[inline(always)]
    pub fn take_eager(
        &mut self,
        common: &mut Common,
        ticket: Ticket,
        signature: Signature,
        into: Plain,
    ) -> Option<Status> {
        let (envelope, message) = self.unexpected.get(ticket);
        let (peer, len) = (message.peer, message.payload.len());
        (message.request.is_none() && envelope.signature() == signature && into.fill(&message.payload))
            .then_some(())?;
        let message = self.unexpected.remove(ticket);
        if len > INLINE {
            cold_path();
            message.payload = SmallVec::new();
        }
        common.peers.repay(peer, cost(len));
        self.release_held(common, peer, cost(len));
        Some(Status::of(envelope, len))
    }

    /// Takes any message out of the queue, as a request that no receive can match. It is to have that `signature`.
    #[inline(never)]
    pub fn set_aside(&mut self, common: &mut Common, ticket: Ticket, signature: Signature) -> RequestId {
        let (envelope, _) = self.unexpected.get(ticket);
        let Message { peer, request, payload } = mem::take(self.unexpected.remove(ticket));
        let id = request.unwrap_or_else(|| {
            let id = common.requests.add(Stage::Probed, Some(peer), envelope, Buffer::EMPTY);
            let (request, len) = (&mut common.requests[id], payload.len());
            describe(request, peer, Rts::of_eager(envelope, len));
            (request.transfer.moved, request.transfer.weight, request.held) =
                (len, cost(len), payload.into_vec());
            id
        });
        common.requests[id].stage = Stage::Probed;
        common.requests[id].transfer.signature = signature;
        id
    }

    /// Gives a buffer to a message that has been set aside.
    #[inline(never)]
    pub fn receive_probed(&mut self, common: &mut Common, id: RequestId, buffer: Buffer) {
        let request = &mut common.requests[id];
        buffer.write(0, &request.held);
        request.buffer = buffer;
        let peer = self.release(common, id);
        common.begin_receiving(peer, id);
    }

    /// Frees what is held of a message that has a request.
    fn release(&mut self, common: &mut Common, id: RequestId) -> Peer {
        let request = &mut common.requests[id];
        let (peer, Transfer { weight, sender, end, .. }) =
            (request.peer.expect("a message has a sender"), request.transfer);
        request.held = Vec::new();
        // Once its CTS has left, the send may have ended, and the sender's request may name another send.
        if let (Some(sender), None) = (sender, end) {
            self.offered.remove(&(peer, sender));
        }
        self.out_of_credit.remove(&(peer, id));
        self.release_held(common, peer, weight);
        peer
    }

    /// Takes a message's `weight` off what is held of `peer`, which may leave space for one that had no credit.
    #[inline(always)]
    fn release_held(&mut self, common: &mut Common, peer: Peer, weight: usize) {
        let state = common.peers.get(peer);
        state.held -= weight;
        if weight > 0 {
            state.stalled_ticks = 0;
        }
        if !self.out_of_credit.is_empty() {
            self.clear_out_of_credit(common, peer, common.peers.credit_limit);
        }
    }
}
