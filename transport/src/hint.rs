//! A hint for the compiler.

#[rustversion::since(1.95)]
pub use std::hint::cold_path;

/// Marks a branch as rare, at the cost of a few instructions where the standard library cannot.
#[rustversion::before(1.95)]
#[cold]
#[inline]
pub fn cold_path() {}
