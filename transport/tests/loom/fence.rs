//! A model of `membarrier`, in which a light fence is ordered against heavy ones and against nothing else.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{AcqRel, SeqCst};

use loom::sync::atomic::{AtomicU8, fence};

thread_local! {
    /// A word for each rank. Both halves write it, so one of them happens before the other.
    static CORES: RefCell<Vec<std::rc::Rc<AtomicU8>>> = RefCell::default();
}

/// The fence of one rank, or `None` where the kernel refuses `membarrier`.
#[derive(Clone, Copy)]
pub struct Fence(pub Option<usize>);

/// Begins an execution of a model.
pub fn set_ranks(ranks: usize) {
    CORES.set((0..ranks).map(|_| Default::default()).collect());
}

impl Fence {
    pub fn is_asymmetric(self) -> bool {
        self.0.is_some()
    }

    pub fn light(self) {
        match self.0 {
            Some(rank) => interrupt(rank),
            None => fence(SeqCst),
        }
    }

    pub fn heavy(self) {
        fence(SeqCst);
        if self.is_asymmetric() {
            (0..CORES.with_borrow(Vec::len)).for_each(interrupt);
        }
    }
}

fn interrupt(rank: usize) {
    CORES.with_borrow(|cores| cores[rank].clone()).fetch_add(0, AcqRel);
}
