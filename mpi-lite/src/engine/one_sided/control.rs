//! The two locks of one rank's part of a window. They lie in shared memory if the window does.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicU32, back_off, yield_now};

const EXCLUSIVE: u32 = 1 << 31;
/// The target has requests in its queue. Others must join it, and the last holder must tell the target.
const QUEUED: u32 = 1 << 30;
/// An update that takes longer than this many polls has probably lost its core.
const SPINS: u32 = 32;

/// The kind of a passive-target lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Any number of ranks may hold it.
    Shared,
    /// One rank holds it, and no rank a shared one.
    Exclusive,
}

impl LockKind {
    fn weight(self) -> u32 {
        if self == Self::Exclusive { EXCLUSIVE } else { 1 }
    }
}

/// Zeroed memory is a valid `Control`, with both locks free.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Control {
    /// The lock of `MPI_Win_lock`: the two flags, and the number of shared holders.
    epoch: AtomicU32,
    /// Held for each atomic update, whether an origin makes it or the target does.
    update: AtomicU32,
}

impl Control {
    /// Takes the lock if it is free and no request is queued.
    pub fn try_lock(&self, kind: LockKind) -> bool {
        self.try_lock_unless(kind, QUEUED)
    }

    /// For the target: takes the lock for the oldest queued request. If the lock is held, its last holder learns
    /// from [`unlock`](Self::unlock) that it must tell the target.
    pub(super) fn try_lock_for_queue(&self, kind: LockKind) -> bool {
        self.epoch.fetch_or(QUEUED, Relaxed);
        self.try_lock_unless(kind, 0)
    }

    /// For the target, whose queue has become empty.
    pub(super) fn end_queue(&self) {
        self.epoch.fetch_and(!QUEUED, Relaxed);
    }

    fn try_lock_unless(&self, kind: LockKind, obstacles: u32) -> bool {
        let holders = if kind == LockKind::Exclusive { !QUEUED } else { EXCLUSIVE };
        let taken = |word| (word & (holders | obstacles) == 0).then(|| word + kind.weight());
        self.epoch.fetch_update(Acquire, Relaxed, taken).is_ok()
    }

    /// Gives up the lock, and says whether the target must now look at its queue.
    pub fn unlock(&self, kind: LockKind) -> bool {
        self.epoch.fetch_sub(kind.weight(), Release) == QUEUED + kind.weight()
    }

    /// Runs a short `update` of the window's memory, apart from all others.
    #[inline(always)]
    pub fn atomically<R>(&self, update: impl FnOnce() -> R) -> R {
        if !self.try_lock_update() {
            self.lock_update();
        }
        let result = update();
        self.update.store(0, Release);
        result
    }

    #[inline(always)]
    fn try_lock_update(&self) -> bool {
        self.update.compare_exchange(0, 1, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn lock_update(&self) {
        let mut spins = 0;
        while self.update.load(Relaxed) != 0 || !self.try_lock_update() {
            spins = SPINS.min(spins + 1);
            if spins < SPINS { back_off() } else { yield_now() }
        }
    }
}
