//! The race among a peer's addresses: which to dial when, and when to give up. No I/O, no clock.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use mpi_lite_bootstrap::Settings;

use super::address::Route;
use crate::{Location, Peer};

/// The head start of an address over the next: far above a round trip, and all that a dead one costs.
const STAGGER: Duration = Duration::from_millis(250);
/// The head start of an address whose host has answered, while its rank waits for a CPU; and of
/// all others over a last resort. It outlasts one lost SYN.
const LONG_STAGGER: Duration = Duration::from_secs(2);
/// The pause before an address is dialled again.
const RETRY: Duration = Duration::from_millis(200);
/// Time beyond the limit for one more SYN, which comes within 3 s, and for finding the neighbour again.
const LAST_TRY: Duration = Duration::from_secs(4);
/// How long a dial keeps its descriptors while others wait for them. Each further turn is twice as long.
const FIRST_TURN: Duration = Duration::from_secs(1);

/// How far an address has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Untried,
    Connecting,
    /// Some kernel accepted the connection.
    Reached,
    /// It failed in a way that may pass; try again at this time.
    Resting(Duration),
    /// The peer is there, but turned the connection down; try again at this time.
    Declined(Duration),
    Hopeless,
}

struct Candidate {
    route: Route,
    progress: Progress,
    failure: Option<String>,
}

#[derive(Default)]
pub(super) struct Dial {
    /// The rank that is dialled, or its lane.
    pub(super) peer: Peer,
    pub(super) there: Location,
    candidates: Vec<Candidate>,
    timeout: Duration,
    silence_limit: Duration,
    /// The peer's host has answered before, so it gets the silence limit instead of the timeout.
    known: bool,
    last_look: Option<Duration>,
    /// The time since the first address was dialled, or the peer last proved to be there.
    waited: Duration,
    /// The part of that time in which no kernel held a connection open.
    unanswered: Duration,
    last_start: Duration,
    warned: bool,
    /// What `waited` was when this turn began, and how long the turn lasts.
    turn_start: Duration,
    turn_len: Duration,
}

impl Dial {
    pub(super) fn new(peer: Peer, there: Location, routes: Vec<Route>, settings: &Settings) -> Self {
        let candidate = |route: Route| Candidate {
            progress: if route.skipped.is_some() { Progress::Hopeless } else { Progress::Untried },
            failure: route.skipped.as_ref().map(|reason| format!("skipped: {reason}")),
            route,
        };
        let candidates = routes.into_iter().map(candidate).collect();
        let (timeout, silence_limit) = (settings.timeout, settings.silence_limit());
        Self { peer, there, candidates, timeout, silence_limit, turn_len: FIRST_TURN, ..Self::default() }
    }

    /// Notes whether the peer shares an address with a rank that has `answered`.
    pub(super) fn recognize(&mut self, answered: &HashSet<IpAddr>) {
        self.known = self.candidates.iter().any(|candidate| answered.contains(&candidate.route.address.ip()));
    }

    /// Notes that the pair has had a connection at `ip`, so that address leads.
    pub(super) fn resume_at(&mut self, ip: IpAddr) {
        self.known = true;
        self.candidates.sort_by_key(|candidate| candidate.route.address.ip() != ip);
    }

    pub(super) fn route(&self, index: usize) -> &Route {
        &self.candidates[index].route
    }

    fn any(&self, progress: Progress) -> bool {
        self.candidates.iter().any(|candidate| candidate.progress == progress)
    }

    /// An address that is due, which then counts as connecting.
    pub(super) fn start(&mut self, now: Duration) -> Option<usize> {
        let gap = now - self.last_look.replace(now).unwrap_or(now);
        self.waited += gap;
        // A rank that is stopped cannot shake hands, but its kernel accepts: that is worth waiting for.
        if !self.any(Progress::Reached) {
            self.unanswered += gap;
        }
        let answered =
            |candidate: &Candidate| matches!(candidate.progress, Progress::Reached | Progress::Declined(_));
        let head_start = |route: &Route| {
            let wait = match (self.candidates.iter().any(answered), self.any(Progress::Connecting)) {
                (false, false) => Duration::ZERO,
                (false, true) if !route.last_resort => STAGGER,
                _ => LONG_STAGGER,
            };
            // Every address gets its turn within half of the timeout.
            wait.min(self.timeout / 2 / self.candidates.len() as u32)
        };
        let index = self.candidates.iter().position(|candidate| match candidate.progress {
            Progress::Untried => now >= self.last_start + head_start(&candidate.route),
            Progress::Resting(until) | Progress::Declined(until) => now >= until,
            _ => false,
        })?;
        let candidate = &mut self.candidates[index];
        if candidate.progress == Progress::Untried {
            self.last_start = now;
        }
        candidate.progress = Progress::Connecting;
        Some(index)
    }

    /// There is no descriptor for an address that is due. The wait for one does not count against the peer.
    pub(super) fn postpone(&mut self, index: usize, now: Duration) {
        (self.last_look, self.last_start) = (None, now);
        self.candidates[index].progress = Progress::Resting(now);
    }

    pub(super) fn has_had_its_turn(&self) -> bool {
        self.waited >= self.turn_start + self.turn_len
    }

    /// Its connections have been dropped for the sake of others. The race starts afresh at its next turn.
    pub(super) fn give_way(&mut self) {
        if self.has_had_its_turn() {
            self.turn_len *= 2;
        }
        (self.turn_start, self.last_look) = (self.waited, None);
        for candidate in
            self.candidates.iter_mut().filter(|candidate| candidate.progress != Progress::Hopeless)
        {
            candidate.progress = Progress::Untried;
        }
    }

    pub(super) fn reached(&mut self, index: usize) {
        self.candidates[index].progress = Progress::Reached;
    }

    /// The peer turned down a proven connection, because its own is about to arrive or ours was slow.
    pub(super) fn declined(&mut self, index: usize, now: Duration) {
        (self.known, self.waited, self.unanswered) = (true, Duration::ZERO, Duration::ZERO);
        (self.last_start, self.turn_start) = (now, Duration::ZERO);
        self.candidates[index].progress = Progress::Declined(now + RETRY);
    }

    pub(super) fn failed(&mut self, index: usize, error: &io::Error, now: Duration) {
        use ErrorKind::*;
        let candidate = &mut self.candidates[index];
        let cut_off = matches!(error.kind(), TimedOut | HostUnreachable | NetworkUnreachable | NetworkDown);
        // On a connection that was made, the kernel has waited out the limit already.
        let fell_silent = cut_off && candidate.progress == Progress::Reached;
        let passing = cut_off && !fell_silent
            || matches!(error.kind(), ConnectionReset | BrokenPipe | AddrNotAvailable);
        candidate.progress = if passing { Progress::Resting(now + RETRY) } else { Progress::Hopeless };
        candidate.failure = match error.raw_os_error() {
            _ if fell_silent => Some(format!(
                "accepted the connection, then fell silent for {} s",
                self.silence_limit.as_secs_f64()
            )),
            _ if error.kind() == TimedOut => None,
            Some(_) => Some(format!("failed: {error}")),
            None => Some(error.to_string()),
        };
    }

    fn limit(&self) -> Duration {
        if self.known { self.silence_limit } else { self.timeout }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.candidates.iter().all(|candidate| candidate.progress == Progress::Hopeless)
            || self.unanswered >= self.limit() + LAST_TRY && !self.any(Progress::Reached)
    }

    /// True once, when a wait that will go on passes the timeout.
    pub(super) fn deserves_warning(&mut self) -> bool {
        let goes_on = self.any(Progress::Reached) || self.limit() > self.timeout;
        goes_on && self.waited >= self.timeout && !std::mem::replace(&mut self.warned, true)
    }

    /// Each address, with what became of it.
    pub(super) fn report(&self) -> String {
        let waited = if self.is_lost() { self.limit() } else { self.timeout };
        let timed_out = format!("timed out after {} s", waited.as_secs_f64());
        let line = |Candidate { route, progress, failure }: &Candidate| {
            let fate = match (progress, failure) {
                (Progress::Reached, _) => "accepted the connection, but says nothing",
                (Progress::Untried, _) => "was not tried",
                (_, failure) => failure.as_ref().unwrap_or(&timed_out),
            };
            format!("{} ({}) {fate}", route.address, route.label)
        };
        match &self.candidates[..] {
            [] => "it has no address but loopback".to_owned(),
            candidates => candidates.iter().map(line).collect::<Vec<_>>().join("; "),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);
    const ZERO: Duration = Duration::ZERO;

    /// Two good addresses and a last resort, with the first being dialled.
    fn race() -> Dial {
        let route = |last_resort| Route {
            address: ([127, 0, 0, 1], 1).into(),
            label: String::new(),
            last_resort,
            skipped: None,
            is_equal_best: false,
        };
        let there = Location { rank: Peer(1), host: String::new() };
        let mut dial =
            Dial::new(Peer(1), there, [false, false, true].map(route).into(), &Settings::default());
        assert_eq!([dial.start(ZERO), dial.start(ZERO)], [Some(0), None]);
        dial
    }

    /// Lets time pass until `now`, and tells whether the peer is lost then.
    fn is_lost_at(dial: &mut Dial, now: Duration) -> bool {
        while dial.start(now).is_some() {}
        dial.is_lost()
    }

    #[test]
    fn silent_addresses_are_joined_by_the_next_until_the_timeout() {
        let mut dial = race();
        assert_eq!([dial.start(STAGGER), dial.start(2 * STAGGER)], [Some(1), None]);
        assert_eq!(dial.start(STAGGER + LONG_STAGGER), Some(2));
        assert!(!is_lost_at(&mut dial, TIMEOUT) && !dial.deserves_warning());
        assert!(is_lost_at(&mut dial, TIMEOUT + LAST_TRY));
    }

    #[test]
    fn refusals_pass_the_turn_on_and_end_the_race_at_once() {
        let mut dial = race();
        for (index, next) in [(0, Some(1)), (1, Some(2)), (2, None)] {
            assert!(!dial.is_lost());
            dial.failed(index, &ErrorKind::ConnectionRefused.into(), ZERO);
            assert_eq!(dial.start(ZERO), next);
        }
        assert!(dial.is_lost());
    }

    #[test]
    fn a_host_that_answers_keeps_its_lead_and_is_waited_for() {
        let mut dial = race();
        dial.reached(0);
        assert_eq!(dial.start(STAGGER), None);
        assert!(!is_lost_at(&mut dial, 100 * TIMEOUT) && dial.deserves_warning() && !dial.deserves_warning());
        // The rank wakes, and drops the connection among too many callers.
        dial.failed(0, &ErrorKind::ConnectionReset.into(), 100 * TIMEOUT);
        assert!(!dial.is_lost());
        assert_eq!(dial.start(100 * TIMEOUT + RETRY), Some(0));
    }

    #[test]
    fn each_turn_is_twice_as_long_and_the_time_between_turns_does_not_count() {
        let mut dial = race();
        assert!(!dial.has_had_its_turn() && !is_lost_at(&mut dial, FIRST_TURN) && dial.has_had_its_turn());
        dial.give_way();
        let later = 100 * TIMEOUT;
        assert_eq!([dial.start(later), dial.start(later)], [Some(0), None]);
        assert!(!is_lost_at(&mut dial, later + FIRST_TURN) && !dial.has_had_its_turn());
        assert!(!is_lost_at(&mut dial, later + 2 * FIRST_TURN) && dial.has_had_its_turn());
    }

    #[test]
    fn a_host_that_has_answered_before_gets_a_warning_and_five_minutes() {
        let proofs: [fn(&mut Dial); 2] = [
            |dial| dial.declined(0, ZERO),
            |dial| dial.recognize(&HashSet::from([dial.route(0).address.ip()])),
        ];
        for prove in proofs {
            let mut dial = race();
            prove(&mut dial);
            assert!(!is_lost_at(&mut dial, TIMEOUT) && dial.deserves_warning());
            assert!(!is_lost_at(&mut dial, 10 * TIMEOUT) && is_lost_at(&mut dial, 10 * TIMEOUT + LAST_TRY));
            assert!(dial.report().contains("timed out after 300 s"));
        }
    }
}
