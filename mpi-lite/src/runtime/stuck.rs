//! What a waiting rank tells the deadlock detector and its launcher.

use std::mem;
use std::sync::atomic::Ordering;
use std::time::Instant;

use mpi_lite_bootstrap::{attribute, say};
use mpi_lite_transport::Peer;
use rustix::thread::gettid;

use super::locked::Locked;
use super::memory;
use super::state::{Runtime, State, TICK};
use crate::deadlock::{self, Call, Standing, Subject, Verdict};
use crate::engine::{Context, Stage, Stall, Traffic};

/// A report has the stacks of this many of a rank's threads.
const MOST_STACKS: usize = 4;

impl Runtime {
    /// Sets or, with `None`, forgets what reports call the communicator with `context`.
    pub(crate) fn name_context(&self, context: Context, name: Option<&str>) {
        let mut names = self.names.lock();
        match name {
            Some(name) => names.insert(context, name.to_owned()),
            None => names.remove(&context),
        };
    }

    /// Whether a transfer has started and is not complete.
    pub(crate) fn has_open_transfers(&self) -> bool {
        self.lock()
            .engine()
            .pending()
            .any(|pending| !matches!(pending.stage, Stage::Unexpected | Stage::Probed))
    }

    /// Waits until no transfer in the job can move any further. Every rank calls it, in `MPI_Finalize`.
    pub(crate) fn drain(&self, call: Call) {
        self.lock().state.detector.drain();
        self.wait_until(call, |engine, _| {
            (self.drained.load(Ordering::Relaxed) && engine.is_quiet()).then_some(())
        });
    }
}

impl Locked<'_> {
    /// Takes this rank's steps towards a proof of deadlock, and on rank 0 ends the job after one.
    /// The caller has just found its condition false. Says whether the job has been found drained.
    pub(super) fn watch_for_deadlock(&mut self, is_polling: bool) -> bool {
        let mut detector = mem::take(&mut self.state.detector);
        let verdict = detector.advance(&mut Waiting { locked: self, is_polling });
        self.state.detector = detector;
        match &verdict {
            Some(Verdict::Deadlock(states)) => self.report_deadlock(states),
            Some(Verdict::Stop) if mpi_lite_stack::is_traced() => {
                self.state.unlocked(false, mpi_lite_stack::stop_in_debugger);
                self.abort(
                    deadlock::STATUS,
                    "deadlock: went on from its debugger. Rank 0 has printed the report",
                )
            }
            Some(Verdict::Suspicion(states)) => say(&deadlock::suspicion(states)),
            Some(Verdict::Drained) => self.runtime.drained.store(true, Ordering::Relaxed),
            Some(Verdict::Stop) | None => {}
        }
        verdict == Some(Verdict::Drained)
    }

    /// Ends the job with the report, unless some rank has a debugger. That rank then stops, and ends the job later.
    fn report_deadlock(&mut self, states: &[Option<Vec<u8>>]) {
        let report = deadlock::report(states);
        let Some(ranks) = deadlock::traced_ranks(states) else { self.abort(deadlock::STATUS, &report) };
        let note = format!("Stopping {ranks} in the debugger. The job ends when you continue or quit.");
        say(&attribute(0, &self.runtime.job.host, &format!("{}\n\n{note}", report.trim_end())));
        self.state.detector.stop();
        self.watch_for_deadlock(false);
    }

    /// Gives more credit to senders that have run out, if that is due.
    pub(super) fn offer_credit(&mut self, stall: Stall) {
        let ranks = self.runtime.neighbours().len();
        self.engine().extend_credit(stall, |held| memory::share(held, ranks));
    }

    /// Whether a thread of the program may yet make a call.
    fn has_free_thread(&mut self) -> bool {
        // Any thread may complete a generalized request, whatever the program has said about threads.
        let has_generalized =
            || self.state.engine.pending().any(|request| request.stage == Stage::Generalized);
        if !self.runtime.threaded.load(Ordering::SeqCst) && !has_generalized() {
            return false;
        }
        let asleep = Vec::from_iter(self.state.waiters.sleepers.iter().map(|sleeper| sleeper.id));
        // A thread that waits for the lock looks idle, so that question comes last.
        !self.state.threads.others_are_idle(&asleep) || self.state.is_contended()
    }

    /// Whether the library itself, or a thread that it has woken, has more to do.
    fn is_busy(&self) -> bool {
        let State { engine, tasks, futures, waiters, .. } = &*self.state;
        !engine.is_at_rest()
            || futures.has_ready()
            || !tasks.are_blocked()
            || waiters.sleepers.iter().any(|sleeper| sleeper.is_woken.load(Ordering::Relaxed))
    }

    /// What a report says about this rank.
    pub(super) fn describe(&self) -> Vec<u8> {
        let State { engine, tasks, futures, waiters, .. } = &*self.state;
        // A task is shown by the transfer at which it stands.
        let shown =
            |call: Call| Call { request: call.request.map(|id| tasks.awaited(id).unwrap_or(id)), ..call };
        let mut calls = Vec::from_iter(waiters.sleepers.iter().map(|sleeper| shown(sleeper.call)));
        calls.extend((!futures.is_empty()).then(|| Call::named("await")));
        let mut state = deadlock::describe(
            &calls,
            engine.held_locks().chain(engine.pending()),
            engine.out_of_memory(),
            |context| self.runtime.names.lock().get(&context).cloned(),
        );
        self.stacks().iter().for_each(|(call, frames)| deadlock::add_stack(&mut state, call, frames));
        if mpi_lite_stack::is_traced() {
            deadlock::add_tracer(&mut state);
        }
        state
    }

    /// The calls and stacks of this thread and of those that sleep. Each takes its own.
    fn stacks(&self) -> Vec<(&'static str, String)> {
        let (own, others): (Vec<_>, _) = self.state.waiters.sleepers.iter().partition(|it| it.id == gettid());
        let asked =
            Vec::from_iter(others.iter().take(MOST_STACKS - 1).map(|it| (it.call.name, it.ask_for_stack())));
        let mut stacks =
            vec![(own.last().map_or("a test or a probe", |it| it.call.name), mpi_lite_stack::take())];
        // A thread that was awake already waits for the lock, and cannot answer.
        let deadline = Instant::now() + TICK;
        for (call, answer) in asked {
            let frames = answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            stacks.extend(frames.map(|frames| (call, frames)));
        }
        stacks
    }
}

/// The rank, as seen from a thread that waits or polls.
struct Waiting<'l, 'a> {
    locked: &'l mut Locked<'a>,
    is_polling: bool,
}

impl Subject for Waiting<'_, '_> {
    fn traffic(&self) -> Traffic {
        self.locked.state.engine.traffic()
    }

    fn standing(&mut self) -> Standing {
        if self.locked.is_busy() {
            Standing::Busy
        } else if self.is_polling || self.locked.has_free_thread() {
            Standing::Unsure
        } else {
            Standing::Blocked
        }
    }

    fn signal(&mut self, to: Peer, bytes: Vec<u8>) {
        self.locked.engine().signal(to, &bytes);
    }

    fn next_signal(&mut self) -> Option<(Peer, Vec<u8>)> {
        self.locked.engine().next_signal()
    }

    fn state(&self) -> Vec<u8> {
        self.locked.describe()
    }
}
