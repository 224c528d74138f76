//! A small, fast MPI that needs no flags and never hangs in silence.
//!
//! ```
//! use mpi_lite::Op;
//!
//! fn main() -> mpi_lite::Result<()> {
//!     mpi_lite::run(|world| {
//!         let sum = world.allreduce(world.rank(), Op::SUM)?;
//!         println!("rank {} of {}: the ranks add up to {sum}", world.rank(), world.size());
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Start it with `mpi-lite run -n 4 PROGRAM`, with `srun`, or alone as a job of one rank.
//!
//! | To | See |
//! |---|---|
//! | Send, receive, broadcast, gather, reduce, split | [`Comm`] |
//! | Overlap transfers and work | [`Comm::scope`] for borrowed buffers, [`Request`] for owned ones |
//! | Use `async` | [`Request`], which is a future, and [`Comm::share_owned`] |
//! | Send a column or a face of an array | [`View`], [`Region`] |
//! | Exchange halos with neighbours | [`Exchange`] |
//! | Send a struct | [`Plain`], or `Comm::send_object` with the feature `serde` |
//! | Lay ranks out in a grid | [`Grid`] |
//! | Read and update other ranks' memory | [`Window`] |
//! | Call from several threads | [`Comm::share`] |
//! | Test with several ranks | [`testing`] |
//! | Move frames without MPI, or plug in a transport | [`transport`], [`run_with`] |
//!
//! [`raw`] is the layer below, which the C ABI shares.
#![cfg_attr(any(test, fuzzing), allow(missing_docs))]

mod buffer;
mod collective_kind;
pub mod deadlock;
mod engine;
mod error;
pub mod raw;
mod runtime;
mod safe;
mod signature;
pub mod testing;

#[cfg(feature = "ndarray")]
pub use ::ndarray;
pub use bytemuck;
pub use error::{Error, ErrorClass, Result};
pub use mpi_lite_derive::Plain;
pub use mpi_lite_transport as transport;
#[cfg(feature = "num-complex")]
pub use num_complex;
pub use safe::*;

/// What the tests and the fuzz targets need in order to drive the engine.
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod internals {
    pub use crate::deadlock::internals::*;
    pub use crate::engine::internals::*;
    pub use crate::engine::{Engine, Envelope, Lane, Traffic};
}

#[cfg(test)]
extern crate self as mpi_lite;
#[cfg(test)]
#[path = "../tests/internal/mod.rs"]
mod tests;
