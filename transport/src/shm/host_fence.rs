//! The heavy fence, shared among the ranks of a host.
//!
//! `membarrier` interrupts every core that runs a rank, and one call serves all who changed a flag before
//! it began. So a rank takes a [`Ticket`] and goes on, and runs the fence itself only if no rank has
//! begun one for [`PERIOD`](super::timer::PERIOD). That bounds the host's rate, however many ranks it has.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::sync::AtomicU64;
use super::timer::Timer;
use crate::Fence;

/// The numbers of the host's last heavy fences. All zeros is none.
#[derive(Default)]
#[repr(C)]
pub struct FenceCounts {
    begun: AtomicU64,
    ended: AtomicU64,
}

/// The number of the first fence that covers a rank's stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// One rank's use of the host's heavy fences.
pub struct HostFence {
    fence: Fence,
    counts: NonNull<FenceCounts>,
    /// This rank's latest ticket, and the latest that it knows to be served.
    awaited: Ticket,
    served: Ticket,
    /// The last fence that this rank saw begin, and how long it has waited for another.
    last_begun: u64,
    timer: Timer,
}

// SAFETY: the pointer is to atomics in shared memory.
unsafe impl Send for HostFence {}

impl HostFence {
    /// # Safety
    /// `counts` starts zeroed, and outlives the value.
    pub unsafe fn new(fence: Fence, counts: NonNull<FenceCounts>) -> Self {
        let none = Ticket::default();
        Self { fence, counts, awaited: none, served: none, last_begun: 0, timer: Timer::start() }
    }

    fn counts(&self) -> &FenceCounts {
        // SAFETY: valid by `new`.
        unsafe { self.counts.as_ref() }
    }

    /// Asks for a heavy fence after this thread's stores so far.
    pub fn request(&mut self) -> Ticket {
        if !self.fence.is_asymmetric() {
            // Where both sides fence for themselves, this one disturbs nobody.
            self.fence.heavy();
            return self.served;
        }
        // A write, so that it pairs with the exchange in `served`: the next fence follows the caller's stores.
        let begun = self.counts().begun.fetch_add(0, Release);
        if self.awaited <= self.served || begun != self.last_begun {
            (self.last_begun, self.timer) = (begun, Timer::start());
        }
        self.awaited = Ticket(begun + 1);
        self.awaited
    }

    /// The latest ticket that has been served. If this rank's is overdue, it runs the fence first.
    pub fn served(&mut self) -> Ticket {
        // Pairs with the release below: what the fence made visible to its caller is visible here.
        self.served = self.served.max(Ticket(self.counts().ended.load(Acquire)));
        if self.served < self.awaited && self.timer.has_expired() {
            // A rank may be stopped in the middle of its fence, so that one is waited for only for a period.
            let next = self.last_begun + 1;
            self.last_begun =
                match self.counts().begun.compare_exchange(self.last_begun, next, AcqRel, Acquire) {
                    Ok(_) => {
                        self.fence.heavy();
                        self.counts().ended.fetch_max(next, Release);
                        self.served = Ticket(next);
                        next
                    }
                    Err(begun) => begun,
                };
            self.timer = Timer::start();
        }
        self.served
    }
}
