//! Joining a job, what a rank knows of it, and leaving it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use mpi_lite_bootstrap::{Bootstrap, Settings};
use mpi_lite_transport::shm::Heap;
use mpi_lite_transport::{self as transport, Fence, Hosts, Job, Peer, Router};
use rustix::event::{EventfdFlags, eventfd};

use super::lock::BiasedLock;
use super::profile::recorder_for;
use super::state::{Runtime, Standstill, State, TICK};
use super::sync::thread_id;
use super::threads::Threads;
use crate::deadlock::Detector;
use crate::engine::{self, Context, Engine, MOST_RANKS};
use crate::error::{Error, ErrorClass, Result};

impl Runtime {
    /// Joins the job that this process was started in, or makes a job of one rank.
    pub fn init() -> Result<Arc<Self>> {
        Self::init_showing(|_| {})
    }

    /// As [`init`](Self::init). `found` sees the launcher, through which it can abort if a later step fails.
    pub fn init_showing(found: impl FnOnce(&Arc<dyn Bootstrap>)) -> Result<Arc<Self>> {
        let settings = Settings::from_env()?;
        let find = || mpi_lite_bootstrap::join(&settings).inspect(found);
        let runtime = Self::start(find, settings.clone(), Router::open)?;
        let job_id = runtime.job.secret.number(b"mpi-lite crash");
        mpi_lite_stack::report_crashes(&runtime.bootstrap, job_id);
        Ok(runtime)
    }

    /// Joins the job behind `bootstrap`, over the transports that `open` gives, usually [`Router::open`].
    pub fn join(
        bootstrap: Arc<dyn Bootstrap>,
        settings: Settings,
        open: impl FnOnce(&Job, Arc<dyn Bootstrap>) -> transport::Result<Router>,
    ) -> Result<Arc<Self>> {
        Self::start(|| Ok(bootstrap), settings, open)
    }

    fn start(
        find: impl FnOnce() -> mpi_lite_bootstrap::Result<Arc<dyn Bootstrap>>,
        settings: Settings,
        open: impl FnOnce(&Job, Arc<dyn Bootstrap>) -> transport::Result<Router>,
    ) -> Result<Arc<Self>> {
        // First, since it is slow once libraries have started threads.
        let fence = Fence::register_within_process();
        let (threads, opened) = Threads::around(|| -> Result<_> {
            let bootstrap = find()?;
            let job = Job::join(&*bootstrap, settings)?;
            if job.size > MOST_RANKS {
                return Err(Error::new(
                    ErrorClass::Other,
                    format!("a job has at most {MOST_RANKS} ranks, not {}", job.size),
                ));
            }
            Ok((open(&job, Arc::clone(&bootstrap))?, job, bootstrap))
        });
        let (router, job, bootstrap) = opened?;
        let wake_up = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|error| {
            Error::new(ErrorClass::Other, format!("{} cannot make an eventfd: {error}", job.me))
        })?;
        let (locality, recorder) = (Arc::clone(router.locality()), recorder_for(&job)?);
        let fence = if recorder.is_some() { Fence::SYMMETRIC } else { fence };
        let state = State {
            engine: Engine::new(router, job.me, job.size, engine::credit_limit(job.size)),
            backoff: Default::default(),
            testing: Default::default(),
            tasks: Default::default(),
            futures: Default::default(),
            waiters: Default::default(),
            watchdog: Default::default(),
            detector: Detector::new(job.me, job.size),
            threads,
            next_tick: Instant::now() + TICK,
            standstill: Standstill {
                traffic: Default::default(),
                since: Instant::now(),
                next_wake_up: Instant::now(),
            },
        };
        let runtime = Arc::new_cyclic(|this| Self {
            state: BiasedLock::new(state, fence),
            this: this.clone(),
            wake_up: Arc::new(wake_up),
            bootstrap,
            job,
            locality,
            recorder,
            contexts_drawn: AtomicU64::new(0),
            names: Default::default(),
            first_thread: thread_id(),
            threaded: AtomicBool::new(false),
            thread_multiple: AtomicBool::new(false),
            drained: AtomicBool::new(false),
            over: AtomicBool::new(false),
        });
        // Leaving the lock starts the progress thread, if other hosts may call while the program computes.
        drop(runtime.lock());
        Ok(runtime)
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
        &self.locality.neighbours
    }

    /// Which host each rank is on.
    pub fn hosts(&self) -> &Hosts {
        &self.locality.hosts
    }

    /// Whether the whole job is on this host.
    #[inline(always)]
    pub(crate) fn is_on_one_host(&self) -> bool {
        self.neighbours().len() == self.job.size as usize
    }

    /// The memory that this host's ranks can share, if there are others.
    pub(crate) fn heap(&self) -> Option<Arc<Heap>> {
        self.lock().engine().fabric.heap().cloned()
    }

    /// Whether frames to this host's ranks go through shared memory.
    pub(crate) fn uses_shared_memory(&self) -> bool {
        self.lock().engine().fabric.shm().is_some()
    }

    /// The name of the transport to `peer`, once one has been chosen.
    pub fn transport_to(&self, peer: Peer) -> Option<&'static str> {
        Some(self.lock().state.engine.fabric.capabilities(peer)?.name)
    }

    /// The adapters or interfaces of this host that carry the traffic with `peer`.
    pub fn links_to(&self, peer: Peer) -> Vec<mpi_lite_transport::Link> {
        self.lock().state.engine.fabric.links(peer)
    }

    /// Says that other threads may make calls while one is blocked. It costs nothing, but from
    /// here on a rank counts as blocked only when all threads of its process are blocked or idle.
    pub fn allow_threads(&self) {
        self.threaded.store(true, Ordering::SeqCst);
    }

    /// [`allow_threads`](Self::allow_threads), unless the caller is the thread that joined the job.
    #[inline(always)]
    pub(crate) fn note_thread(&self) {
        if thread_id() != self.first_thread {
            self.allow_threads();
        }
    }

    /// Says that the program's reduction operations may run on any thread at any time, as under
    /// `MPI_THREAD_MULTIPLE`. Otherwise a non-blocking collective that has one advances only within calls.
    pub fn allow_callbacks(&self) {
        self.thread_multiple.store(true, Ordering::SeqCst);
    }

    /// A context that no rank has drawn or will draw, so a new communicator needs no agreement.
    pub fn fresh_context(&self) -> Context {
        let drawn = self.contexts_drawn.fetch_add(1, Ordering::Relaxed);
        let context =
            Context(Context::SELF.0 + 1 + drawn * u64::from(self.job.size) + u64::from(self.job.me.0));
        assert!(
            context < Context::END,
            "this rank has made {drawn} communicators, and has no context for another"
        );
        context
    }

    /// Leaves the job. Every rank calls it, once no transfer can move any further.
    pub(crate) fn leave(&self) -> Result<()> {
        self.lock().state.engine.fabric.flush();
        // No rank closes until all have stopped waiting, so a path that breaks always means a failure.
        // Meanwhile the progress thread sends what is left.
        self.bootstrap.barrier("waiting for every rank to finalize")?;
        let mut locked = self.lock();
        locked.close("a call was made after MPI_Finalize");
        let thread = locked.state.watchdog.take_thread();
        drop(locked);
        // A panic there has been printed already.
        let _ = thread.map(|thread| thread.join());
        Ok(self.bootstrap.finalize()?)
    }
}
