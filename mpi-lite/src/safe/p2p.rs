//! Blocking messages between two ranks.

use super::address::sealed::Tag as _;
use super::plain::{item_size, lend, lend_mut, zeroed};
use super::{Comm, Destination, Plain, Source, Status, Tag, TagPattern};
use crate::raw::SendMode;
use crate::{Error, ErrorClass, Result};

/// # Messages
///
/// Messages from one rank that match the same receive arrive in the order in which they were sent.
/// As in C they carry bytes and no type, so a Rust rank can talk to a C one.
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
    pub fn send<T: Plain>(&self, data: &[T], to: impl Destination, tag: Tag) -> Result<()> {
        // SAFETY: the call blocks.
        self.raw.send(unsafe { lend(data) }, to.raw_rank()?, tag.raw_tag()?, SendMode::Standard)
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
    pub fn send_synchronous<T: Plain>(&self, data: &[T], to: impl Destination, tag: Tag) -> Result<()> {
        // SAFETY: the call blocks.
        self.raw.send(unsafe { lend(data) }, to.raw_rank()?, tag.raw_tag()?, SendMode::Synchronous)
    }

    /// Receives a message into the start of `into`. See [`send`](Self::send) for an example.
    ///
    /// # Errors
    /// [`ErrorClass::Truncate`] if the message is longer than `into`, and [`ErrorClass::Type`] if it is
    /// no whole number of values. Either way the message is gone.
    #[inline]
    #[doc(alias = "recv", alias = "MPI_Recv")]
    pub fn receive<T: Plain>(
        &self,
        into: &mut [T],
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Status> {
        // SAFETY: the call blocks.
        let outcome = self.raw.receive(unsafe { lend_mut(into) }, from.raw_rank()?, tag.raw_tag()?)?;
        Status::counting(outcome.into_result()?, item_size::<T>())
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
    pub fn receive_vec<T: Plain>(&self, from: impl Source, tag: impl TagPattern) -> Result<(Vec<T>, Status)> {
        let (message, found) = self.raw.claim(from.raw_rank()?, tag.raw_tag()?)?;
        let mut values = zeroed(found.bytes.div_ceil(item_size::<T>()));
        // SAFETY: the wait follows at once.
        let id = self.runtime.start_receive_claimed(message, unsafe { lend_mut(&mut values) });
        let status = self.runtime.wait("MPI_Mrecv", id).into_result()?;
        Ok((values, Status::counting(status, item_size::<T>())?))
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
    pub fn send_receive<T: Plain, U: Plain>(
        &self,
        data: &[T],
        to: impl Destination,
        into: &mut [U],
        from: impl Source,
        tag: Tag,
    ) -> Result<Status> {
        let (to, from, tag) = (to.raw_rank()?, from.raw_rank()?, tag.raw_tag()?);
        // SAFETY: the call blocks.
        let outcome = unsafe { self.raw.send_receive(lend(data), to, tag, lend_mut(into), from, tag) }?;
        Status::counting(outcome.into_result()?, item_size::<U>())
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
    pub fn probe<T: Plain>(&self, from: impl Source, tag: impl TagPattern) -> Result<Status> {
        Status::counting(self.raw.probe(from.raw_rank()?, tag.raw_tag()?)?, item_size::<T>())
    }

    /// [`probe`](Self::probe), without waiting.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// assert_eq!(world.try_probe::<u8>(mpi_lite::Any, 0)?, None);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iprobe")]
    pub fn try_probe<T: Plain>(&self, from: impl Source, tag: impl TagPattern) -> Result<Option<Status>> {
        let found = self.raw.try_probe(from.raw_rank()?, tag.raw_tag()?)?;
        found.map(|status| Status::counting(status, item_size::<T>())).transpose()
    }
}

#[cold]
fn no_value(status: Status) -> Error {
    let cause = match status {
        Status::FROM_NOBODY => "the source is `None`".to_owned(),
        Status { source, tag, .. } => format!("the message from rank {source} with tag {tag} is empty"),
    };
    Error::new(ErrorClass::Count, format!("a value was expected, but {cause}"))
}
