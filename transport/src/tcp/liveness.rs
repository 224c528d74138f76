//! When the host at the other end of a connection counts as lost.
//!
//! A live host sends something even while its rank computes or is stopped: acknowledgements, or
//! keepalives. But silence alone proves little. TCP doubles its pause after each lost segment, so a
//! connection stays silent long after an outage is over. A host is lost only once a segment that
//! was sent after the limit has gone unanswered too.

use std::time::{Duration, Instant};

use mpi_lite_bootstrap::{Silence, Verdict};

use super::socket::{self, Counters};

/// The time between checks, each of which costs a system call for every connection.
pub(super) const CHECK_PERIOD: Duration = Duration::from_millis(400);
/// One check counts at most this much silence. During a longer gap, this rank may have left its own window full.
const MAX_CHECK_GAP: Duration = Duration::from_secs(1);
/// The time for an answer. It includes finding the neighbour again, which is asked for once a second.
const ANSWER_TIME: Duration = Duration::from_millis(1500);

pub(super) struct Liveness {
    silence: Silence,
    /// As at the last check.
    counters: Counters,
    /// The length of the silence when the first segment after the limit was seen to have left.
    last_try: Option<Duration>,
    /// The same for the first segment of the whole silence.
    first_try: Option<Duration>,
    /// The silence has lasted long enough for a warning.
    is_long: bool,
    /// The silence is long, and a segment has gone unanswered. A long silence alone may be the pause between keepalives.
    pub(super) is_suspect: bool,
}

impl Default for Liveness {
    fn default() -> Self {
        Self {
            silence: Silence::new(MAX_CHECK_GAP),
            counters: Counters::default(),
            last_try: None,
            first_try: None,
            is_long: false,
            is_suspect: false,
        }
    }
}

impl Liveness {
    pub(super) fn check(&mut self, counters: Counters, now: Instant, limit: Duration) -> Verdict {
        if counters.received != self.counters.received {
            *self = Self { counters, ..Self::default() };
            return Verdict::Wait;
        }
        let tried = std::mem::replace(&mut self.counters, counters).tries != counters.tries;
        let length = self.silence.length(now);
        let is_unanswered = |first: &mut Option<Duration>| {
            *first = first.or(tried.then_some(length));
            first.is_some_and(|at| length >= at + ANSWER_TIME)
        };
        let has_failed_try = is_unanswered(&mut self.first_try);
        // The silence of an idle connection may be one keepalive older than the outage.
        match self.silence.judge(now, limit + socket::keepalive_idle(limit) + ANSWER_TIME) {
            Verdict::Lost if is_unanswered(&mut self.last_try) => Verdict::Lost,
            verdict => {
                self.is_long |= verdict == Verdict::Warn;
                let warns = self.is_long && has_failed_try && !self.is_suspect;
                self.is_suspect |= warns;
                if warns { Verdict::Warn } else { Verdict::Wait }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use mpi_lite_bootstrap::Settings;

    use super::*;

    /// The verdicts, by second, on a connection that sends at `tries` and is answered from `outage` on.
    fn verdicts(tries: &[u64], outage: u64) -> Vec<(u64, Verdict)> {
        let (mut liveness, start, limit) =
            (Liveness::default(), Instant::now(), Settings::default().silence_limit());
        let mut verdicts = Vec::new();
        for second in 1..1000 {
            let sent = || tries.iter().filter(|&&at| at <= second);
            let answered = sent().any(|&at| at >= outage && at < second);
            let counters =
                Counters { received: if answered { second as u32 } else { 0 }, tries: sent().count() as u32 };
            match liveness.check(counters, start + Duration::from_secs(second), limit) {
                Verdict::Wait => {}
                Verdict::Warn => verdicts.push((second, Verdict::Warn)),
                Verdict::Lost => return [verdicts, vec![(second, Verdict::Lost)]].concat(),
            }
        }
        verdicts
    }

    #[test]
    fn the_pause_between_two_keepalives_gets_no_warning() {
        assert_eq!(verdicts(&[38], 0), []);
        assert_eq!(verdicts(&[38], 1000), [(40, Verdict::Warn)]);
    }

    #[test]
    fn a_host_is_lost_only_when_a_try_after_the_limit_goes_unanswered() {
        let backoff = [1, 3, 7, 15, 31, 63, 127, 247, 367, 487];
        let kinds = |outage| verdicts(&backoff, outage).into_iter().map(|(_, kind)| kind).collect::<Vec<_>>();
        assert_eq!(kinds(10), []);
        assert_eq!(kinds(299), [Verdict::Warn]);
        assert_eq!(kinds(400), [Verdict::Warn, Verdict::Lost]);
        assert_eq!(verdicts(&backoff, 400)[1], (369, Verdict::Lost));
    }
}
