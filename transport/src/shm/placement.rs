//! Moving a busy rank off a shared core when another is free, and spreading ranks evenly when none is.
//!
//! The kernel tends to wake a rank on the core of the rank that woke it, and can take a long time
//! to separate two tasks that keep yielding to each other. A rank only moves: its affinity mask is restored.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::segment::{Mapping, Member};
use crate::Peer;

/// A move costs tens of microseconds, and may not help if other programs fill the other cores.
const BETWEEN_MOVES: Duration = Duration::from_millis(1);
/// With no core free a move gains less, and the kernel may have reason to undo it, such as another
/// program on that core. So the time between such moves doubles with each, within these bounds.
const BETWEEN_SPREADS: [Duration; 2] = [BETWEEN_MOVES, Duration::from_secs(4)];
/// A rank's entry is the number of its CPU plus one, or 0 before it has waited. This is added while it sleeps,
/// unless it will wake on that CPU.
const ADRIFT: u32 = 1 << 31;

/// Why a rank updates its placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It has the core to itself.
    Alone,
    /// It takes turns on the core. Of two such ranks, the higher moves to a free core.
    Sharing,
    /// It has just been woken, perhaps on its waker's core.
    Woken,
}

/// The CPU on which each rank of the host was last seen waiting.
pub struct Placement {
    roster: Mapping,
    /// The index of each rank's entry, in order of rank. Here a rank is named by its position in this list.
    entries: Vec<u32>,
    processes: Vec<(Peer, u32)>,
    me: usize,
    next_move: Instant,
    next_spread: Instant,
    between_spreads: Duration,
}

impl Placement {
    /// `roster` maps the entries of all of `members`, which are in order of rank.
    pub(super) fn new(roster: Mapping, members: &[(Peer, Member)], me: Peer) -> Self {
        let entries = members.iter().map(|(_, member)| member.index).collect();
        let processes = members.iter().map(|(peer, member)| (*peer, member.process)).collect();
        let me = members.partition_point(|(peer, _)| *peer < me);
        let (now, between_spreads) = (Instant::now(), BETWEEN_SPREADS[0]);
        let mut placement =
            Self { roster, entries, processes, me, next_move: now, next_spread: now, between_spreads };
        placement.update(Occasion::Alone);
        placement
    }

    fn entry(&self, peer: usize) -> &AtomicU32 {
        let entry = self.roster.at(Member::offset(self.entries[peer]) + std::mem::offset_of!(Member, cpu));
        // SAFETY: the field is mapped and aligned, and is only ever changed atomically.
        unsafe { entry.as_ref() }
    }

    /// Records that this rank is about to sleep. If it `may_pin` and the host has a CPU for each rank, the
    /// thread stays on its own until the result is dropped. Otherwise the kernel would often wake it
    /// behind its waker, which may then compute.
    pub fn begin_sleep(&mut self, may_pin: bool) -> Option<Pinned> {
        self.update(Occasion::Alone);
        let pinned = may_pin.then(|| self.pin()).flatten();
        if pinned.is_none() {
            self.entry(self.me).fetch_or(ADRIFT, Relaxed);
        }
        pinned
    }

    fn pin(&self) -> Option<Pinned> {
        let (allowed, mut only) = (sched_getaffinity(None).ok()?, CpuSet::new());
        (allowed.count() as usize >= self.entries.len() && !self.has_rival()).then_some(())?;
        only.set(self.cpu(self.me)?);
        sched_setaffinity(None, &only).ok().map(|()| Pinned { allowed, only })
    }

    /// For a thread that works on this rank's behalf: leaves a CPU that another rank is awake on, if any is left.
    /// The kernel tends to wake it behind the very rank that waits for its work.
    pub fn make_way(&self) {
        let here = current_cpu_entry();
        let others = (0..self.entries.len()).filter(|&peer| peer != self.me);
        if others.clone().any(|peer| self.entry(peer).load(Relaxed) == here)
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut free = allowed;
            others.filter_map(|peer| self.cpu(peer)).for_each(|cpu| free.unset(cpu));
            if free.count() > 0 {
                let _ = sched_setaffinity(None, &free).and_then(|()| sched_setaffinity(None, &allowed));
            }
        }
    }

    /// The process of a rank of this host. It is only a hint, since the ranks may be in different PID namespaces.
    pub fn process(&self, peer: Peer) -> Option<u32> {
        self.processes.binary_search_by_key(&peer, |&(peer, _)| peer).ok().map(|at| self.processes[at].1)
    }

    /// Whether another rank, awake or not, was last seen on this one's CPU.
    pub fn has_rival(&self) -> bool {
        let last_seen = |peer| self.entry(peer).load(Relaxed) & !ADRIFT;
        (0..self.entries.len()).any(|peer| peer != self.me && last_seen(peer) == last_seen(self.me))
    }

    /// Records this rank's CPU. If another rank is on it too, this one moves to a better CPU if there is any.
    pub fn update(&mut self, occasion: Occasion) {
        let mine = current_cpu_entry();
        if self.entry(self.me).load(Relaxed) != mine {
            self.entry(self.me).store(mine, Relaxed);
        }
        let now = Instant::now();
        if occasion == Occasion::Alone || now < self.next_move {
            return;
        }
        let mut others = (0..self.entries.len()).filter(|&peer| peer != self.me);
        if let Some(lowest) = others.find(|&peer| self.entry(peer).load(Relaxed) == mine) {
            self.next_move = now + BETWEEN_MOVES;
            // Where a move is refused, the kernel separates the ranks in its own time.
            let _ = self.find_better_cpu(occasion, lowest, now);
        }
    }

    fn cpu(&self, peer: usize) -> Option<usize> {
        (self.entry(peer).load(Relaxed) as usize).checked_sub(1).filter(|&cpu| cpu < CpuSet::MAX_CPU)
    }

    /// `lowest` is the lowest of the other ranks on this core.
    fn find_better_cpu(&mut self, occasion: Occasion, lowest: usize, now: Instant) -> rustix::io::Result<()> {
        let allowed = sched_getaffinity(None)?;
        let mut free = allowed;
        (0..self.entries.len()).filter_map(|peer| self.cpu(peer)).for_each(|cpu| free.unset(cpu));
        if free.count() > 0 {
            if lowest < self.me || occasion == Occasion::Woken {
                self.move_to(&free, &allowed)?;
            }
        } else if occasion == Occasion::Sharing && now >= self.next_spread {
            if let Some(home) = self.home(&allowed).filter(|&home| Some(home) != self.cpu(self.me)) {
                self.between_spreads = (2 * self.between_spreads).min(BETWEEN_SPREADS[1]);
                let mut only = CpuSet::new();
                only.set(home);
                self.move_to(&only, &allowed)?;
            }
            self.next_spread = now + self.between_spreads;
        }
        Ok(())
    }

    /// This rank's CPU if the ranks awake on `allowed` are placed round-robin, so that neighbours run
    /// at the same time.
    fn home(&self, allowed: &CpuSet) -> Option<usize> {
        let turn = (0..self.me).filter(|&peer| self.cpu(peer).is_some_and(|cpu| allowed.is_set(cpu))).count();
        (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).nth(turn % allowed.count() as usize)
    }

    fn move_to(&self, cpus: &CpuSet, allowed: &CpuSet) -> rustix::io::Result<()> {
        sched_setaffinity(None, cpus)?;
        self.entry(self.me).store(current_cpu_entry(), Relaxed);
        sched_setaffinity(None, allowed)
    }
}

/// Keeps a sleeping thread on one CPU.
pub struct Pinned {
    allowed: CpuSet,
    only: CpuSet,
}

impl Drop for Pinned {
    /// A mask that someone else has set meanwhile stays.
    fn drop(&mut self) {
        if sched_getaffinity(None).is_ok_and(|mask| mask == self.only) {
            let _ = sched_setaffinity(None, &self.allowed);
        }
    }
}

fn current_cpu_entry() -> u32 {
    // SAFETY: it has no preconditions. It gives -1, and so 0, if the kernel will not tell.
    (unsafe { libc::sched_getcpu() } + 1) as u32
}
