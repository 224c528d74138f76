//! Non-blocking messages that own their buffers.

use std::sync::Arc;

use super::growing::Growing;
use super::plain::{lend, lend_mut};
use super::{Comm, Destination, Plain, Request, Source, Status, Tag, TagPattern};
use crate::Result;
use crate::raw::{ANY_SOURCE, Buffer, SendMode};

/// # Non-blocking messages
///
/// These own their buffers: see [`Request`] for an example. To borrow buffers, open a [`scope`](Self::scope).
impl<'job> Comm<'job> {
    /// Starts to send `data`.
    #[inline]
    #[doc(alias = "isend", alias = "MPI_Isend")]
    #[track_caller]
    pub fn start_send<T: Plain>(
        &self,
        data: Vec<T>,
        to: impl Destination,
        tag: Tag,
    ) -> Result<Request<'job, Vec<T>>> {
        self.start_sending(data, to, tag, SendMode::Standard)
    }

    /// Starts a send that is complete only once a receive has matched it. That receive may yet be dropped,
    /// and leave the message to the next.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// let outgoing = world.start_send_synchronous(vec![1], 0, 0)?;
    /// assert!(!outgoing.test());
    /// world.receive_value::<i32>(0, 0)?;
    /// outgoing.wait()?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Issend")]
    #[track_caller]
    pub fn start_send_synchronous<T: Plain>(
        &self,
        data: Vec<T>,
        to: impl Destination,
        tag: Tag,
    ) -> Result<Request<'job, Vec<T>>> {
        self.start_sending(data, to, tag, SendMode::Synchronous)
    }

    /// Starts to receive into the start of `into`, whose length stays as it is.
    #[inline]
    #[doc(alias = "irecv", alias = "MPI_Irecv")]
    #[track_caller]
    pub fn start_receive<T: Plain>(
        &self,
        into: Vec<T>,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Request<'job, (Vec<T>, Status)>> {
        let held = (into, Status::FROM_NOBODY);
        // SAFETY: the request owns the vector, whose values are on the heap.
        let request = unsafe { self.start_receiving::<T, _>(held, |(into, _)| lend_mut(into), from, tag) }?;
        Ok(request.with_status_of::<T>())
    }

    /// Starts to receive a message of any length.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// let incoming = world.start_receive_vec::<f64>(0, 0)?;
    /// world.send(&[1.0, 2.0, 3.0], 0, 0)?;
    /// assert_eq!(incoming.wait()?.0, [1.0, 2.0, 3.0]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Improbe", alias = "MPI_Imrecv")]
    #[track_caller]
    pub fn start_receive_vec<T: Plain>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Request<'job, (Vec<T>, Status)>> {
        // SAFETY: the request owns the vector, which is on the heap.
        let request = unsafe {
            self.start_receiving::<T, _>(Growing::<T>::new(), |values| values.buffer(), from, tag)
        }?;
        Ok(request.map_with_status(|values, status| Ok((values.take(), Status::of::<T>(status)?))))
    }

    #[inline(always)]
    #[track_caller]
    fn start_sending<T: Plain>(
        &self,
        data: Vec<T>,
        to: impl Destination,
        tag: Tag,
        mode: SendMode,
    ) -> Result<Request<'job, Vec<T>>> {
        // SAFETY: the request owns the vector, whose values are on the heap.
        unsafe { Request::start(self, data, |data| self.start_send_buffer::<T>(lend(data), to, tag, mode)) }
    }

    /// # Safety
    /// As for [`Request::start`], and `held` owns the buffer.
    #[inline(always)]
    #[track_caller]
    unsafe fn start_receiving<T, H>(
        &self,
        held: H,
        buffer: impl FnOnce(&mut H) -> Buffer,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Request<'job, H>> {
        let (from, tag) = (from.raw_rank()?, tag.signed::<T>()?);
        // SAFETY: the caller's promise.
        let request = unsafe {
            Request::start(self, held, |held| self.raw.start_withdrawable(buffer(held), from, tag))
        }?;
        Ok(request.withdrawable((from == ANY_SOURCE).then(|| Arc::clone(&self.raw))))
    }
}
