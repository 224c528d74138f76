//! The port on which non-blocking collectives run.

use super::channel::{Channel, Started};
use super::port::Port;
use crate::buffer::Buffer;
use crate::collective_kind::Collective;
use crate::engine::{Outcome, RequestId, Status};
use crate::raw::communicator::Communicator;
use crate::raw::group::Group;
use crate::runtime::Waiter;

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
        let channel = Channel::next(self, kind, group, rank);
        let task = async move |waiter| {
            let port = TaskPort { waiter, channel };
            algorithm(&port).await;
            Outcome { status: Status::EMPTY, error: port.channel.error.take() }
        };
        // SAFETY: the caller's promise, and the port is tied to no thread.
        unsafe { self.runtime().spawn(self.context(), has_callback, task) }
    }
}
