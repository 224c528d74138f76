//! Shared memory between the ranks of one host.

mod alarm;
mod attach;
mod distance;
mod doorbell;
mod endpoint;
mod host;
mod pool;
mod ring;
mod seats;
mod segment;
mod shuttles;
mod sync;
mod train;

pub use endpoint::{Shm, Take};
pub use host::Host;
pub use seats::{Occasion, Seats};
