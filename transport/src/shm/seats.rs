//! Keeping busy ranks off one core while another is free, and evenly spread when none is.
//!
//! The kernel tends to wake a rank on the core of the rank that woke it, and can take a long time
//! to part two tasks that keep yielding to each other. Nothing is bound: a rank only moves.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::segment::{Mapping, Member};
use crate::Peer;

/// A move costs tens of microseconds, and may not help if other programs fill the other cores.
const BETWEEN_MOVES: Duration = Duration::from_millis(1);
/// With no core free a move gains less, and costs the program what it has in the cache.
const BETWEEN_SPREADS: Duration = Duration::from_millis(8);
/// The seat of a rank that sleeps, or has not yet waited. Others hold a CPU's number plus one.
const NONE: u32 = 0;

/// Why a rank looks at where it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It has the core to itself.
    Alone,
    /// It takes turns on the core. Of two such ranks, the higher moves to a free one.
    Sharing,
    /// It has just been woken, perhaps on its waker's core.
    Woken,
}

/// The CPU on which each rank of the host was last seen waiting.
pub struct Seats {
    roster: Mapping,
    ranks: Vec<Peer>,
    me: Peer,
    next_move: Instant,
}

impl Seats {
    /// `roster` maps the entries of all of `ranks`.
    pub(super) fn new(roster: Mapping, ranks: Vec<Peer>, me: Peer) -> Self {
        let mut seats = Self { roster, ranks, me, next_move: Instant::now() };
        seats.take(Occasion::Alone);
        seats
    }

    fn seat(&self, peer: Peer) -> &AtomicU32 {
        let seat = self.roster.at(peer.index() * size_of::<Member>() + std::mem::offset_of!(Member, seat));
        // SAFETY: the field is mapped and aligned, and is only ever changed atomically.
        unsafe { seat.as_ref() }
    }

    /// Says that this rank is about to sleep.
    pub fn leave(&self) {
        self.seat(self.me).store(NONE, Relaxed);
    }

    /// Says where this rank is, and moves if another rank is here and there is a better place.
    pub fn take(&mut self, occasion: Occasion) {
        let mine = current_seat();
        if self.seat(self.me).load(Relaxed) != mine {
            self.seat(self.me).store(mine, Relaxed);
        }
        let now = Instant::now();
        if occasion == Occasion::Alone || now < self.next_move {
            return;
        }
        let mut others = self.ranks.iter().copied().filter(|&peer| peer != self.me);
        if let Some(lowest) = others.find(|&peer| self.seat(peer).load(Relaxed) == mine) {
            // Where a move is refused, the kernel parts the ranks in its own time.
            let pause = self.find_better_place(lowest < self.me || occasion == Occasion::Woken);
            self.next_move = now + pause.unwrap_or(BETWEEN_SPREADS);
        }
    }

    /// Gives the time until it is worth looking again.
    fn find_better_place(&self, gives_way: bool) -> rustix::io::Result<Duration> {
        let allowed = sched_getaffinity(None)?;
        let cpu = |peer| {
            (self.seat(peer).load(Relaxed) as usize).checked_sub(1).filter(|&cpu| cpu < CpuSet::MAX_CPU)
        };
        let mut free = allowed;
        self.ranks.iter().filter_map(|&peer| cpu(peer)).for_each(|cpu| free.unset(cpu));
        if free.count() > 0 {
            if gives_way {
                self.move_to(&free, &allowed)?;
            }
            return Ok(BETWEEN_MOVES);
        }
        // The ranks that are awake are dealt out in turn, so neighbours run at the same time.
        let before = self.ranks.iter().filter(|&&peer| peer < self.me && cpu(peer).is_some()).count();
        let home =
            (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).nth(before % allowed.count() as usize);
        if let Some(home) = home.filter(|_| home != cpu(self.me)) {
            let mut only = CpuSet::new();
            only.set(home);
            self.move_to(&only, &allowed)?;
        }
        Ok(BETWEEN_SPREADS)
    }

    fn move_to(&self, cpus: &CpuSet, allowed: &CpuSet) -> rustix::io::Result<()> {
        sched_setaffinity(None, cpus)?;
        self.seat(self.me).store(current_seat(), Relaxed);
        sched_setaffinity(None, allowed)
    }
}

fn current_seat() -> u32 {
    // SAFETY: it has no preconditions. It gives -1, and so `NONE`, if the kernel will not tell.
    (unsafe { libc::sched_getcpu() } + 1) as u32
}
