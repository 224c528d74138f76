//! Hints for the compiler and the processor.

/// Marks a branch as rare. The standard library has this only from Rust 1.95.
#[cold]
#[inline]
pub fn cold_path() {}

/// Starts to take a cache line from other cores, so that a store which follows soon waits less.
#[inline(always)]
pub fn prefetch_for_write<T>(_line: *const T) {
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
    }
}
