//! Access modes.

use std::ops::BitOr;

use mpi_lite::{Error, ErrorClass, Result};

/// How a file is opened. The bits are those of the standard ABI's `MPI_MODE_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub i32);

impl Mode {
    /// The file pointers start at the end.
    pub const APPEND: Self = Self(1);
    /// The file is made if it is missing.
    pub const CREATE: Self = Self(2);
    /// Closing the file removes it.
    pub const DELETE_ON_CLOSE: Self = Self(4);
    /// With [`CREATE`](Self::CREATE), the file must not exist yet.
    pub const EXCLUSIVE: Self = Self(8);
    /// Reads only.
    pub const READ_ONLY: Self = Self(16);
    /// Reads and writes.
    pub const READ_WRITE: Self = Self(32);
    /// Only the shared file pointer is used.
    pub const SEQUENTIAL: Self = Self(64);
    /// A promise that no one else opens the file. It changes nothing.
    pub const UNIQUE_OPEN: Self = Self(128);
    /// Writes only.
    pub const WRITE_ONLY: Self = Self(256);

    /// Whether it has any of `flags`.
    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    pub(crate) fn check(self) -> Result<()> {
        let directions = self.0 & (Self::READ_ONLY | Self::READ_WRITE | Self::WRITE_ONLY).0;
        let fault = if !(0..2 * Self::WRITE_ONLY.0).contains(&self.0) {
            "has bits that are no mode of a file"
        } else if directions.count_ones() != 1 {
            "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if self.has(Self::READ_ONLY) && self.has(Self::CREATE | Self::EXCLUSIVE) {
            "joins MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if self.has(Self::READ_WRITE) && self.has(Self::SEQUENTIAL) {
            "joins MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorClass::AccessMode, format!("access mode {} {fault}", self.0)))
    }
}

impl BitOr for Mode {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
