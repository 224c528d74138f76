//! Checked primitives for the locks. The asymmetric fence is modelled as a full fence on both sides.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub use loom::hint::spin_loop as back_off;
pub use loom::sync::MutexGuard;
use loom::sync::atomic::fence;
pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
pub use loom::thread::yield_now;

/// So few that a short test earns the bias.
pub const TURNS_FOR_BIAS: u32 = 2;

pub struct Fence {
    pub is_asymmetric: bool,
}

impl Fence {
    pub fn is_asymmetric(&self) -> bool {
        self.is_asymmetric
    }

    pub fn heavy(&self) {
        fence(SeqCst);
    }
}

pub fn light_fence() {
    fence(SeqCst);
}

pub fn thread_id() -> usize {
    // The lock reserves 0 and 1. Loom does not see this counter, so it orders nothing.
    static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(2);
    loom::thread_local!(static ID: usize = NEXT.fetch_add(1, Relaxed));
    ID.with(|id| *id)
}

/// Loom's mutex with the interface of `parking_lot`.
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}
