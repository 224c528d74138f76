//! The forms of send-receive that do not block, or that use one buffer for both messages.

use super::buffered::Snapshot;
use super::{Buffer, Communicator, Outcome, RequestId, SendMode};
use crate::Result;

impl Communicator {
    /// Sends what is in `buffer`, and receives into it.
    pub fn replace(&self, buffer: Buffer, to: i32, send_tag: i32, from: i32, tag: i32) -> Result<Outcome> {
        let copy = Snapshot::of(&buffer)?;
        // SAFETY: the send is complete before the copy is dropped.
        self.send_receive(unsafe { copy.buffer() }, to, send_tag, buffer, from, tag)
    }

    /// Starts a [`replace`](Self::replace).
    pub fn start_replace(
        &self,
        buffer: Buffer,
        to: i32,
        send_tag: i32,
        from: i32,
        tag: i32,
    ) -> Result<RequestId> {
        self.check_receive(from, tag)?;
        let copy = Snapshot::of(&buffer)?;
        // SAFETY: `join` keeps the copy until the send is complete.
        let send = self.start_send(unsafe { copy.buffer() }, to, send_tag, SendMode::Standard)?;
        Ok(self.join(send, self.start_receive(buffer, from, tag)?, Some(copy)))
    }

    /// Starts a [`send_receive`](Self::send_receive). The outcome is that of the receive.
    pub fn start_send_receive(
        &self,
        data: Buffer,
        to: i32,
        send_tag: i32,
        into: Buffer,
        from: i32,
        tag: i32,
    ) -> Result<RequestId> {
        self.check_receive(from, tag)?;
        let send = self.start_send(data, to, send_tag, SendMode::Standard)?;
        Ok(self.join(send, self.start_receive(into, from, tag)?, None))
    }

    fn join(&self, send: RequestId, receive: RequestId, copy: Option<Snapshot>) -> RequestId {
        if send == RequestId::SENT {
            return receive;
        }
        // SAFETY: the task borrows nothing, and all that it holds is `Send`.
        unsafe {
            self.runtime().spawn(self.context(), false, |waiter| async move {
                waiter.wait(send).await;
                drop(copy);
                waiter.wait(receive).await
            })
        }
    }
}
