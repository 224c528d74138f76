//! Reliable, ordered frames between the processes of a job. Nothing here knows of tags or communicators.
#![cfg_attr(fuzzing, allow(missing_docs))]

pub mod conformance;
mod copy;
mod fence;
mod interface;
mod job;
mod links;
mod ofi;
mod rdma;
pub mod shm;
pub mod tcp;
mod verbs;
mod waiting;

pub use copy::{copy_bytes, copy_slice};
pub use fence::Fence;
pub use interface::*;
pub use job::{Job, Secret, Service};
pub use links::{Links, Loopback};
pub use mpi_lite_bootstrap as bootstrap;
pub use ofi::Ofi;
pub use rdma::Device;
pub use verbs::Verbs;
pub use waiting::{Backoff, Pause};

/// Private parsers, for the fuzz targets.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::links::networks::Card;
    pub use crate::rdma::packet::{Grant, Head, Record, split};
    pub use crate::verbs::adapter::Address;
}
