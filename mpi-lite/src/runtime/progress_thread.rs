//! Progress while the program computes.
//!
//! A call that returns with work pending sets a timer, and a local peer that is kept waiting can wake the thread sooner.
//! The thread then makes progress and sleeps on the transports, until the program's next call takes them back.
//! While a future is pending there is no such delay, and the thread also does what a waiting call would.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::{Duration, Instant};

use mpi_lite_transport::Wait;

use super::locked::Locked;
use super::state::{Runtime, Standstill, State, TICK};
use super::watchdog::WakeUps;
use crate::engine::Stall;

/// The longest that a transfer or a held frame waits for a program that computes.
const SOON: Duration = Duration::from_millis(1);
/// The same for a peer on another host that this rank does not expect, as at first contact.
const EVENTUALLY: Duration = Duration::from_millis(32);
/// How long the thread polls for a transfer's next frame before it gives the core back to the program.
const SPIN: Duration = Duration::from_micros(30);
/// How long a transfer stands still before its peer's thread is woken. A peer that is between two calls takes less.
const STALL: Duration = Duration::from_micros(20);

impl Locked<'_> {
    /// Makes sure that pending work goes on after this thread returns to the program.
    #[inline(never)]
    pub(super) fn hand_over(&mut self) {
        if self.runtime.is_over() {
            return;
        }
        if self.state.waiters.count > 0 {
            return self.tell_watcher();
        }
        let is_awaited = !self.state.futures.is_empty();
        let has_work_now = is_awaited && (self.has_ready_work() || self.engine().has_transfers());
        if is_awaited && !has_work_now && self.state.watchdog.is_watching() {
            return;
        }
        self.take_transports_back();
        let (has_networks, expects_frames) =
            (self.engine().fabric.has_networks(), self.engine().expects_frames());
        let mut is_urgent = self.has_open_work() || has_networks && expects_frames;
        if !self.state.watchdog.is_started {
            self.start_progress_thread();
        }
        if (is_urgent || expects_frames) && !self.state.watchdog.is_wakeable {
            self.set_wakeable(true);
            // A peer may have tried in vain already.
            is_urgent = true;
        }
        if has_work_now {
            self.state.watchdog.set(Some(Duration::ZERO));
        } else if is_awaited {
            // The thread need not wake just to go to sleep on the transports.
            self.begin_watch();
        } else if is_urgent || has_networks {
            let turns = self.state.waiters.turns;
            self.state.watchdog.expire_within(if is_urgent { SOON } else { EVENTUALLY }, turns);
        }
    }

    /// Wakes the thread that sleeps on the transports, if it has to arm them again or has work.
    pub(super) fn tell_watcher(&mut self) {
        if let Some((watcher, turns)) = &self.state.waiters.watcher
            && (*turns != self.state.waiters.turns || self.has_ready_work())
        {
            watcher.wake_by_ref();
        }
    }

    /// Whether there is work that no transport will signal.
    fn has_ready_work(&self) -> bool {
        let State { engine, tasks, futures, .. } = &*self.state;
        !engine.is_quiet()
            || engine.fabric.has_backlog()
            || engine.fabric.has_own_frames()
            || tasks.has_ready()
            || futures.has_ready()
    }

    /// Takes the transports back, if the progress thread sleeps on them.
    #[inline(always)]
    pub(super) fn take_transports_back(&mut self) {
        if self.state.watchdog.is_watching() {
            mpi_lite_transport::cold_path();
            self.state.watchdog.end_watch();
            self.engine().fabric.disarm();
        }
    }

    /// Wakes the progress threads of local peers that hold up a transfer: at once, or if it has stood still for a while.
    pub(super) fn wake_slow_peers(&mut self, at_once: bool) {
        if !self.engine().has_transfers() {
            return;
        }
        let (now, traffic) = (Instant::now(), self.engine().traffic());
        if self.state.standstill.traffic != traffic {
            self.state.standstill = Standstill { traffic, since: now, next_wake_up: now + STALL };
        }
        if at_once || now >= self.state.standstill.next_wake_up {
            self.state.standstill.next_wake_up = now + SOON;
            for peer in self.engine().partners() {
                self.engine().fabric.shm_to(peer).into_iter().for_each(|shm| shm.wake_progress_thread(peer));
            }
        }
    }

    fn has_open_work(&self) -> bool {
        let State { engine, tasks, futures, .. } = &*self.state;
        engine.has_transfers() || !tasks.is_empty() || !futures.is_empty() || engine.fabric.has_backlog()
    }

    fn set_wakeable(&mut self, wakeable: bool) {
        self.state.watchdog.is_wakeable = wakeable;
        self.engine().fabric.shm().into_iter().for_each(|shm| shm.set_wakeable(wakeable));
    }

    /// A program that has no network and whose calls return with no work pending never gets here,
    /// and so has no thread.
    #[cold]
    fn start_progress_thread(&mut self) {
        self.state.watchdog.is_started = true;
        let started = WakeUps::new().map_err(io::Error::from).and_then(|wake_ups| {
            self.engine().fabric.shm().map_or(Ok(()), |shm| wake_ups.add(shm.wake_up_descriptor(), true))?;
            let (wake_ups, runtime) = (Arc::new(wake_ups), self.runtime.this.clone());
            let shared = Arc::clone(&wake_ups);
            Ok((wake_ups, mpi_lite_bootstrap::spawn_thread("async", move || run(&shared, &runtime))?))
        });
        match started {
            Ok((wake_ups, thread)) => self.state.watchdog.adopt(wake_ups, thread),
            Err(error) => mpi_lite_bootstrap::say(&format!(
                "{} cannot start its progress thread, so its transfers move only within MPI calls: {error}",
                self.runtime.job.location()
            )),
        }
    }

    /// What the progress thread does each time that it wakes.
    fn serve(&mut self, by_peer: bool) {
        let at_rest = self.state.watchdog.end_watch();
        self.state.watchdog.set(None);
        if at_rest.is_some() {
            self.engine().fabric.disarm();
        }
        if let Some(shm) = self.engine().fabric.shm().filter(|_| by_peer) {
            shm.clear_wake_ups();
        }
        // The fast path does not take the transports back, but it shows in the counts.
        let program_is_back = !by_peer && at_rest.is_some_and(|traffic| traffic != self.engine().traffic());
        if self.state.waiters.count > 0 || program_is_back && self.state.futures.is_empty() {
            return;
        }
        let has_networks = self.engine().fabric.has_networks();
        if !self.has_open_work() && !self.engine().expects_frames() {
            // Taking unexpected messages would only cost a copy, so peers need not ask.
            self.set_wakeable(self.state.watchdog.is_wakeable && !by_peer);
            if !has_networks {
                return;
            }
        }
        if self.engine().has_transfers() {
            self.engine().fabric.placement().into_iter().for_each(|placement| placement.make_way());
        }
        match self.progress_until_idle() {
            Ok(true) => {
                self.watch_job_for_futures();
                self.begin_watch();
            }
            Ok(false) => {}
            // The program's next call or poll finds the failure, and ends the job.
            Err(_) => {
                self.wake_all_futures();
                self.is_arranged = true;
            }
        }
    }

    /// Does for a program that awaits what a call does before it sleeps: it looks for a failed job and for a deadlock.
    fn watch_job_for_futures(&mut self) {
        if !self.state.futures.is_empty() && !self.runtime.drained.load(Ordering::Relaxed) {
            self.tick();
            self.offer_credit(Stall::Sleep(None));
            self.watch_for_deadlock(false);
        }
    }

    /// False if the program has come back.
    fn progress_until_idle(&mut self) -> crate::error::Result<bool> {
        let (with_callbacks, mut last_moved) =
            (self.runtime.thread_multiple.load(Ordering::SeqCst), Instant::now());
        while self.state.waiters.count == 0 {
            // A future that was polled during the last turn may have armed them.
            self.take_transports_back();
            if self.engine().progress(None)? | self.run_tasks(with_callbacks) {
                last_moved = Instant::now();
            } else if !self.engine().has_transfers() || last_moved.elapsed() > SPIN {
                return Ok(true);
            }
            // Only after a turn, since the program may keep making calls that make no progress.
            if self.state.is_contended() {
                break;
            }
        }
        Ok(false)
    }

    fn begin_watch(&mut self) {
        self.wake_slow_peers(true);
        let wait = if self.has_open_work() {
            self.engine().fabric.arm()
        } else {
            self.engine().fabric.arm_networks()
        };
        // A transport that cannot signal asks for short naps, which an idle rank can do without.
        let is_nap = wait.timeout().is_some_and(|timeout| !timeout.is_zero());
        let is_idle = !self.has_open_work() && !self.engine().expects_frames();
        let wait = if is_nap && is_idle { wait.postponed_to(EVENTUALLY) } else { wait };
        // A local peer that was inside a call has ignored the wake-up, so it is repeated, ever more slowly.
        let again = self.state.standstill.since.elapsed().clamp(SOON, TICK);
        let wait = if self.engine().has_transfers() { wait.or(Wait::at_most(again)) } else { wait };
        let wait = if self.state.futures.is_empty() { wait } else { wait.or(Wait::at_most(TICK)) };
        let traffic = self.engine().traffic();
        self.state.watchdog.begin_watch(wait, traffic);
        self.is_arranged = true;
    }
}

/// The thread holds its rank only while it is awake, so that a rank which is dropped ends it.
fn run(wake_ups: &WakeUps, runtime: &Weak<Runtime>) {
    let Some(rank) = runtime.upgrade() else { return };
    rank.state.become_guest();
    rank.lock().state.threads.note_progress_thread();
    drop(rank);
    let _last_act = WakeFutures(runtime);
    shorten_time_slice();
    loop {
        let by_peer = wake_ups.sleep();
        let Some(rank) = runtime.upgrade() else { return };
        let mut locked = rank.lock();
        if rank.is_over() {
            return;
        }
        locked.serve(by_peer);
    }
}

/// However the thread ends, no future is left waiting for it.
struct WakeFutures<'a>(&'a Weak<Runtime>);

impl Drop for WakeFutures<'_> {
    fn drop(&mut self) {
        self.0.upgrade().iter().for_each(|rank| rank.lock().wake_all_futures());
    }
}

/// Lets this thread preempt a program that computes on the same core, instead of waiting some
/// milliseconds for the end of its slice. Linux before 6.12 ignores it.
fn shorten_time_slice() {
    /// In nanoseconds. Shorter than any default, and long enough to copy several megabytes.
    const SLICE: u64 = 600_000;
    // SAFETY: all zeroes are a valid `sched_attr`, and the calls touch only it and this thread's scheduling.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = SLICE;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
