//! The safe, typed API: a thin layer over [`raw`](crate::raw).

mod address;
mod collective;
mod comm;
mod element;
mod exchange;
mod grid;
mod growing;
mod job;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod neighbour;
mod nonblocking;
mod number;
#[cfg(feature = "serde")]
mod object;
mod op;
mod outstanding;
mod p2p;
mod plain;
mod reduce;
mod region;
mod request;
mod scope;
mod uneven;
mod view;
mod window;

pub use address::{Any, Destination, Source, Status, Tag, TagPattern};
pub use comm::{Comm, OwnedComm, Shared};
pub use exchange::{Exchange, Halo};
pub use grid::Grid;
pub use job::{Failure, run, run_with};
pub use memory::Memory;
pub use number::{Integer, Located, Number, Numeric};
pub use op::Op;
pub use plain::Plain;
pub use region::Region;
pub use request::Request;
pub use scope::Scope;
pub use view::{View, ViewMut};
pub use window::{ExclusiveLock, OwnLock, SharedLock, Window};
