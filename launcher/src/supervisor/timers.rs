//! The launcher's timers. Their clock stands still while the launcher is stopped.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Silence;

/// How often the clock is read while a timer is set. A pause of the launcher counts for at most twice this.
const CLOCK_TICK: Duration = Duration::from_millis(250);

/// What to do when a timer is due.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Name the ranks that have not reached the barrier.
    Stalled,
    /// `--timeout` has passed: ask the ranks what they are doing.
    TimeUp,
    /// Print their answers.
    ShowStates,
    /// End the job because of `--timeout`.
    TimeUpShown,
    /// Send SIGTERM after a failure.
    End,
    /// Send SIGKILL.
    Kill,
    /// Stop waiting for the agents, or for the reader of the output.
    GiveUp,
}

pub struct Timers {
    clock: Silence,
    due: BTreeMap<Timer, Duration>,
}

impl Timers {
    pub fn new() -> Self {
        Self { clock: Silence::new(2 * CLOCK_TICK), due: BTreeMap::new() }
    }

    pub fn now(&mut self) -> Duration {
        self.clock.length(Instant::now())
    }

    pub fn set(&mut self, timer: Timer, delay: Duration) {
        let due = self.now() + delay;
        self.set_at(timer, due);
    }

    pub fn set_at(&mut self, timer: Timer, due: Duration) {
        self.due.insert(timer, due);
    }

    pub fn is_set(&self, timer: Timer) -> bool {
        self.due.contains_key(&timer)
    }

    pub fn cancel(&mut self, timer: Timer) {
        self.due.remove(&timer);
    }

    pub fn clear(&mut self) {
        self.due.clear();
    }

    /// The next event, or the next timer if that is due first.
    pub fn next<T>(&mut self, inbox: &Receiver<T>) -> Result<T, Timer> {
        let Some((&timer, &due)) = self.due.iter().min_by_key(|(_, due)| **due) else {
            return Ok(inbox.recv().expect("the supervisor holds a sender"));
        };
        while let Some(left) = due.checked_sub(self.now()) {
            if let Ok(event) = inbox.recv_timeout(left.min(CLOCK_TICK)) {
                return Ok(event);
            }
        }
        self.cancel(timer);
        Err(timer)
    }
}
