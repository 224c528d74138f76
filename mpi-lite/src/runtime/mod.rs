//! A rank's threads and its engine: locking, waiting, tasks, progress while the program computes, and the job's end.

mod future;
mod future_table;
mod life;
mod lock;
mod locked;
mod memory;
mod profile;
mod progress_thread;
mod shared_memory;
mod state;
mod stuck;
mod sync;
mod task;
mod task_table;
mod threads;
mod transfer;
mod wait;
mod waiters;
mod watchdog;

pub use locked::Locked;
pub use shared_memory::SharedMemory;
pub use state::Runtime;
pub use task::Waiter;
pub use transfer::{Incoming, Outgoing};
pub(crate) use wait::Condition;
