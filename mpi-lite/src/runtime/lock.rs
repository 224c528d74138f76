//! A lock that costs the thread which keeps taking it no atomic read-modify-write.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::sync::{
    AtomicBool, AtomicPtr, AtomicUsize, Fence, Mutex, MutexGuard, TURNS_FOR_BIAS, light_fence, thread_id,
    yield_now,
};

/// Neither is the id of a thread.
const INSIDE: usize = 0;
const NOBODY: usize = 1;

/// One thread's flag. Each thread has its own for good, since one that has just lost the bias may still write it.
struct Flag {
    thread: usize,
    /// [`INSIDE`], or else the thread's id, so that one comparison checks both the thread and that it is outside.
    state: AtomicUsize,
}

impl Flag {
    fn new(thread: usize) -> Arc<Self> {
        Arc::new(Self { thread, state: AtomicUsize::new(thread) })
    }
}

/// What the mutex guards, beside the value.
struct Turns {
    /// The first is [`NOBODY`]'s.
    flags: Vec<Arc<Flag>>,
    /// The thread that came last, guests aside, and how many times in a row.
    streak: (usize, u32),
    /// A thread that is always a guest.
    guest: usize,
}

impl Turns {
    fn flag_of(&mut self, thread: usize) -> *mut Flag {
        if self.flags.iter().all(|flag| flag.thread != thread) {
            self.flags.push(Flag::new(thread));
        }
        Arc::as_ptr(self.flags.iter().find(|flag| flag.thread == thread).expect("it is there")).cast_mut()
    }
}

/// The thread that has the bias enters with plain loads and stores. Any other takes a mutex, and takes the bias
/// away. A guest gives the bias back as it leaves.
pub struct BiasedLock<T> {
    /// The flag of the thread that has the bias. It is written under the mutex.
    bias: AtomicPtr<Flag>,
    turns: Mutex<Turns>,
    /// How many threads wait to get in.
    contenders: AtomicUsize,
    has_several_users: AtomicBool,
    fence: Fence,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    /// The calling thread gets the bias, unless the kernel cannot fence for it.
    pub fn new(value: T, fence: Fence) -> Self {
        let mut turns = Turns { flags: vec![Flag::new(NOBODY)], streak: (thread_id(), 0), guest: NOBODY };
        Self {
            bias: AtomicPtr::new(turns.flag_of(if fence.is_asymmetric() { thread_id() } else { NOBODY })),
            turns: Mutex::new(turns),
            contenders: AtomicUsize::new(0),
            has_several_users: AtomicBool::new(false),
            fence,
            value: UnsafeCell::new(value),
        }
    }

    /// Makes the calling thread a guest whenever it locks.
    pub fn become_guest(&self) {
        self.turns.lock().guest = thread_id();
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        Guard { lock: self, hold: self.enter(false), _borrows: PhantomData }
    }

    /// Runs `work` only if this thread has the bias.
    #[inline(always)]
    pub fn if_biased<R>(&self, work: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let _inside = self.enter_by_bias()?;
        // SAFETY: this thread is inside, so no guard exists or can be made.
        work(unsafe { &mut *self.value.get() })
    }

    #[inline(always)]
    fn enter(&self, as_guest: bool) -> Hold<'_> {
        self.enter_by_bias().map_or_else(|| Hold::Mutex(self.enter_by_mutex(as_guest)), Hold::Bias)
    }

    #[inline(always)]
    fn enter_by_bias(&self) -> Option<Inside<'_>> {
        let bias = self.bias.load(Acquire);
        // SAFETY: the lock keeps every flag until it is dropped.
        let flag = unsafe { &*bias };
        // A thread that is inside already goes on to block, as it would on any mutex.
        if flag.state.load(Relaxed) != thread_id() {
            return None;
        }
        flag.state.store(INSIDE, Relaxed);
        let inside = Inside(flag);
        // Pairs with the heavy fence below: we see the bias go, or the newcomer sees us inside.
        light_fence();
        // Pairs with the release in `Turn::drop`: a guest may have come and gone since the first load.
        (self.bias.load(Acquire) == bias).then_some(inside)
    }

    #[cold]
    fn enter_by_mutex(&self, as_guest: bool) -> Turn<'_> {
        let mut turns = self.turns.try_lock().unwrap_or_else(|| self.contend(|| self.turns.lock()));
        let (me, nobody) = (thread_id(), turns.flag_of(NOBODY));
        let before = self.bias.load(Relaxed);
        // SAFETY: the lock keeps every flag until it is dropped.
        let flag = unsafe { &*before };
        if before != nobody {
            self.bias.store(nobody, Release);
            self.contend(|| {
                self.fence.heavy();
                // Pairs with the release in `Inside::drop`: that thread's changes to the value are visible.
                while flag.state.load(Acquire) == INSIDE {
                    yield_now();
                }
            });
        }
        if as_guest || turns.guest == me || flag.thread == me {
            return Turn { bias: &self.bias, next: before, turns };
        }
        if turns.streak.0 != me {
            turns.streak = (me, 0);
            self.has_several_users.store(true, Relaxed);
        }
        turns.streak.1 += 1;
        let earns_bias = turns.streak.1.is_multiple_of(TURNS_FOR_BIAS) && self.fence.is_asymmetric();
        turns.streak.1 %= TURNS_FOR_BIAS;
        Turn { bias: &self.bias, next: if earns_bias { turns.flag_of(me) } else { nobody }, turns }
    }

    fn contend<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.contenders.fetch_add(1, SeqCst);
        let result = wait();
        self.contenders.fetch_sub(1, SeqCst);
        result
    }
}

/// The thread with the bias is inside.
struct Inside<'a>(&'a Flag);

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.state.store(thread_id(), Release);
    }
}

/// A thread has the mutex, and no thread has the bias.
struct Turn<'a> {
    bias: &'a AtomicPtr<Flag>,
    /// Who gets the bias afterwards.
    next: *mut Flag,
    turns: MutexGuard<'a, Turns>,
}

impl Drop for Turn<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        self.bias.store(self.next, Release);
    }
}

enum Hold<'a> {
    Bias(#[allow(dead_code)] Inside<'a>),
    Mutex(Turn<'a>),
    None,
}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    hold: Hold<'a>,
    _borrows: PhantomData<&'a mut T>,
}

impl<T> Guard<'_, T> {
    /// Whether more than one thread has ever taken the lock, guests aside.
    pub fn has_several_users(&self) -> bool {
        self.lock.has_several_users.load(Relaxed)
    }

    /// Whether another thread waits for this guard to be dropped.
    #[inline(always)]
    pub fn is_contended(&self) -> bool {
        self.lock.contenders.load(Relaxed) > 0
    }

    /// Lets go of the lock for as long as `work` runs, and comes back `as_guest` or not.
    #[inline]
    pub fn unlocked<R>(&mut self, as_guest: bool, work: impl FnOnce() -> R) -> R {
        struct Reenter<'g, 'a, T>(&'g mut Guard<'a, T>, bool);
        impl<T> Drop for Reenter<'_, '_, T> {
            fn drop(&mut self) {
                self.0.hold = self.0.lock.enter(self.1);
            }
        }
        self.hold = Hold::None;
        let _reenter = Reenter(self, as_guest);
        work()
    }

    /// Lets a thread that waits for the lock have a turn.
    #[cold]
    pub fn let_others_in(&mut self) {
        if let Hold::Mutex(turn) = &mut self.hold {
            // The thread that comes next would only have to take it away again.
            turn.next = turn.turns.flag_of(NOBODY);
        }
        self.unlocked(false, yield_now);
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
