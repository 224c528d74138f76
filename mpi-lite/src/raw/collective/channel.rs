//! What both ports share: the envelopes of one collective call, and its first error.

use std::borrow::Borrow;
use std::cell::Cell;

use mpi_lite_transport::Peer;

use crate::buffer::Buffer;
use crate::collective_kind::Collective;
use crate::engine::{Context, Envelope, Lane, Outcome, RequestId};
use crate::error::{Error, ErrorClass};
use crate::raw::communicator::Communicator;
use crate::raw::group::Group;
use crate::raw::placement::Placement;
use crate::runtime::{Incoming, Locked, Outgoing, Runtime};
use crate::signature::Signature;

/// How one collective call addresses its ranks, and the first error that it has met.
pub(super) struct Channel<G> {
    pub peers: G,
    pub rank: usize,
    me: Peer,
    pub context: Context,
    lane: Lane,
    tag: i32,
    signature: Signature,
    pub error: Cell<Option<Error>>,
    /// A message may be shorter than its buffer.
    pub allows_spare_space: Cell<bool>,
    /// Some step has taken the request path.
    pub has_locked: Cell<bool>,
}

impl<G: Borrow<Group>> Channel<G> {
    /// For the next collective call of `comm`, among `peers`.
    #[inline(always)]
    pub fn next(comm: &Communicator, kind: Collective, signature: Signature, peers: G, rank: usize) -> Self {
        Self::new(comm, Lane::Collective, comm.history.begin(kind, signature), signature, peers, rank)
    }

    #[inline(always)]
    pub fn new(
        comm: &Communicator,
        lane: Lane,
        tag: i32,
        signature: Signature,
        peers: G,
        rank: usize,
    ) -> Self {
        let (me, context) = (comm.runtime().job().me, comm.context());
        Self {
            peers,
            rank,
            me,
            context,
            lane,
            tag,
            signature,
            error: Cell::new(None),
            allows_spare_space: Cell::new(false),
            has_locked: Cell::new(false),
        }
    }

    /// For the same call, among other `peers`.
    pub fn among<H>(&self, peers: H, rank: usize) -> Channel<H> {
        let Self { me, context, lane, tag, signature, .. } = *self;
        let (error, allows_spare_space, has_locked) = Default::default();
        Channel { peers, rank, me, context, lane, tag, signature, error, allows_spare_space, has_locked }
    }

    /// Takes over the error of a channel that [`among`](Self::among) made, and whether it has locked.
    pub fn absorb<H>(&self, part: Channel<H>) {
        self.note(part.error.take());
        self.has_locked.set(self.has_locked.get() || part.has_locked.get());
    }

    #[inline(always)]
    pub fn route_to(&self, to: usize) -> (Peer, Envelope) {
        (self.peers.borrow().peer(to), self.envelope(self.me))
    }

    #[inline(always)]
    pub fn route_from(&self, from: usize) -> (Peer, Envelope) {
        let peer = self.peers.borrow().peer(from);
        (peer, self.envelope(peer))
    }

    #[inline(always)]
    fn envelope(&self, source: Peer) -> Envelope {
        Envelope::new(self.context, self.lane, source.0 as i32, self.tag).signed(self.signature)
    }

    pub fn outgoing(&self, to: usize, data: Buffer) -> Outgoing {
        let (to, envelope) = self.route_to(to);
        Outgoing { to, envelope, data }
    }

    pub fn incoming(&self, from: usize, into: Buffer) -> Incoming {
        let (peer, pattern) = self.route_from(from);
        Incoming { from: Some(peer), pattern, into }
    }

    #[inline(always)]
    pub fn start_send(&self, runtime: &Runtime, to: usize, data: Buffer) -> Started {
        let (to, envelope) = self.route_to(to);
        let id = match data.plain().and_then(|data| runtime.try_send(to, envelope, data)) {
            Some(()) => None,
            None => Some(self.start_by_request(runtime, Outgoing { to, envelope, data })),
        };
        Started { expected: 0, id }
    }

    #[inline(never)]
    fn start_by_request(&self, runtime: &Runtime, message: Outgoing) -> RequestId {
        self.lock(runtime).start_send(message, false)
    }

    /// Takes the rank's lock for one step. Pending work goes to the progress thread only when the whole call ends.
    #[inline(always)]
    pub fn lock<'a>(&self, runtime: &'a Runtime) -> Locked<'a> {
        self.has_locked.set(true);
        runtime.lock_within_call()
    }

    pub fn start_receive(&self, runtime: &Runtime, from: usize, into: Buffer) -> Started {
        let (expected, (peer, pattern)) = (into.len(), self.route_from(from));
        Started { expected, id: Some(self.lock(runtime).engine().start_receive(Some(peer), pattern, into)) }
    }

    #[inline(always)]
    pub fn placement(&self, runtime: &Runtime, may_renumber: bool) -> Option<&Placement> {
        if runtime.is_on_one_host() {
            None
        } else {
            self.peers.borrow().placement(runtime.hosts(), may_renumber)
        }
    }

    pub fn deliver(&self, from: usize, data: &Buffer, into: &Buffer) {
        into.copy_from(data);
        let (len, capacity, peer) = (data.len(), into.len(), self.peers.borrow().peer(from));
        if len > capacity {
            let message = match peer == self.me {
                true => format!("this rank sends itself {len} bytes, but has space for {capacity}"),
                false => format!(
                    "the data from {peer} of the job has {len} bytes, but the buffer holds only {capacity}"
                ),
            };
            self.note(Some(Error::new(ErrorClass::Truncate, message)));
        } else if len < capacity {
            self.note_shortfall(peer.0 as i32, len, capacity);
        }
    }

    /// Unlike a point-to-point receive, that of a collective must be filled.
    #[inline(always)]
    pub fn note_received(&self, Outcome { status, error }: Outcome, expected: usize) {
        self.note(error);
        if status.bytes < expected {
            self.note_shortfall(status.source, status.bytes, expected);
        }
    }

    #[cold]
    #[inline(never)]
    fn note_shortfall(&self, source: i32, len: usize, expected: usize) {
        if self.allows_spare_space.get() {
            return;
        }
        let message = format!(
            "the data from rank {source} of the job has {len} bytes, but {expected} are expected on {}",
            self.me
        );
        self.note(Some(Error::new(ErrorClass::Count, message)));
    }

    #[inline(always)]
    pub fn note(&self, error: Option<Error>) {
        if let Some(error) = error {
            self.error.set(self.error.take().or(Some(error)));
        }
    }
}

/// A transfer in flight, and how many bytes it must receive.
pub struct Started {
    /// `None` for a send that has left by the fast path. Any other may be held for coalescing, even if it is complete.
    pub(super) id: Option<RequestId>,
    pub(super) expected: usize,
}
