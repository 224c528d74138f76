//! Collective calls. Each algorithm is written once, as an `async fn` over a port.
//!
//! Short data takes a tree, and crosses between two hosts in one message. Long data is cut up among a host's
//! ranks, so that it crosses each link about once. The order of a reduction's operands depends only on the number
//! of ranks and on the amount and type of the data, and not on the hosts.
//!
//! To make a call, give its [`Operation`] to a communicator's `run`, `start` or `prepare`.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocking;
mod blocks;
mod broadcast;
mod channel;
mod cluster;
mod fast;
mod flat;
mod gather;
mod halving;
mod inter;
mod inter_operation;
mod neighbour;
mod nonblocking;
mod operands;
mod operation;
mod partials;
mod pattern;
mod port;
mod reduce;
mod reduce_scatter;
mod relay;
mod ring;
mod route;
mod scan;
mod scatter;
mod scratch;
mod sparse;
mod team;
mod tree;
mod tuning;

#[cfg(test)]
mod tests;

pub(crate) use allgather::concatenate;
pub(crate) use allreduce::allreduce;
pub(crate) use barrier::{barrier, barrier_after_stores};
pub(crate) use blocking::BlockingPort;
pub use blocks::{Blocks, Rooted};
pub(crate) use broadcast::broadcast;
pub use inter::Role;
pub use inter_operation::Inter;
pub use neighbour::Neighbours;
pub use operands::Operands;
pub use operation::*;
pub(crate) use port::Port;
pub(crate) use route::route;
#[cfg(test)]
pub(crate) use {
    allgather::allgather,
    alltoall::alltoall,
    gather::gather,
    reduce::reduce,
    reduce_scatter::reduce_scatter,
    scan::{exclusive_scan, scan},
    scatter::scatter,
};
