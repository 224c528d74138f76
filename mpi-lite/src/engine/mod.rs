//! Active messages over a fabric, with flow control, rendezvous and completion. Tag matching and one-sided access are its clients.
//!
//! The engine never blocks, reads no clock and starts no thread, so a simulator can run thousands.

mod calls;
mod common;
mod dispatch;
mod envelope;
mod fabric;
mod frame;
mod one_sided;
mod peers;
mod pending;
mod progress;
mod put_back;
mod rendezvous;
mod request;
mod single_copy;
mod status;
mod tagged;
mod window_calls;

pub use common::Traffic;
pub use envelope::{ANY_SOURCE, ANY_TAG, Context, Envelope, Lane, MOST_RANKS, PROC_NULL, WindowTag};
pub use one_sided::{ADDRESS_BITS, Access, Completion, Control, Exposed, Footprint, LockKind, PUT_OR_GET};
pub use peers::credit_limit;
pub use pending::Pending;
pub use progress::Engine;
pub use put_back::StandIn;
pub use request::{RequestId, Stage};
pub use status::{Outcome, Status};
pub use tagged::{OutOfMemory, Stall};

/// What tests and fuzzers need in order to stand in for the router and for other ranks.
#[cfg(any(test, fuzzing))]
pub mod internals {
    pub use super::fabric::Fabric;
    pub use super::frame::Kind;
    pub use super::peers::Grant;
    pub use super::rendezvous::{cts, data};
    pub use super::tagged::{Posted, Rts, Ticket, Unexpected};
}
