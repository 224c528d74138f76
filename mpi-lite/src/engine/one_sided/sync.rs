//! The primitives of a window's locks. Their loom test puts checked ones in their place.

pub use std::hint::spin_loop;
pub use std::sync::atomic::AtomicU32;
pub use std::thread::yield_now;
