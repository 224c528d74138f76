//! The clock of the [`HostFence`](super::host_fence::HostFence). `tests/loom` puts a counter in its place.

use std::time::{Duration, Instant};

/// The least time between two heavy fences on a host. They then cost a core less than its timer ticks do.
pub const PERIOD: Duration = Duration::from_millis(10);
/// A store leaves its core within a few cache misses.
const STORE_LATENCY: Duration = Duration::from_micros(2);

/// Runs for one [`PERIOD`].
pub struct Timer(Instant);

impl Timer {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn has_expired(&self) -> bool {
        self.0.elapsed() >= PERIOD
    }
}

/// Waits until the stores that other cores have under way are very likely visible. It proves nothing.
pub fn let_stores_land() {
    let start = Instant::now();
    while start.elapsed() < STORE_LATENCY {
        std::hint::spin_loop();
    }
}
