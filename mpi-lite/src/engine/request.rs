//! Operations in flight. Each wakes a [`Waker`] when it completes.

use std::mem;
use std::num::{NonZeroU32, NonZeroU64};
use std::ops::{Index, IndexMut};
use std::task::Waker;

use mpi_lite_transport::Peer;

use super::envelope::{ANY_SOURCE, ANY_TAG, Context, Envelope, Lane};
use super::status::{Outcome, Status};
use crate::buffer::Buffer;
use crate::signature::Signature;

/// Names an operation until its outcome is taken. Numbers are small, and are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(NonZeroU32);

impl RequestId {
    /// Stands for every send that was complete as soon as it started. It is always done.
    pub const SENT: Self = Self(NonZeroU32::MIN);
    /// Stands for every receive from `PROC_NULL`. It is always done.
    pub const FROM_NOBODY: Self = Self(NonZeroU32::MIN.saturating_add(1));

    /// The id with this [`number`](Self::number). It may name nothing.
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

/// Where an operation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The slot is unused.
    Free,
    /// A message that no receive has matched.
    Unexpected,
    /// A message that a matched probe has set aside.
    Probed,
    /// A receive that no message has matched.
    Posted,
    /// A receive whose message is arriving.
    Receiving,
    /// A send that waits its turn.
    Queued,
    /// A send whose RTS has left.
    Sending,
    /// A request for a window's lock.
    Locking,
    /// A wait for earlier one-sided accesses.
    Flushing,
    /// An operation of several steps, such as a non-blocking collective. The runtime completes it.
    Task,
    /// An operation that any thread of the program may complete.
    Generalized,
    /// Complete, until the outcome is taken.
    Done,
}

/// The progress of a message of several frames, at either end. Lengths are in bytes.
#[derive(Clone, Copy, Default)]
pub struct Transfer {
    /// How much follows the RTS unasked.
    pub rts_payload: usize,
    /// The sender waits for a CTS. At the receiver, this is the sender's request.
    pub sender: Option<RequestId>,
    /// Both ends may use remote memory.
    pub zero_copy: bool,
    /// Where the receiver can map the sender's data.
    pub source: Option<NonZeroU64>,
    /// How much will move in all, once that is agreed.
    pub end: Option<usize>,
    /// At the receiver: how much has been asked for, the RTS payload included.
    pub asked: usize,
    /// How much has left, or has arrived.
    pub moved: usize,
    /// How many CTS are being served, and how many fragments the transport has. The request cannot end before them.
    pub busy_fragments: u32,
    /// The send completes only once it is matched.
    pub synchronous: bool,
    /// The program has asked to withdraw the send.
    pub cancelling: bool,
    /// At the receiver: the credit that the sender paid.
    pub paid: usize,
    /// At the receiver: what the message adds to its sender's [`held`](super::peers::PeerState::held) credit.
    pub weight: usize,
    /// Its place in the queue of unexpected messages, while it is one.
    pub ticket: u32,
    /// The signature of the receive that has matched the message.
    pub signature: Signature,
}

/// One operation. An unexpected RTS is one too, and becomes the receive that matches it.
#[repr(C)] // What a short receive touches comes first.
pub struct Request {
    pub stage: Stage,
    /// Completing it takes more than a store: it has a waker, or is detached.
    is_watched: bool,
    /// No one will take the outcome.
    pub detached: bool,
    /// The other end, unless a receive takes any source and is not yet matched.
    pub peer: Option<Peer>,
    pub envelope: Envelope,
    pub buffer: Buffer,
    pub outcome: Outcome,
    /// How many frames the rank had consumed when the message came. If the message is put back, this gives its place.
    pub arrival: u64,
    waker: Option<Waker>,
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
            is_watched: false,
            detached: false,
            peer: None,
            envelope: Envelope::new(Context::WORLD, Lane::PointToPoint, ANY_SOURCE, ANY_TAG),
            buffer: Buffer::EMPTY,
            outcome: status.into(),
            waker: None,
            len: 0,
            transfer: Transfer::default(),
            held: Vec::new(),
            arrival: 0,
        }
    }

    /// Whether its message is in the middle of its transfer, and no longer waits for a match.
    pub fn is_moving(&self) -> bool {
        matches!(self.stage, Stage::Sending | Stage::Receiving) && self.transfer.end.is_some()
    }
}

/// All operations, by id.
pub struct Requests {
    slots: Vec<Request>,
    free: Vec<RequestId>,
}

impl Requests {
    pub fn new() -> Self {
        let fixed =
            [(Stage::Free, Status::EMPTY), (Stage::Done, Status::EMPTY), (Stage::Done, Status::FROM_NOBODY)];
        let slots = fixed.into_iter().map(|(stage, status)| Request::new(stage, status)).collect();
        Self { slots, free: Vec::new() }
    }

    /// Where `id` stands. An id that names nothing is [`Stage::Free`].
    #[inline(always)]
    pub fn stage(&self, id: RequestId) -> Stage {
        self.slots.get(id.index()).map_or(Stage::Free, |request| request.stage)
    }

    /// The request that a frame from `peer` names, if it is that peer's and at one of `stages`.
    pub fn named(&mut self, peer: Peer, id: RequestId, stages: &[Stage]) -> Option<&mut Request> {
        self.slots
            .get_mut(id.index())
            .filter(|request| request.peer == Some(peer) && stages.contains(&request.stage))
    }

    pub fn iter(&self) -> impl Iterator<Item = (RequestId, &Request)> {
        let numbered = self.slots.iter().zip(0..);
        numbered.filter_map(|(request, number)| Some((RequestId::from_number(number)?, request)))
    }

    /// `len` and `transfer` are left as the slot's last user left them.
    #[inline(always)]
    pub fn add(&mut self, stage: Stage, peer: Option<Peer>, envelope: Envelope, buffer: Buffer) -> RequestId {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let request = &mut self[id];
        (request.stage, request.peer, request.envelope) = (stage, peer, envelope);
        // `remove` left nothing in it to drop.
        mem::forget(mem::replace(&mut request.buffer, buffer));
        id
    }

    #[cold]
    fn grow(&mut self) -> RequestId {
        self.slots.push(Request::new(Stage::Free, Status::EMPTY));
        let number = u32::try_from(self.slots.len() - 1).ok();
        number.and_then(RequestId::from_number).expect("memory runs out first")
    }

    /// Whether the operation is complete. If not, its completion will wake `waker`.
    #[inline(always)]
    pub fn poll(&mut self, id: RequestId, waker: Option<&Waker>) -> bool {
        let stage = self.stage(id);
        if let Some(waker) = waker.filter(|_| !matches!(stage, Stage::Done | Stage::Free)) {
            self[id].waker.get_or_insert_with(|| waker.clone()).clone_from(waker);
            self[id].is_watched = true;
        }
        stage == Stage::Done
    }

    /// Whether `id` names an operation whose outcome its starter may still take.
    #[inline(always)]
    pub fn is_active(&self, id: RequestId) -> bool {
        !matches!(self.stage(id), Stage::Free | Stage::Unexpected | Stage::Probed) && !self[id].detached
    }

    /// Lets the operation go on, with no one to take its outcome.
    pub fn detach(&mut self, id: RequestId) {
        if self.take(id).is_none() && self.is_active(id) {
            (self[id].detached, self[id].is_watched) = (true, true);
        }
    }

    #[inline(always)]
    pub fn finish(&mut self, id: RequestId, outcome: Outcome) {
        self.finish_with(id, |_| outcome);
    }

    /// Completes an operation with the outcome of a last `step`.
    #[inline(always)]
    pub fn finish_with(&mut self, id: RequestId, step: impl FnOnce(&mut Request) -> Outcome) {
        let request = &mut self[id];
        let outcome = step(request);
        // An operation that is not done has no error to drop.
        mem::forget(mem::replace(&mut request.outcome, outcome));
        request.stage = Stage::Done;
        if request.is_watched {
            self.wake_or_free(id);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_or_free(&mut self, id: RequestId) {
        let request = &mut self[id];
        request.is_watched = false;
        if let Some(waker) = request.waker.take() {
            waker.wake();
        }
        if mem::take(&mut request.detached) {
            self.remove(id);
        }
    }

    /// The outcome of a complete operation, whose id then names nothing.
    #[inline]
    pub fn take(&mut self, id: RequestId) -> Option<Outcome> {
        (self.stage(id) == Stage::Done).then(|| self.remove(id))
    }

    /// [`take`](Self::take), for an operation that has succeeded.
    #[inline(always)]
    pub fn take_success(&mut self, id: RequestId) -> Option<&Status> {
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
