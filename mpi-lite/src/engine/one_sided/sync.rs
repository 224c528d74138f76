//! The primitives of a window's locks. Their loom test puts checked ones in their place.

pub use std::sync::atomic::AtomicU32;
pub use std::thread::yield_now;

/// Leaves a lock's cache line with its holder for about half a microsecond, in which that can make many updates.
pub fn back_off() {
    (0..24).for_each(|_| std::hint::spin_loop());
}
