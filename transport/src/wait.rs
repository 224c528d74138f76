//! Sleeping until a transport has work.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

/// What ends a sleep: any of some wake-up descriptors becoming readable, or a timeout.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Wait {
    descriptors: Vec<RawFd>,
    timeout: Option<Duration>,
}

impl Wait {
    /// Nothing ends it.
    pub const FOREVER: Self = Self { descriptors: Vec::new(), timeout: None };
    /// There is work already.
    pub const NOT_AT_ALL: Self = Self::at_most(Duration::ZERO);

    /// For work that no descriptor signals: look again after this long.
    pub const fn at_most(timeout: Duration) -> Self {
        Self { descriptors: Vec::new(), timeout: Some(timeout) }
    }

    /// Until `descriptor` is readable.
    pub fn until_readable(descriptor: impl AsFd) -> Self {
        Self { descriptors: vec![descriptor.as_fd().as_raw_fd()], timeout: None }
    }

    /// Whichever of the two ends first.
    pub fn or(mut self, other: Self) -> Self {
        self.descriptors.extend(other.descriptors);
        self.timeout = self.timeout.into_iter().chain(other.timeout).min();
        self
    }

    /// The same, with a timeout of at least `least` if it has one.
    pub fn postponed_to(self, least: Duration) -> Self {
        Self { timeout: self.timeout.map(|timeout| timeout.max(least)), ..self }
    }

    /// The wake-up descriptors. Their transport may have closed them since.
    pub fn descriptors(&self) -> &[RawFd] {
        &self.descriptors
    }

    /// The longest that the sleep may last.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Blocks the calling thread. A signal ends the sleep early.
    pub fn sleep(&self) {
        // SAFETY: a descriptor is only polled, which is harmless even if it has been closed.
        let watch = |&raw| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(raw) }, PollFlags::IN);
        let timeout = self.timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let _ =
            rustix::event::poll(&mut Vec::from_iter(self.descriptors.iter().map(watch)), timeout.as_ref());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transport_that_naps_does_not_silence_one_that_signals() {
        let nap = Duration::from_millis(4);
        let wait = Wait::until_readable(std::io::stderr()).or(Wait::at_most(nap)).or(Wait::at_most(2 * nap));
        assert_eq!((wait.descriptors(), wait.timeout()), (&[2][..], Some(nap)));
    }
}
