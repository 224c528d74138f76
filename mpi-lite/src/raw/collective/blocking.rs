//! The port on which blocking collectives run.

use std::future::ready;
use std::pin::pin;
use std::task::{self, Poll, Waker};

use super::channel::{Channel, Started};
use super::port::{Port, Regroup};
use crate::buffer::{Buffer, Plain};
use crate::collective_kind::Collective;
use crate::deadlock::Call;
use crate::engine::{Lane, RequestId};
use crate::error::Result;
use crate::raw::communicator::Communicator;
use crate::raw::group::Group;
use crate::raw::history::History;
use crate::raw::placement::Placement;
use crate::runtime::Runtime;
use crate::signature::Signature;

/// How many unexpected messages a call checks. A few do, since one that is never received soon is the oldest.
const OLDEST_UNEXPECTED: usize = 4;

/// The port of a blocking call: each step waits where it stands.
pub struct BlockingPort<'a> {
    runtime: &'a Runtime,
    history: &'a History,
    kind: Collective,
    channel: Channel<&'a Group>,
}

impl BlockingPort<'_> {
    /// Runs an algorithm that uses this port alone.
    #[inline(always)]
    pub fn run<R>(&self, algorithm: impl Future<Output = R>) -> Result<R> {
        let _span = self.runtime.span(self.kind.name());
        self.run_unprofiled(algorithm)
    }

    /// [`run`](Self::run), for a fast path, whose caller deals with the profiler.
    #[inline(always)]
    pub(super) fn run_unprofiled<R>(&self, algorithm: impl Future<Output = R>) -> Result<R> {
        let Poll::Ready(result) = pin!(algorithm).poll(&mut task::Context::from_waker(Waker::noop())) else {
            unreachable!("a blocking port never suspends")
        };
        if self.channel.has_locked.get() {
            self.hand_over();
        }
        self.channel.error.take().map_or(Ok(result), Err)
    }

    /// Ends a call that took the request path. The check releases the lock, which hands pending work to the progress thread.
    #[inline(never)]
    fn hand_over(&self) {
        self.check_unexpected(OLDEST_UNEXPECTED);
    }

    /// Notes an error if one of the `oldest` unexpected messages shows that ranks disagreed about a call.
    pub fn check_unexpected(&self, oldest: usize) {
        let mut locked = self.runtime.lock();
        let mut ours = locked
            .engine()
            .unexpected()
            .take(oldest)
            .filter(|message| message.context() == self.channel.context);
        self.channel.note(ours.find_map(|message| self.history.check(self.runtime.job().me, message)));
    }

    #[inline(never)]
    fn send_by_request(&self, to: usize, data: Buffer) {
        self.channel.lock(self.runtime).send(self.kind.name(), self.channel.outgoing(to, data), false);
    }

    #[inline(never)]
    fn receive_by_request(&self, from: usize, into: Buffer) {
        let (expected, incoming) = (into.len(), self.channel.incoming(from, into));
        let outcome = self.channel.lock(self.runtime).receive(self.kind.name(), incoming);
        self.channel.note_received(outcome, expected);
    }

    #[inline(never)]
    fn exchange_by_requests(&self, to: usize, data: Buffer, from: usize, into: Buffer) {
        let expected = into.len();
        let (outgoing, incoming) = (self.channel.outgoing(to, data), self.channel.incoming(from, into));
        let outcome = self.channel.lock(self.runtime).exchange(self.kind.name(), outgoing, incoming);
        self.channel.note_received(outcome, expected);
    }

    #[inline(never)]
    fn receive_now(&self, from: usize, into: Plain) {
        let (peer, pattern) = self.channel.route_from(from);
        match self.runtime.try_receive(peer, pattern, into) {
            Some(status) => self.channel.note_received(status.into(), into.len()),
            None => self.receive_by_request(from, into.into()),
        }
    }

    #[inline(never)]
    fn complete(&self, id: RequestId, expected: usize) {
        let outcome = self.channel.lock(self.runtime).finish(self.kind.name(), id);
        self.channel.note_received(outcome, expected);
    }

    /// Whether the message has left.
    #[inline(never)]
    fn sent_at_once(&self, to: usize, data: Plain) -> bool {
        let (peer, envelope) = self.channel.route_to(to);
        self.runtime.try_send(peer, envelope, data).is_some()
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
        self.channel.peers.size()
    }

    #[inline(always)]
    fn start_send(&self, to: usize, data: Buffer) -> Started {
        self.channel.start_send(self.runtime, to, data)
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Started {
        self.channel.start_receive(self.runtime, from, into)
    }

    #[inline(always)]
    fn wait(&self, started: Started) -> impl Future<Output = ()> {
        if let Some(id) = started.id {
            self.complete(id, started.expected);
        }
        ready(())
    }

    #[inline(always)]
    fn placement(&self, may_renumber: bool) -> Option<&Placement> {
        self.channel.placement(self.runtime, may_renumber)
    }

    async fn probe(&self, from: usize) -> usize {
        let (peer, pattern) = self.channel.route_from(from);
        let call = Call { pattern: Some(pattern), peer: Some(peer), ..Call::named(self.kind.name()) };
        self.channel.lock(self.runtime).wait_for(call, |engine, waker| engine.probe(pattern, waker)).bytes
    }

    fn deliver(&self, from: usize, data: &Buffer, into: &Buffer) {
        self.channel.deliver(from, data, into);
    }

    fn allow_spare_space(&self) {
        self.channel.allows_spare_space.set(true);
    }

    // These work before they return, unlike an `async fn`, whose arguments would pass through memory.

    #[inline(always)]
    fn send(&self, to: usize, data: Buffer) -> impl Future<Output = ()> {
        if !data.plain().is_some_and(|data| self.sent_at_once(to, data)) {
            self.send_by_request(to, data);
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

impl Regroup for BlockingPort<'_> {
    type Part<'a>
        = BlockingPort<'a>
    where
        Self: 'a;

    fn among<'a>(&'a self, group: &'a Group, rank: usize) -> BlockingPort<'a> {
        BlockingPort { channel: self.channel.among(group, rank), ..*self }
    }

    fn absorb(&self, part: BlockingPort<'_>) {
        self.channel.absorb(part.channel);
    }
}

impl Communicator {
    /// Begins the next collective call, as a blocking one among the communicator's group.
    #[inline(always)]
    pub(crate) fn collective(&self, kind: Collective) -> BlockingPort<'_> {
        self.signed_collective(kind, Signature::ANY)
    }

    /// As [`collective`](Self::collective), for a call whose arguments the ranks compare.
    #[inline(always)]
    pub(super) fn signed_collective(&self, kind: Collective, signature: Signature) -> BlockingPort<'_> {
        self.port(kind, Channel::next(self, kind, signature, self.group(), self.rank()))
    }

    #[inline(always)]
    fn port<'a>(&'a self, kind: Collective, channel: Channel<&'a Group>) -> BlockingPort<'a> {
        BlockingPort { runtime: self.runtime(), history: &self.history, kind, channel }
    }

    /// As [`collective`](Self::collective), among `group`, in which this rank is `rank`: both sides
    /// of an intercommunicator, say. Every member of the communicator begins the call.
    #[inline(always)]
    pub(crate) fn collective_among<'a>(
        &'a self,
        kind: Collective,
        group: &'a Group,
        rank: usize,
    ) -> BlockingPort<'a> {
        self.port(kind, Channel::next(self, kind, Signature::ANY, group, rank))
    }

    /// A blocking call that only `group`, in which this rank is `rank`, takes part in.
    /// Its messages meet no others, unless they are of such a call with the same `tag`.
    pub(crate) fn subgroup<'a>(
        &'a self,
        kind: Collective,
        group: &'a Group,
        rank: usize,
        tag: i32,
    ) -> BlockingPort<'a> {
        self.port(kind, Channel::new(self, Lane::Subgroup, tag, Signature::ANY, group, rank))
    }
}
