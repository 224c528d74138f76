//! The threads that wait. All of them poll at first. Of those that have gone to sleep, the newest watches
//! the transports, and the others sleep until their wakers are woken.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Wake;

use crossbeam_utils::sync::Unparker;
use parking_lot::Mutex;
use rustix::thread::{Pid, gettid};

use crate::deadlock::Call;

/// A thread that has gone to sleep in its current wait. Its flags change only under the rank's lock.
pub(super) struct Sleeper {
    pub call: Call,
    pub id: Pid,
    /// Not `std`'s handle of the thread, which memcheck reports as lost in a C program.
    unparker: Unparker,
    /// It has been woken since it last found its condition false.
    pub is_woken: AtomicBool,
    /// It sleeps on descriptors, `wake_up` among them, and that has not been written.
    pub is_watching: AtomicBool,
    wake_up: Arc<OwnedFd>,
    /// Where the thread that makes a report waits for this one's stack. That thread holds the rank's lock.
    stack_wanted: Mutex<Option<Sender<String>>>,
}

impl Sleeper {
    /// Wakes the thread to take its stack.
    pub fn ask_for_stack(self: &Arc<Self>) -> Receiver<String> {
        let (sender, receiver) = mpsc::channel();
        *self.stack_wanted.lock() = Some(sender);
        self.wake_by_ref();
        receiver
    }

    /// Runs the thread's `sleep`, and then answers if it has been asked for its stack.
    pub fn sleep(&self, sleep: impl FnOnce()) {
        sleep();
        let wanted = self.stack_wanted.lock().take();
        wanted.into_iter().for_each(|wanted| drop(wanted.send(mpi_lite_stack::take())));
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
        if self.is_watching.swap(false, Relaxed) {
            let _ = rustix::io::write(&self.wake_up, &1u64.to_ne_bytes());
        } else if self.id != gettid() {
            self.unparker.unpark();
        }
    }
}

#[derive(Default)]
pub(super) struct Waiters {
    /// How many threads are in a wait, asleep or not.
    pub count: u32,
    /// Counts the turns of progress, so that a thread can tell whether others have made any.
    pub turns: u64,
    pub sleepers: Vec<Arc<Sleeper>>,
    /// The one that sleeps on the armed transports, and the turns when it armed them.
    pub watcher: Option<(Arc<Sleeper>, u64)>,
}

impl Waiters {
    pub fn add(&mut self, call: Call, unparker: Unparker, wake_up: &Arc<OwnedFd>) -> Arc<Sleeper> {
        let (id, wake_up) = (gettid(), Arc::clone(wake_up));
        let sleeper = Arc::new(Sleeper {
            call,
            id,
            unparker,
            is_woken: false.into(),
            is_watching: false.into(),
            wake_up,
            stack_wanted: Mutex::new(None),
        });
        self.sleepers.push(Arc::clone(&sleeper));
        sleeper
    }

    pub fn is_newest(&self, sleeper: &Arc<Sleeper>) -> bool {
        self.sleepers.last().is_some_and(|newest| Arc::ptr_eq(newest, sleeper))
    }

    /// Forgets a thread whose wait is over. If it was the newest, another takes its place.
    pub fn remove(&mut self, sleeper: &Arc<Sleeper>) {
        let was_newest = self.is_newest(sleeper);
        self.sleepers.retain(|other| !Arc::ptr_eq(other, sleeper));
        if let Some(next) = self.sleepers.last().filter(|_| was_newest) {
            next.wake_by_ref();
        }
    }
}
