//! A hint for the compiler.

/// Marks a branch as rare. The standard library has this only from Rust 1.95.
#[cold]
#[inline]
pub fn cold_path() {}
