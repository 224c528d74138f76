//! The two ports that collectives run on: one that blocks, and one for tasks.

use std::cell::Cell;
use std::future::ready;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::task::{self, Poll, Waker};

use mpi_lite_transport::{Departure, Peer};

use super::transfer::{Incoming, Outgoing};
use super::{Buffer, Communicator, Group, Plain, Port, Runtime, Waiter};
use crate::engine::{Context, Envelope, Lane, Outcome, RequestId, Status};
use crate::{Error, ErrorClass, Result};

macro_rules! collectives {
    ($($kind:ident $name:literal,)*) => {
        /// Which collective call a message belongs to. Messages of different calls never match,
        /// so ranks that disagree get a deadlock report, not each other's data.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Collective {
            $(#[doc = concat!("`", $name, "`.")] $kind,)*
        }

        impl Collective {
            const ALL: &[Self] = &[$(Self::$kind,)*];

            /// The name of its blocking form.
            #[inline]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }
        }
    };
}

collectives! {
    Barrier "MPI_Barrier",
    Bcast "MPI_Bcast",
    Gather "MPI_Gather",
    Gatherv "MPI_Gatherv",
    Scatter "MPI_Scatter",
    Scatterv "MPI_Scatterv",
    Allgather "MPI_Allgather",
    Allgatherv "MPI_Allgatherv",
    Alltoall "MPI_Alltoall",
    Alltoallv "MPI_Alltoallv",
    Alltoallw "MPI_Alltoallw",
    Reduce "MPI_Reduce",
    Allreduce "MPI_Allreduce",
    ReduceScatter "MPI_Reduce_scatter",
    ReduceScatterBlock "MPI_Reduce_scatter_block",
    Scan "MPI_Scan",
    Exscan "MPI_Exscan",
    CommDup "MPI_Comm_dup",
    CommSplit "MPI_Comm_split",
    CommCreate "MPI_Comm_create",
    CommCreateGroup "MPI_Comm_create_group",
    CartCreate "MPI_Cart_create",
    CartSub "MPI_Cart_sub",
    IntercommCreate "MPI_Intercomm_create",
    IntercommMerge "MPI_Intercomm_merge",
    Finalize "MPI_Finalize",
}

/// A collective's tag is its kind in these low bits, and above them its number on the communicator.
const KIND_BITS: u32 = 5;

impl Collective {
    /// The tag of this call's messages, when it has `number` on its communicator.
    #[inline]
    pub fn tag(self, number: u32) -> i32 {
        (number << KIND_BITS | self as u32) as i32 & i32::MAX
    }

    /// The kind and the number, which wraps, of the call whose messages have `tag`.
    pub fn from_tag(tag: i32) -> Option<(Self, u32)> {
        Some((*Self::ALL.get(tag as usize % (1 << KIND_BITS))?, tag as u32 >> KIND_BITS))
    }
}

/// How one collective call addresses its ranks, and the first error that it has met.
struct Channel<G> {
    peers: G,
    rank: usize,
    me: Peer,
    context: Context,
    lane: Lane,
    tag: i32,
    error: Cell<Option<Error>>,
    allows_spare_room: Cell<bool>,
}

impl<G: AsRef<[Peer]>> Channel<G> {
    #[inline(always)]
    fn route_to(&self, to: usize) -> (Peer, Envelope) {
        (self.peers.as_ref()[to], Envelope::new(self.context, self.lane, self.me.0 as i32, self.tag))
    }

    #[inline(always)]
    fn route_from(&self, from: usize) -> (Peer, Envelope) {
        let peer = self.peers.as_ref()[from];
        (peer, Envelope::new(self.context, self.lane, peer.0 as i32, self.tag))
    }

    fn outgoing(&self, to: usize, data: Buffer) -> Outgoing {
        let (to, envelope) = self.route_to(to);
        Outgoing { to, envelope, data }
    }

    fn incoming(&self, from: usize, into: Buffer) -> Incoming {
        let (peer, pattern) = self.route_from(from);
        Incoming { from: Some(peer), pattern, into }
    }

    fn start_send(&self, runtime: &Runtime, to: usize, data: Buffer) -> Started {
        Started { expected: 0, id: runtime.start_send(self.outgoing(to, data), false) }
    }

    fn start_receive(&self, runtime: &Runtime, from: usize, into: Buffer) -> Started {
        Started { expected: into.len(), id: runtime.start_receive(self.incoming(from, into)) }
    }

    fn copy(&self, data: &Buffer, into: &Buffer) {
        into.copy_from(data);
        let (len, room) = (data.len(), into.len());
        if len > room {
            let message = format!("this rank sends itself {len} bytes, but has room for {room}");
            self.note(Some(Error::new(ErrorClass::Truncate, message)));
        } else if len < room {
            self.note_shortfall(self.me.0 as i32, len, room);
        }
    }

    /// Unlike a point-to-point receive, that of a collective must be filled.
    #[inline(always)]
    fn note_received(&self, Outcome { status, error }: Outcome, expected: usize) {
        self.note(error);
        if status.bytes < expected {
            self.note_shortfall(status.source, status.bytes, expected);
        }
    }

    #[cold]
    #[inline(never)]
    fn note_shortfall(&self, source: i32, len: usize, expected: usize) {
        if self.allows_spare_room.get() {
            return;
        }
        let message =
            format!("the data from rank {source} of the job has {len} bytes, but {expected} are expected");
        self.note(Some(Error::new(ErrorClass::Count, message)));
    }

    #[inline(always)]
    fn note(&self, error: Option<Error>) {
        if let Some(error) = error {
            self.error.set(self.error.take().or(Some(error)));
        }
    }
}

/// A transfer in flight, and how many bytes it must receive.
pub struct Started {
    id: RequestId,
    expected: usize,
}

/// The port of a blocking call: each step waits where it stands.
pub struct BlockingPort<'a> {
    runtime: &'a Runtime,
    kind: Collective,
    channel: Channel<&'a [Peer]>,
}

impl BlockingPort<'_> {
    /// Runs an algorithm that uses this port alone.
    #[inline(always)]
    pub fn run<R>(&self, algorithm: impl Future<Output = R>) -> Result<R> {
        let Poll::Ready(result) = pin!(algorithm).poll(&mut task::Context::from_waker(Waker::noop())) else {
            unreachable!("a blocking port never suspends")
        };
        self.finish().map(|()| result)
    }

    /// The first error that a step has met.
    #[inline(always)]
    pub(super) fn finish(&self) -> Result<()> {
        self.channel.error.take().map_or(Ok(()), Err)
    }

    #[inline(always)]
    pub(super) fn start_send_plain(&self, to: usize, data: Plain) -> RequestId {
        let (peer, envelope) = self.channel.route_to(to);
        self.runtime.start_send_plain(peer, envelope, data)
    }

    #[inline(always)]
    pub(super) fn receive_plain(&self, from: usize, into: Plain) {
        let (peer, pattern) = self.channel.route_from(from);
        self.runtime.receive_plain(
            self.kind.name(),
            peer,
            pattern,
            into,
            #[inline(always)]
            |outcome| self.channel.note_received(outcome, into.len()),
        );
    }

    #[inline(never)]
    pub(super) fn complete(&self, id: RequestId) {
        self.channel.note(self.runtime.wait(self.kind.name(), id).error);
    }

    #[inline(never)]
    fn receive_by_request(&self, from: usize, into: Buffer) {
        let (expected, incoming) = (into.len(), self.channel.incoming(from, into));
        self.channel.note_received(self.runtime.receive_by_request(self.kind.name(), incoming), expected);
    }

    #[inline(never)]
    fn exchange_by_requests(&self, to: usize, data: Buffer, from: usize, into: Buffer) {
        let expected = into.len();
        let (outgoing, incoming) = (self.channel.outgoing(to, data), self.channel.incoming(from, into));
        let outcome = self.runtime.exchange_by_requests(self.kind.name(), outgoing, incoming);
        self.channel.note_received(outcome, expected);
    }

    #[inline(never)]
    fn receive_now(&self, from: usize, into: Plain) {
        self.receive_plain(from, into);
    }

    /// Whether the message has left.
    #[inline(never)]
    fn sent_at_once(&self, to: usize, data: Plain) -> bool {
        let (peer, envelope) = self.channel.route_to(to);
        self.runtime.try_send(peer, envelope, data, Departure::Now).is_some()
    }
}

impl Port for BlockingPort<'_> {
    type Pending = Started;

    #[inline(always)]
    fn rank(&self) -> usize {
        self.channel.rank
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.channel.peers.len()
    }

    fn start_send(&self, to: usize, data: Buffer) -> Started {
        self.channel.start_send(self.runtime, to, data)
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Started {
        self.channel.start_receive(self.runtime, from, into)
    }

    fn wait(&self, Started { id, expected }: Started) -> impl Future<Output = ()> {
        self.channel.note_received(self.runtime.wait(self.kind.name(), id), expected);
        ready(())
    }

    fn copy(&self, data: &Buffer, into: &Buffer) {
        self.channel.copy(data, into);
    }

    fn allow_spare_room(&self) {
        self.channel.allows_spare_room.set(true);
    }

    // These work before they return, unlike an `async fn`, whose arguments would pass through memory.

    #[inline(always)]
    fn send(&self, to: usize, data: Buffer) -> impl Future<Output = ()> {
        if !data.plain().is_some_and(|data| self.sent_at_once(to, data)) {
            self.runtime.send_by_request(self.kind.name(), self.channel.outgoing(to, data), false);
        }
        ready(())
    }

    #[inline(always)]
    fn receive(&self, from: usize, into: Buffer) -> impl Future<Output = ()> {
        match into.plain() {
            Some(into) => self.receive_now(from, into),
            None => self.receive_by_request(from, into),
        }
        ready(())
    }

    #[inline(always)]
    fn exchange(&self, to: usize, data: Buffer, from: usize, into: Buffer) -> impl Future<Output = ()> {
        if data.plain().is_some_and(|data| self.sent_at_once(to, data)) {
            drop(self.receive(from, into));
        } else {
            self.exchange_by_requests(to, data, from, into);
        }
        ready(())
    }
}

/// The port of a non-blocking call: each step suspends its task.
pub struct TaskPort {
    waiter: Waiter,
    channel: Channel<Group>,
}

impl Port for TaskPort {
    type Pending = Started;

    fn rank(&self) -> usize {
        self.channel.rank
    }

    fn size(&self) -> usize {
        self.channel.peers.size()
    }

    fn start_send(&self, to: usize, data: Buffer) -> Started {
        self.channel.start_send(self.waiter.runtime(), to, data)
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Started {
        self.channel.start_receive(self.waiter.runtime(), from, into)
    }

    async fn wait(&self, Started { id, expected }: Started) {
        self.channel.note_received(self.waiter.wait(id).await, expected);
    }

    fn copy(&self, data: &Buffer, into: &Buffer) {
        self.channel.copy(data, into);
    }

    fn allow_spare_room(&self) {
        self.channel.allows_spare_room.set(true);
    }
}

impl AsRef<[Peer]> for Group {
    fn as_ref(&self) -> &[Peer] {
        self.peers()
    }
}

impl Communicator {
    /// The channel of the next collective call, among `peers`.
    #[inline(always)]
    fn channel<G>(&self, kind: Collective, peers: G, rank: usize) -> Channel<G> {
        // MPI forbids two threads to begin collectives on one communicator at once.
        let number = self.collectives.load(Ordering::Relaxed);
        self.collectives.store(number.wrapping_add(1), Ordering::Relaxed);
        self.channel_on(Lane::Collective, kind.tag(number), peers, rank)
    }

    #[inline(always)]
    fn channel_on<G>(&self, lane: Lane, tag: i32, peers: G, rank: usize) -> Channel<G> {
        let (me, context) = (self.runtime.job().me, self.context());
        Channel {
            peers,
            rank,
            me,
            context,
            lane,
            tag,
            error: Cell::new(None),
            allows_spare_room: Cell::new(false),
        }
    }

    /// Begins the next collective call, as a blocking one among the communicator's group.
    #[inline(always)]
    pub fn collective(&self, kind: Collective) -> BlockingPort<'_> {
        self.collective_among(kind, self.group(), self.rank)
    }

    /// As [`collective`](Self::collective), among `group`, in which this rank is `rank`: both sides
    /// of an intercommunicator, say. Every member of the communicator begins the call.
    #[inline(always)]
    pub fn collective_among<'a>(
        &'a self,
        kind: Collective,
        group: &'a Group,
        rank: usize,
    ) -> BlockingPort<'a> {
        BlockingPort { runtime: &self.runtime, kind, channel: self.channel(kind, group.peers(), rank) }
    }

    /// A blocking call that only `group`, in which this rank is `rank`, takes part in.
    /// Its messages meet no others, unless they are of such a call with the same `tag`.
    pub fn subgroup<'a>(
        &'a self,
        kind: Collective,
        group: &'a Group,
        rank: usize,
        tag: i32,
    ) -> BlockingPort<'a> {
        let channel = self.channel_on(Lane::Subgroup, tag, group.peers(), rank);
        BlockingPort { runtime: &self.runtime, kind, channel }
    }

    /// The non-blocking form of [`collective_among`](Self::collective_among).
    ///
    /// # Safety
    /// As for [`Runtime::spawn`].
    pub unsafe fn start_collective_among(
        &self,
        kind: Collective,
        group: Group,
        rank: usize,
        algorithm: impl AsyncFnOnce(&TaskPort),
    ) -> RequestId {
        let channel = self.channel(kind, group, rank);
        let task = async move |waiter| {
            let port = TaskPort { waiter, channel };
            algorithm(&port).await;
            Outcome { status: Status::EMPTY, error: port.channel.error.take() }
        };
        // SAFETY: the caller's promise, and the port is tied to no thread.
        unsafe { self.runtime.spawn(self.context(), task) }
    }
}
