//! A store-load fence whose whole cost falls on the side that seldom runs.

use std::sync::atomic::{Ordering, compiler_fence, fence};

use rustix::thread::{MembarrierCommand, membarrier};

/// Orders "store, then load" between a frequent side and a rare one, in any processes of one host.
///
/// A real fence would cost a sender several times as much as its message. So the rare side has
/// the kernel fence every running thread instead. Where that is refused, both sides fence.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    by_kernel: bool,
}

impl Fence {
    /// Both sides fence for themselves.
    pub const SYMMETRIC: Self = Self { by_kernel: false };

    /// Takes microseconds before the process has a second thread, and milliseconds after.
    pub fn register() -> Self {
        Self { by_kernel: membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok() }
    }

    /// Whether [`light`](Self::light) is free.
    pub fn is_asymmetric(self) -> bool {
        self.by_kernel
    }

    /// The frequent side's half.
    #[inline(always)]
    pub fn light(self) {
        if self.by_kernel { compiler_fence(Ordering::SeqCst) } else { fence(Ordering::SeqCst) }
    }

    /// The rare side's half.
    pub fn heavy(self) {
        fence(Ordering::SeqCst);
        if self.by_kernel {
            // Once registration has succeeded, only a passing lack of kernel memory can fail it.
            while let Err(error) = membarrier(MembarrierCommand::GlobalExpedited) {
                assert_eq!(error, rustix::io::Errno::NOMEM, "membarrier was refused after start-up");
            }
        }
    }
}
