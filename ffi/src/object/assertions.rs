//! The hints of a communicator. The standard's assertions are kept and reported, and change nothing.

use std::sync::Mutex;

use super::info::{Entries, MEMORY_KINDS};
use crate::prelude::*;

/// Each is `true` or, by default, `false`.
const FLAGS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];
/// A list such as `system,mpi:alloc_mem`. It has no default.
const ASSERTED_KINDS: &str = "mpi_assert_memory_alloc_kinds";

/// What the program has asserted about one communicator.
#[derive(Default)]
pub struct Assertions(Mutex<Entries>);

impl Assertions {
    /// Keeps the assertions among `hints`. An unknown key or value is ignored.
    pub fn update(&self, hints: &Entries) {
        let mut kept = lock(&self.0);
        for key in FLAGS {
            if let Some(value @ ("true" | "false")) = hints.get(key).map(str::trim) {
                kept.set(key, value);
            }
        }
        if let Some(kinds) = hints.get(ASSERTED_KINDS).filter(|kinds| kinds.split(',').all(is_known_kind)) {
            kept.set(ASSERTED_KINDS, kinds);
        }
    }

    /// What `MPI_Comm_get_info` reports.
    pub fn in_use(&self) -> Entries {
        let mut in_use = lock(&self.0).clone();
        for key in FLAGS {
            if in_use.get(key).is_none() {
                in_use.set(key, false);
            }
        }
        in_use.set("mpi_memory_alloc_kinds", MEMORY_KINDS);
        in_use
    }
}

/// What follows a colon only narrows a kind down.
fn is_known_kind(kind: &str) -> bool {
    MEMORY_KINDS.split(',').any(|known| kind.trim().split(':').next() == Some(known))
}
