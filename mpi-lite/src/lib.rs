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
//! | Send a struct | [`Plain`], or `Comm::send_object` with the feature `serde` |
//! | Lay ranks out in a grid | [`Grid`] |
//! | Call from several threads | [`Comm::share`] |
//! | Test with several ranks | [`testing`] |
//! | Move frames without MPI, or plug in a transport | [`transport`], [`run_with`] |
//!
//! [`raw`] and [`engine`] are the layers below, which the C ABI shares.

pub mod deadlock;
pub mod engine;
mod error;
pub mod raw;
mod safe;
pub mod testing;

pub use bytemuck;
pub use error::{Error, ErrorClass, Result};
pub use mpi_lite_derive::Plain;
pub use mpi_lite_transport as transport;
pub use safe::*;
