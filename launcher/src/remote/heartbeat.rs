//! When the other end of a link counts as lost.

use std::time::{Duration, Instant};

use mpi_lite_bootstrap::{Silence, Verdict, outlast_backoff};

/// Heartbeats missed between two looks at the kernel's table of connections, which is slow to read.
const BEATS_PER_LOOK: u32 = 5;

/// The time between heartbeats.
pub fn period(limit: Duration) -> Duration {
    (limit / 10).clamp(Duration::from_millis(10), Duration::from_secs(1))
}

/// How long the other end has been silent. Its owner makes a new one whenever it hears from that end.
pub struct Liveness {
    /// The longest outage that must not end the job.
    pub limit: Duration,
    missed: u64,
    /// Since the last message.
    process: Silence,
    /// Since the other host's kernel last answered.
    host: Silence,
}

impl Liveness {
    pub fn new(limit: Duration) -> Self {
        let silence = Silence::new(2 * period(limit));
        Self { limit, missed: 0, process: silence, host: silence }
    }

    /// Called once in each [`period`]. If the other host's kernel still answers, the process is merely stopped.
    pub fn judge(&mut self, host_answers: impl FnOnce() -> bool) -> Verdict {
        self.missed += 1;
        if self.missed.is_multiple_of(BEATS_PER_LOOK.into()) && host_answers() {
            self.host.reset();
        }
        // The last sign of life may be one look older than the outage.
        let deadline = outlast_backoff(self.limit) + BEATS_PER_LOOK * period(self.limit);
        if self.host.length(Instant::now()) >= deadline {
            return Verdict::Lost;
        }
        self.process.judge(Instant::now(), Duration::MAX)
    }
}
