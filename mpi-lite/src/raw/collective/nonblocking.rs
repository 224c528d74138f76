//! The port on which non-blocking collectives run.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use super::channel::{Channel, Started};
use super::port::{Port, Regroup};
use crate::buffer::Buffer;
use crate::collective_kind::Collective;
use crate::engine::{Outcome, RequestId, Status};
use crate::raw::communicator::Communicator;
use crate::raw::group::Group;
use crate::raw::placement::Placement;
use crate::runtime::{Runtime, Waiter};
use crate::signature::Signature;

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
        if let Some(id) = id {
            self.channel.note_received(self.waiter.wait(id).await, expected);
        }
    }

    fn placement(&self, may_renumber: bool) -> Option<&Placement> {
        self.channel.placement(self.waiter.runtime(), may_renumber)
    }

    async fn probe(&self, from: usize) -> usize {
        let (_, pattern) = self.channel.route_from(from);
        poll_fn(|task| {
            let found = self.channel.lock(self.waiter.runtime()).engine().probe(pattern, Some(task.waker()));
            found.map_or(Poll::Pending, |status| Poll::Ready(status.bytes))
        })
        .await
    }

    fn deliver(&self, from: usize, data: &Buffer, into: &Buffer) {
        self.channel.deliver(from, data, into);
    }

    fn allow_spare_space(&self) {
        self.channel.allows_spare_space.set(true);
    }
}

impl Regroup for TaskPort {
    type Part<'a> = Self;

    fn among(&self, group: &Group, rank: usize) -> Self {
        Self { waiter: self.waiter.clone(), channel: self.channel.among(group.clone(), rank) }
    }

    fn absorb(&self, part: Self) {
        self.channel.absorb(part.channel);
    }
}

/// Starts `algorithm` as a task whose messages go by `channel`.
///
/// # Safety
/// As for `Runtime::spawn`.
pub(super) unsafe fn start_on(
    runtime: &Arc<Runtime>,
    channel: Channel<Group>,
    has_callback: bool,
    algorithm: impl AsyncFnOnce(&TaskPort),
) -> RequestId {
    let context = channel.context;
    let task = async move |waiter| {
        let port = TaskPort { waiter, channel };
        algorithm(&port).await;
        Outcome { status: Status::EMPTY, error: port.channel.error.take() }
    };
    // SAFETY: the caller's promise, and the port is tied to no thread.
    unsafe { runtime.spawn(context, has_callback, task) }
}

impl Communicator {
    /// The non-blocking form of [`collective_among`](Self::collective_among).
    ///
    /// # Safety
    /// As for `Runtime::spawn`.
    pub(crate) unsafe fn start_collective_among(
        &self,
        kind: Collective,
        group: Group,
        rank: usize,
        has_callback: bool,
        algorithm: impl AsyncFnOnce(&TaskPort),
    ) -> RequestId {
        // SAFETY: the caller's promise.
        unsafe {
            start_on(
                self.runtime(),
                Channel::next(self, kind, Signature::ANY, group, rank),
                has_callback,
                algorithm,
            )
        }
    }
}
