//! Starts, serves and ends jobs.
//!
//! The launcher (`supervisor`) decides: it follows a `plan` of which rank runs where, counts barriers and
//! names the first failure. One `agent` per host acts: it starts ranks, serves PMI and collects output.
//! Each is a process of its own, which the launcher forks (`local`) or has started on another host (`remote`).
//! In a large job, agents start further agents, and their `links` form a tree.
#![cfg_attr(fuzzing, allow(missing_docs))]

mod agent;
mod children;
mod environment;
mod error;
mod executable;
mod hosts;
mod job;
mod links;
mod local;
mod plan;
mod policy;
mod protocol;
mod record;
mod remote;
mod runs;
mod signals;
mod supervisor;
mod topology;

pub use error::{Error, Result};
pub use hosts::{Host, parse_hostfile, parse_hosts, read_hostfile};
pub use job::{Job, OutputFiles, Program, Starter, Stdin};
pub use plan::dry_run;
pub use plan::schedulers::{Allocation, Scheduler};
pub use policy::{BindTo, MapBy, RankBy};
pub use remote::{AGENT_FLAG, serve_as_agent};
pub use supervisor::{Outcome, Render, run};
pub use topology::{Level, Topology};

/// Private parsers, for the fuzz targets.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::agent::pmi::Connection;
    pub use crate::agent::store::Store;
    pub use crate::plan::node_files::parse_grid_engine_file;
    pub use crate::plan::schedulers::parse_lsf_file;
    pub use crate::protocol::{Addressed, Report};
    pub use crate::remote::lines::{Decoder, encode};
}
