//! Operations in flight, and how they end.

use std::collections::VecDeque;
use std::mem;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use mpi_lite_transport::Peer;

use super::frame::Offer;
use super::unexpected::Ticket;
use super::{ANY_SOURCE, ANY_TAG, Context, Envelope, Lane, PROC_NULL};
use crate::raw::Buffer;
use crate::{Error, ErrorClass};

/// Names an operation until its outcome is taken. Numbers are small, and are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(NonZeroU32);

impl RequestId {
    /// Stands for every send that was complete as soon as it started. It is always done.
    pub const SENT: Self = Self(NonZeroU32::MIN);
    /// Stands for every receive from [`PROC_NULL`]. It is always done.
    pub const FROM_NOBODY: Self = Self(NonZeroU32::MIN.saturating_add(1));

    /// The id with this [`number`](Self::number). It may name nothing: see [`is_request`](super::Engine::is_request).
    #[inline(always)]
    pub fn from_number(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    /// At least 1, and at most 2 more than the most requests that ever existed at once.
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.0.get()
    }

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0.get() as usize
    }
}

/// What was received, or found by a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank.
    pub source: i32,
    /// The message's tag.
    pub tag: i32,
    /// How many bytes were stored; for a probe, how many there are.
    pub bytes: usize,
    /// The operation was withdrawn, and moved nothing.
    pub cancelled: bool,
}

impl Status {
    /// That of an operation which received nothing.
    pub const EMPTY: Self = Self { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, cancelled: false };
    /// That of a receive from [`PROC_NULL`].
    pub const FROM_NOBODY: Self = Self { source: PROC_NULL, ..Self::EMPTY };

    #[inline(always)]
    pub(super) fn of(envelope: Envelope, bytes: usize) -> Self {
        Self { source: envelope.source(), tag: envelope.tag(), bytes, cancelled: false }
    }
}

/// How an operation ended. A truncated receive has both a status and an error.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// What was received.
    pub status: Status,
    /// What went wrong.
    pub error: Option<Error>,
}

impl Outcome {
    /// The status, unless there is an error.
    #[inline(always)]
    pub fn into_result(self) -> crate::Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Status> for Outcome {
    #[inline(always)]
    fn from(status: Status) -> Self {
        Self { status, error: None }
    }
}

/// Where an operation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The slot is unused.
    Free,
    /// A message that no receive has matched.
    Unexpected,
    /// A message that a matched probe has set aside.
    Claimed,
    /// A receive that no message has matched.
    Posted,
    /// A receive whose message is arriving.
    Receiving,
    /// A send that waits its turn.
    Queued,
    /// A send that has been announced.
    Sending,
    /// An operation that its owner will complete.
    External,
    /// Complete, until the outcome is taken.
    Done,
}

/// The progress of a message of several frames, at either end.
#[derive(Clone, Copy, Default)]
pub(super) struct Transfer {
    pub offer: Offer,
    /// The bytes that have left, or have arrived, in frames.
    pub offset: usize,
    /// The bytes that will move in all, once that is agreed.
    pub end: Option<usize>,
    /// The rest is on the bulk path, and not yet through.
    pub in_bulk: bool,
    /// The receiving request, as the sender knows it.
    pub receiver: Option<RequestId>,
    /// The send completes only once it is matched.
    pub synchronous: bool,
    /// The program has asked to withdraw the send.
    pub cancelling: bool,
    /// What the message adds to the receiver's count of held bytes.
    pub weight: usize,
    /// Its place among the unexpected messages, while it is one.
    pub ticket: Ticket,
}

/// One operation. A message that is announced early is one too, and becomes the receive that matches it.
#[repr(C)] // What a short receive touches comes first.
pub(super) struct Request {
    pub stage: Stage,
    /// No one will take the outcome.
    pub detached: bool,
    /// The task to wake on completion.
    pub watcher: Option<RequestId>,
    /// The other end, unless a receive takes any source and is not yet matched.
    pub peer: Option<Peer>,
    pub envelope: Envelope,
    pub buffer: Buffer,
    pub outcome: Outcome,
    /// The length of the message.
    pub len: usize,
    pub transfer: Transfer,
    /// What has arrived of a message that has no buffer yet.
    pub held: Vec<u8>,
}

impl Request {
    fn new(stage: Stage, status: Status) -> Self {
        Self {
            stage,
            detached: false,
            watcher: None,
            peer: None,
            envelope: Envelope::new(Context::WORLD, Lane::PointToPoint, ANY_SOURCE, ANY_TAG),
            buffer: Buffer::EMPTY,
            outcome: status.into(),
            len: 0,
            transfer: Transfer::default(),
            held: Vec::new(),
        }
    }
}

/// How a receive with `room` bytes ends when it meets a message of `len`.
#[inline(always)]
pub(super) fn received(envelope: Envelope, len: usize, room: usize) -> Outcome {
    #[cold]
    fn truncated(envelope: Envelope, len: usize, room: usize) -> Error {
        let source = envelope.source();
        let message = match envelope.lane() {
            Lane::PointToPoint => format!("the message from rank {source} with tag {}", envelope.tag()),
            _ => format!("the data from rank {source} of the job"),
        };
        Error::new(
            ErrorClass::Truncate,
            format!("{message} has {len} bytes, but the buffer holds only {room}"),
        )
    }
    Outcome {
        status: Status::of(envelope, len.min(room)),
        error: (len > room).then(|| truncated(envelope, len, room)),
    }
}

/// All operations, by id.
pub(super) struct Requests {
    slots: Vec<Request>,
    free: Vec<RequestId>,
    /// The tasks whose awaited request has completed.
    pub ready: VecDeque<RequestId>,
}

impl Requests {
    pub fn new() -> Self {
        let fixed =
            [(Stage::Free, Status::EMPTY), (Stage::Done, Status::EMPTY), (Stage::Done, Status::FROM_NOBODY)];
        let slots = fixed.into_iter().map(|(stage, status)| Request::new(stage, status)).collect();
        Self { slots, free: Vec::new(), ready: VecDeque::new() }
    }

    #[inline(always)]
    pub fn get(&self, id: RequestId) -> Option<&Request> {
        self.slots.get(id.index())
    }

    pub fn iter(&self) -> impl Iterator<Item = (RequestId, &Request)> {
        self.slots
            .iter()
            .zip(0..)
            .filter_map(|(request, number)| Some((RequestId::from_number(number)?, request)))
    }

    /// `len` and `transfer` are left as the slot's last user left them.
    #[inline(always)]
    pub fn add(&mut self, stage: Stage, peer: Option<Peer>, envelope: Envelope, buffer: Buffer) -> RequestId {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let request = &mut self[id];
        (request.stage, request.detached, request.watcher) = (stage, false, None);
        (request.peer, request.envelope) = (peer, envelope);
        // `remove` left nothing in it to drop.
        mem::forget(mem::replace(&mut request.buffer, buffer));
        id
    }

    #[cold]
    fn grow(&mut self) -> RequestId {
        self.slots.push(Request::new(Stage::Free, Status::EMPTY));
        u32::try_from(self.slots.len() - 1)
            .ok()
            .and_then(RequestId::from_number)
            .expect("memory runs out first")
    }

    /// Completes a posted receive with a whole message.
    #[inline(always)]
    pub fn deliver(&mut self, id: RequestId, envelope: Envelope, payload: &[u8]) {
        let request = &mut self[id];
        let simple = request.watcher.is_none() && !request.detached;
        if simple && request.buffer.plain().is_some_and(|into| into.fill(payload)) {
            (request.stage, request.outcome.status) = (Stage::Done, Status::of(envelope, payload.len()));
        } else {
            self.deliver_in_general(id, envelope, payload);
        }
    }

    #[cold]
    fn deliver_in_general(&mut self, id: RequestId, envelope: Envelope, payload: &[u8]) {
        let buffer = &self[id].buffer;
        buffer.write(0, payload);
        self.finish(id, received(envelope, payload.len(), buffer.len()));
    }

    #[inline]
    pub fn finish(&mut self, id: RequestId, outcome: Outcome) {
        let request = &mut self.slots[id.index()];
        (request.stage, request.outcome) = (Stage::Done, outcome);
        if let Some(task) = request.watcher {
            self.ready.push_back(task);
        } else if request.detached {
            self.remove(id);
        }
    }

    /// [`remove`](Self::remove) for an operation that is done, with no error.
    #[inline(always)]
    pub fn remove_success(&mut self, id: RequestId) -> Option<&Status> {
        let request = self.slots.get(id.index())?;
        (request.stage == Stage::Done && request.outcome.error.is_none()).then(
            #[inline(always)]
            || &self.vacate(id).status,
        )
    }

    /// Frees the slot, and gives the outcome that was in it.
    #[inline(always)]
    pub fn remove(&mut self, id: RequestId) -> Outcome {
        let outcome = self.vacate(id);
        Outcome { status: outcome.status, error: outcome.error.take() }
    }

    #[inline(always)]
    fn vacate(&mut self, id: RequestId) -> &mut Outcome {
        let request = &mut self.slots[id.index()];
        if id > RequestId::FROM_NOBODY {
            request.stage = Stage::Free;
            request.buffer.release();
            self.free.push(id);
        }
        &mut request.outcome
    }
}

impl Index<RequestId> for Requests {
    type Output = Request;

    #[inline(always)]
    fn index(&self, id: RequestId) -> &Request {
        &self.slots[id.index()]
    }
}

impl IndexMut<RequestId> for Requests {
    #[inline(always)]
    fn index_mut(&mut self, id: RequestId) -> &mut Request {
        &mut self.slots[id.index()]
    }
}
