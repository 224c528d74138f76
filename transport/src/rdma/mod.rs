//! What verbs and libfabric share: an [`Endpoint`] makes a transport of a [`Device`], which only moves buffers.
//!
//! Each frame travels in one `packet`, from a slot of one `pool` to a slot of another. A pair first agrees
//! to use the fabric, in a `handshake`. A silent peer is waited for (`watch`) as its `beacon` suggests.

pub(crate) mod address;
mod beacon;
mod choice;
mod device;
mod endpoint;
mod error;
#[cfg(test)]
mod fake;
mod foreign;
mod handshake;
pub(crate) mod packet;
mod pool;
pub(crate) mod ports;
mod registry;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod watch;

pub use choice::DeviceReport;
pub(crate) use choice::{Choice, OpenError};
pub(crate) use device::*;
pub(crate) use endpoint::Endpoint;
pub(crate) use error::{DeviceError, Result};
pub(crate) use foreign::{library, text, zeroed};
pub(crate) use packet::secret_number;
pub(crate) use pool::{Pool, Shape, Slot, failed_call, lock_limit, raise_lock_limit, with_pool};
pub(crate) use registry::{Access, Registry};
