//! The sender's side of tag matching: an eager frame if the message may go as one, and otherwise an RTS.

use std::num::NonZeroU64;
use std::ptr;

use mpi_lite_transport::{Capabilities, GRAIN, Header, Payload, Peer};

use super::rts::Rts;
use crate::buffer::Buffer;
use crate::engine::common::{Common, Fragment, Traffic};
use crate::engine::envelope::Envelope;
use crate::engine::fabric::Fabric;
use crate::engine::frame::Kind;
use crate::engine::peers::{PeerState, cost};
use crate::engine::request::{Request, RequestId, Stage, Transfer};
use crate::engine::status::Status;

/// With this many RTS unanswered, further ones carry no payload: the earlier payloads keep the path busy.
const PAYLOADS_AT_ONCE: u32 = 2;

/// Spends credit on an eager frame of `len` bytes, if the peer admits it and `send` succeeds.
#[inline(always)]
pub fn send_eager(
    state: &mut PeerState,
    traffic: &mut Traffic,
    len: usize,
    send: impl FnOnce(&mut PeerState) -> bool,
) -> bool {
    let is_sent = state.admits(len) && send(state);
    if is_sent {
        state.credit -= cost(len);
        traffic.sent += 1;
    }
    is_sent
}

/// Offers `fabric` a whole message as one frame.
#[inline(always)]
pub fn eager_frame(fabric: &mut impl Fabric, to: Peer, header: Header, data: &Buffer) -> bool {
    let pack = |frame: &mut [u8]| data.read(0, frame);
    let payload = data.as_bytes().map_or(Payload::packed(data.len(), &pack), Payload::from);
    fabric.try_send(to, header, payload, true).is_some()
}

impl Common {
    /// Puts a send in its peer's outbox.
    pub fn queue_send(&mut self, to: Peer, envelope: Envelope, data: Buffer, synchronous: bool) -> RequestId {
        let len = data.len();
        let id = self.requests.add(Stage::Queued, Some(to), envelope, data);
        let request = &mut self.requests[id];
        (request.len, request.transfer) = (len, Transfer { synchronous, ..Transfer::default() });
        self.open_transfer(to);
        self.peers.outbox(to).sends.push_back(id);
        id
    }

    /// Sends the eager frame, or the RTS and its payload, of the oldest send in an outbox.
    /// `None` if there is more to do.
    pub fn announce(&mut self, fabric: &mut impl Fabric, peer: Peer, id: RequestId) -> Option<()> {
        if self.requests[id].stage == Stage::Queued {
            let (path, state) = (fabric.connect(peer)?, self.peers.get(peer));
            (state.eager_limit, state.lend_from) = (path.eager_limit, path.lend_from);
            if !self.requests[id].transfer.synchronous && self.send_queued_eager(fabric, peer, id) {
                return Some(());
            }
            self.send_rts(fabric, peer, id, &path)?;
        }
        let Transfer { moved, rts_payload, .. } = self.requests[id].transfer;
        self.send_data(fabric, peer, id, None, &mut (moved..rts_payload))?;
        self.ask_to_cancel(peer, id);
        self.finish_if_sent(peer, id);
        Some(())
    }

    /// Sends a queued message as one eager frame, if it may go as one.
    fn send_queued_eager(&mut self, fabric: &mut impl Fabric, peer: Peer, id: RequestId) -> bool {
        let (token, credit_limit, state) = (self.next_token(), self.peers.credit_limit, self.peers.get(peer));
        let Request { envelope, len, ref buffer, .. } = self.requests[id];
        let lent = buffer.as_bytes().filter(|_| state.lends(len));
        // SAFETY: the path takes lent payloads, and the request does not end while it has a busy fragment.
        let lent = lent.map(|bytes| unsafe { Payload::lent(bytes, token) });
        let send = |header| match lent {
            Some(payload) => fabric.try_send(peer, header, payload, true).is_some(),
            None => eager_frame(fabric, peer, header, buffer),
        };
        if !send_eager(state, &mut self.traffic, len, |state| state.piggyback(credit_limit, envelope, send)) {
            return false;
        }
        if lent.is_none() {
            self.finish_transfer(peer, id, Status::EMPTY.into());
            return true;
        }
        self.fragments.insert(token, Fragment { request: id, registered: 0..0 });
        let request = &mut self.requests[id];
        request.transfer = Transfer { moved: len, end: Some(len), busy_fragments: 1, ..request.transfer };
        request.stage = Stage::Sending;
        // The completion is traffic too, so no deadlock is proved before it has come.
        self.traffic.sent += 1;
        true
    }

    fn send_rts(
        &mut self,
        fabric: &mut impl Fabric,
        peer: Peer,
        id: RequestId,
        path: &Capabilities,
    ) -> Option<()> {
        let (credit_limit, state, request) =
            (self.peers.credit_limit, self.peers.get(peer), &mut self.requests[id]);
        let (len, synchronous) = (request.len, request.transfer.synchronous);
        let is_short = len <= path.eager_limit;
        let memory = request
            .buffer
            .contiguous()
            .filter(|_| !is_short)
            .map(|base| ptr::slice_from_raw_parts(base, len));
        let source = memory.and_then(|memory| NonZeroU64::new(fabric.locate_shared(peer, memory)?));
        let payload = if is_short {
            Some(len).filter(|_| cost(len) <= state.credit)
        } else if source.is_some() {
            None
        } else {
            // Long messages leave half of the credit limit to the short ones, which programs expect not to block.
            let spare = state.credit.saturating_sub(credit_limit / 2 + cost(0));
            let most = path.rts_payload.min(spare) / GRAIN * GRAIN;
            Some(most.min(len)).filter(|&payload| payload > 0 && state.unanswered < PAYLOADS_AT_ONCE)
        };
        let rts = Rts {
            envelope: request.envelope,
            len,
            sender: (synchronous || !is_short || payload.is_none()).then_some(id),
            payload: payload.map(|payload| payload as u32),
            is_out_of_credit: is_short && payload.is_none() && !synchronous,
            zero_copy: source.is_some() || memory.is_some() && path.zero_copy.is_some(),
            source,
        };
        let (header, fields) = rts.encode();
        fabric.try_send(peer, header, bytemuck::bytes_of(&fields).into(), true)?;
        self.traffic.sent += 1;
        state.credit -= payload.map_or(0, cost);
        state.unanswered += u32::from(rts.sender.is_some());
        let (rts_payload, end) = (payload.unwrap_or(0), rts.sender.is_none().then_some(len));
        request.transfer = Transfer {
            rts_payload,
            end,
            sender: rts.sender,
            zero_copy: rts.zero_copy,
            source,
            ..request.transfer
        };
        request.stage = Stage::Sending;
        Some(())
    }

    /// Withdraws a send unless it has been matched.
    pub fn cancel_send(&mut self, peer: Peer, id: RequestId) {
        let request = &mut self.requests[id];
        if request.stage == Stage::Queued {
            // From both ends at once, since programs cancel oldest first or newest first.
            let sends = &mut self.peers.outbox(peer).sends;
            let mut places = (0..sends.len()).flat_map(|at| [at, sends.len() - 1 - at]);
            if let Some(at) = places.find(|&at| sends[at] == id) {
                sends.remove(at);
            }
            self.finish_transfer(peer, id, Status::CANCELLED.into());
        } else if !std::mem::replace(&mut request.transfer.cancelling, true) {
            self.ask_to_cancel(peer, id);
        }
    }

    /// A control frame would overtake the RTS payload, so this waits for the end of that.
    fn ask_to_cancel(&mut self, peer: Peer, id: RequestId) {
        if self.requests[id].transfer.awaits_cancellation() {
            self.peers.tell(peer, Kind::Cancel.header(0, id.number().into()), &[]);
        }
    }

    pub fn on_cancelled(&mut self, peer: Peer, [_, sender]: Header) -> Option<()> {
        let id = RequestId::from_number(sender as u32)?;
        self.requests.named(peer, id, &[Stage::Sending])?.transfer.awaits_cancellation().then_some(())?;
        self.peers.get(peer).unanswered -= 1;
        self.finish_transfer(peer, id, Status::CANCELLED.into());
        Some(())
    }
}

impl Transfer {
    fn awaits_cancellation(&self) -> bool {
        self.cancelling && self.end.is_none() && self.moved == self.rts_payload
    }
}
