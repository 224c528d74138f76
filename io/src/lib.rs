//! Parallel reads and writes of one file, for [mpi-lite](mpi_lite).
//!
//! [`File`] writes and reads an array that is spread over the ranks. The file holds the whole array in row-major
//! order and nothing else, so any number of ranks can read it back.
//!
//! ```
//! use mpi_lite_io::{File, Part};
//!
//! let path = std::env::temp_dir().join(format!("columns-{}", std::process::id()));
//! mpi_lite::testing::run(2, |world| {
//!     let column = Part { shape: [3, 2], start: [0, world.rank()], len: [3, 1] };
//!     let mut file = File::create(world, &path)?;
//!     file.write(0, column, &[world.rank() as u8; 3])?;
//!     Ok(file.close()?)
//! });
//! assert_eq!(std::fs::read(&path)?, [0, 1, 0, 1, 0, 1]);
//! # std::fs::remove_file(path)?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! [`raw`] is all of MPI-IO, which the C ABI shares. The crate uses only mpi-lite's public interface.

mod array;
mod call;
mod direct;
mod disk;
mod external;
mod file;
mod hints;
mod merge;
mod mode;
mod opened;
mod queue;
mod shared;
mod transfer;
mod view;
mod warning;

pub use array::{File, Part};

/// MPI's files, on untyped memory.
pub mod raw {
    pub use crate::disk::delete;
    pub use crate::file::{Access, File, Position, Whence};
    pub use crate::mode::Mode;
    pub use crate::transfer::Direction;
    pub use crate::view::{Representation, View};
    pub use crate::warning::warn_of_failed_write;
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
mod manual {}
