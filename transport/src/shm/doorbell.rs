//! How a rank learns of frames on rings that it does not poll, and how it is woken.
//!
//! A sender publishes its frame, runs the light fence, and rings the doorbell if the ring's `polled` flag is
//! clear. A receiver that stops polling clears that flag, and polls on until a heavy fence has passed.
//! So either the sender sees the clear flag, or the receiver sees the frame.

use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use super::sync::{AtomicBool, AtomicU64, fence};

/// What a rank tells the others of its host about its threads.
#[derive(Default)]
#[repr(C)]
pub struct Presence {
    asleep: AtomicBool,
    /// A hint, which orders nothing.
    yielding: AtomicBool,
    /// A peer that is kept waiting may wake the rank's progress thread. Also a hint.
    wakeable: AtomicBool,
}

/// One rank's doorbell: a bit for each rank of the host, and the owner's [`Presence`].
#[derive(Clone, Copy)]
pub struct Doorbell {
    presence: NonNull<Presence>,
    rung: NonNull<[AtomicU64]>,
}

// SAFETY: the pointers are to atomics in shared memory.
unsafe impl Send for Doorbell {}

impl Doorbell {
    /// # Safety
    /// Both start zeroed, and outlive the doorbell.
    pub unsafe fn new(presence: NonNull<Presence>, rung: NonNull<[AtomicU64]>) -> Self {
        Self { presence, rung }
    }

    #[inline]
    fn parts(&self) -> (&Presence, &[AtomicU64]) {
        // SAFETY: valid by `new`.
        unsafe { (self.presence.as_ref(), self.rung.as_ref()) }
    }

    /// Asks the owner to poll the ring from the rank with index `sender` on this host.
    pub fn ring(&self, sender: usize) {
        // Pairs with the acquire in `answer`, which then sees the sender's frame.
        self.parts().1[sender / 64].fetch_or(1 << (sender % 64), Ordering::Release);
    }

    /// Whether the owner sleeps. If so, the caller alone must wake it.
    pub fn take_sleeper(&self) -> bool {
        let asleep = &self.parts().0.asleep;
        // Pairs with the fence in `set_asleep`: either the owner sees our work, or we see it sleep.
        fence(Ordering::SeqCst);
        asleep.load(Ordering::Relaxed) && asleep.swap(false, Ordering::Relaxed)
    }

    /// The owner sets this before its last look for work, and clears it when it wakes.
    pub fn set_asleep(&self, asleep: bool) {
        // A swap, since loom does not order a plain store against the swap above.
        self.parts().0.asleep.swap(asleep, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    pub fn set_yielding(&self, yielding: bool) {
        self.parts().0.yielding.store(yielding, Ordering::Relaxed);
    }

    pub fn set_wakeable(&self, wakeable: bool) {
        self.parts().0.wakeable.store(wakeable, Ordering::Relaxed);
    }

    pub fn is_wakeable(&self) -> bool {
        self.parts().0.wakeable.load(Ordering::Relaxed)
    }

    /// Whether the owner is likely to be on a core.
    pub fn is_running(&self) -> bool {
        let Presence { asleep, yielding, .. } = self.parts().0;
        !yielding.load(Ordering::Relaxed) && !asleep.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn has_rung(&self) -> bool {
        self.parts().1.iter().any(|word| word.load(Ordering::Relaxed) != 0)
    }

    /// Calls `admit` once for each sender that has rung, and clears their bits.
    pub fn answer(&self, mut admit: impl FnMut(usize)) {
        for (index, word) in self.parts().1.iter().enumerate() {
            let mut bits = word.swap(0, Ordering::Acquire);
            while bits != 0 {
                admit(index * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
}
