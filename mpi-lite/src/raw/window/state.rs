//! A window, and what can be asked of it with no other rank.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::extents::Extents;
use super::part::{Local, Part};
use crate::engine::ADDRESS_BITS;
use crate::raw::{Communicator, Group, Runtime};
use crate::{Error, ErrorClass, Result};

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// The program gave it.
    Created,
    /// The library allocated it.
    Allocated,
    /// The library allocated it, for ranks that all load from it and store to it.
    Shared,
    /// The program attaches it, and displacements are addresses.
    Dynamic,
}

/// Memory of each rank of a group, which all of them may access. One that is dropped without
/// [`free`](Self::free) stays exposed until the job ends.
pub struct Window {
    /// The window's own, so that its messages meet no others.
    pub(super) comm: Communicator,
    pub(super) local: Arc<Local>,
    pub(super) extents: Extents,
    pub(super) flavour: Flavour,
    /// Every rank's part is mapped, so only a contended lock takes a frame.
    pub(super) is_all_mapped: bool,
    /// Counts the calls with which a program may be polling mapped memory.
    pub(super) polls: AtomicU32,
    /// Held while a lock is taken on demand, so that two threads do not both take it.
    pub(super) locking: Mutex<()>,
}

impl Window {
    /// The ranks that share the window.
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// This rank's number in the group.
    pub fn rank(&self) -> usize {
        self.comm.rank()
    }

    /// The rank that this window belongs to.
    pub fn runtime(&self) -> &Arc<Runtime> {
        self.comm.runtime()
    }

    /// Where its memory comes from.
    pub fn flavour(&self) -> Flavour {
        self.flavour
    }

    /// Sets what deadlock reports call it.
    pub fn set_name(&self, name: &str) {
        self.comm.set_name(name);
    }

    /// The size in bytes and the displacement unit of a rank's part.
    pub fn extent(&self, rank: usize) -> (usize, usize) {
        let extent = self.extents.of(rank);
        (extent.size, extent.unit)
    }

    /// Where a rank's part is, if this rank can load from it and store to it.
    pub fn base(&self, rank: usize) -> Option<*mut u8> {
        self.mapped(rank).map(|part| part.base)
    }

    /// A dynamic window has no mapped part: the engine knows what is attached, even to this rank's.
    #[inline(always)]
    pub(super) fn mapped(&self, rank: usize) -> Option<&Part> {
        let parts = &self.local.parts[..];
        let guess = parts.get(rank.wrapping_sub(parts.first()?.rank)).filter(|part| part.rank == rank);
        guess.or_else(|| self.search(rank)).filter(|_| self.flavour != Flavour::Dynamic)
    }

    #[cold]
    fn search(&self, rank: usize) -> Option<&Part> {
        let parts = &self.local.parts;
        parts.get(parts.binary_search_by_key(&rank, |part| part.rank).ok()?)
    }

    /// Checks a target's rank. `None` for `PROC_NULL`.
    #[inline]
    pub fn check_rank(&self, rank: i32) -> Result<Option<usize>> {
        #[cold]
        fn outside(rank: i32, size: usize) -> Error {
            let message =
                format!("target rank {rank} is not in the window's group, whose ranks are 0 to {}", size - 1);
            Error::new(ErrorClass::Rank, message)
        }
        match rank as usize {
            target if target < self.comm.size() => Ok(Some(target)),
            _ if rank == crate::raw::PROC_NULL => Ok(None),
            _ => Err(outside(rank, self.comm.size())),
        }
    }

    /// Follows a call that waited for no frame. A program may repeat it until another rank has changed the memory,
    /// for which that rank needs this one's progress or its core.
    #[inline(always)]
    pub(super) fn note_poll(&self) {
        const POLLS_PER_TURN: u32 = 128;
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        if !self.is_all_mapped || polls.is_multiple_of(POLLS_PER_TURN) {
            self.runtime().poll_once();
        }
    }

    /// Exposes more memory in a dynamic window.
    ///
    /// # Safety
    /// It stays valid until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        let refused = |why: String| {
            Error::new(ErrorClass::RmaAttach, format!("cannot attach {size} bytes at {base:p}: {why}"))
        };
        self.require_dynamic()?;
        let start = base.expose_provenance();
        let end = start.checked_add(size).filter(|&end| end <= 1 << ADDRESS_BITS);
        let end = end.ok_or_else(|| refused(format!("an address may have at most {ADDRESS_BITS} bits")))?;
        let attached = self.runtime().lock().engine().regions(self.comm.context()).attach(start..end);
        attached.map_err(|other| {
            refused(format!("{} bytes at {:#x} are attached already", other.len(), other.start))
        })
    }

    /// Withdraws the memory that was attached at `base`.
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.require_dynamic()?;
        let detached = self.runtime().lock().engine().regions(self.comm.context()).detach(base.addr());
        detached.ok_or_else(|| Error::new(ErrorClass::Base, format!("no memory is attached at {base:p}")))
    }

    fn require_dynamic(&self) -> Result<()> {
        let message = "the window was not made by MPI_Win_create_dynamic";
        if self.flavour == Flavour::Dynamic {
            Ok(())
        } else {
            Err(Error::new(ErrorClass::RmaFlavour, message))
        }
    }
}
