//! How long a peer has been silent, in the time that this process was running.

use std::mem;
use std::time::{Duration, Instant};

/// A silence that is worth a line, if the job goes on waiting. No healthy network is quiet this long.
const WORTH_A_WARNING: Duration = Duration::from_secs(30);

/// How long a TCP connection can stay silent because of an outage that is shorter than `limit`.
///
/// Linux doubles its pause after each lost segment, up to 120 s. So the first try after the outage
/// may come as late again as the outage was long.
pub fn outlast_backoff(limit: Duration) -> Duration {
    const LONGEST_PAUSE: Duration = Duration::from_secs(120);
    /// For the first pause, and for finding the neighbour again.
    const MARGIN: Duration = Duration::from_secs(2);
    // The kernel's timers may be late by an eighth.
    limit + limit.min(LONGEST_PAUSE) * 9 / 8 + MARGIN
}

/// What to do about a silent peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Go on waiting.
    Wait,
    /// Print one line, and go on waiting. A silence gets this once, after 30 s.
    Warn,
    /// The limit has passed.
    Lost,
}

/// A stopwatch that stands still while this process is stopped or suspended.
///
/// The owner looks at it regularly. A long gap between two looks means that the owner was not
/// running, which says nothing about the peer.
#[derive(Clone, Copy, Debug)]
pub struct Silence {
    longest_gap: Duration,
    last_look: Instant,
    length: Duration,
    warned: bool,
}

impl Silence {
    /// Starts now. The time between two looks counts for at most `longest_gap`.
    pub fn new(longest_gap: Duration) -> Self {
        Self { longest_gap, last_look: Instant::now(), length: Duration::ZERO, warned: false }
    }

    /// Starts again, because the peer was heard.
    pub fn reset(&mut self) {
        *self = Self::new(self.longest_gap);
    }

    /// Takes a look at the time `now`, and gives the length so far.
    pub fn length(&mut self, now: Instant) -> Duration {
        self.length += now.duration_since(mem::replace(&mut self.last_look, now)).min(self.longest_gap);
        self.length
    }

    /// Takes a look at the time `now`, and compares the length with `limit`.
    pub fn judge(&mut self, now: Instant, limit: Duration) -> Verdict {
        match self.length(now) {
            length if length >= limit => Verdict::Lost,
            length if length >= WORTH_A_WARNING && !mem::replace(&mut self.warned, true) => Verdict::Warn,
            _ => Verdict::Wait,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    const SECOND: Duration = Duration::from_secs(1);

    /// The seconds at which a silence gets a verdict other than to wait, up to its end.
    fn course(silence: &mut Silence, limit: Duration) -> Vec<(u32, Verdict)> {
        let (start, mut verdicts) = (silence.last_look, Vec::new());
        for second in 1.. {
            match silence.judge(start + second * SECOND, limit) {
                Verdict::Wait => {}
                Verdict::Warn => verdicts.push((second, Verdict::Warn)),
                Verdict::Lost => return [verdicts, vec![(second, Verdict::Lost)]].concat(),
            }
        }
        verdicts
    }

    #[test]
    fn by_default_each_silence_gets_one_warning_and_five_minutes() {
        let mut silence = Silence::new(SECOND);
        for _ in 0..2 {
            let verdicts = course(&mut silence, Settings::default().silence_limit());
            assert_eq!(verdicts, [(30, Verdict::Warn), (300, Verdict::Lost)]);
            silence.reset();
        }
    }

    #[test]
    fn the_users_timeout_stands_even_if_it_is_the_default() {
        let from_variable = Settings::parse([("MPI_LITE_TIMEOUT".into(), "30".into())]).unwrap();
        let from_code = Settings { timeout: 7 * SECOND, ..Settings::default() };
        for (settings, end) in [(from_variable, 30), (from_code, 7)] {
            assert_eq!(course(&mut Silence::new(SECOND), settings.silence_limit()), [(end, Verdict::Lost)]);
        }
    }

    #[test]
    fn the_first_retransmission_after_any_outage_is_waited_for() {
        for first_pause in [200, 204, 330, 1000].map(Duration::from_millis) {
            for outage in (1..1000).map(|seconds| seconds * SECOND) {
                let (mut sent_at, mut pause) = (Duration::ZERO, first_pause);
                while sent_at <= outage {
                    (sent_at, pause) = (sent_at + pause, (2 * pause).min(120 * SECOND));
                }
                assert!(sent_at < outlast_backoff(outage), "{outage:?} {first_pause:?}");
            }
        }
    }

    #[test]
    fn a_suspension_counts_as_one_gap() {
        let mut silence = Silence::new(SECOND);
        assert_eq!(silence.length(silence.last_look + 3600 * SECOND), SECOND);
    }
}
