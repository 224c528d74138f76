//! When a transport that polls should look at its timers.

use rustix::time::{ClockId, Timespec, clock_gettime};

/// The coarse clock at the last poll. It never needs a system call, and moves every 1 to 10 ms.
#[derive(Default)]
pub struct CoarseClock(Option<Timespec>);

impl CoarseClock {
    /// Whether the clock has moved, or there has been a sleep, since the last call.
    #[inline]
    pub fn has_ticked(&mut self) -> bool {
        let now = clock_gettime(ClockId::MonotonicCoarse);
        self.0.replace(now) != Some(now)
    }

    /// A sleep may end at a deadline before the clock has moved, so it counts as a tick.
    pub fn note_sleep(&mut self) {
        self.0 = None;
    }
}
