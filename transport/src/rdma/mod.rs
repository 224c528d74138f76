//! What verbs and libfabric share: an [`Endpoint`] makes a transport of a [`Device`], which only moves buffers.
//!
//! Each frame travels in one `packet`, from a slot of one `pool` to a slot of another. A pair first agrees
//! to use the fabric, in a `handshake`. A silent peer is waited for (`watch`) as its `beacon` suggests.
//! Ranks `spread` over the host's `ports`, and one that has several makes `rails` of them.

pub(crate) mod address;
mod beacon;
mod choice;
mod device;
mod endpoint;
mod error;
#[cfg(test)]
#[allow(dead_code)] // The engine's tests use the rest.
mod fake;
mod foreign;
mod handshake;
pub(crate) mod packet;
mod pool;
pub(crate) mod ports;
mod rails;
mod registry;
mod spread;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod watch;

pub use choice::DeviceReport;
pub(crate) use choice::{Choice, OpenError};
pub use device::*;
pub use endpoint::Endpoint;
pub use error::{DeviceError, Result};
pub(crate) use foreign::{library, text, zeroed};
pub use packet::HEAD;
pub use pool::{Pool, Shape, Slot};
pub(crate) use pool::{failed_call, lock_limit, raise_lock_limit, with_pool};
pub use rails::Rails;
pub use registry::{Access, Registry};
pub(crate) use spread::{MOST_RAILS, Place, arrange};
