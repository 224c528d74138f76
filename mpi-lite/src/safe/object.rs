//! Any value that serde can serialise, as MessagePack.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Comm, Destination, Source, Status, Tag, TagPattern};
use crate::{Error, ErrorClass, Result};

/// With the names of fields, so that a value of the wrong type is refused and all of serde's attributes work.
fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| {
        Error::new(ErrorClass::Type, format!("cannot serialise {}: {error}", type_name::<T>()))
    })
}

fn decode<T: DeserializeOwned>(bytes: &[u8], source: usize) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| {
        let message = format!("the message from rank {source} is not a {}: {error}", type_name::<T>());
        Error::new(ErrorClass::Type, message)
    })
}

fn decode_each<T: DeserializeOwned>(parts: Vec<Vec<u8>>) -> Result<Vec<T>> {
    parts.iter().enumerate().map(|(rank, bytes)| decode(bytes, rank)).collect()
}

/// # Objects
///
/// With the feature `serde`, any value that serde can serialise travels, as MessagePack. That costs an
/// allocation and an encoding, so arrays of numbers are better sent as [`Plain`](super::Plain) slices.
impl Comm<'_> {
    /// Sends `value`.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// world.send_object(&("mesh.dat", vec![Some(true), None]), 0, 0)?;
    /// let ((name, flags), _) = world.receive_object::<(String, Vec<Option<bool>>)>(0, 0)?;
    /// assert_eq!((name.as_str(), flags.len()), ("mesh.dat", 2));
    /// # Ok(()) });
    /// ```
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
    pub fn receive_object<T: DeserializeOwned>(
        &self,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.receive_vec(from, tag)?;
        Ok((decode(&bytes, status.source)?, Status { count: 1, ..status }))
    }

    /// Gives every rank the value of `root`. The others pass `None`.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let title = (world.rank() == 0).then(|| "read from a file".to_owned());
    /// assert_eq!(world.broadcast_object(title, 0)?, "read from a file");
    /// # Ok(()) });
    /// ```
    pub fn broadcast_object<T: Serialize + DeserializeOwned>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<T> {
        let value = match value {
            _ if self.rank() != root => None,
            None => return Err(Error::new(ErrorClass::Arg, "the root has no value to broadcast")),
            value => value,
        };
        let mut bytes = value.as_ref().map_or(Ok(Vec::new()), encode)?;
        self.broadcast_vec(&mut bytes, root)?;
        value.map_or_else(|| decode(&bytes, root), Ok)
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
    pub fn gather_objects<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        self.gather_vecs(&encode(value)?, root)?.map(decode_each).transpose()
    }

    /// Gives every rank every rank's value.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let hosts: Vec<String> = world.allgather_objects(&world.host().to_owned())?;
    /// assert_eq!(hosts[world.rank()], world.host());
    /// # Ok(()) });
    /// ```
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
    pub fn scatter_objects<T: Serialize + DeserializeOwned>(&self, all: &[T], root: usize) -> Result<T> {
        let parts: Result<Vec<_>> = all.iter().filter(|_| self.rank() == root).map(encode).collect();
        decode(&self.scatter_vecs(&parts?, root)?, root)
    }
}
