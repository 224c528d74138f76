//! Proof that a job can never go on, and a table that says why.
//!
//! Like the engine, this has no clock and does no I/O.

mod detector;

pub use detector::{Detector, Subject};
