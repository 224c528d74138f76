//! Reliable, ordered frames between the processes of a job. Nothing here knows of tags or communicators.

mod interface;
mod job;

pub use interface::*;
pub use job::{Job, Secret, Service};
pub use mpi_lite_bootstrap as bootstrap;
