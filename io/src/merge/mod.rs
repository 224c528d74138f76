//! Two-phase I/O: short blocks of many ranks become long reads and writes of a few *aggregators*.
//!
//! Each aggregator has a *domain* of the file, and works through it one buffer at a time: a *round*. For each round
//! in which a rank has data, it sends the aggregator a *list* of where the data lies, and then the data moves.
//! Only ranks that share data exchange messages, and a round with no data costs nothing.

mod exchange;
mod list;
mod plan;

pub use exchange::transfer;
pub use plan::{Plan, Tuning, choose_aggregators};
