//! Errors on files are returned by default, and many programs never look.

use std::fmt::Display;
use std::sync::Once;

use mpi_lite::transport::bootstrap::say;

static WARNING: Once = Once::new();

/// Prints the cause of this process's first failed write.
pub fn warn_of_failed_write(cause: &impl Display) {
    WARNING.call_once(|| say(&format!("a write to a file has failed: {cause}")));
}

/// Keeps this process quiet, since another rank prints the same failure.
pub fn forgo_warning() {
    WARNING.call_once(|| ());
}
