//! Starting sends, receives and probes.
//!
//! The `try_` functions are the fast path, for a short, contiguous message over shared memory. Each does all of its
//! job or none of it, and the request path then takes over. They are inlined into the entry points, so that a message
//! stays in registers. To that end, here and in the transport, `cold_path` marks every branch that makes a call,
//! however common.

use std::task::Waker;

use mpi_lite_transport::Peer;
use mpi_lite_transport::cold_path;
use mpi_lite_transport::shm::Take;

use super::dispatch::Clients;
use super::envelope::{ANY_SOURCE, ANY_TAG, Context, Envelope, Lane};
use super::fabric::Fabric;
use super::frame::Kind;
use super::peers::{PeerState, cost};
use super::progress::Engine;
use super::request::{RequestId, Stage};
use super::status::Status;
use super::tagged::{eager_frame, send_eager};
use crate::buffer::{Buffer, Plain};

/// A send that lacks credit looks for a credit frame for at most this many turns: twice the longest ring's frames.
const TURNS_FOR_CREDIT: usize = 2048;

/// What the fast path finds among the unexpected messages.
enum FromQueue {
    NoMatch,
    /// It has received a message of this length.
    Received(usize),
    /// A message matches, but only the request path can receive it.
    NeedsRequest,
}

impl<F: Fabric> Engine<F> {
    /// Sends an eager frame with no request, unless earlier frames wait for the same peer.
    #[inline(always)]
    fn send_now(&mut self, to: Peer, len: usize, send: impl FnOnce(&mut F, &mut PeerState) -> bool) -> bool {
        let (common, fabric) = (&mut self.clients.common, &mut self.fabric);
        let Some(state) = common.peers.states.get_mut(to).filter(|state| !state.is_busy) else {
            return false;
        };
        send_eager(
            state,
            &mut common.traffic,
            len,
            #[inline(always)]
            |state| send(fabric, state),
        )
    }

    /// Sends a message as one eager frame.
    #[inline(always)]
    pub fn try_send(&mut self, to: Peer, envelope: Envelope, data: Plain) -> bool {
        self.send_now(
            to,
            data.len(),
            #[inline(always)]
            |fabric, _| fabric.try_send_local(to, envelope.header(), data.as_bytes()),
        )
    }

    /// Starts a send. A `synchronous` one completes only once a receive has matched it.
    /// Its frames may be held until the fabric's next flush.
    #[inline]
    pub fn start_send(&mut self, to: Peer, envelope: Envelope, data: Buffer, synchronous: bool) -> RequestId {
        let (len, credit_limit) = (data.len(), self.clients.common.peers.credit_limit);
        let needs_request = synchronous || self.clients.common.peers.get(to).lends(len);
        let send = |fabric: &mut F, state: &mut PeerState| {
            state.piggyback(credit_limit, envelope, |header| eager_frame(fabric, to, header, &data))
        };
        if !needs_request && self.send_now(to, len, send) {
            return RequestId::SENT;
        }
        for _ in 0..TURNS_FOR_CREDIT {
            let state = self.clients.common.peers.get(to);
            // Credit may be waiting, behind other frames. A failure is left for the next wait to find.
            if len > state.eager_limit || state.admits(len) || !self.progress(Some(to)).unwrap_or(false) {
                break;
            }
        }
        let id = self.clients.common.queue_send(to, envelope, data, synchronous);
        self.transmit_if_busy(to);
        id
    }

    /// Receives with no request: an unexpected eager message, or else the very next frame
    /// from `from`, if that comes within `polls`.
    #[inline(always)]
    pub fn try_receive(&mut self, from: Peer, pattern: Envelope, into: Plain, polls: u32) -> Option<Status> {
        if !self.clients.matcher.unexpected.is_empty() {
            cold_path();
            match self.try_receive_unexpected(pattern, into) {
                FromQueue::NoMatch => {}
                FromQueue::Received(len) => return Some(Status::of(pattern, len)),
                FromQueue::NeedsRequest => return None,
            }
        }
        if self.has_posted() || !self.is_quiet() || self.clients.garbled.is_some() {
            return None;
        }
        let mut status = None;
        self.fabric.take_local(
            from,
            polls,
            #[inline(always)]
            |header, payload| {
                let envelope = Envelope::from_header(header);
                if !(Kind::Eager.marks(header) && pattern.accepts(envelope) && into.fill(payload)) {
                    return Take::No;
                }
                status = Some(Status::of(envelope, payload.len()));
                Take::Last
            },
        );
        let status = status?;
        self.clients.common.traffic.consumed += 1;
        if self.clients.common.peers.repay(from, cost(status.bytes)) {
            cold_path();
            self.transmit();
        }
        Some(status)
    }

    #[inline(never)]
    fn try_receive_unexpected(&mut self, pattern: Envelope, into: Plain) -> FromQueue {
        let Clients { common, matcher, .. } = &mut self.clients;
        if pattern.has_wildcard() {
            return matcher.unexpected.find(pattern).map_or(FromQueue::NoMatch, |_| FromQueue::NeedsRequest);
        }
        let Some(ticket) = matcher.unexpected.find_exact(pattern) else { return FromQueue::NoMatch };
        let len = matcher.take_eager(common, ticket, pattern.signature(), into).map(|status| status.bytes);
        self.transmit();
        len.map_or(FromQueue::NeedsRequest, FromQueue::Received)
    }

    /// Starts a receive, unless its message has come first.
    #[inline(always)]
    pub fn try_post(&mut self, from: Option<Peer>, pattern: Envelope, into: Plain) -> Option<RequestId> {
        self.clients.matcher.unexpected.find(pattern).is_none().then(
            #[inline(always)]
            || self.post(from, pattern, into.into()),
        )
    }

    #[inline(always)]
    fn post(&mut self, from: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        let id = self.requests().add(Stage::Posted, from, pattern, into);
        self.clients.matcher.posted.push(pattern, id);
        id
    }

    /// Starts a receive. `from` is the peer that the pattern names, if it names one.
    #[inline]
    pub fn start_receive(&mut self, from: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        let Clients { common, matcher, .. } = &mut self.clients;
        let Some(ticket) = matcher.unexpected.find(pattern) else { return self.post(from, pattern, into) };
        let Some(status) =
            into.plain().and_then(|into| matcher.take_eager(common, ticket, pattern.signature(), into))
        else {
            let id = matcher.set_aside(common, ticket, pattern.signature());
            return self.receive_probed(id, into);
        };
        let id = common.requests.add(Stage::Receiving, from, pattern, Buffer::EMPTY);
        common.requests.finish(id, status.into());
        self.transmit();
        id
    }

    /// The oldest message that has arrived for `pattern`. If there is none, the next will wake `waker`.
    pub fn probe(&mut self, pattern: Envelope, waker: Option<&Waker>) -> Option<Status> {
        let Clients { common, matcher, .. } = &mut self.clients;
        matcher.probe(pattern, waker).map(|ticket| matcher.status(common, ticket))
    }

    /// Whether a non-blocking probe for any source should find nothing this once, because the communicator's
    /// last non-blocking collective is complete and the program has yet to see that.
    ///
    /// A sparse exchange (NBX) probes until its `MPI_Ibarrier` is complete. Some programs, such as FEniCSx, start
    /// the next one with the same tag, and would take its messages for those of the first.
    pub fn defers_probe(&mut self, pattern: Envelope) -> bool {
        let requests = &self.clients.common.requests;
        let is_unseen = |&mut id: &mut RequestId| {
            let envelope = requests[id].envelope;
            requests.stage(id) == Stage::Done
                && (envelope.context(), envelope.lane()) == (pattern.context(), Lane::Collective)
        };
        pattern.source() == ANY_SOURCE && self.last_task.take_if(is_unseen).is_some()
    }

    /// The envelopes of the unexpected messages, oldest first.
    pub fn unexpected(&self) -> impl Iterator<Item = Envelope> {
        self.clients.matcher.unexpected.iter().map(|(envelope, _)| envelope)
    }

    /// As [`probe`](Self::probe), and sets the message aside so that nothing else matches it.
    pub fn matched_probe(&mut self, pattern: Envelope, waker: Option<&Waker>) -> Option<(RequestId, Status)> {
        let Clients { common, matcher, .. } = &mut self.clients;
        let ticket = matcher.probe(pattern, waker)?;
        let status = matcher.status(common, ticket);
        Some((matcher.set_aside(common, ticket, pattern.signature()), status))
    }

    /// Starts to receive a message that has been set aside. The request keeps the message's id.
    #[inline(never)]
    pub fn receive_probed(&mut self, id: RequestId, into: Buffer) -> RequestId {
        let Clients { common, matcher, .. } = &mut self.clients;
        assert_eq!(common.requests.stage(id), Stage::Probed);
        matcher.receive_probed(common, id, into);
        self.transmit();
        id
    }

    /// Withdraws an operation unless it has been matched. It must still be completed.
    pub fn cancel(&mut self, id: RequestId) {
        let Clients { common, matcher, .. } = &mut self.clients;
        match common.requests.stage(id) {
            Stage::Posted => {
                matcher.posted.remove(id);
                common.requests.finish(id, Status::CANCELLED.into());
            }
            Stage::Queued | Stage::Sending => {
                common.cancel_send(common.requests[id].peer.expect("a send has a peer"), id)
            }
            _ => {}
        }
        self.transmit();
    }

    /// Starts a task or a generalized request, which its owner will complete.
    pub fn start_owned(&mut self, stage: Stage, context: Context) -> RequestId {
        let envelope = Envelope::new(context, Lane::Collective, ANY_SOURCE, ANY_TAG);
        let id = self.requests().add(stage, None, envelope, Buffer::EMPTY);
        if stage == Stage::Task {
            self.last_task = Some(id);
        }
        id
    }
}
