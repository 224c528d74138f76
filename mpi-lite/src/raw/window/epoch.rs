//! Which targets this rank may access now, and why.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use parking_lot::{Mutex, MutexGuard};

use crate::engine::{LockKind, RequestId};
use crate::{Error, ErrorClass};

/// The kind of the access epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// After a fence. Any other kind of epoch may begin, and ends this one.
    Fence,
    LockAll,
    /// `MPI_Win_lock_all` on many ranks: a target is locked when it is first accessed.
    LockOnDemand,
    Locks,
    Started,
    Closed,
}

/// Why a target is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    /// It has posted, or the program has asserted that no lock is needed, or the lock is still awaited.
    Unlocked,
    Locked(LockKind),
}

#[derive(Default)]
pub struct Open {
    /// By rank in the window's group.
    pub targets: BTreeMap<usize, Grant>,
    /// In an exposure epoch: the receives of the origins' `MPI_Win_complete`.
    completions: Option<Vec<RequestId>>,
}

/// The engine's lock is never taken while [`open`](Self::open) is held.
pub struct Epochs {
    mode: AtomicU8,
    /// Mirrors `completions.is_some()`. Locking the mutex would make `MPI_Win_fence` wait for its puts' stores before it sends.
    is_exposed: AtomicBool,
    open: Mutex<Open>,
}

impl Epochs {
    pub fn new() -> Self {
        Self { mode: AtomicU8::new(Mode::Closed as u8), is_exposed: false.into(), open: Mutex::default() }
    }

    #[inline(always)]
    pub fn mode(&self) -> Mode {
        use Mode::*;
        let mode = self.mode.load(Relaxed);
        [Fence, LockAll, LockOnDemand, Locks, Started]
            .into_iter()
            .find(|&known| known as u8 == mode)
            .unwrap_or(Closed)
    }

    pub fn set_mode(&self, mode: Mode) {
        self.mode.store(mode as u8, Relaxed);
    }

    #[inline(always)]
    pub fn are_all_open(&self) -> bool {
        self.mode.load(Relaxed) <= Mode::LockAll as u8
    }

    #[inline(always)]
    pub fn is_passive(&self) -> bool {
        (Mode::LockAll as u8..=Mode::Locks as u8).contains(&self.mode.load(Relaxed))
    }

    /// Refuses a call that needs the last access epoch to be over.
    pub fn require_closed(&self) -> crate::Result<()> {
        if matches!(self.mode(), Mode::Closed | Mode::Fence) { Ok(()) } else { Err(self.wrong_epoch()) }
    }

    /// The error for a call that the current epoch does not allow.
    #[cold]
    pub fn wrong_epoch(&self) -> Error {
        sync_error(match self.mode() {
            Mode::LockAll | Mode::LockOnDemand => {
                "this rank has called MPI_Win_lock_all, and not yet MPI_Win_unlock_all"
            }
            Mode::Locks => "this rank has called MPI_Win_lock, and not yet MPI_Win_unlock",
            Mode::Started => "this rank has called MPI_Win_start, and not yet MPI_Win_complete",
            Mode::Fence | Mode::Closed => "no MPI_Win_lock, MPI_Win_lock_all or MPI_Win_start is in force",
        })
    }

    /// Whether `MPI_Win_post` is in force.
    #[inline(always)]
    pub fn is_exposed(&self) -> bool {
        self.is_exposed.load(Relaxed)
    }

    pub fn completions(&self) -> Option<Vec<RequestId>> {
        self.open().completions.clone()
    }

    /// Begins an exposure epoch, or with `None` ends it. Gives the completions of the one before.
    pub fn replace_completions(&self, completions: Option<Vec<RequestId>>) -> Option<Vec<RequestId>> {
        let mut open = self.open();
        self.is_exposed.store(completions.is_some(), Relaxed);
        std::mem::replace(&mut open.completions, completions)
    }

    pub fn open(&self) -> MutexGuard<'_, Open> {
        self.open.lock()
    }
}

#[cold]
pub fn sync_error(message: impl Into<String>) -> Error {
    Error::new(ErrorClass::RmaSync, message)
}
