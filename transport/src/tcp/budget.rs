//! How many descriptors the connections may hold. No I/O, no clock.

use std::time::Duration;

/// What a program may expect to open itself.
pub(super) const PROGRAM_FILES: u64 = 512;
/// One to dial and one to accept. With fewer, two ranks that dial each other may wait for good.
const FEWEST: usize = 2;
/// How long a refusal by the kernel lowers the cap. The program may have closed its files by then.
const SHORTAGE_TIME: Duration = Duration::from_secs(1);

pub(super) struct Budget {
    /// What the limit on open files allows.
    share: usize,
    /// How many were held when the kernel last refused another, and when that was.
    shortage: Option<(usize, Duration)>,
}

impl Budget {
    /// Leaves the program its files, or half of a low `limit`.
    pub(super) fn within(limit: u64) -> Self {
        let share = usize::try_from(limit - PROGRAM_FILES.min(limit / 2)).unwrap_or(usize::MAX);
        Self { share: share.max(FEWEST), shortage: None }
    }

    /// The most sockets to hold, those in a handshake included.
    pub(super) fn cap(&self) -> usize {
        self.shortage.map_or(self.share, |(held, _)| held)
    }

    /// The most peers to dial at once. If all ranks spent everything on dialling, none could accept.
    pub(super) fn dials(&self) -> usize {
        (self.cap() / 2).max(1)
    }

    /// How many descriptors to free for waiting callers, whose number the kernel does not tell.
    pub(super) fn callers(&self) -> usize {
        (self.cap() / 8).max(1)
    }

    /// Learns that the kernel has no descriptor beyond those `held`. Tells whether they are enough to go on.
    pub(super) fn lower_to(&mut self, held: usize, now: Duration) -> bool {
        self.shortage = Some((held, now));
        held >= FEWEST
    }

    /// Forgets a shortage that is old.
    pub(super) fn recover(&mut self, now: Duration) {
        self.shortage.take_if(|(_, since)| now >= *since + SHORTAGE_TIME);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_keeps_its_files_or_half_of_a_low_limit() {
        assert_eq!([0, 32, 1024, 4096].map(|limit| Budget::within(limit).cap()), [2, 16, 512, 3584]);
    }

    #[test]
    fn a_shortage_lowers_the_cap_for_a_while() {
        let mut budget = Budget::within(1024);
        assert!(!budget.lower_to(1, Duration::ZERO) && budget.lower_to(6, Duration::ZERO));
        budget.recover(SHORTAGE_TIME / 2);
        assert_eq!((budget.cap(), budget.dials()), (6, 3));
        budget.recover(SHORTAGE_TIME);
        assert_eq!(budget.cap(), 512);
    }
}
