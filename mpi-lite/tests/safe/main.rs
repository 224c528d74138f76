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

use mpi_lite::testing::try_run_with;
use mpi_lite::transport::Router;
use mpi_lite::transport::bootstrap::{Settings, TransportKind};
use mpi_lite::{Comm, Failure};

/// A message of this many bytes waits for its receiver.
const LONG: usize = 1 << 20;

/// Runs a job over `transport` alone.
#[track_caller]
fn run_over(transport: TransportKind, ranks: u32, main: impl Fn(&Comm) -> Result<(), Failure> + Sync) {
    let settings = Settings { transports: Some(vec![transport]), ..Settings::default() };
    try_run_with(ranks, &settings, Router::open, main).unwrap();
}

#[track_caller]
fn class<T: std::fmt::Debug>(result: mpi_lite::Result<T>) -> mpi_lite::ErrorClass {
    result.unwrap_err().class()
}
