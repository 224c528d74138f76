//! A small, fast MPI.

pub mod deadlock;
pub mod engine;
mod error;
pub mod raw;

pub use error::{Error, ErrorClass, Result};
pub use mpi_lite_transport as transport;
