//! A store-load fence whose whole cost falls on the side that seldom runs.

use std::sync::atomic::{Ordering, compiler_fence, fence};

use rustix::thread::{MembarrierCommand, membarrier};

/// Orders "store, then load" between a frequent side and a rare one.
///
/// A real fence would cost a sender several times as much as its message. So the rare side has
/// the kernel fence every running thread instead. Where that is refused, both sides fence.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    by_kernel: bool,
    /// The `membarrier` command of the heavy half.
    command: MembarrierCommand,
}

impl Fence {
    /// Both sides fence for themselves.
    pub const SYMMETRIC: Self = Self { by_kernel: false, command: MembarrierCommand::Global };

    /// A fence between any processes of one host. Registering takes microseconds before the process has a
    /// second thread, and milliseconds after.
    pub fn register() -> Self {
        let registered = membarrier(MembarrierCommand::RegisterGlobalExpedited);
        Self { by_kernel: registered.is_ok(), command: MembarrierCommand::GlobalExpedited }
    }

    /// A fence between the threads of this process, so that the rare side interrupts no other rank.
    pub fn register_within_process() -> Self {
        let registered = membarrier(MembarrierCommand::RegisterPrivateExpedited);
        Self { by_kernel: registered.is_ok(), command: MembarrierCommand::PrivateExpedited }
    }

    /// Whether [`light`](Self::light) is free.
    pub fn is_asymmetric(self) -> bool {
        self.by_kernel
    }

    /// The frequent side's half.
    #[inline(always)]
    pub fn light(self) {
        if self.is_asymmetric() { compiler_fence(Ordering::SeqCst) } else { fence(Ordering::SeqCst) }
    }

    /// The rare side's half.
    pub fn heavy(self) {
        fence(Ordering::SeqCst);
        if self.by_kernel {
            // Once registration has succeeded, only a passing lack of kernel memory can fail it.
            while let Err(error) = membarrier(self.command) {
                assert_eq!(error, rustix::io::Errno::NOMEM, "membarrier was refused after start-up");
            }
        }
    }
}
