//! The safe, typed API: a thin layer over [`raw`](crate::raw).

mod address;
mod collective;
mod comm;
mod grid;
mod job;
mod ledger;
#[cfg(feature = "serde")]
mod object;
mod op;
mod p2p;
mod plain;
mod reduce;
mod request;
mod scope;
mod uneven;
mod window;

pub use address::{Any, Destination, Source, Status, Tag, TagPattern};
pub use comm::{Comm, Shared};
pub use grid::Grid;
pub use job::{Failure, run, run_with};
pub use op::{Integer, Number, Op};
pub use plain::Plain;
pub use request::Request;
pub use scope::Scope;
pub use window::{ExclusiveLock, OwnLock, SharedLock, Window};
