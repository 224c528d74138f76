//! Reliable, ordered frames between the processes of a job. Nothing here knows of tags or communicators.
#![cfg_attr(fuzzing, allow(missing_docs))]

#[cfg(test)]
extern crate self as mpi_lite_transport;

mod backoff;
mod clock;
pub mod conformance;
mod copy;
mod epoll;
mod error;
mod fence;
mod frame;
mod hint;
mod hosts;
mod interface;
mod job;
mod loopback;
pub mod ofi;
mod past_cache;
mod peer;
// For tests that run the engine on a device of their own.
#[doc(hidden)]
pub mod rdma;
mod router;
pub mod shm;
pub mod tcp;
pub mod verbs;
mod wait;

pub use backoff::{Backoff, Idle, Pause};
pub use copy::{copy_bytes, copy_slice, copy_uncached};
#[doc(hidden)]
pub use epoll::epoll_wait;
pub use error::{Cause, Error, Location, Result};
pub use fence::Fence;
pub use frame::{GRAIN, Header, Payload, Token};
#[doc(hidden)]
pub use hint::{cold_path, prefetch_for_write};
pub use hosts::{Hosts, Locality};
pub use interface::*;
pub use job::{Job, Secret};
pub use mpi_lite_bootstrap as bootstrap;
#[doc(hidden)]
pub use past_cache::{copy_past_cache, exceeds_cache};
pub use peer::{Peer, PeerMap};
pub use rdma::DeviceReport;
pub use router::Router;
pub use wait::Wait;

/// Another name for [`Router`].
pub type Links = Router;

/// Private parsers, for the fuzz targets.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::rdma::address::EndpointAddress;
    pub use crate::rdma::packet::{Head, split};
    pub use crate::router::address::Addresses;
    pub use crate::verbs::adapter::Address;
}
