//! Passive-target synchronisation: locks and flushes.

use std::hint;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use smallvec::SmallVec;

use super::epoch::{Grant, Mode, sync_error};
use super::state::Window;
use crate::Result;
use crate::engine::{Completion, Control, LockKind, RequestId};

/// On more ranks, `MPI_Win_lock_all` locks a rank that is not mapped only when it is first accessed.
const MOST_LOCKED_AT_ONCE: usize = 256;
/// How often a mapped lock is tried before this rank joins the target's queue: a few microseconds.
const TRIES: usize = 200;

impl Window {
    /// Opens an epoch on one rank. Unless `is_needed`, the program promises that no other lock conflicts.
    /// Ranks that wait for a lock get it in turn.
    pub fn lock(&self, kind: LockKind, rank: i32, is_needed: bool) -> Result<()> {
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        let (epochs, mut open) = (&self.local.epochs, self.local.epochs.open());
        if epochs.mode() != Mode::Locks {
            epochs.require_closed()?;
        } else if open.targets.contains_key(&rank) {
            return Err(sync_error(format!("this rank has locked rank {rank} already")));
        }
        open.targets.insert(rank, Grant::Unlocked);
        epochs.set_mode(Mode::Locks);
        drop(open);
        if is_needed {
            self.acquire("MPI_Win_lock", kind, rank);
        }
        self.mark_open(rank, true);
        Ok(())
    }

    /// Completes the accesses to a locked rank, and ends the epoch on it.
    pub fn unlock(&self, rank: i32) -> Result<()> {
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        let (epochs, mut open) = (&self.local.epochs, self.local.epochs.open());
        if epochs.mode() != Mode::Locks {
            return Err(epochs.wrong_epoch());
        }
        let grant = open.targets.remove(&rank);
        let grant = grant.ok_or_else(|| sync_error(format!("this rank has not locked rank {rank}")))?;
        if open.targets.is_empty() {
            epochs.set_mode(Mode::Closed);
        }
        drop(open);
        self.wait_and_sync("MPI_Win_unlock", self.start_release(rank, grant))
    }

    /// Opens an epoch on all ranks, with a shared lock on each.
    pub fn lock_all(&self, is_needed: bool) -> Result<()> {
        const NAME: &str = "MPI_Win_lock_all";
        let (epochs, size) = (&self.local.epochs, self.comm.size());
        epochs.require_closed()?;
        if is_needed && size > MOST_LOCKED_AT_ONCE && !self.is_all_mapped {
            for part in &self.local.parts {
                self.acquire(NAME, LockKind::Shared, part.rank);
                self.mark_open(part.rank, true);
            }
            epochs.set_mode(Mode::LockOnDemand);
            return Ok(());
        }
        if is_needed {
            // One by one and in order, so that it cannot deadlock with a rank that takes exclusive locks in order.
            (0..size).for_each(|rank| self.acquire(NAME, LockKind::Shared, rank));
        }
        epochs.set_mode(Mode::LockAll);
        Ok(())
    }

    /// Completes all accesses, and ends the epoch of [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        const NAME: &str = "MPI_Win_unlock_all";
        let epochs = &self.local.epochs;
        if !matches!(epochs.mode(), Mode::LockAll | Mode::LockOnDemand) {
            return Err(epochs.wrong_epoch());
        }
        epochs.set_mode(Mode::Closed);
        let held = std::mem::take(&mut epochs.open().targets);
        if held.is_empty() {
            return self.flush_all_and_sync(NAME, Completion::Remote);
        }
        self.wait_and_sync(
            NAME,
            Vec::from_iter(held.into_iter().flat_map(|(rank, grant)| self.start_release(rank, grant))),
        )
    }

    /// Completes the accesses to one rank.
    #[inline]
    pub fn flush(&self, rank: i32, completion: Completion) -> Result<()> {
        if self.flush_plain(rank).is_some() {
            return Ok(());
        }
        let Some(rank) = self.check_rank(rank)? else { return Ok(()) };
        self.require_passive()?;
        let name = if completion == Completion::Local { "MPI_Win_flush_local" } else { "MPI_Win_flush" };
        let mut locked = self.runtime().lock();
        let id = locked.engine().start_flush(self.group().peer(rank), self.comm.context(), completion);
        let (waits, outcome) = (!locked.is_done(id), locked.finish(name, id));
        drop(locked);
        if !waits {
            self.note_poll();
        }
        outcome.into_result().map(drop)
    }

    /// [`flush`](Self::flush) for a mapped rank, or else `None` and nothing done.
    #[inline(always)]
    pub fn flush_plain(&self, rank: i32) -> Option<()> {
        (self.mapped(rank as usize).is_some() && self.local.epochs.is_passive()).then(|| self.sync())
    }

    /// Completes the accesses to all ranks.
    pub fn flush_all(&self, completion: Completion) -> Result<()> {
        self.require_passive()?;
        self.flush_all_and_sync(
            if completion == Completion::Local { "MPI_Win_flush_local_all" } else { "MPI_Win_flush_all" },
            completion,
        )
    }

    /// A request that completes when the buffers of all accesses so far to one rank are the program's again.
    pub fn start_flush(&self, rank: i32) -> Result<RequestId> {
        let Some(rank) = self.check_rank(rank)?.filter(|&rank| self.mapped(rank).is_none()) else {
            self.note_poll();
            return Ok(RequestId::SENT);
        };
        Ok(self.start_flush_of(rank, Completion::Local))
    }

    /// Orders this thread's loads and stores before the call with those after it.
    #[inline(always)]
    pub fn sync(&self) {
        fence(SeqCst);
        self.note_poll();
    }

    pub(super) fn start_flush_of(&self, rank: usize, completion: Completion) -> RequestId {
        self.runtime().lock().engine().start_flush(self.group().peer(rank), self.comm.context(), completion)
    }

    pub(super) fn flush_all_and_sync(&self, name: &'static str, completion: Completion) -> Result<()> {
        self.wait_and_sync(name, self.start_flush_all(completion))
    }

    #[inline]
    pub(super) fn start_flush_all(&self, completion: Completion) -> SmallVec<[RequestId; 16]> {
        if self.is_all_mapped {
            return SmallVec::new();
        }
        let (mut locked, context) = (self.runtime().lock(), self.comm.context());
        let open = locked.engine().open_targets(context, self.runtime().job().me);
        let peers = SmallVec::<[_; 16]>::from_iter(open.filter(|&peer| self.group().contains(peer)));
        peers.into_iter().map(|peer| locked.engine().start_flush(peer, context, completion)).collect()
    }

    /// Gives the first error, after all have ended.
    #[inline]
    pub(super) fn wait_for_all(
        &self,
        name: &'static str,
        requests: impl IntoIterator<Item = RequestId>,
    ) -> Result<()> {
        let outcomes = requests.into_iter().map(|id| self.runtime().wait(name, id).into_result().map(drop));
        outcomes.fold(Ok(()), Result::and)
    }

    /// [`wait_for_all`](Self::wait_for_all), and then [`sync`](Self::sync).
    pub(super) fn wait_and_sync(
        &self,
        name: &'static str,
        requests: impl IntoIterator<Item = RequestId>,
    ) -> Result<()> {
        let result = self.wait_for_all(name, requests);
        self.sync();
        result
    }

    pub(super) fn mark_open(&self, rank: usize, is_open: bool) {
        if let Some(part) = self.mapped(rank) {
            part.is_open.store(is_open, Relaxed);
        }
    }

    pub(super) fn lock_on_demand(&self, rank: usize) {
        let is_locked = || self.local.epochs.open().targets.contains_key(&rank);
        if !is_locked() {
            let _turn = self.locking.lock();
            if !is_locked() {
                self.acquire("MPI_Win_lock_all", LockKind::Shared, rank);
            }
        }
    }

    /// Takes the lock on `rank`. After a short spin it waits for a frame from the target, so that the deadlock proof sees the wait.
    fn acquire(&self, name: &'static str, kind: LockKind, rank: usize) {
        if !self.mapped(rank).is_some_and(|part| spin_for_lock(part.control(), kind)) {
            let mut locked = self.runtime().lock();
            let id = locked.engine().start_lock(self.group().peer(rank), self.comm.context(), kind);
            locked.finish(name, id);
        }
        self.local.epochs.open().targets.insert(rank, Grant::Locked(kind));
    }

    /// Gives the request that ends the epoch on `rank`, if it takes frames.
    fn start_release(&self, rank: usize, grant: Grant) -> Option<RequestId> {
        self.mark_open(rank, false);
        let kind = match (self.mapped(rank), grant) {
            (Some(_), Grant::Unlocked) => return None,
            (None, Grant::Unlocked) => return Some(self.start_flush_of(rank, Completion::Remote)),
            (Some(part), Grant::Locked(kind)) => {
                if !part.control().unlock(kind) {
                    return None;
                }
                // The lock is free already. The frame only has the target serve its queue.
                None
            }
            (None, Grant::Locked(kind)) => Some(kind),
        };
        Some(self.runtime().lock().engine().start_unlock(self.group().peer(rank), self.comm.context(), kind))
    }

    fn require_passive(&self) -> Result<()> {
        let message = "a flush needs MPI_Win_lock or MPI_Win_lock_all to be in force";
        if self.local.epochs.is_passive() { Ok(()) } else { Err(sync_error(message)) }
    }
}

fn spin_for_lock(control: &Control, kind: LockKind) -> bool {
    for _ in 0..TRIES {
        if control.try_lock(kind) {
            return true;
        }
        hint::spin_loop();
    }
    false
}
