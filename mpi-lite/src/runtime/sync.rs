//! The primitives of the biased lock. Its loom test puts checked ones in their place.

pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
pub use std::thread::yield_now;

pub use mpi_lite_transport::Fence;
pub use parking_lot::{Mutex, MutexGuard};

/// A thread that takes the mutex this many times in a row gets the bias. That spreads the few
/// microseconds of taking it away again over enough calls.
pub const TURNS_FOR_BIAS: u32 = 256;

/// The frequent side's half of an asymmetric [`Fence`].
#[inline(always)]
pub fn light_fence() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Differs between all living threads. A thread-local would cost a call in a shared library.
#[inline(always)]
pub fn thread_id() -> usize {
    let id: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI keeps the address of the thread's control block in the block's first word.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it reads the thread pointer, and changes nothing.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) id, options(nostack, pure, nomem, preserves_flags));
    }
    id
}
