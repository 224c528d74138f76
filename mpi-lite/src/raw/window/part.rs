//! The parts of a window that are in this rank's address space.

use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicBool;

use mpi_lite_transport::Peer;
use mpi_lite_transport::shm::Block;

use super::epoch::{Epochs, Grant, Mode};
use super::update::Update;
use crate::engine::{Control, Exposed, LockKind};
use crate::raw::{Buffer, Group};

/// One rank's part.
pub struct Part {
    pub rank: usize,
    pub base: *mut u8,
    pub size: usize,
    pub unit: usize,
    pub control: NonNull<Control>,
    /// This rank has locked it or started an epoch on it. It spares an access the look into [`Epochs::open`].
    pub is_open: AtomicBool,
}

// SAFETY: a window's memory is for every thread, under MPI's rules on conflicts.
unsafe impl Send for Part {}
// SAFETY: as above.
unsafe impl Sync for Part {}

impl Part {
    #[inline(always)]
    pub fn control(&self) -> &Control {
        // SAFETY: it lies in the block of the `Local` that lives as long as this part.
        unsafe { self.control.as_ref() }
    }
}

/// What the window shares with the engine. If the program never frees the window, the engine keeps this alive.
pub struct Local {
    /// In order of rank.
    pub parts: Vec<Part>,
    /// The place of this rank's own among them.
    pub own: usize,
    pub is_dynamic: bool,
    pub epochs: Epochs,
    pub group: Group,
    /// Holds the parts' locks, and the memory that the library has allocated.
    pub _block: Block,
}

// SAFETY: the block lives as long as this does, and `Window::create` and `attach` ask the same of the program's memory.
unsafe impl Exposed for Local {
    fn memory(&self) -> Option<*mut [u8]> {
        let own = &self.parts[self.own];
        (!self.is_dynamic).then(|| ptr::slice_from_raw_parts_mut(own.base, own.size))
    }

    fn rank(&self) -> usize {
        self.parts[self.own].rank
    }

    fn control(&self) -> &Control {
        self.parts[self.own].control()
    }

    fn accumulate(&self, update: u16, target: &Buffer, operands: &[u8], old: &mut [u8]) -> Option<()> {
        Update::serve(update, self.control(), target, operands, old)
    }

    fn held_locks(&self) -> Vec<(Option<Peer>, LockKind)> {
        if self.epochs.mode() == Mode::LockAll && !self.epochs.open().targets.is_empty() {
            return vec![(None, LockKind::Shared)];
        }
        let held = |(&rank, &grant): (&usize, &Grant)| match grant {
            Grant::Locked(kind) => Some((Some(self.group.peer(rank)), kind)),
            Grant::Unlocked => None,
        };
        self.epochs.open().targets.iter().filter_map(held).collect()
    }
}
