//! What the launcher knows of each rank: who waits in the barrier, and who failed first. No I/O, no clock.

use mpi_lite_bootstrap::{LOST_PEER_STATUS, attribute, exit_status, ranges};

use crate::protocol::RankEvent;

/// How a job ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The status to exit with: that of the first failure, or 128 plus a signal.
    pub status: u8,
    /// The first failure, such as `rank 1 on node2: exited with status 3`. The caller prints it.
    pub cause: Option<String>,
    /// If that rank has crashed: what it gave `Bootstrap::report_crash`.
    pub crash: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Started,
    Joined,
    InBarrier,
    Finalized,
}

struct Rank {
    host: String,
    stage: Stage,
    gone: bool,
    lost_peer: bool,
    crash: Option<String>,
}

/// How much a failure explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// A rank lost a peer, so something else has probably happened.
    Consequence,
    Cause,
}

#[derive(Default)]
pub struct Ranks {
    ranks: Vec<Rank>,
    /// How many are in the barrier, and the step of MPI that it belongs to.
    waiting: usize,
    step: String,
    /// The first rank that exited in good order. No barrier can complete after that.
    left: Option<u32>,
    failure: Option<(Blame, Outcome)>,
    must_end: bool,
    /// The launcher is ending the ranks itself, so how they end means nothing.
    settled: bool,
}

impl Ranks {
    /// Adds the next rank.
    pub fn add(&mut self, host: &str) {
        let host = host.to_owned();
        self.ranks.push(Rank { host, stage: Stage::Started, gone: false, lost_peer: false, crash: None });
    }

    pub fn len(&self) -> usize {
        self.ranks.len()
    }

    /// Takes note of what a rank did, and tells whether it completes a barrier.
    pub fn note(&mut self, number: u32, event: RankEvent) -> bool {
        let Some(rank) = self.ranks.get_mut(number as usize) else { return false };
        let stage = rank.stage;
        rank.gone |= matches!(event, RankEvent::Exited(_) | RankEvent::Killed(_));
        match event {
            RankEvent::Joined if matches!(stage, Stage::Joined | Stage::InBarrier) => {
                self.blame(number, 1, "started a second MPI program before the first called MPI_Finalize");
            }
            RankEvent::Joined => rank.stage = Stage::Joined,
            RankEvent::Finalized => rank.stage = Stage::Finalized,
            RankEvent::EnteredBarrier(step) => {
                rank.stage = Stage::InBarrier;
                self.waiting += usize::from(stage != Stage::InBarrier);
                if let Some(step) = step {
                    self.step = step;
                }
            }
            RankEvent::Described(_) => {}
            RankEvent::Crashed(crash) => rank.crash = Some(crash),
            RankEvent::NotStarted { status, cause } => self.blame(number, status, &cause),
            RankEvent::Aborted { code, message } => {
                let status = exit_status(code);
                let message =
                    if message.is_empty() { format!("aborted with status {status}") } else { message };
                rank.lost_peer = code == LOST_PEER_STATUS;
                self.blame(number, status, message.trim_end());
            }
            RankEvent::Killed(signal) => {
                let name = signal_hook::low_level::signal_name(signal).unwrap_or("real-time");
                self.blame(number, 128 + signal as u8, &format!("killed by signal {signal} ({name})"));
            }
            RankEvent::StoppedAtTerminal(signal) => {
                let name = signal_hook::low_level::signal_name(signal).unwrap_or_default();
                let cause = format!(
                    "stopped by {name}: it used the terminal (/dev/tty), which only the launcher may read. \
                     Make it read standard input (see --stdin). If it started a pager, use --no-pty"
                );
                self.blame(number, 128 + signal as u8, &cause);
            }
            RankEvent::Exited(status) => self.note_exit(number, stage, status),
        }
        if let Some(left) = self.left.filter(|_| self.waiting > 0) {
            let again = if self.ranks[left as usize].stage == Stage::Finalized { " again" } else { "" };
            self.blame(
                left,
                1,
                &format!("exited without calling MPI_Init{again}, while other ranks wait for it"),
            );
        }
        let is_complete = self.waiting == self.ranks.len();
        if is_complete {
            self.waiting = 0;
            self.ranks.iter_mut().for_each(|rank| rank.stage = Stage::Joined);
        }
        is_complete
    }

    fn note_exit(&mut self, number: u32, stage: Stage, status: u8) {
        match (stage, status) {
            (Stage::Joined | Stage::InBarrier, 0) => {
                self.blame(number, 1, "exited without calling MPI_Finalize")
            }
            (_, 0) => self.left = self.left.or(Some(number)),
            // After MPI_Finalize nobody waits for it, and the others may still be writing their results.
            (Stage::Finalized, _) => {
                self.left = self.left.or(Some(number));
                self.record(
                    Blame::Cause,
                    self.about(number, status, &format!("exited with status {status}")),
                );
            }
            _ => self.blame(number, status, &format!("exited with status {status}")),
        }
    }

    fn about(&self, number: u32, status: u8, what: &str) -> Outcome {
        let Rank { host, crash, .. } = &self.ranks[number as usize];
        Outcome { status, cause: Some(attribute(number, host, what)), crash: crash.clone() }
    }

    fn blame(&mut self, number: u32, status: u8, what: &str) {
        // A rank that has lost a peer is not the cause, however it ends.
        let blame = if self.ranks[number as usize].lost_peer { Blame::Consequence } else { Blame::Cause };
        self.must_end = true;
        self.record(blame, self.about(number, status, what));
    }

    /// Notes a failure that ends the job.
    pub fn fail(&mut self, status: u8, cause: String) {
        self.must_end = true;
        self.record(Blame::Cause, Outcome { status, cause: Some(cause), crash: None });
    }

    /// Notes a lost host. Ending the job does not cause that, so it explains a lost peer however late it is heard.
    pub fn lose_host(&mut self, cause: String) {
        self.must_end = true;
        if self.failure.as_ref().map_or(!self.settled, |(first, _)| *first == Blame::Consequence) {
            self.failure = Some((
                Blame::Cause,
                Outcome { status: LOST_PEER_STATUS as u8, cause: Some(cause), crash: None },
            ));
        }
    }

    /// Whether a rank of `host` has not been heard to exit.
    pub fn remain_on(&self, host: &str) -> bool {
        self.ranks.iter().any(|rank| !rank.gone && rank.host == host)
    }

    fn record(&mut self, blame: Blame, outcome: Outcome) {
        if !self.settled && self.failure.as_ref().is_none_or(|(first, _)| *first < blame) {
            self.failure = Some((blame, outcome));
        }
    }

    /// The best explanation so far, if the job must end.
    pub fn reason_to_end(&self) -> Option<Blame> {
        self.failure.as_ref().filter(|_| self.must_end).map(|(blame, _)| *blame)
    }

    /// Stops looking for a cause.
    pub fn settle(&mut self) {
        self.settled = true;
    }

    pub fn outcome(&self) -> Outcome {
        self.failure.as_ref().map(|(_, outcome)| outcome.clone()).unwrap_or_default()
    }

    /// Whether some ranks wait in a barrier.
    pub fn are_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Who waits in the barrier, and for whom.
    pub fn describe_barrier(&self) -> Option<String> {
        let waiting = self.select(|rank| rank.stage == Stage::InBarrier);
        let late = self.select(|rank| rank.stage != Stage::InBarrier);
        let first = &self.ranks[*late.first().filter(|_| self.are_waiting())? as usize];
        let elsewhere = late.iter().any(|&rank| self.ranks[rank as usize].host != first.host);
        Some(format!(
            "{}: {}. Still missing: {} on {}{}{}",
            name_ranks(&waiting),
            self.step,
            name_ranks(&late),
            first.host,
            if elsewhere { " and other hosts" } else { "" },
            if first.stage == Stage::Started { " (MPI_Init not called yet)" } else { "" },
        ))
    }

    /// Who has exited.
    pub fn describe_exits(&self) -> Option<String> {
        let gone = self.select(|rank| rank.gone);
        (!gone.is_empty()).then(|| format!("{}: exited", name_ranks(&gone)))
    }

    fn select(&self, wanted: impl Fn(&Rank) -> bool) -> Vec<u32> {
        (0..).zip(&self.ranks).filter(|(_, rank)| wanted(rank)).map(|(number, _)| number).collect()
    }
}

/// `rank 3` or `ranks 0-2,5`.
fn name_ranks(ranks: &[u32]) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, ranges(ranks.iter().copied()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(events: impl IntoIterator<Item = (u32, RankEvent)>) -> Ranks {
        let mut ranks = Ranks::default();
        ["a", "b"].iter().for_each(|host| ranks.add(host));
        events.into_iter().for_each(|(rank, event)| _ = ranks.note(rank, event));
        ranks
    }

    fn outcome(status: u8, cause: &str) -> Outcome {
        Outcome { status, cause: Some(cause.to_owned()), crash: None }
    }

    #[test]
    fn the_victim_is_blamed_although_its_peer_noticed_first() {
        let lost = RankEvent::Aborted { code: LOST_PEER_STATUS, message: "lost rank 1".into() };
        let mut ranks = after([(0, RankEvent::Joined), (0, lost), (0, RankEvent::Exited(1))]);
        assert_eq!(ranks.reason_to_end(), Some(Blame::Consequence));
        assert_eq!(ranks.outcome(), outcome(70, "rank 0 on a: lost rank 1"));
        ranks.note(1, RankEvent::Killed(libc::SIGSEGV));
        assert_eq!(ranks.outcome(), outcome(139, "rank 1 on b: killed by signal 11 (SIGSEGV)"));
    }

    #[test]
    fn a_host_that_is_lost_late_explains_only_a_lost_peer() {
        for (code, expected) in
            [(LOST_PEER_STATUS, outcome(70, "b: lost")), (3, outcome(3, "rank 0 on a: no"))]
        {
            let mut ranks = after([(0, RankEvent::Aborted { code, message: "no".into() })]);
            ranks.settle();
            ranks.lose_host("b: lost".into());
            assert_eq!(ranks.outcome(), expected);
        }
    }

    #[test]
    fn a_rank_that_never_joins_fails_only_if_others_wait() {
        let mut ranks = after([(1, RankEvent::Exited(0)), (0, RankEvent::Joined)]);
        assert_eq!(ranks.outcome(), Outcome::default());
        ranks.note(0, RankEvent::EnteredBarrier(Some("starting".into())));
        assert!(ranks.outcome().cause.unwrap().starts_with("rank 1 on b: exited without calling MPI_Init"));
    }

    #[test]
    fn a_status_after_finalize_counts_but_spares_the_others() {
        let ranks = after([(1, RankEvent::Joined), (1, RankEvent::Finalized), (1, RankEvent::Exited(3))]);
        assert_eq!((ranks.outcome().status, ranks.reason_to_end()), (3, None));
    }
}
