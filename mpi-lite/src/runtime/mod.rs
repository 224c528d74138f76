//! One rank of a running job: its engine, shared among its threads, from start-up to the end.

mod lock;
mod memory;
mod stuck;
mod task;
mod threads;
mod wait;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use lock::{BiasedLock, Guard};
use mpi_lite_bootstrap::{Bootstrap, Settings};
use mpi_lite_transport::{Backoff, Job, Links, Peer, Transport};
use rustix::event::{EventfdFlags, eventfd};
pub use task::Waiter;
use threads::Threads;
pub use wait::Call;

use crate::deadlock::Detector;
use crate::engine::{self, Context, Engine};
use crate::{Error, ErrorClass, Result};

/// The exit status when the job ends because a peer or the launcher was lost.
const LOST: i32 = 70;

const PANICKED: &str = "an earlier call panicked";

/// What the lock guards.
struct State {
    engine: Engine<Links>,
    backoff: Backoff,
    tasks: task::Tasks,
    waiters: wait::Waiters,
    detector: Detector,
    threads: Threads,
}

/// One rank of a job. Any thread may use it.
pub struct Runtime {
    state: BiasedLock<State>,
    /// Ends the sleep of the thread that polls.
    nudge: OwnedFd,
    bootstrap: Arc<dyn Bootstrap>,
    job: Job,
    neighbours: Vec<Peer>,
    contexts_drawn: AtomicU64,
    /// What the program has called its communicators.
    names: parking_lot::Mutex<BTreeMap<Context, String>>,
    /// The detector has found that no transfer can move any further.
    drained: AtomicBool,
    threaded: AtomicBool,
    over: AtomicBool,
}

impl Runtime {
    /// Joins the job that this process was started in, or makes a job of one rank.
    pub fn init() -> Result<Arc<Self>> {
        Self::init_showing(|_| {})
    }

    /// As [`init`](Self::init). `found` sees the launcher, through which it can abort if a later step fails.
    pub fn init_showing(found: impl FnOnce(&Arc<dyn Bootstrap>)) -> Result<Arc<Self>> {
        let settings = Settings::from_env()?;
        let (threads, runtime) = Threads::around(|| {
            let bootstrap = mpi_lite_bootstrap::join(&settings)?;
            found(&bootstrap);
            Self::open(bootstrap, settings, Links::open)
        });
        runtime.inspect(|runtime| runtime.lock().state.threads = threads)
    }

    /// Joins the job behind `bootstrap`, over the transports that `open` gives, usually [`Links::open`].
    pub fn join(
        bootstrap: Arc<dyn Bootstrap>,
        settings: Settings,
        open: impl FnOnce(&Job, Arc<dyn Bootstrap>) -> mpi_lite_transport::Result<Links>,
    ) -> Result<Arc<Self>> {
        let (threads, runtime) = Threads::around(|| Self::open(bootstrap, settings, open));
        runtime.inspect(|runtime| runtime.lock().state.threads = threads)
    }

    fn open(
        bootstrap: Arc<dyn Bootstrap>,
        settings: Settings,
        open: impl FnOnce(&Job, Arc<dyn Bootstrap>) -> mpi_lite_transport::Result<Links>,
    ) -> Result<Arc<Self>> {
        let job = Job::join(&*bootstrap, settings)?;
        let links = open(&job, Arc::clone(&bootstrap))?;
        let nudge = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|error| {
            Error::new(ErrorClass::Other, format!("{} cannot make an eventfd: {error}", job.me))
        })?;
        let neighbours = links.neighbours().to_vec();
        let state = State {
            engine: Engine::new(links, job.size, engine::allowance(job.size)),
            backoff: Backoff::default(),
            tasks: task::Tasks::default(),
            waiters: wait::Waiters::default(),
            detector: Detector::new(job.me, job.size),
            threads: Threads::default(),
        };
        Ok(Arc::new(Self {
            state: BiasedLock::new(state, job.fence),
            nudge,
            bootstrap,
            job,
            neighbours,
            contexts_drawn: AtomicU64::new(0),
            names: Default::default(),
            drained: AtomicBool::new(false),
            threaded: AtomicBool::new(false),
            over: AtomicBool::new(false),
        }))
    }

    /// This rank, the job's size, the host's name and the settings.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Which of the job's programs this rank runs, from 0.
    pub fn app_number(&self) -> u32 {
        self.bootstrap.app_number()
    }

    /// The ranks that can share memory with this one, itself included, in order.
    pub fn neighbours(&self) -> &[Peer] {
        &self.neighbours
    }

    /// Says that other threads may make calls while one is blocked. It costs nothing, but from
    /// here on a rank counts as blocked only when all threads of its process are blocked or idle.
    pub fn allow_threads(&self) {
        self.threaded.store(true, Ordering::SeqCst);
    }

    /// A context that no rank has drawn or will draw, so a new communicator needs no agreement.
    pub fn fresh_context(&self) -> Context {
        let drawn = self.contexts_drawn.fetch_add(1, Ordering::Relaxed);
        Context(Context::SELF.0 + 1 + drawn * u64::from(self.job.size) + u64::from(self.job.me.0))
    }

    /// The engine, for this thread alone. Hold it briefly, and call nothing else of the runtime meanwhile.
    #[inline(always)]
    pub fn lock(&self) -> Locked<'_> {
        Locked { state: self.state.lock(), runtime: self, was_panicking: thread::panicking() }
    }

    /// Runs `work` on the engine if no other thread uses it. The number is how many polls a
    /// blocking receive may spend before it makes a request.
    #[inline(always)]
    pub(super) fn express<R>(&self, work: impl FnOnce(&mut Engine<Links>, u32) -> Option<R>) -> Option<R> {
        /// A panic unwinds into callers that free the buffers of their posted receives.
        struct CloseOnUnwind<'a>(&'a Runtime);
        impl Drop for CloseOnUnwind<'_> {
            #[cold]
            fn drop(&mut self) {
                self.0.lock().close(PANICKED);
            }
        }
        let guard = CloseOnUnwind(self);
        let result = self.state.if_owner(
            #[inline(always)]
            |state| work(&mut state.engine, state.backoff.quick_spins_allowed()),
        );
        std::mem::forget(guard);
        result
    }

    /// Leaves the job. Every rank calls it, after a barrier that all of its messages have preceded.
    pub(super) fn leave(&self) -> Result<()> {
        self.lock().transport.flush();
        // No rank closes until all have stopped polling, so a closed path always means a failure.
        self.bootstrap.barrier("waiting for every rank to finalize")?;
        self.lock().close("a call was made after MPI_Finalize");
        self.free_tables();
        Ok(self.bootstrap.finalize()?)
    }

    /// A C program's runtime is never dropped, and valgrind takes any live hash table for a possible leak.
    fn free_tables(&self) {
        let mut locked = self.lock();
        locked.state.tasks.shrink_to_fit();
    }

    /// Whether the rank has finalized or aborted. No operation completes, or touches memory, after that.
    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }

    /// Ends the whole job. The caller does not hold the lock.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        /// A rank that is a thread unwinds and frees its buffers, so transfers must stop first.
        struct CloseOnUnwind<'a>(&'a Runtime, &'a str);
        impl Drop for CloseOnUnwind<'_> {
            fn drop(&mut self) {
                self.0.lock().close(self.1);
            }
        }
        let _close = CloseOnUnwind(self, message);
        self.bootstrap.abort(status, message)
    }
}

/// The locked engine.
pub struct Locked<'a> {
    state: Guard<'a, State>,
    runtime: &'a Runtime,
    was_panicking: bool,
}

impl Locked<'_> {
    #[cold]
    fn close(&mut self, reason: &str) {
        self.transport.close(mpi_lite_transport::Error(reason.to_owned()));
        self.runtime.over.store(true, Ordering::Release);
    }

    /// Tells other waiting threads, if there can be any, that the engine may have changed.
    #[inline(always)]
    fn share_news(&mut self) {
        if self.state.is_shared() {
            self.state.rouse_waiters(&self.runtime.nudge);
        }
    }

    /// [`Runtime::abort`], for a caller that holds the lock.
    #[cold]
    fn abort(&mut self, status: i32, message: &str) -> ! {
        self.share_news();
        self.state.unlocked(|| self.runtime.abort(status, message))
    }
}

impl Deref for Locked<'_> {
    type Target = Engine<Links>;

    #[inline(always)]
    fn deref(&self) -> &Engine<Links> {
        &self.state.engine
    }
}

impl DerefMut for Locked<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine<Links> {
        &mut self.state.engine
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // A panic in plugged-in code unwinds out of a call whose buffers are still lent.
        if thread::panicking() && !self.was_panicking && !self.runtime.is_over() {
            self.close(PANICKED);
        }
        self.share_news();
    }
}
