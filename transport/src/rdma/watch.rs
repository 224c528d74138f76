//! How long to wait for a peer that is silent on the fabric. Its beacon says which time counts.

use std::mem;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::{Settings, Silence, Verdict};

use super::beacon::{Calls, Routes, Sign};

/// A healthy peer answers over the fabric long before this, so its beacon is never called.
const FIRST_LOOK: Duration = Duration::from_millis(400);
/// What each other peer that owes an answer adds to that. First contact with thousands at once takes seconds.
const PER_OTHER_PEER: Duration = Duration::from_millis(5);
/// The least time between two looks, which is what a beacon has to answer in.
const LOOK: Duration = Duration::from_millis(180);
/// A longer gap between two looks means that this rank was stopped, or not waiting.
const LONGEST_GAP: Duration = Duration::from_millis(400);
/// How long the end of an outage may take to show, since address resolution retries once a second.
const RECOVERY: Duration = Duration::from_secs(2);
/// How long a hello may go unanswered when TCP is there to fall back on.
const BEFORE_FALLBACK: Duration = Duration::from_secs(5);

/// The silence that is allowed while the beacon shows each sign. A stopped or busy peer has no limit.
#[derive(Clone, Copy)]
pub struct Patience {
    pub running: Duration,
    pub unreachable: Duration,
}

impl Patience {
    /// For an end that may still give up. `is_known` says that the peer's host has answered before.
    pub fn at_first_contact(settings: &Settings, has_fallback: bool, is_known: bool) -> Self {
        let limit = match (has_fallback, is_known) {
            (true, _) => settings.timeout.min(BEFORE_FALLBACK),
            (false, true) => settings.silence_limit(),
            (false, false) => settings.timeout,
        };
        Self { running: limit, unreachable: limit }
    }

    /// After an outage of the fabric alone, the next resend may be as far off as the outage was long.
    pub fn once_answered(settings: &Settings) -> Self {
        Self { running: 2 * settings.silence_limit(), unreachable: settings.silence_limit() }
    }

    pub fn limit(self, sign: Sign) -> Duration {
        match sign {
            Sign::Running => self.running,
            Sign::Stopped | Sign::Busy => Duration::MAX,
            Sign::Unreachable => self.unreachable,
            Sign::Ended => Duration::ZERO,
        }
    }
}

/// One silence, timed apart for each sign. No I/O.
pub struct Absence {
    running: Silence,
    stopped: Silence,
    unreachable: Silence,
}

impl Default for Absence {
    fn default() -> Self {
        let silence = Silence::new(LONGEST_GAP);
        Self { running: silence, stopped: silence, unreachable: silence }
    }
}

impl Absence {
    /// Counts the time since the last look under `sign`.
    pub fn judge(&mut self, sign: Sign, now: Instant, patience: Patience) -> Verdict {
        let limit = patience.limit(sign);
        let silence = match sign {
            Sign::Running => &mut self.running,
            Sign::Stopped | Sign::Busy => &mut self.stopped,
            Sign::Unreachable => return self.unreachable.judge(now, limit + RECOVERY),
            Sign::Ended => return Verdict::Lost,
        };
        self.unreachable.reset();
        silence.judge(now, limit)
    }
}

/// What a look has found, unless it is to wait quietly.
pub enum Finding {
    /// The silence is worth a line. There is one for each watch.
    Overdue(Sign),
    Lost(Sign),
}

/// Lasts from a question to a peer until its answer.
pub struct Watch {
    calls: Calls,
    absence: Absence,
    next_look: Instant,
    warned: bool,
}

impl Watch {
    pub fn new(other_peers: usize) -> Self {
        let next_look = Instant::now() + FIRST_LOOK + PER_OTHER_PEER * other_peers as u32;
        Self { calls: Calls::default(), absence: Absence::default(), next_look, warned: false }
    }

    /// Calls the beacon if that is due. `is_delivered` says that the fabric has delivered all that was
    /// sent, which shows that the peer is there even if its beacon cannot be reached.
    /// While this rank `is_busy`, it may be the one that drops the answer.
    pub fn look(
        &mut self,
        routes: &Routes,
        is_delivered: bool,
        is_busy: bool,
        reports_stops: bool,
        patience: impl FnOnce() -> Patience,
    ) -> Option<Finding> {
        let now = Instant::now();
        if now < self.next_look {
            return None;
        }
        self.next_look = now + LOOK;
        let sign = match self.calls.sign(routes) {
            Sign::Unreachable if is_delivered => Sign::Stopped,
            Sign::Running | Sign::Unreachable if is_busy => Sign::Busy,
            sign => sign,
        };
        match self.absence.judge(sign, now, patience()) {
            Verdict::Wait => None,
            Verdict::Warn if sign == Sign::Stopped && !reports_stops => None,
            Verdict::Warn => (!mem::replace(&mut self.warned, true)).then_some(Finding::Overdue(sign)),
            Verdict::Lost => Some(Finding::Lost(sign)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdicts other than to wait, under default settings, while each sign lasts its seconds.
    fn course(signs: &[(Sign, u32)]) -> Vec<(Sign, Verdict)> {
        let (mut absence, patience) = (Absence::default(), Patience::once_answered(&Settings::default()));
        let looks = signs.iter().flat_map(|&(sign, seconds)| (0..5 * seconds).map(move |_| sign));
        // Far ahead of the real clock, which then has no say.
        let times = (1 << 20..).map(|look| Duration::from_millis(200) * look);
        let start = Instant::now();
        let verdicts =
            looks.zip(times).map(|(sign, time)| (sign, absence.judge(sign, start + time, patience)));
        let mut verdicts: Vec<_> = verdicts.filter(|(_, verdict)| *verdict != Verdict::Wait).collect();
        verdicts.dedup();
        verdicts
    }

    #[test]
    fn a_host_has_five_minutes_to_return_and_the_fabric_as_long_again_to_resend() {
        let warnings = [(Sign::Unreachable, Verdict::Warn), (Sign::Running, Verdict::Warn)];
        assert_eq!(course(&[(Sign::Unreachable, 300), (Sign::Running, 300)]), warnings);
        assert_eq!(course(&[(Sign::Unreachable, 303)]).last(), Some(&(Sign::Unreachable, Verdict::Lost)));
        assert_eq!(course(&[(Sign::Running, 601)]).last(), Some(&(Sign::Running, Verdict::Lost)));
    }

    #[test]
    fn a_stopped_peer_is_never_lost_and_outages_meanwhile_do_not_add_up() {
        let signs = [(Sign::Stopped, 4000), (Sign::Unreachable, 200)].repeat(3);
        assert!(course(&signs).iter().all(|(_, verdict)| *verdict == Verdict::Warn));
    }
}
