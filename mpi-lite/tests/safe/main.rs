//! The safe API, with ranks as threads.

mod arrays;
mod collectives;
mod failures;
mod futures;
mod locations;
mod messages;
mod misbehaving;
mod plugged_in;
mod progress;
mod requests;

/// A message of this many bytes waits for its receiver.
const LONG: usize = 1 << 20;

#[track_caller]
fn class<T: std::fmt::Debug>(result: mpi_lite::Result<T>) -> mpi_lite::ErrorClass {
    result.unwrap_err().class()
}
