//! Keeping two busy ranks off one core while another core is free.
//!
//! The kernel tends to wake a rank on the core of the rank that woke it, and can take a long time
//! to part two tasks that keep yielding to each other. Nothing is bound: a rank only moves once.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::segment::{Mapping, Member};
use crate::Peer;

/// A move costs tens of microseconds, and may not help if other programs fill the other cores.
const BETWEEN_MOVES: Duration = Duration::from_millis(1);
/// The seat of a rank that sleeps, or has not yet waited. Others hold a CPU's number plus one.
const NONE: u32 = 0;

/// Why a rank looks at where it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It has the core to itself.
    Alone,
    /// It takes turns on the core. Of two such ranks, the higher moves.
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

    /// Says where this rank is, and moves to a free core if it should give way to another rank here.
    pub fn take(&mut self, occasion: Occasion) {
        let mine = current_seat();
        if self.seat(self.me).load(Relaxed) != mine {
            self.seat(self.me).store(mine, Relaxed);
        }
        let now = Instant::now();
        if occasion == Occasion::Alone || now < self.next_move {
            return;
        }
        let outranks = |peer: Peer| peer < self.me || occasion == Occasion::Woken && peer != self.me;
        if self.ranks.iter().any(|&peer| outranks(peer) && self.seat(peer).load(Relaxed) == mine) {
            self.next_move = now + BETWEEN_MOVES;
            // Where that is refused, the kernel parts the ranks in its own time.
            let _ = self.move_to_free_core();
        }
    }

    fn move_to_free_core(&self) -> rustix::io::Result<()> {
        let allowed = sched_getaffinity(None)?;
        let mut free = allowed;
        let taken =
            self.ranks.iter().filter_map(|&peer| (self.seat(peer).load(Relaxed) as usize).checked_sub(1));
        taken.filter(|&cpu| cpu < CpuSet::MAX_CPU).for_each(|cpu| free.unset(cpu));
        if free.count() > 0 {
            sched_setaffinity(None, &free)?;
            self.seat(self.me).store(current_seat(), Relaxed);
            sched_setaffinity(None, &allowed)?;
        }
        Ok(())
    }
}

fn current_seat() -> u32 {
    // SAFETY: it has no preconditions. It gives -1, and so `NONE`, if the kernel will not tell.
    (unsafe { libc::sched_getcpu() } + 1) as u32
}
