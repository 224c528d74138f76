//! Matching, flow control and rendezvous over any [`Transport`].
//!
//! The engine never blocks, reads no clock and starts no thread, so a simulator can run thousands.

mod credit;
mod early;
mod envelope;
mod express;
mod frame;
mod incoming;
mod link;
mod lists;
mod outgoing;
mod pending;
mod posted;
mod request;
mod unexpected;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub use credit::{OutOfMemory, Stall};
use early::Early;
pub use envelope::{ANY_SOURCE, ANY_TAG, Context, Envelope, Lane, PROC_NULL};
pub use frame::{Frame, Offer};
pub use link::allowance;
use link::{LinkTable, cost};
use mpi_lite_transport::{Departure, Event, Peer, Transport};
pub use pending::Pending;
pub use posted::Posted;
pub use request::{Outcome, RequestId, Stage, Status};
use request::{Requests, Transfer};
pub use unexpected::{Ticket, Unexpected};

use crate::raw::Buffer;
use crate::{Error, ErrorClass, Result};

/// Bounds one call of [`Engine::progress`], so that its caller can look up now and then.
const EVENTS_PER_TURN: usize = 64;

/// A send that lacks credit reads on for at most this many turns: through the longest ring, twice.
const TURNS_FOR_CREDIT: usize = 32;

/// Counts of frames, signals aside. Each end of a bulk transfer counts as a frame to itself, and a
/// diverted frame is consumed when all of it is there.
/// Summed over the job, the two are equal when nothing is in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Handed to the transport.
    pub sent: u64,
    /// Taken from it.
    pub consumed: u64,
}

/// The engine's state apart from its transport, which lends out frames while this changes.
struct Protocol {
    posted: Posted,
    unexpected: Unexpected<Early>,
    requests: Requests,
    links: LinkTable,
    /// The early messages whose sender waits, and so may cancel, by that sender's request.
    offered: BTreeMap<(Peer, RequestId), RequestId>,
    /// The unmatched messages whose sender waits only because it had no credit.
    starved: BTreeSet<(Peer, RequestId)>,
    out_of_memory: Option<OutOfMemory>,
    traffic: Traffic,
    signals: VecDeque<(Peer, Vec<u8>)>,
}

impl Protocol {
    #[inline(always)]
    fn post(&mut self, from: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        let id = self.requests.add(Stage::Posted, from, pattern, into);
        self.posted.push(pattern, id);
        id
    }
}

/// One rank's messages in flight.
pub struct Engine<T> {
    /// Carries the frames.
    pub transport: T,
    protocol: Protocol,
}

impl<T: Transport> Engine<T> {
    /// For a job of `size` ranks, all of which give the same [`allowance`].
    pub fn new(transport: T, size: u32, allowance: usize) -> Self {
        let protocol = Protocol {
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            requests: Requests::new(),
            links: LinkTable::new(size, allowance),
            offered: Default::default(),
            starved: BTreeSet::new(),
            out_of_memory: None,
            traffic: Traffic::default(),
            signals: VecDeque::new(),
        };
        Self { transport, protocol }
    }

    /// Starts a send. A `synchronous` one completes only once a receive has matched it.
    #[inline(always)]
    pub fn start_send(&mut self, to: Peer, envelope: Envelope, data: Buffer, synchronous: bool) -> RequestId {
        if !synchronous && data.plain().is_some_and(|data| self.try_send(to, envelope, data, Departure::Soon))
        {
            return RequestId::SENT;
        }
        self.queue_send(to, envelope, data, synchronous)
    }

    /// [`start_send`](Self::start_send), for a caller that has already tried [`try_send`](Self::try_send).
    #[inline(never)]
    pub fn queue_send(&mut self, to: Peer, envelope: Envelope, data: Buffer, synchronous: bool) -> RequestId {
        let len = data.len();
        for _ in 0..TURNS_FOR_CREDIT {
            let link = self.protocol.links.get(to);
            // Credit may be waiting, behind other frames. A failure is left for the next wait to find.
            if len > link.eager
                || link.credit >= cost(len)
                || !self.progress(Some(to), |_| false).unwrap_or(false)
            {
                break;
            }
        }
        let id = self.protocol.requests.add(Stage::Queued, Some(to), envelope, data);
        let request = &mut self.protocol.requests[id];
        (request.len, request.transfer) = (len, Transfer { synchronous, ..Transfer::default() });
        self.protocol.links.outbox(to).starts.push_back(id);
        self.transmit_to(to);
        self.protocol.links.settle_newest();
        id
    }

    /// Starts a receive. `from` is the peer that the pattern names, if it names one.
    #[inline(always)]
    pub fn start_receive(&mut self, from: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        if let Some(ticket) = self.protocol.unexpected.find(pattern) {
            return self.receive_early(ticket, into);
        }
        self.protocol.post(from, pattern, into)
    }

    #[inline(never)]
    fn receive_early(&mut self, ticket: Ticket, into: Buffer) -> RequestId {
        let (envelope, &Early { peer, .. }) = self.protocol.unexpected.get(ticket);
        let Some(len) = into.plain().and_then(|into| self.protocol.take_whole(ticket, into)) else {
            let id = self.protocol.claim(ticket);
            return self.receive_claimed(id, into);
        };
        let id = self.protocol.requests.add(Stage::Receiving, Some(peer), envelope, Buffer::EMPTY);
        self.protocol.requests.finish(id, Status::of(envelope, len).into());
        self.transmit();
        id
    }

    /// The oldest message that has arrived for `pattern`.
    pub fn probe(&mut self, pattern: Envelope) -> Option<Status> {
        self.protocol.unexpected.find(pattern).map(|ticket| self.protocol.early_status(ticket))
    }

    /// Sets aside the oldest message that has arrived for `pattern`, so that nothing else matches it.
    #[inline]
    pub fn claim(&mut self, pattern: Envelope) -> Option<RequestId> {
        self.protocol.unexpected.find(pattern).map(|ticket| self.protocol.claim(ticket))
    }

    /// Describes a message that has been set aside.
    pub fn claimed_status(&self, id: RequestId) -> Status {
        Status::of(self.protocol.requests[id].envelope, self.protocol.requests[id].len)
    }

    /// Starts to receive a message that has been set aside. The request keeps the message's id.
    #[inline(never)]
    pub fn receive_claimed(&mut self, id: RequestId, into: Buffer) -> RequestId {
        assert_eq!(self.stage(id), Stage::Claimed);
        self.protocol.receive_claimed(id, into);
        self.transmit();
        id
    }

    /// Moves frames both ways, and says whether any moved. An error is the end of the job.
    ///
    /// Once `enough` holds, frames may be left in the transport, from where a later receive takes
    /// them with one copy less.
    #[inline]
    pub fn progress(&mut self, expected: Option<Peer>, enough: impl Fn(&Self) -> bool) -> Result<bool> {
        let before = self.protocol.traffic;
        let mut may_send = self.transmit_and_flush();
        if let Some(peer) = expected.filter(|_| !self.protocol.posted.is_empty()) {
            self.deliver_expected(peer);
            if self.protocol.traffic.consumed != before.consumed {
                return Ok(true);
            }
        }
        // Sending and receiving take turns, so that neither waits for the other to run dry.
        for _ in 0..EVENTS_PER_TURN {
            if enough(self) {
                break;
            }
            match self.transport.poll(expected) {
                None if may_send && !self.protocol.links.busy.is_empty() => {
                    may_send = self.transmit_and_flush();
                    continue;
                }
                None => break,
                Some(Event::Frame { peer, header, payload }) => {
                    self.protocol.on_frame(peer, header, payload).ok_or_else(|| garbled(peer))?;
                }
                Some(Event::Coming { peer, header, len }) => {
                    if let Some(into) = self.protocol.on_coming(peer, header, len) {
                        // SAFETY: the receive has that much room, and is not complete before `BulkDone`.
                        unsafe { self.transport.divert(into) };
                        continue;
                    }
                }
                Some(Event::BulkDone { token }) => {
                    self.protocol.on_bulk_done(RequestId::from_number(token).expect("tokens are ids"));
                }
                Some(Event::Failed(error)) => return Err(error.clone().into()),
            }
            self.transport.release();
            if may_send && !self.protocol.links.busy.is_empty() {
                may_send = self.transmit_and_flush();
            }
        }
        // Answers may have joined what found no room.
        if !may_send && self.protocol.traffic != before {
            self.transmit_and_flush();
        }
        Ok(self.protocol.traffic != before)
    }

    /// Says whether trying again soon is worth it: not if something waits and nothing could leave.
    #[inline(always)]
    fn transmit_and_flush(&mut self) -> bool {
        let sent = self.protocol.traffic.sent;
        self.transmit();
        self.transport.flush();
        self.protocol.links.busy.is_empty() || self.protocol.traffic.sent != sent
    }

    /// Where `id` stands. An id that names nothing is [`Stage::Free`].
    #[inline]
    pub fn stage(&self, id: RequestId) -> Stage {
        self.protocol.requests.get(id).map_or(Stage::Free, |request| request.stage)
    }

    /// Whether `id` names an operation whose outcome its starter may still take.
    #[inline]
    pub fn is_request(&self, id: RequestId) -> bool {
        self.protocol.requests.get(id).is_some_and(|request| {
            !matches!(request.stage, Stage::Free | Stage::Unexpected | Stage::Claimed) && !request.detached
        })
    }

    /// Whether the operation is complete.
    #[inline]
    pub fn is_done(&self, id: RequestId) -> bool {
        self.stage(id) == Stage::Done
    }

    /// The outcome of a complete operation, which stays.
    pub fn outcome(&self, id: RequestId) -> Option<&Outcome> {
        self.is_done(id).then(|| &self.protocol.requests[id].outcome)
    }

    /// The outcome of a complete operation, whose id then names nothing.
    #[inline]
    pub fn take(&mut self, id: RequestId) -> Option<Outcome> {
        self.is_done(id).then(|| self.protocol.requests.remove(id))
    }

    /// The peer that the operation waits for, if it is one peer.
    #[inline]
    pub fn peer(&self, id: RequestId) -> Option<Peer> {
        self.protocol.requests[id].peer
    }

    /// The communicator of an operation or message. It stays readable just after [`take`](Self::take).
    pub fn context(&self, id: RequestId) -> Context {
        self.protocol.requests[id].envelope.context()
    }

    /// Lets the operation go on, with no one to take its outcome.
    pub fn detach(&mut self, id: RequestId) {
        if self.take(id).is_none() {
            self.protocol.requests[id].detached = true;
        }
    }

    /// Withdraws an operation unless it has been matched. It must still be completed.
    pub fn cancel(&mut self, id: RequestId) {
        let Protocol { requests, posted, links, .. } = &mut self.protocol;
        let request = &mut requests[id];
        match (request.stage, request.peer) {
            (Stage::Posted, _) => posted.remove(id),
            (Stage::Queued, Some(peer)) => {
                // From both ends at once, since programs cancel oldest first or newest first.
                let starts = &mut links.outbox(peer).starts;
                let mut places = (0..starts.len()).flat_map(|at| [at, starts.len() - 1 - at]);
                places.find(|&at| starts[at] == id).map(|at| starts.remove(at));
            }
            (Stage::Sending, Some(peer)) => {
                let Transfer { offer, offset, end, cancelling, .. } = request.transfer;
                request.transfer.cancelling = true;
                // While the lead is still leaving, its end takes this step.
                if !cancelling && end.is_none() && offset == offer.lead as usize {
                    links.outbox(peer).replies.push_back(Frame::Cancel(id));
                }
                return self.transmit();
            }
            _ => return,
        }
        requests.finish(id, Status { cancelled: true, ..Status::EMPTY }.into());
    }

    /// Starts an operation on `context` that ends with [`finish_external`](Self::finish_external).
    pub fn start_external(&mut self, context: Context) -> RequestId {
        let envelope = Envelope::new(context, Lane::Collective, ANY_SOURCE, ANY_TAG);
        self.protocol.requests.add(Stage::External, None, envelope, Buffer::EMPTY)
    }

    /// Completes an external operation.
    pub fn finish_external(&mut self, id: RequestId, outcome: Outcome) {
        assert_eq!(self.stage(id), Stage::External);
        self.protocol.requests.finish(id, outcome);
    }

    /// Has [`next_ready`](Self::next_ready) name `task` once `id` is complete.
    pub fn watch(&mut self, id: RequestId, task: RequestId) {
        if self.is_done(id) {
            self.protocol.requests.ready.push_back(task);
        } else {
            self.protocol.requests[id].watcher = Some(task);
        }
    }

    /// A task that can go on.
    #[inline]
    pub fn next_ready(&mut self) -> Option<RequestId> {
        self.protocol.requests.ready.pop_front()
    }

    /// Sends up to 64 bytes outside all matching, flow control and [`Traffic`].
    pub fn signal(&mut self, to: Peer, bytes: Vec<u8>) {
        assert!(bytes.len() <= mpi_lite_transport::GRAIN);
        self.protocol.links.outbox(to).signals.push_back(bytes);
        self.transmit();
    }

    /// The oldest signal that has arrived.
    pub fn next_signal(&mut self) -> Option<(Peer, Vec<u8>)> {
        self.protocol.signals.pop_front()
    }

    /// This rank's counts.
    #[inline]
    pub fn traffic(&self) -> Traffic {
        self.protocol.traffic
    }

    /// Whether nothing waits for room in the transport, and no task can go on.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.protocol.links.busy.is_empty() && self.protocol.requests.ready.is_empty()
    }

    /// Every operation and message that is not complete.
    pub fn pending(&self) -> impl Iterator<Item = Pending> {
        let Protocol { requests, unexpected, .. } = &self.protocol;
        let open = requests.iter().filter(|(_, request)| !matches!(request.stage, Stage::Free | Stage::Done));
        let whole = unexpected.iter().filter(|(_, early)| early.request.is_none());
        open.map(|(id, request)| Pending::of_request(id, request))
            .chain(whole.map(|(envelope, early)| Pending::of_whole(envelope, early)))
    }
}

#[cold]
fn garbled(peer: Peer) -> Error {
    Error::new(
        ErrorClass::Other,
        format!("{peer} sent a frame that makes no sense; do all ranks run one version of mpi-lite?"),
    )
}
