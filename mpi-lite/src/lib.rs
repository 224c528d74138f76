//! A small, fast MPI.

mod error;
pub mod raw;

pub use error::{Error, ErrorClass, Result};
