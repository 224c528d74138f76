//! Waiting and testing: poll, spin, yield, and at last sleep.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::sync::Parker;
use mpi_lite_bootstrap::{LOST_PEER_STATUS, Notice};
use mpi_lite_transport::shm::Occasion;
use mpi_lite_transport::{Idle, Pause, Peer, Router, Wait};

use super::locked::Locked;
use super::state::{Runtime, State, TICK};
use super::threads::is_runnable;
use super::waiters::Sleeper;
use crate::deadlock::Call;
use crate::engine::{Engine, Outcome, RequestId, Stall};

/// A test makes at most this many turns of progress.
const TURNS_PER_TEST: usize = 64;
/// While another thread polls, one that has waited long only naps: at first for the shorter time, and then ever longer.
const NAPS: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(2)];

/// A sleeping thread is pinned to its CPU for the first part of a wait, which lasts this long. Later, a slow wake-up
/// matters little, and another task may have taken that CPU.
const PINNED_SLEEP: Duration = Duration::from_millis(100);

/// While it waits for a local peer that computes, a rank puts off its sleep at most so many times, by a millisecond each.
/// A wake-up can take over 100 µs, and a collective would pay that at each level of its tree.
const MOST_DELAYS: u32 = 30;

/// What a wait or a test is for. If it does not hold yet, it registers the waker with whatever could change that.
pub(crate) trait Condition<R>: FnMut(&mut Engine<Router>, Option<&Waker>) -> Option<R> {}

impl<R, F: FnMut(&mut Engine<Router>, Option<&Waker>) -> Option<R>> Condition<R> for F {}

/// What a thread keeps once its wait has come to sleeping.
struct LongWait {
    sleeper: Arc<Sleeper>,
    waker: Waker,
    parker: Parker,
    since: Instant,
    /// Set while other threads are seen to poll: how long to leave it to them.
    nap: Option<Duration>,
}

impl Runtime {
    /// Waits for an operation, and takes its outcome. `name` is that of the waiting call.
    #[inline]
    pub fn wait(&self, name: &'static str, id: RequestId) -> Outcome {
        let _span = self.span(name);
        self.lock().finish(name, id)
    }

    /// Makes progress until `condition` gives a value. It runs with the lock held.
    pub(crate) fn wait_until<R>(&self, call: Call, condition: impl Condition<R>) -> R {
        let _span = self.span(call.name);
        self.lock().wait_for(call, condition)
    }

    /// Makes some progress unless `condition` gives a value at once. A loop of fruitless tests lets
    /// other processes run, and notices a failed job, as a wait does.
    pub(crate) fn test<R>(&self, mut condition: impl Condition<R>) -> Option<R> {
        let _span = self.span("MPI_Test");
        let mut locked = self.lock();
        locked.engine().fabric.flush();
        let mut result = condition(locked.engine(), None);
        for _ in 0..TURNS_PER_TEST {
            if result.is_some() || !locked.advance(None) {
                break;
            }
            locked.state.testing = Idle::default();
            result = condition(locked.engine(), None);
        }
        result.or_else(|| {
            locked.after_fruitless_test();
            None
        })
    }

    /// One turn of progress for a program that may be polling memory. It is not idle, so the deadlock proof
    /// hears nothing of it, and it gives its core away only as often as a wait would between its spins.
    #[inline(never)]
    pub(crate) fn poll_once(&self) {
        let mut locked = self.lock();
        let moved = locked.advance(None);
        let State { backoff, testing, .. } = &mut *locked.state;
        match (!moved).then(|| backoff.pause(testing, || false)) {
            Some(Pause::Spin) => return,
            Some(Pause::Yield) => locked.give_way(),
            Some(Pause::Sleep) | None => {}
        }
        locked.state.testing = Idle::default();
        locked.tick();
    }

    /// Makes progress for as long as anything happens, within a bound.
    pub(crate) fn catch_up(&self) {
        let mut locked = self.lock();
        (0..TURNS_PER_TEST).all(|_| locked.advance(None));
    }
}

impl Locked<'_> {
    /// Waits until the operation is done. The lock is let go now and then.
    #[inline(always)]
    pub fn wait(&mut self, name: &'static str, id: RequestId) {
        if self.is_done(id) { self.engine().fabric.flush() } else { self.wait_for_request(name, id) }
    }

    /// Waits for an operation, and takes its outcome.
    #[inline(always)]
    pub(crate) fn finish(&mut self, name: &'static str, id: RequestId) -> Outcome {
        self.wait(name, id);
        self.take(id).expect("the request is done")
    }

    #[inline(never)]
    fn wait_for_request(&mut self, name: &'static str, id: RequestId) {
        let _span = self.runtime.span(name);
        let call = Call { name, request: Some(id), pattern: None, peer: self.engine().requests()[id].peer };
        self.wait_for(call, |engine, waker| engine.requests().poll(id, waker).then_some(()));
    }

    /// Makes progress until `condition` gives a value. Between turns it spins, then yields, and at last sleeps.
    #[inline]
    pub(crate) fn wait_for<R>(&mut self, call: Call, mut condition: impl Condition<R>) -> R {
        self.engine().fabric.flush();
        if let Some(result) = condition(self.engine(), None) {
            return result;
        }
        self.state.waiters.count += 1;
        // Ticks give senders more credit, and a rank whose waits are all short would otherwise have none.
        if self.engine().has_senders_out_of_credit() {
            self.tick();
        }
        let (mut idle, mut pause, mut delays) = (Idle::default(), Pause::Spin, 0);
        let mut long: Option<LongWait> = None;
        let result = loop {
            // Any peer may have ended a sleep, so the turn after one gets no hint.
            let has_slept = pause == Pause::Sleep;
            let moved = self.advance(call.peer.filter(|_| !has_slept));
            if moved && has_slept {
                self.update_placement(Occasion::Woken);
            }
            if let Some(long) = &long {
                long.sleeper.is_woken.store(false, Relaxed);
            }
            if let Some(result) = condition(self.engine(), long.as_ref().map(|long| &long.waker)) {
                break result;
            }
            let others_poll = long.as_ref().is_some_and(|long| long.nap.is_some());
            pause = if others_poll && !self.is_moving(call) {
                Pause::Sleep
            } else {
                self.pause_after_turn(moved, call.peer, &mut idle)
            };
            match (pause, &mut long) {
                (Pause::Spin, _) if self.state.is_contended() => self.state.let_others_in(),
                (Pause::Spin, _) => {}
                (Pause::Yield, _) => self.give_way(),
                (Pause::Sleep, Some(long)) => self.sleep(long),
                (Pause::Sleep, None) if delays < MOST_DELAYS && self.may_stay_awake_for(call.peer) => {
                    (idle, pause, delays) = (Idle::default(), Pause::Spin, delays + 1);
                }
                // One more turn comes first, in which the condition registers the waker.
                (Pause::Sleep, None) => long = Some(self.begin_long_wait(call)),
            }
        };
        self.state.waiters.count -= 1;
        if let Some(long) = long {
            self.state.waiters.remove(&long.sleeper);
        }
        result
    }

    /// What a thread that waits for `peer` does before its next turn of progress.
    #[inline(always)]
    fn pause_after_turn(&mut self, moved: bool, peer: Option<Peer>, idle: &mut Idle) -> Pause {
        if moved {
            *idle = Idle::default();
            self.state.watchdog.stop_if_due();
            return Pause::Spin;
        }
        let State { backoff, engine, .. } = &mut *self.state;
        let is_running = |peer| engine.fabric.shm_to(peer).is_some_and(|shm| shm.is_running(peer));
        idle.limit_spin();
        backoff.pause(idle, || peer.is_some_and(is_running))
    }

    /// One turn of progress, and of the tasks that it lets go on. Says whether anything happened.
    #[inline(always)]
    pub(super) fn advance(&mut self, hint: Option<Peer>) -> bool {
        self.take_transports_back();
        self.state.waiters.turns += 1;
        match self.engine().progress(hint) {
            Ok(moved) => self.run_tasks(true) || moved,
            Err(error) => self.abort(LOST_PEER_STATUS, &error.to_string()),
        }
    }

    /// Whether `peer` is runnable on this host, computing or polling, and no one gains if this rank sleeps.
    #[cold]
    fn may_stay_awake_for(&mut self, peer: Option<Peer>) -> bool {
        // Senders that are out of credit get more when this rank goes to sleep.
        let is_harmless = self.state.backoff.has_core_to_itself()
            && !self.state.has_several_users()
            && !self.engine().has_senders_out_of_credit();
        let process =
            peer.filter(|_| is_harmless).and_then(|peer| self.engine().fabric.placement()?.process(peer));
        process.is_some_and(is_runnable)
    }

    /// Whether the awaited message is in the middle of its transfer.
    fn is_moving(&mut self, call: Call) -> bool {
        call.request.is_some_and(|id| self.engine().requests()[id].is_moving())
    }

    fn after_fruitless_test(&mut self) {
        // Every time, since the program may test only once a second.
        let now = Instant::now();
        if now >= self.state.next_tick && self.tick() {
            // A program that works between its tests may never yield, which is when others learn this.
            self.update_placement(Occasion::Sharing);
            if self.state.waiters.count == 0 {
                self.watch_for_deadlock(true);
            }
        }
        self.wake_slow_peers(false);
        let State { backoff, testing, .. } = &mut *self.state;
        if backoff.yields_after_test(testing, now) {
            self.give_way();
        }
    }

    fn update_placement(&mut self, occasion: Occasion) {
        let State { backoff, engine, .. } = &mut *self.state;
        if let Some(placement) = engine.fabric.placement() {
            placement.update(occasion);
            backoff.note_rival(occasion != Occasion::Alone && placement.has_rival());
        }
    }

    fn set_yielding(&mut self, yielding: bool) {
        self.engine().fabric.shm().into_iter().for_each(|shm| shm.set_yielding(yielding));
    }

    fn give_way(&mut self) {
        if let Some(shared) = self.state.backoff.fresh_sample() {
            self.update_placement(if shared { Occasion::Sharing } else { Occasion::Alone });
        }
        self.wake_slow_peers(false);
        self.state.watchdog.stop_if_due();
        self.set_yielding(true);
        self.state.unlocked(false, thread::yield_now);
        self.set_yielding(false);
        self.state.backoff.note_yield();
    }

    #[cold]
    fn begin_long_wait(&mut self, call: Call) -> LongWait {
        let parker = Parker::new();
        let sleeper = self.state.waiters.add(call, parker.unparker().clone(), &self.runtime.wake_up);
        LongWait {
            waker: Waker::from(Arc::clone(&sleeper)),
            sleeper,
            parker,
            since: Instant::now(),
            nap: None,
        }
    }

    #[cold]
    fn sleep(&mut self, long: &mut LongWait) {
        let polling = |state: &State| (state.waiters.turns, state.engine.traffic().consumed);
        let (before, me) = (polling(&self.state), &long.sleeper);
        if !self.state.waiters.is_newest(me) {
            self.tell_watcher();
            // Once woken, it has its result or is the newest.
            return self.state.unlocked(false, || me.sleep(|| long.parker.park()));
        }
        if let Some((older, _)) = &self.state.waiters.watcher {
            older.wake_by_ref();
            return self.state.unlocked(false, || long.parker.park_timeout(NAPS[0]));
        }
        self.tick();
        // Another thread may be receiving that peer's messages, however slowly.
        self.offer_credit(Stall::Sleep(me.call.peer.filter(|_| !self.state.has_several_users())));
        if self.watch_for_deadlock(false) {
            return;
        }
        self.wake_slow_peers(true);
        match long.nap {
            // As a guest, so that the thread which polls keeps the fast path.
            Some(nap) => self.state.unlocked(true, || me.sleep(|| long.parker.park_timeout(nap))),
            None => self.watch_transports(me, long.since.elapsed() < PINNED_SLEEP),
        }
        let longer = long.nap.map_or(NAPS[0], |nap| NAPS[1].min(2 * nap));
        long.nap = (polling(&self.state) != before).then_some(longer);
    }

    fn watch_transports(&mut self, me: &Arc<Sleeper>, may_pin: bool) {
        let pinned = self.engine().fabric.placement().and_then(|placement| placement.begin_sleep(may_pin));
        self.state.watchdog.stop_if_due();
        let wake_up = &self.runtime.wake_up;
        let wait = self.engine().fabric.arm().or(Wait::until_readable(wake_up)).or(Wait::at_most(TICK));
        self.state.waiters.watcher = Some((Arc::clone(me), self.state.waiters.turns));
        me.is_watching.store(true, Relaxed);
        self.state.unlocked(true, || me.sleep(|| wait.sleep()));
        drop(pinned);
        if !me.is_watching.swap(false, Relaxed) {
            let _ = rustix::io::read(wake_up, &mut [0; 8]);
        }
        self.state.waiters.watcher = None;
        self.engine().fabric.disarm();
    }

    /// Looks, if it is time to, for failures that no frame announces. Says whether it was time.
    pub(super) fn tick(&mut self) -> bool {
        let now = Instant::now();
        if now < self.state.next_tick {
            return false;
        }
        self.state.next_tick = now + TICK;
        self.engine().fabric.shm().into_iter().for_each(|shm| shm.check_peers());
        self.offer_credit(Stall::Tick);
        let traffic = self.engine().traffic();
        self.state.detector.tick(traffic);
        // A bootstrap may be the program's, and its panic must not unwind past a posted receive.
        let notice = panic::catch_unwind(AssertUnwindSafe(|| {
            let notice = self.runtime.bootstrap.notice();
            if matches!(notice, Some(Notice::Describe)) {
                self.runtime.bootstrap.describe(&self.describe());
            }
            notice
        }));
        match notice {
            Ok(Some(Notice::Ended)) => self
                .abort(LOST_PEER_STATUS, "lost its job: the launcher has gone, or another rank has failed"),
            Ok(_) => {}
            Err(_) => self.abort(LOST_PEER_STATUS, "lost its job: its bootstrap has panicked"),
        }
        true
    }
}
