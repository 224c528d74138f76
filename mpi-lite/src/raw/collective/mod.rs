//! Collective algorithms, each written once as an `async fn` over a [`Port`](super::Port).
//!
//! Short data takes log P rounds. Long data is cut up so that no rank sends more than about twice its
//! size. The choice, and with it the order of a reduction's operands, depends only on the number of
//! ranks and on the amount and type of the data.
//!
//! To make a call, give its [`Operation`] to a communicator's `run` or `start`.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocks;
mod broadcast;
mod express;
mod gather;
mod operands;
mod operation;
mod pattern;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
mod scratch;
mod sparse;
mod tuning;

#[cfg(test)]
mod tests;

pub use allgather::allgather;
pub use allreduce::allreduce;
pub use alltoall::alltoall;
pub use barrier::barrier;
pub use blocks::{Blocks, Rooted};
pub use broadcast::broadcast;
pub use gather::gather;
pub use operands::Operands;
pub use operation::*;
pub use reduce::reduce;
pub use reduce_scatter::reduce_scatter;
pub use scan::{exclusive_scan, scan};
pub use scatter::scatter;
