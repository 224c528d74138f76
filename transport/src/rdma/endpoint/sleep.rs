//! What ends a sleep, and when timers are worth a look.

use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Endpoint;
use crate::Wait;
use crate::clock::CoarseClock;
use crate::rdma::Device;

/// Where the device cannot signal, sleep for 1/16 of the time spent idle, which adds little to a wait.
const NAPS_PER_IDLE_TIME: u32 = 16;
/// The shortest and the longest such sleep. The longest costs about 1% of a core.
const NAPS: Range<Duration> = Duration::from_micros(50)..Duration::from_millis(4);

/// What has happened that bears on the next sleep.
#[derive(Default)]
pub struct Sleep {
    /// A frame or a put was refused until buffer space or the window comes back.
    pub wants_space: bool,
    /// The device has refused a request. It may give no signal when it has space again.
    pub device_was_full: bool,
    /// Something that was refused or pending is worth another try.
    pub should_retry: bool,
    /// When the first sleep since the last completion began.
    pub idle_since: Option<Instant>,
    pub clock: CoarseClock,
}

impl Sleep {
    #[inline]
    pub fn space_returned(&mut self) {
        self.should_retry |= mem::take(&mut self.wants_space);
    }
}

impl<D: Device> Endpoint<D> {
    pub(super) fn prepare_to_sleep(&mut self) -> Wait {
        self.sleep.clock.note_sleep();
        let (callers, signal) = (self.beacon.answer(self.liveness.is_busy()), self.device.arm());
        // A completion from before the arming gives no signal.
        self.poll();
        if mem::take(&mut self.sleep.should_retry) || !self.completions.is_empty() || self.failure.is_some() {
            return Wait::NOT_AT_ALL;
        }
        let mut wait = callers.or(self.until_next_handshake()).or(self.until_closing_goes_on());
        if mem::take(&mut self.sleep.device_was_full) || signal.is_none() {
            let idle = self.sleep.idle_since.get_or_insert_with(Instant::now).elapsed();
            wait = wait.or(Wait::at_most((idle / NAPS_PER_IDLE_TIME).clamp(NAPS.start, NAPS.end)));
        }
        wait.or(signal.unwrap_or(Wait::FOREVER))
    }
}
