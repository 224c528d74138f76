//! Waiting for a transport: spin briefly, then yield, then sleep.

use std::mem;
use std::time::{Duration, Instant};

/// Empty polls between two yields, where no other task wants the core: a few microseconds over shared memory.
const SPINS: u32 = 512;
/// The same on a shared core, while the awaited peer runs on another core: about as long as a context switch.
const SPINS_FOR_RUNNING_PEER: u32 = 12;
/// Polls that make system calls are slow, so time ends a spin too. Otherwise a few ranks that spin on one core
/// would add up to a [`LONG_YIELD`], take each other for tasks that compute, and go on spinning.
const LONGEST_SPIN: Duration = Duration::from_micros(5);
/// A spin reads the clock once in this many polls.
const SPINS_PER_CLOCK_READ: u32 = 8;
/// A rank yields for this long before it sleeps. A wake-up costs tens of microseconds, a few per cent
/// of that.
const AWAKE: Duration = Duration::from_millis(1);
/// Context switches are counted over this many yields, to tell whether the core is shared.
const YIELDS_PER_SAMPLE: u32 = 8;
/// A yield that takes this long gave a whole time slice to a task that computes.
const LONG_YIELD: Duration = Duration::from_millis(1);
/// After long yields a rank sleeps instead of yielding, for at most this many times as long as the last
/// one took.
const LONGEST_YIELD_BAN: u32 = 16;

/// Beside a task that computes, a rank spins for this long before it gives the core up. That outlasts its
/// peer's wake-up, so that the two do not go on putting each other to sleep.
const SPIN_BESIDE_WORK: Duration = Duration::from_micros(100);
/// From this value on, [`Backoff::long_yields`] shows that a task which computes shares the core.
const SIGN_OF_WORK: u32 = 8;
/// With this long between two tests, the program has work of its own.
const WORK: Duration = Duration::from_micros(1);
/// Such a program yields this often if another rank is on its core. A yield costs a few per cent of this time.
const TURN_OF_WORK: Duration = Duration::from_micros(50);

/// Decides how a rank spends the time between empty polls. It learns whether its core is
/// shared: then the peer that it waits for may need that core, and spinning only delays it.
/// If the core is shared with a task that computes, a yield loses a whole time slice. There the rank spins
/// for longer and then sleeps, since a woken thread preempts that task.
#[derive(Debug)]
pub struct Backoff {
    spins_allowed: u32,
    /// When `pause` last returned [`Pause::Yield`].
    yielded_at: Instant,
    yields: u32,
    switches: libc::c_long,
    /// Grows by four with each long yield, and shrinks by one with each short one.
    long_yields: u32,
    no_yields_until: Option<Instant>,
    /// Another rank of the job was last seen on this core.
    has_rival: bool,
    tested_at: Instant,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            spins_allowed: SPINS,
            yielded_at: Instant::now(),
            yields: 0,
            switches: 0,
            long_yields: 0,
            no_yields_until: None,
            has_rival: true,
            tested_at: Instant::now(),
        }
    }
}

/// How long one thread has polled in vain. It starts afresh whenever something happens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Idle {
    spins: u32,
    spinning_since: Option<Instant>,
    yielding_since: Option<Instant>,
}

impl Idle {
    /// Ends a spin that has lasted for `LONGEST_SPIN`. A blocking wait calls this before each [`Backoff::pause`].
    /// `MPI_Test` does not, since the time between two of its calls may be the program's own work.
    #[inline]
    pub fn limit_spin(&mut self) {
        if (self.spins + 1).is_multiple_of(SPINS_PER_CLOCK_READ) {
            let now = Instant::now();
            if now - *self.spinning_since.get_or_insert(now) > LONGEST_SPIN {
                self.spins = SPINS;
            }
        }
    }

    fn spin_again(&mut self) {
        (self.spins, self.spinning_since) = (0, None);
    }
}

/// What to do after an empty poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Poll again at once.
    Spin,
    /// Call [`std::thread::yield_now`] first.
    Yield,
    /// Call [`Wait::sleep`](crate::Wait::sleep) first, if the caller may block.
    Sleep,
}

impl Backoff {
    /// How many times the fast path may poll one ring before it falls back to the request path.
    #[inline(always)]
    pub fn quick_spins_allowed(&self) -> u32 {
        // Polling one cache line is several times quicker than polling all transports.
        self.spins_allowed * 8
    }

    /// Whether the core is shared, if the last [`Pause::Yield`] has just found that out.
    pub fn fresh_sample(&self) -> Option<bool> {
        (self.yields == 0).then_some(self.spins_allowed == 0)
    }

    /// Notes an empty poll. `peer_runs` says whether the rank that can end the wait is on a core.
    #[inline]
    pub fn pause(&mut self, idle: &mut Idle, peer_runs: impl FnOnce() -> bool) -> Pause {
        if idle.spins < self.spins_allowed || idle.spins < SPINS_FOR_RUNNING_PEER && peer_runs() {
            idle.spins += 1;
            return Pause::Spin;
        }
        self.after_spinning(idle)
    }

    /// Whether no other task has lately wanted this core.
    pub fn has_core_to_itself(&self) -> bool {
        self.spins_allowed > 0 && self.long_yields < SIGN_OF_WORK && !self.is_banned(Instant::now())
    }

    /// Notes whether another rank of the job is on this core.
    pub fn note_rival(&mut self, has_rival: bool) {
        self.has_rival = has_rival;
        if self.long_yields >= SIGN_OF_WORK {
            self.spins_allowed = if has_rival { 0 } else { SPINS };
        }
    }

    /// Notes a fruitless test, and says whether to yield. A program that only polls is treated as one that
    /// waits, except that it cannot sleep. One that works between its tests keeps the core, unless a rank needs it.
    pub fn yields_after_test(&mut self, idle: &mut Idle, now: Instant) -> bool {
        let has_work = now - mem::replace(&mut self.tested_at, now) > WORK;
        let yields = if has_work {
            let is_due = now - *idle.yielding_since.get_or_insert(now) > TURN_OF_WORK;
            is_due && self.has_rival && !self.is_banned(now) && self.count_yield(now) == Pause::Yield
        } else {
            match self.pause(idle, || false) {
                Pause::Spin => false,
                Pause::Yield => true,
                Pause::Sleep => self.count_yield(now) == Pause::Yield,
            }
        };
        if yields {
            *idle = Idle::default();
        }
        yields
    }

    /// Notes that a yield is over. A few long ones prove little: a hypervisor causes them too, and
    /// so does a peer's short spell of work. So the ban on yielding grows only while they keep coming.
    pub fn note_yield(&mut self) {
        self.tested_at = Instant::now();
        let took = self.tested_at - self.yielded_at;
        if took < LONG_YIELD {
            self.long_yields = self.long_yields.saturating_sub(1);
            return;
        }
        self.long_yields = (self.long_yields + 4).min(8 * LONGEST_YIELD_BAN);
        let ban = (took * (self.long_yields / 8)).min(Duration::from_millis(250));
        self.no_yields_until = Some(self.tested_at + ban);
    }

    fn after_spinning(&mut self, idle: &mut Idle) -> Pause {
        let now = Instant::now();
        let waited = now - *idle.yielding_since.get_or_insert(now);
        if waited < SPIN_BESIDE_WORK && self.is_beside_work() {
            idle.spin_again();
            return Pause::Spin;
        }
        if waited > AWAKE || self.is_banned(now) {
            return Pause::Sleep;
        }
        idle.spin_again();
        self.count_yield(now)
    }

    fn is_beside_work(&self) -> bool {
        self.long_yields >= SIGN_OF_WORK && !self.has_rival
    }

    fn is_banned(&self, now: Instant) -> bool {
        self.no_yields_until.is_some_and(|end| now < end)
    }

    fn count_yield(&mut self, now: Instant) -> Pause {
        self.yielded_at = now;
        self.yields += 1;
        if self.yields == YIELDS_PER_SAMPLE {
            let now = context_switches();
            let shared = now - mem::replace(&mut self.switches, now) >= (YIELDS_PER_SAMPLE / 2).into();
            (self.yields, self.spins_allowed) = (0, if shared && !self.is_beside_work() { 0 } else { SPINS });
        }
        Pause::Yield
    }
}

/// How often this thread has lost its core to another.
fn context_switches() -> libc::c_long {
    // SAFETY: a zeroed `rusage` is valid, and the call only fills it in.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn slow_polls_end_a_spin_early() {
        let (mut backoff, mut idle) = (Backoff::default(), Idle::default());
        let slow_poll = |_: &u32| {
            thread::sleep(2 * LONGEST_SPIN);
            idle.limit_spin();
            backoff.pause(&mut idle, || false) == Pause::Spin
        };
        assert_eq!((0..SPINS).take_while(slow_poll).count() as u32, 2 * SPINS_PER_CLOCK_READ - 1);
    }
}
