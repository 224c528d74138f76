//! A lock that costs nothing until a second thread takes it.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, compiler_fence};
use std::thread;

use mpi_lite_transport::Fence;
use parking_lot::{Mutex, MutexGuard};

/// No thread has this id.
const NOBODY: usize = 0;

/// The thread that made it enters with plain loads and stores. The first other thread to come
/// takes that privilege away for good, and from then on all use a mutex.
pub struct BiasedLock<T> {
    owner: AtomicUsize,
    /// Written by the owner alone.
    owner_inside: AtomicBool,
    mutex: Mutex<()>,
    /// How many threads wait for the mutex.
    contenders: AtomicUsize,
    fence: Fence,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub fn new(value: T, fence: Fence) -> Self {
        // Without the kernel's help, the owner's fence would cost as much as the mutex.
        let owner = AtomicUsize::new(if fence.is_asymmetric() { thread_id() } else { NOBODY });
        Self {
            owner,
            owner_inside: AtomicBool::new(false),
            mutex: Mutex::new(()),
            contenders: AtomicUsize::new(0),
            fence,
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        Guard { lock: self, shared: self.enter(), _borrows: PhantomData }
    }

    /// Gives the mutex, unless the owner is inside without it.
    #[inline(always)]
    fn enter(&self) -> Option<MutexGuard<'_, ()>> {
        if self.enter_as_owner() { None } else { Some(self.lock_shared()) }
    }

    /// Runs `work` only if the lock is still this thread's for free.
    #[inline(always)]
    pub fn if_owner<R>(&self, work: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        struct Leave<'a>(&'a AtomicBool);
        impl Drop for Leave<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.store(false, Ordering::Release);
            }
        }
        if !self.enter_as_owner() {
            return None;
        }
        let _leave = Leave(&self.owner_inside);
        // SAFETY: the owner is inside, so no guard exists or can be made.
        work(unsafe { &mut *self.value.get() })
    }

    #[inline(always)]
    fn enter_as_owner(&self) -> bool {
        let me = thread_id();
        // An owner that is inside already goes on to block, as it would on any mutex.
        if self.owner.load(Ordering::Relaxed) != me || self.owner_inside.load(Ordering::Relaxed) {
            return false;
        }
        self.owner_inside.store(true, Ordering::Relaxed);
        // Pairs with the heavy fence below: we see the bias go, or the newcomer sees us inside.
        compiler_fence(Ordering::SeqCst);
        if self.owner.load(Ordering::Relaxed) == me {
            return true;
        }
        self.owner_inside.store(false, Ordering::Release);
        false
    }

    #[cold]
    fn lock_shared(&self) -> MutexGuard<'_, ()> {
        let held = self.mutex.try_lock().unwrap_or_else(|| {
            self.contenders.fetch_add(1, Ordering::SeqCst);
            let held = self.mutex.lock();
            self.contenders.fetch_sub(1, Ordering::SeqCst);
            held
        });
        if self.owner.load(Ordering::Relaxed) != NOBODY {
            self.owner.store(NOBODY, Ordering::Relaxed);
            self.fence.heavy();
            // Pairs with the owner's release as it leaves: the owner's changes to the value are visible.
            while self.owner_inside.load(Ordering::Acquire) {
                thread::yield_now();
            }
        }
        held
    }
}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    shared: Option<MutexGuard<'a, ()>>,
    _borrows: PhantomData<&'a mut T>,
}

impl<T> Guard<'_, T> {
    /// Whether other threads use the lock.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Whether another thread waits for this guard to be dropped.
    pub fn is_contended(&self) -> bool {
        self.lock.contenders.load(Ordering::SeqCst) > 0
    }

    /// Whether a second thread has come, and waits for this guard to be dropped.
    #[inline(always)]
    pub fn has_lost_bias(&self) -> bool {
        self.shared.is_none() && self.lock.owner.load(Ordering::Relaxed) == NOBODY
    }

    /// Lets go of the lock for as long as `work` runs.
    #[inline]
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Reenter<'g, 'a, T>(&'g mut Guard<'a, T>);
        impl<T> Drop for Reenter<'_, '_, T> {
            fn drop(&mut self) {
                self.0.shared = self.0.lock.enter();
            }
        }
        self.leave();
        let _reenter = Reenter(self);
        work()
    }

    #[inline(always)]
    fn leave(&mut self) {
        if self.shared.take().is_none() {
            self.lock.owner_inside.store(false, Ordering::Release);
        }
    }

    /// Hands the lock to a thread that waits for it, if any does, and takes it back.
    pub fn let_others_in(&mut self) {
        if let Some(held) = &mut self.shared {
            MutexGuard::bump(held);
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave();
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: there is one guard at a time.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one guard at a time.
        unsafe { &mut *self.lock.value.get() }
    }
}

/// Differs between all living threads. A thread-local would cost a call in a shared library.
#[inline(always)]
fn thread_id() -> usize {
    let id: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI keeps the address of the thread's control block in the block's first word.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it reads the thread pointer, and changes nothing.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) id, options(nostack, pure, nomem, preserves_flags));
    }
    id
}
