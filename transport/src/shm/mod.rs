//! Shared memory between the ranks of one host.

mod attach;
mod distance;
mod doorbell;
mod endpoint;
mod fragmenter;
mod heap;
mod host;
mod host_fence;
mod ping_pong;
mod placement;
mod pool;
mod ring;
mod segment;
mod single_copy;
mod sync;
#[cfg(test)]
mod tests;
mod timer;
mod wake_up;

pub use endpoint::{Shm, Take};
pub use heap::{Block, Heap};
pub use host::Host;
pub use placement::{Occasion, Placement};
pub use single_copy::SingleCopy;
