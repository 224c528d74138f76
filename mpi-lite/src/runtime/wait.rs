//! Waiting for the engine. One waiting thread polls, and the others sleep until it has news for them.

use std::mem;
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Notice;
use mpi_lite_transport::shm::Occasion;
use mpi_lite_transport::{Links, Pause, Peer, Transport};
use rustix::thread::{Pid, gettid};

use super::{LOST, Locked, Runtime, State};
use crate::engine::{Engine, Envelope, Outcome, RequestId, Stall};

/// How often a rank that is stuck looks at its peers and its launcher.
const TICK: Duration = Duration::from_millis(200);

/// What a thread waits in. It steers the polling, and a deadlock report shows it.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Such as `MPI_Waitall`.
    pub name: &'static str,
    /// A request without which the wait cannot end.
    pub request: Option<RequestId>,
    /// What a probe looks for.
    pub pattern: Option<Envelope>,
    /// Where the news is likely to come from.
    pub peer: Option<Peer>,
}

impl Call {
    /// A wait of which nothing more is known.
    #[inline]
    pub fn named(name: &'static str) -> Self {
        Self { name, request: None, pattern: None, peer: None }
    }
}

/// The threads that wait.
#[derive(Default)]
pub(super) struct Waiters {
    /// What the thread that polls waits in.
    polling: Option<Call>,
    /// That thread sleeps, and has not been nudged.
    asleep: bool,
    /// The others. Each has found its condition false since the last change that could affect it.
    parked: Vec<(Thread, Pid, Call)>,
    next_tick: Option<Instant>,
}

impl Waiters {
    /// What each blocked thread waits in.
    pub(super) fn calls(&self) -> impl Iterator<Item = Call> {
        self.polling.into_iter().chain(self.parked.iter().map(|&(.., call)| call))
    }

    pub(super) fn parked_threads(&self) -> Vec<Pid> {
        self.parked.iter().map(|&(_, id, _)| id).collect()
    }
}

impl State {
    /// Called when the engine may have changed, with other threads about.
    #[cold]
    pub(super) fn rouse_waiters(&mut self, nudge: &OwnedFd) {
        if mem::take(&mut self.waiters.asleep) {
            let _ = rustix::io::write(nudge, &1u64.to_ne_bytes());
        }
        self.unpark_waiters();
    }

    fn unpark_waiters(&mut self) {
        let Waiters { polling, parked, .. } = &mut self.waiters;
        let mut needs_poller = polling.is_none();
        let may_go_on = |(.., call): &mut (Thread, Pid, Call)| {
            mem::take(&mut needs_poller) || call.request.is_none_or(|id| self.engine.is_done(id))
        };
        parked.extract_if(.., may_go_on).for_each(|(thread, ..)| thread.unpark());
    }
}

impl Runtime {
    /// Waits for an operation, and takes its outcome. `name` is that of the waiting call.
    #[inline]
    pub fn wait(&self, name: &'static str, id: RequestId) -> Outcome {
        self.lock().finish(name, id)
    }

    /// Makes progress until `done` gives a value. It runs with the lock held, and its answer
    /// depends on the engine alone: while that is unchanged, it need not be asked again.
    pub fn wait_until<R>(&self, call: Call, mut done: impl FnMut(&mut Engine<Links>) -> Option<R>) -> R {
        let mut result = None;
        self.lock().wait_for(call, |engine| {
            result = done(engine);
            result.is_some()
        });
        result.expect("the wait has ended")
    }

    /// Makes some progress unless `done` gives a value at once. A loop of fruitless tests lets
    /// other processes run, and notices a failed job, as a wait does.
    pub fn test<R>(&self, mut done: impl FnMut(&mut Engine<Links>) -> Option<R>) -> Option<R> {
        let mut locked = self.lock();
        locked.transport.flush();
        if let Some(result) = done(&mut locked) {
            return Some(result);
        }
        let moved = locked.advance(None, None);
        let result = done(&mut locked);
        // Every time, since the program may test only once a second.
        if result.is_none() && locked.tick() && locked.state.waiters.polling.is_none() {
            locked.watch_for_deadlock(true);
        }
        if moved || result.is_some() {
            locked.state.backoff.reset();
        } else {
            match locked.state.backoff.pause(|| false) {
                Pause::Spin => return None,
                Pause::Yield => locked.give_way(),
                // A test may not sleep.
                Pause::Sleep => locked.state.unlocked(thread::yield_now),
            }
            locked.state.backoff.reset();
        }
        result
    }

    /// Makes one turn of progress, and says whether anything happened.
    pub(in crate::raw) fn advance(&self) -> bool {
        self.lock().advance(None, None)
    }
}

impl Locked<'_> {
    /// Waits until the operation is done. The lock is let go now and then.
    #[inline(always)]
    pub fn wait(&mut self, name: &'static str, id: RequestId) {
        if self.is_done(id) { self.transport.flush() } else { self.wait_for_request(name, id) }
    }

    /// Waits for an operation, and takes its outcome.
    #[inline(always)]
    pub(in crate::raw) fn finish(&mut self, name: &'static str, id: RequestId) -> Outcome {
        self.wait(name, id);
        self.take(id).expect("the request is done")
    }

    #[inline(never)]
    fn wait_for_request(&mut self, name: &'static str, id: RequestId) {
        let call = Call { name, request: Some(id), pattern: None, peer: self.peer(id) };
        self.wait_for(call, |engine| engine.is_done(id));
    }

    #[inline]
    fn wait_for(&mut self, call: Call, mut done: impl FnMut(&mut Engine<Links>) -> bool) {
        self.transport.flush();
        if self.state.waiters.polling.is_some() {
            self.share_news();
        }
        loop {
            if done(self) {
                return;
            }
            if self.state.waiters.polling.is_none() {
                break;
            }
            self.park(call);
        }
        self.state.waiters.polling = Some(call);
        // A rank whose every wait is short never sleeps, and may still be what a sender waits for.
        if self.has_starved_senders() {
            self.tick();
        }
        // The caller may have made progress for others, in an earlier wait under the same lock.
        let mut pause = self.note_progress();
        loop {
            // Anyone may have ended a sleep.
            let moved = self.advance(call.peer.filter(|_| pause != Pause::Sleep), call.request);
            if moved && pause == Pause::Sleep {
                self.transport.take_seat(Occasion::Woken);
            }
            if done(self) {
                break;
            }
            pause = if moved { self.note_progress() } else { self.note_nothing(call.peer) };
            match pause {
                Pause::Spin if self.state.has_lost_bias() => self.state.unlocked(|| ()),
                Pause::Spin => self.state.let_others_in(),
                Pause::Yield => self.give_way(),
                Pause::Sleep => self.sleep(call),
            }
        }
        self.state.waiters.polling = None;
    }

    /// One turn of progress, and of the tasks that it lets go on. Says whether anything happened.
    #[inline(always)]
    fn advance(&mut self, expected: Option<Peer>, awaited: Option<RequestId>) -> bool {
        match self.progress(expected, |engine| awaited.is_some_and(|id| engine.is_done(id))) {
            Ok(moved) => self.next_ready().map(|task| self.run_tasks(task)).is_some() || moved,
            Err(error) => self.abort(LOST, &error.to_string()),
        }
    }

    #[inline(always)]
    fn note_progress(&mut self) -> Pause {
        self.state.backoff.reset();
        if self.state.is_shared() {
            self.state.unpark_waiters();
        }
        Pause::Spin
    }

    #[inline(always)]
    fn note_nothing(&mut self, awaited: Option<Peer>) -> Pause {
        let State { backoff, engine, .. } = &mut *self.state;
        backoff.pause(|| awaited.is_some_and(|peer| engine.transport.is_running(peer)))
    }

    fn give_way(&mut self) {
        if let Some(shared) = self.state.backoff.fresh_sample() {
            self.transport.take_seat(if shared { Occasion::Sharing } else { Occasion::Alone });
        }
        self.transport.set_yielding(true);
        self.state.unlocked(thread::yield_now);
        self.transport.set_yielding(false);
        self.state.backoff.note_yield();
    }

    #[cold]
    fn sleep(&mut self, call: Call) {
        self.tick();
        // Another thread may be receiving that peer's messages, however slowly.
        self.offer_credit(Stall::Sleep(call.peer.filter(|_| !self.state.is_shared())));
        if self.watch_for_deadlock(false) {
            return;
        }
        let (sleep, nudge) = (self.transport.begin_sleep(), &self.runtime.nudge);
        self.state.waiters.asleep = true;
        self.state.unlocked(|| sleep.take(TICK, Some(nudge.as_fd())));
        if !mem::take(&mut self.state.waiters.asleep) {
            let _ = rustix::io::read(nudge, &mut [0; 8]);
        }
        self.transport.end_sleep();
    }

    #[cold]
    fn park(&mut self, call: Call) {
        let me = thread::current();
        self.state.waiters.parked.push((me.clone(), gettid(), call));
        // With a limit, so that a poller which has unwound does not strand the others.
        self.state.unlocked(|| thread::park_timeout(TICK));
        self.state.waiters.parked.retain(|(thread, ..)| thread.id() != me.id());
        if self.runtime.is_over() {
            self.abort(LOST, "the job has ended");
        }
    }

    /// Looks, if it is time to, for failures that no frame announces. Says whether it was time.
    fn tick(&mut self) -> bool {
        let now = Instant::now();
        if now < *self.state.waiters.next_tick.get_or_insert(now + TICK) {
            return false;
        }
        self.state.waiters.next_tick = Some(now + TICK);
        self.transport.check_peers();
        self.offer_credit(Stall::Tick);
        let traffic = self.traffic();
        self.state.detector.tick(traffic);
        match self.runtime.bootstrap.notice() {
            Some(Notice::Describe) => self.runtime.bootstrap.describe(&self.describe()),
            Some(Notice::Ended) => {
                self.abort(LOST, "lost its job: the launcher has gone, or another rank has failed")
            }
            None => {}
        }
        true
    }
}
