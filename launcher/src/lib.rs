//! Starts, serves and ends jobs.
//!
//! The launcher (`supervisor`) decides: it follows a `plan` of which rank runs where, counts barriers and
//! names the first failure. One `agent` per host acts: it starts ranks, serves PMI and collects output.
//! Each is a process of its own, which the launcher forks (`local`) or has started on another host (`remote`).
#![cfg_attr(fuzzing, allow(missing_docs))]

mod agent;
mod children;
mod error;
mod executable;
mod job;
mod local;
mod plan;
mod protocol;
mod remote;
mod signals;
mod supervisor;

pub use error::{Error, Result};
pub use job::{Job, OutputFiles, Program, Starter, Stdin};
pub use plan::{
    BindTo, Host, Level, MapBy, RankBy, Topology, dry_run, parse_hostfile, parse_hosts, read_hostfile,
};
pub use remote::{AGENT_FLAG, serve_as_agent};
pub use supervisor::{Render, run};

/// Private parsers, for the fuzz targets.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::agent::pmi::{Connection, Store};
    pub use crate::plan::schedulers::{allocation, parse_lsf_file};
    pub use crate::protocol::{Order, Report};
    pub use crate::remote::lines::{decode, encode};
}

/// How a job ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The status to exit with: that of the first failure, or 128 plus a signal.
    pub status: u8,
    /// The first failure, such as `rank 1 on node2: exited with status 3`. The caller prints it.
    pub cause: Option<String>,
}

/// Ascending numbers as `0-3,7`.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers: Vec<u32> = numbers.into_iter().collect();
    let runs = numbers.chunk_by(|left, right| left + 1 == *right).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
