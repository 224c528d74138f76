//! The safe API: arrays that are spread over the ranks.

use std::marker::PhantomData;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use mpi_lite::raw::{Buffer, Datatype, Order, Recipe, SubarrayAxis};
use mpi_lite::{Comm, Error, ErrorClass, Plain, Result};

use crate::call::lend;
use crate::disk::Disk;
use crate::hints::Ballot;
use crate::mode::Mode;
use crate::opened::Opened;
use crate::transfer::{Direction, Transfer};
use crate::view::{Representation, View};

/// One rank's box within an array of `N` dimensions, whose last index varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part<const N: usize> {
    /// The lengths of the whole array.
    pub shape: [usize; N],
    /// The first indices of the box.
    pub start: [usize; N],
    /// The lengths of the box. A rank that has no part gives a zero.
    pub len: [usize; N],
}

impl<const N: usize> Part<N> {
    /// All of an array.
    pub fn whole(shape: [usize; N]) -> Self {
        Self { shape, start: [0; N], len: shape }
    }

    fn datatype<T>(&self) -> Result<Datatype> {
        let item = Datatype::new(Recipe::Contiguous { count: size_of::<T>(), item: Datatype::BYTE })?;
        if self.len.contains(&0) {
            return Datatype::new(Recipe::Contiguous { count: 0, item });
        }
        let axis =
            |at: usize| SubarrayAxis { size: self.shape[at], len: self.len[at], start: self.start[at] };
        Datatype::new(Recipe::Subarray { axes: (0..N).map(axis).collect(), order: Order::C, item })
    }
}

/// A file that all ranks of a communicator have opened. All of them make each call, and if one fails, all do.
///
/// Dropping it closes it too, but only [`close`](Self::close) makes sure that the data has reached the disk.
#[doc(alias = "MPI_File")]
pub struct File<'comm> {
    opened: Opened,
    comm: PhantomData<&'comm Comm<'comm>>,
}

impl<'comm> File<'comm> {
    /// Opens a file to read it.
    #[doc(alias = "MPI_File_open")]
    #[track_caller]
    pub fn open(comm: &'comm Comm<'_>, path: impl AsRef<Path>) -> Result<Self> {
        at_caller(Self::new(comm, path.as_ref(), Mode::READ_ONLY))
    }

    /// Makes a file, or empties one that exists, to write and read it.
    #[track_caller]
    pub fn create(comm: &'comm Comm<'_>, path: impl AsRef<Path>) -> Result<Self> {
        let file = at_caller(Self::new(comm, path.as_ref(), Mode::READ_WRITE | Mode::CREATE))?;
        at_caller(file.opened.resize("MPI_File_set_size", 0, Disk::set_size))?;
        Ok(file)
    }

    fn new(comm: &'comm Comm<'_>, path: &Path, mode: Mode) -> Result<Self> {
        // SAFETY: the communicator is only duplicated.
        let (opened, _) = Opened::new(unsafe { comm.raw() }, path, mode, Ballot::default())?;
        Ok(Self { opened, comm: PhantomData })
    }

    /// Writes this rank's `part` of the array that begins at byte `offset`. `values` holds the part, in row-major
    /// order. Where parts overlap, the file gets the bytes of any of them.
    #[doc(alias = "MPI_File_write_at_all")]
    #[track_caller]
    pub fn write<T: Plain, const N: usize>(
        &mut self,
        offset: u64,
        part: Part<N>,
        values: &[T],
    ) -> Result<()> {
        // SAFETY: the call only reads the values, and is over when it returns.
        let data = unsafe { Buffer::new(values.as_ptr().cast(), size_of_val(values)) };
        let filetype = self.opened.require_writable().and_then(|()| part.datatype::<T>());
        self.transfer("MPI_File_write_at_all", Direction::Write, offset, filetype, data)
    }

    /// Fills `values` with this rank's `part` of the array that begins at byte `offset`. The file must hold all of it.
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn read<T: Plain, const N: usize>(
        &mut self,
        offset: u64,
        part: Part<N>,
        values: &mut [T],
    ) -> Result<()> {
        // SAFETY: the values stay borrowed until the transfer is over.
        let into = unsafe { lend(values) };
        self.transfer("MPI_File_read_at_all", Direction::Read, offset, part.datatype::<T>(), into)
    }

    #[track_caller]
    fn transfer(
        &self,
        name: &'static str,
        direction: Direction,
        offset: u64,
        filetype: Result<Datatype>,
        buffer: Buffer,
    ) -> Result<()> {
        let (len, path) = (buffer.len(), &self.opened.disk.path);
        let transfer = filetype.and_then(|filetype| {
            if filetype.size() != len {
                let message = format!("the part has {} bytes, but the values have {len}", filetype.size());
                return Err(Error::new(ErrorClass::Count, message));
            }
            let offset = offset.min(i64::MAX as u64);
            let view = Arc::new(View::new(offset, Datatype::BYTE, filetype, Representation::Native, true)?);
            Ok(Transfer { direction, range: view.range(0, len)?, view, buffer })
        });
        let whole = |moved| match moved == len {
            true => Ok(()),
            false => Err(Error::new(
                ErrorClass::Io,
                format!("{path:?} ends after {moved} of the part's {len} bytes"),
            )),
        };
        at_caller(self.opened.call(name, async |call| {
            call.agree_on_success(transfer.as_ref().map(drop).map_err(Error::clone)).await?;
            call.agree_on_success(self.opened.transfer(call, &transfer?).await.and_then(whole)).await
        }))
    }

    /// Waits until all that was written is on the disk, and closes the file.
    #[doc(alias = "MPI_File_close", alias = "MPI_File_sync")]
    #[track_caller]
    pub fn close(self) -> Result<()> {
        at_caller(self.opened.sync().and(self.opened.close()))
    }
}

/// Gives an error the location of the program's call.
#[track_caller]
fn at_caller<T>(result: Result<T>) -> Result<T> {
    let caller = Location::caller();
    result.map_err(|error| error.at(caller))
}
