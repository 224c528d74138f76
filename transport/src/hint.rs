//! A hint for the compiler.

/// Marks a branch as rare. It stands for `std::hint::cold_path`, which needs Rust 1.95.
#[cold]
#[inline]
pub fn cold_path() {}
