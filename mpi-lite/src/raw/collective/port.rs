//! What a collective algorithm sees of the library.

use crate::buffer::Buffer;
use crate::raw::group::Group;
use crate::raw::placement::Placement;

/// Private, ordered messages among the ranks of one collective call.
///
/// An algorithm is an `async fn` over a port, and so is written once. A blocking call runs it on a
/// port that waits inside each step, with no allocation; a non-blocking call keeps it as a task.
/// No step fails: the port remembers a message of the wrong length, and the call reports it at the end.
#[allow(async_fn_in_trait)] // Tasks are moved between threads under the runtime's own rules.
pub trait Port {
    /// A transfer that has started. It must be waited for.
    type Pending;

    /// This rank.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// Which ranks share a host, unless all do. If the ranks of a host are not consecutive, they are
    /// put together only if the call `may_renumber`.
    fn placement(&self, may_renumber: bool) -> Option<&Placement>;

    /// Starts a send.
    fn start_send(&self, to: usize, data: Buffer) -> Self::Pending;

    /// Starts a receive. Messages from one rank match receives in order.
    fn start_receive(&self, from: usize, into: Buffer) -> Self::Pending;

    /// Completes a transfer.
    async fn wait(&self, pending: Self::Pending);

    /// Waits for the next message from a rank, and gives its length.
    async fn probe(&self, from: usize) -> usize;

    /// Stores `data`, which is from that rank, as if it came as a message.
    fn deliver(&self, from: usize, data: &Buffer, into: &Buffer);

    /// Copies within this rank, as if by a message.
    fn copy(&self, data: &Buffer, into: &Buffer) {
        self.deliver(self.rank(), data, into);
    }

    /// From here on, less data than a buffer has space for is no error. The standard forbids it, but
    /// programs count on it where each block goes straight to its place, and other libraries let them.
    fn allow_spare_space(&self) {}

    /// Sends, and may wait for the receiver.
    async fn send(&self, to: usize, data: Buffer) {
        self.wait(self.start_send(to, data)).await;
    }

    /// Receives.
    async fn receive(&self, from: usize, into: Buffer) {
        self.wait(self.start_receive(from, into)).await;
    }

    /// Sends and receives at once.
    async fn exchange(&self, to: usize, data: Buffer, from: usize, into: Buffer) {
        let receive = self.start_receive(from, into);
        self.send(to, data).await;
        self.wait(receive).await;
    }
}

/// A port that can give others for the same call, as a call with two groups needs.
pub trait Regroup: Port {
    /// Where it can be, that is this very type, so that each algorithm is compiled once.
    type Part<'a>: Port
    where
        Self: 'a;

    /// A port among `group`, in which this rank is `rank`. A rank outside the group may only send and receive.
    fn among<'a>(&'a self, group: &'a Group, rank: usize) -> Self::Part<'a>;

    /// Ends the use of such a port, and keeps any error that it has met.
    fn absorb(&self, part: Self::Part<'_>);
}
