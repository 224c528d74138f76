//! Any value that serde can serialise, as MessagePack.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Comm, Destination, Request, Source, Status, Tag, TagPattern};
use crate::error::AtCaller;
use crate::{Error, ErrorClass, Result};

/// With the names of fields, so that a value of the wrong type is refused and all of serde's attributes work.
#[track_caller]
fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value)
        .map_err(|error| {
            Error::new(ErrorClass::Type, format!("cannot serialise {}: {error}", type_name::<T>()))
        })
        .at_caller()
}

#[track_caller]
fn decode<T: DeserializeOwned>(bytes: &[u8], source: usize) -> Result<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|error| {
            let message = format!("the message from rank {source} is not a {}: {error}", type_name::<T>());
            Error::new(ErrorClass::Type, message)
        })
        .at_caller()
}

#[track_caller]
fn decode_each<T: DeserializeOwned>(parts: Vec<Vec<u8>>) -> Result<Vec<T>> {
    parts.iter().enumerate().map(|(rank, bytes)| decode(bytes, rank)).collect::<Result<_>>().at_caller()
}

#[track_caller]
fn decode_message<T: DeserializeOwned>((bytes, status): (Vec<u8>, Status)) -> Result<(T, Status)> {
    if status == Status::FROM_NOBODY {
        return Err(Error::of_caller(ErrorClass::Type, "an object was expected, but the source is `None`"));
    }
    Ok((decode(&bytes, status.source)?, Status { count: 1, ..status }))
}

/// # Objects
///
/// With the feature `serde`, any value that serde can serialise travels, as MessagePack. That costs an
/// allocation and an encoding, so arrays of numbers are better sent as [`Plain`](super::Plain) slices.
impl<'job> Comm<'job> {
    /// Sends `value`.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// world.send_object(&("mesh.dat", vec![Some(true), None]), 0, 0)?;
    /// let ((name, flags), _) = world.receive_object::<(String, Vec<Option<bool>>)>(0, 0)?;
    /// assert_eq!((name.as_str(), flags.len()), ("mesh.dat", 2));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn send_object<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: impl Destination,
        tag: Tag,
    ) -> Result<()> {
        self.send(&encode(value)?, to, tag)
    }

    /// Receives what [`send_object`](Self::send_object) sent.
    ///
    /// # Errors
    /// [`ErrorClass::Type`] if the message is not a `T`.
    #[track_caller]
    pub fn receive_object<T: DeserializeOwned>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<(T, Status)> {
        decode_message(self.receive_vec(from, tag)?)
    }

    /// Gives every rank the value of `root`. The others pass `None`.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let title = (world.rank() == 0).then(|| "read from a file".to_owned());
    /// assert_eq!(world.broadcast_object(title, 0)?, "read from a file");
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn broadcast_object<T: Serialize + DeserializeOwned>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<T> {
        let (value, mut bytes) = self.encode_at_root(value, root)?;
        self.broadcast_vec(&mut bytes, root)?;
        value.map_or_else(|| decode(&bytes, root), Ok).at_caller()
    }

    /// Gives `root` every rank's value.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// if let Some(converged) = world.gather_objects(&(world.rank() == 1), 0)? {
    ///     assert_eq!(converged, [false, true]);
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn gather_objects<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        self.gather_vecs(&encode(value)?, root)?.map(decode_each).transpose().at_caller()
    }

    /// Gives every rank every rank's value.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let hosts: Vec<String> = world.allgather_objects(&world.host().to_owned())?;
    /// assert_eq!(hosts[world.rank()], world.host());
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn allgather_objects<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        decode_each(self.allgather_vecs(&encode(value)?)?)
    }

    /// Gives each rank its value out of the root's. Only the root's `all` is used.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let file = world.scatter_objects(&["0.dat".to_owned(), "1.dat".to_owned()], 0)?;
    /// assert_eq!(file, format!("{}.dat", world.rank()));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn scatter_objects<T: Serialize + DeserializeOwned>(&self, all: &[T], root: usize) -> Result<T> {
        decode(&self.scatter_vecs(&self.encode_each_at_root(all, root)?, root)?, root)
    }

    #[track_caller]
    fn encode_at_root<T: Serialize>(&self, value: Option<T>, root: usize) -> Result<(Option<T>, Vec<u8>)> {
        match value {
            _ if self.rank() != root => Ok((None, Vec::new())),
            None => Err(Error::of_caller(ErrorClass::Arg, "the root has no value to broadcast")),
            Some(value) => encode(&value).map(|bytes| (Some(value), bytes)),
        }
    }

    #[track_caller]
    fn encode_each_at_root<T: Serialize>(&self, all: &[T], root: usize) -> Result<Vec<Vec<u8>>> {
        all.iter().filter(|_| self.rank() == root).map(encode).collect::<Result<_>>().at_caller()
    }
}

/// # Non-blocking objects
///
/// A value is encoded before its call returns, and decoded by the wait.
///
/// ```
/// # mpi_lite::testing::run(2, |world| pollster::block_on(async {
/// let other = 1 - world.rank();
/// let incoming = world.start_receive_object::<Vec<String>>(other, 0)?;
/// world.start_send_object(&["mesh.dat"], other, 0)?.await?;
/// assert_eq!(incoming.await?.0, ["mesh.dat"]);
/// assert_eq!(world.start_allgather_objects(&(other == 0))?.await?, [false, true]);
/// # Ok(()) }));
/// ```
impl<'job> Comm<'job> {
    /// Starts [`send_object`](Self::send_object).
    #[track_caller]
    pub fn start_send_object<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: impl Destination,
        tag: Tag,
    ) -> Result<Request<'job, ()>> {
        Ok(self.start_send(encode(value)?, to, tag)?.map(|_| Ok(())))
    }

    /// Starts [`receive_object`](Self::receive_object).
    #[track_caller]
    pub fn start_receive_object<T: DeserializeOwned + 'static>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Request<'job, (T, Status)>> {
        Ok(self.start_receive_vec(from, tag)?.map(decode_message))
    }

    /// Starts [`broadcast_object`](Self::broadcast_object).
    #[track_caller]
    pub fn start_broadcast_object<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<Request<'job, T>> {
        let (value, bytes) = self.encode_at_root(value, root)?;
        Ok(self
            .start_broadcast_vec(bytes, root)?
            .map(move |bytes| value.map_or_else(|| decode(&bytes, root), Ok)))
    }

    /// Starts [`gather_objects`](Self::gather_objects).
    #[track_caller]
    pub fn start_gather_objects<T: Serialize + DeserializeOwned + 'static>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Request<'job, Option<Vec<T>>>> {
        Ok(self.start_gather_vecs(encode(value)?, root)?.map(|all| all.map(decode_each).transpose()))
    }

    /// Starts [`allgather_objects`](Self::allgather_objects).
    #[track_caller]
    pub fn start_allgather_objects<T: Serialize + DeserializeOwned + 'static>(
        &self,
        value: &T,
    ) -> Result<Request<'job, Vec<T>>> {
        Ok(self.start_allgather_vecs(encode(value)?)?.map(decode_each))
    }

    /// Starts [`scatter_objects`](Self::scatter_objects).
    #[track_caller]
    pub fn start_scatter_objects<T: Serialize + DeserializeOwned + 'static>(
        &self,
        all: &[T],
        root: usize,
    ) -> Result<Request<'job, T>> {
        let parts = self.encode_each_at_root(all, root)?;
        Ok(self.start_scatter_vecs(parts, root)?.map(move |bytes| decode(&bytes, root)))
    }
}
