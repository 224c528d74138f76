//! Blocking messages between two ranks.

use super::address::sealed::Tag as _;
use super::plain::{item_size, lend, lend_mut, zeroed};
use super::{Comm, Destination, Plain, Source, Status, Tag, TagPattern};
use crate::error::AtCaller;
use crate::raw::{Buffer, Outcome, RequestId, SendMode};
use crate::{Error, ErrorClass, Result};

/// # Messages
///
/// Messages from one rank that match the same receive arrive in the order in which they were sent.
///
/// A receive fails if the message holds other numbers than it expects, or a struct of another name. Arrays and
/// complex numbers count as the numbers in them, and signs do not count. Bytes, and the messages of C ranks, match anything.
///
/// ```
/// # mpi_lite::testing::run(1, |world| {
/// world.send(&[1.5f64], 0, 0)?;
/// let error = world.receive_vec::<i32>(0, 0).unwrap_err();
/// assert!(error.to_string().contains("holds f64, but is received as i32"));
/// # Ok(()) });
/// ```
impl Comm<'_> {
    /// Sends `data`. A long message may wait for its receiver.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut buffer = [0; 8];
    /// match world.rank() {
    ///     0 => world.send(&[1, 2, 3], 1, 0)?,
    ///     _ => assert_eq!(world.receive(&mut buffer, 0, 0)?.count, 3),
    /// }
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Send")]
    #[track_caller]
    pub fn send<T: Plain>(&self, data: &[T], to: impl Destination, tag: Tag) -> Result<()> {
        // SAFETY: the call blocks.
        self.send_buffer::<T>(unsafe { lend(data) }, to, tag, SendMode::Standard)
    }

    /// As [`send`](Self::send), but returns only once a receive has matched the message.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// match world.rank() {
    ///     0 => world.send_synchronous(&[1], 1, 0)?,
    ///     _ => assert_eq!(world.receive_value::<i32>(0, 0)?.0, 1),
    /// }
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Ssend")]
    #[track_caller]
    pub fn send_synchronous<T: Plain>(&self, data: &[T], to: impl Destination, tag: Tag) -> Result<()> {
        // SAFETY: the call blocks.
        self.send_buffer::<T>(unsafe { lend(data) }, to, tag, SendMode::Synchronous)
    }

    /// Receives a message into the start of `into`. See [`send`](Self::send) for an example.
    ///
    /// # Errors
    /// [`ErrorClass::Truncate`] if the message is longer than `into`, and [`ErrorClass::Type`] if it is
    /// of another type or no whole number of values. Either way the message is gone.
    #[inline]
    #[doc(alias = "recv", alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive<T: Plain>(
        &self,
        into: &mut [T],
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Status> {
        // SAFETY: the call blocks.
        self.receive_buffer::<T>(unsafe { lend_mut(into) }, from, tag)
    }

    /// Receives a message of exactly one value.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// world.send(&[42u64], 0, 0)?;
    /// let (answer, _) = world.receive_value::<u64>(0, 0)?;
    /// assert_eq!(answer, 42);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[track_caller]
    pub fn receive_value<T: Plain>(&self, from: impl Source, tag: impl TagPattern) -> Result<(T, Status)> {
        let mut value = [T::zeroed()];
        let status = self.receive(&mut value, from, tag)?;
        if status.count == 0 { Err(no_value(status)) } else { Ok((value[0], status)) }
    }

    /// Receives a message of any length.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// world.send("any length".as_bytes(), 0, 0)?;
    /// let (text, _) = world.receive_vec(0, 0)?;
    /// assert_eq!(String::from_utf8(text)?, "any length");
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Mprobe", alias = "MPI_Mrecv")]
    #[track_caller]
    pub fn receive_vec<T: Plain>(&self, from: impl Source, tag: impl TagPattern) -> Result<(Vec<T>, Status)> {
        let (message, found) = self.raw.claim(from.raw_rank()?, tag.signed::<T>()?).at_caller()?;
        let mut values = zeroed(found.bytes.div_ceil(item_size::<T>()));
        // SAFETY: the wait follows at once.
        let id = self.runtime.start_receive_claimed(message, unsafe { lend_mut(&mut values) });
        let status = self.runtime.wait("MPI_Mrecv", id).into_result();
        Ok((values, status.and_then(Status::of::<T>).at_caller()?))
    }

    /// Sends one message while it receives another, both with `tag`. Ranks that all do so cannot
    /// deadlock, however long the messages are.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let (rank, size, mut got) = (world.rank(), world.size(), [0]);
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send_receive(&[rank], next, &mut got, previous, 0)?;
    /// assert_eq!(got, [previous]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Sendrecv")]
    #[track_caller]
    pub fn send_receive<T: Plain, U: Plain>(
        &self,
        data: &[T],
        to: impl Destination,
        into: &mut [U],
        from: impl Source,
        tag: Tag,
    ) -> Result<Status> {
        let (to, from) = (to.raw_rank()?, from.raw_rank()?);
        let (send_tag, tag) = (tag.signed::<T>()?, tag.signed::<U>()?);
        // SAFETY: the call blocks.
        let outcome = unsafe { self.raw.send_receive(lend(data), to, send_tag, lend_mut(into), from, tag) };
        outcome.and_then(Outcome::into_result).and_then(Status::of::<U>).at_caller()
    }

    /// Waits for a message of `T`s, and leaves it to be received.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// world.send(&[1.0, 2.0], 0, 5)?;
    /// let status = world.probe::<f64>(mpi_lite::Any, mpi_lite::Any)?;
    /// assert_eq!((status.tag, status.count), (5, 2));
    /// # world.receive_vec::<f64>(0, 5)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Probe")]
    #[track_caller]
    pub fn probe<T: Plain>(&self, from: impl Source, tag: impl TagPattern) -> Result<Status> {
        self.raw.probe(from.raw_rank()?, tag.raw_tag()?).and_then(Status::of::<T>).at_caller()
    }

    /// [`probe`](Self::probe), without waiting.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// assert_eq!(world.try_probe::<u8>(mpi_lite::Any, 0)?, None);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iprobe")]
    #[track_caller]
    pub fn try_probe<T: Plain>(&self, from: impl Source, tag: impl TagPattern) -> Result<Option<Status>> {
        let found = self.raw.try_probe(from.raw_rank()?, tag.raw_tag()?);
        found.and_then(|found| found.map(Status::of::<T>).transpose()).at_caller()
    }
}

/// The same for memory that has been lent, and that holds `T`s.
impl Comm<'_> {
    #[inline(always)]
    #[track_caller]
    pub(super) fn send_buffer<T: Plain>(
        &self,
        data: Buffer,
        to: impl Destination,
        tag: Tag,
        mode: SendMode,
    ) -> Result<()> {
        self.raw.send(data, to.raw_rank()?, tag.signed::<T>()?, mode).at_caller()
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn start_send_buffer<T: Plain>(
        &self,
        data: Buffer,
        to: impl Destination,
        tag: Tag,
        mode: SendMode,
    ) -> Result<RequestId> {
        self.raw.start_send(data, to.raw_rank()?, tag.signed::<T>()?, mode).at_caller()
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn receive_buffer<T: Plain>(
        &self,
        into: Buffer,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Status> {
        let outcome = self.raw.receive(into, from.raw_rank()?, tag.signed::<T>()?);
        outcome.and_then(Outcome::into_result).and_then(Status::of::<T>).at_caller()
    }
}

#[cold]
#[track_caller]
fn no_value(status: Status) -> Error {
    let cause = match status {
        Status::FROM_NOBODY => "the source is `None`".to_owned(),
        Status { source, tag, .. } => format!("the message from rank {source} with tag {tag} is empty"),
    };
    Error::of_caller(ErrorClass::Count, format!("a value was expected, but {cause}"))
}
