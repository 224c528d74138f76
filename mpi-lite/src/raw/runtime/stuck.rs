//! What a waiting rank tells the deadlock detector and its launcher.

use std::mem;
use std::sync::atomic::Ordering;

use mpi_lite_transport::Peer;

use super::task::Task;
use super::threads::{self, Helpers};
use super::{Call, Locked, Runtime};
use crate::deadlock::{self, Subject};
use crate::engine::{Context, Pending, Stage, Traffic};

impl Runtime {
    /// Sets or, with `None`, forgets what reports call the communicator with `context`.
    pub(in crate::raw) fn name_context(&self, context: Context, name: Option<&str>) {
        let mut names = self.names.lock();
        match name {
            Some(name) => names.insert(context, name.to_owned()),
            None => names.remove(&context),
        };
    }
}

impl Locked<'_> {
    /// Takes this rank's steps towards a proof of deadlock, and on rank 0 ends the job after one.
    /// The caller is the thread that polls, and has just found its condition false.
    pub(super) fn watch_for_deadlock(&mut self) {
        let mut detector = mem::take(&mut self.state.detector);
        let states = detector.advance(self);
        self.state.detector = detector;
        if let Some(states) = states {
            self.abort(deadlock::STATUS, &deadlock::report(&states));
        }
    }

    /// Whether a thread of the program may yet make a call.
    fn has_free_thread(&self) -> bool {
        // In this order, so that a helper which ends meanwhile counts as the program's.
        let all = threads::count();
        // The two sets overlap, and too few is the safe side.
        let helpers = self.runtime.helpers.get().map_or(0, Helpers::running);
        all != Some(helpers.max(self.runtime.job.services.running()) + self.state.waiters.calls().count())
    }
}

impl Subject for Locked<'_> {
    fn traffic(&self) -> Traffic {
        self.state.engine.traffic()
    }

    fn is_blocked(&self) -> bool {
        // Any thread may complete a generalized request, whatever level the program asked for.
        let is_generalized = |request: Pending| {
            request.stage == Stage::External
                && request.id.is_some_and(|id| !self.state.tasks.contains_key(&id))
        };
        let threads_matter =
            || self.runtime.threaded.load(Ordering::SeqCst) || self.pending().any(is_generalized);
        self.is_quiet() && !(threads_matter() && self.has_free_thread())
    }

    fn signal(&mut self, to: Peer, bytes: Vec<u8>) {
        self.state.engine.signal(to, bytes);
    }

    fn next_signal(&mut self) -> Option<(Peer, Vec<u8>)> {
        self.state.engine.next_signal()
    }

    fn state(&self) -> Vec<u8> {
        // A task is shown by the transfer at which it stands.
        let transfer = |id| self.state.tasks.get(&id).and_then(Task::awaited).unwrap_or(id);
        let calls =
            self.state.waiters.calls().map(|call| Call { request: call.request.map(transfer), ..call });
        let (calls, names): (Vec<_>, _) = (calls.collect(), self.runtime.names.lock());
        deadlock::describe(&calls, self.pending(), |context| names.get(&context).cloned())
    }
}
