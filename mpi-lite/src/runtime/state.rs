//! One rank of a running job: its engine, shared among its threads.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Bootstrap;
use mpi_lite_profile::Recorder;
use mpi_lite_transport::{Backoff, Idle, Job, Locality, Router};

use super::future_table::Futures;
use super::lock::BiasedLock;
use super::task_table::Tasks;
use super::threads::Threads;
use super::waiters::Waiters;
use super::watchdog::Watchdog;
use crate::deadlock::Detector;
use crate::engine::{Context, Engine, Traffic};

/// How often a rank that is stuck looks at its peers and its launcher.
pub(super) const TICK: Duration = Duration::from_millis(200);

/// What the lock guards.
pub(super) struct State {
    pub engine: Engine<Router>,
    pub backoff: Backoff,
    /// How long a loop of tests has been fruitless.
    pub testing: Idle,
    pub tasks: Tasks,
    pub futures: Futures,
    pub waiters: Waiters,
    pub watchdog: Watchdog,
    pub detector: Detector,
    pub threads: Threads,
    pub next_tick: Instant,
    pub standstill: Standstill,
}

/// One rank of a job. Any thread may use it.
pub struct Runtime {
    pub(super) state: BiasedLock<State>,
    pub(super) this: Weak<Self>,
    /// Ends the sleep of the thread that watches the transports.
    pub(super) wake_up: Arc<OwnedFd>,
    pub(super) bootstrap: Arc<dyn Bootstrap>,
    pub(super) job: Job,
    pub(super) locality: Arc<Locality>,
    pub(super) recorder: Option<Box<Recorder>>,
    pub(super) contexts_drawn: AtomicU64,
    /// What the program has called its communicators.
    pub(super) names: parking_lot::Mutex<BTreeMap<Context, String>>,
    /// The thread that joined the job.
    pub(super) first_thread: usize,
    /// Other threads of the program may make calls.
    pub(super) threaded: AtomicBool,
    /// The progress thread may run the program's functions.
    pub(super) thread_multiple: AtomicBool,
    /// The detector has found that no transfer can move any further.
    pub(super) drained: AtomicBool,
    pub(super) over: AtomicBool,
}

/// When transfers were last seen to stand still.
pub(super) struct Standstill {
    /// The counts then.
    pub traffic: Traffic,
    pub since: Instant,
    /// When to wake the progress threads of their peers.
    pub next_wake_up: Instant,
}
