//! Windows: memory that the other ranks of a group read and write with no call by its owner.
//!
//! A target's memory is *mapped* if it is this rank's own, or if the library allocated it on this host.
//! An access to it is a copy, and its lock is an atomic word. Every other access is the engine's to deliver.

mod access;
mod active;
mod create;
mod epoch;
mod extents;
mod part;
mod passive;
mod state;
mod update;

pub use access::Target;
pub use create::Spacing;
pub use state::{Flavour, Window};

pub use crate::engine::{Completion, LockKind};

/// The simulator needs it in order to stand in for a window.
#[cfg(test)]
pub(crate) use update::Update;
