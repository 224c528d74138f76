//! The transport's own files, and stand-ins for those that touch the system or the processor.

#[path = "../../../src/shm/doorbell.rs"]
pub mod doorbell;
#[allow(unused_imports)] // It re-exports for the library.
#[path = "../../../src/shm/endpoint/mod.rs"]
pub mod endpoint;
#[path = "../../../src/shm/fragmenter.rs"]
pub mod fragmenter;
#[path = "../../../src/shm/host_fence.rs"]
pub mod host_fence;
#[path = "../../../src/shm/ping_pong.rs"]
pub mod ping_pong;
#[path = "../../../src/shm/pool.rs"]
pub mod pool;
#[path = "../../../src/shm/ring.rs"]
pub mod ring;

pub mod segment;

pub mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicU64, fence};

    #[derive(Default)]
    pub struct Handed<T>(loom::cell::UnsafeCell<T>);

    impl<T: Copy> Handed<T> {
        pub unsafe fn get(&self) -> T {
            // SAFETY: loom panics first if the access races.
            self.0.with(|value| unsafe { *value })
        }

        pub unsafe fn set(&self, value: T) {
            // SAFETY: loom panics first if the access races.
            self.0.with_mut(|place| unsafe { *place = value });
        }
    }
}

/// The real one reads the clock, and a model must repeat exactly.
pub mod distance {
    #[derive(Default)]
    pub struct Distance(());

    impl Distance {
        pub fn write(&self, payload: &[u8], space: &mut [u8]) {
            crate::copy::copy_slice(payload, space);
        }

        pub fn note(&mut self, _: usize, _: impl FnOnce() -> bool) {}
    }
}

/// Its period ends when it has been asked once, so the first sleep after a request is a nap.
pub mod timer {
    use std::cell::Cell;
    use std::time::Duration;

    pub const PERIOD: Duration = Duration::from_secs(1);

    pub struct Timer(Cell<bool>);

    impl Timer {
        pub fn start() -> Self {
            Self(Cell::new(false))
        }

        pub fn has_expired(&self) -> bool {
            self.0.replace(true)
        }
    }

    pub fn let_stores_land() {}
}

pub mod wake_up {
    use std::os::fd::BorrowedFd;
    use std::sync::Arc;

    /// What each rank sleeps on. A socket's name is its rank.
    pub struct WakeUpSocket(pub Vec<Arc<loom::sync::Notify>>);

    impl WakeUpSocket {
        pub fn wake(&self, name: u64) {
            self.0[name as usize].notify();
        }

        pub fn progress_name(_: u64) -> u64 {
            unreachable!("no model has a progress thread")
        }

        /// It is never polled.
        pub fn descriptor(&self) -> BorrowedFd<'_> {
            rustix::fs::CWD
        }

        pub fn clear(&self) {}

        pub fn is_gone(_: u64) -> bool {
            false
        }
    }
}
