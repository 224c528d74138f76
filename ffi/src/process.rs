//! The one runtime of a C program: starting it, ending it, and what it knows.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8};
use std::sync::{Arc, OnceLock};

use mpi_lite::raw;

use crate::failure::{Result, ensure};
use crate::table::THREADS_OVERLAP;
use crate::{abi, error_code, startup};

const UNSTARTED: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
/// Running with a profile. It is a phase, so that a call needs no second test to find that there is none.
const PROFILING: u8 = 3;
const FINALIZED: u8 = 4;
static PHASE: AtomicU8 = AtomicU8::new(UNSTARTED);

static PROCESS: OnceLock<Process> = OnceLock::new();
/// Lets the launcher show a failed start once, however many ranks it strikes.
static BOOTSTRAP: OnceLock<Arc<dyn mpi_lite_bootstrap::Bootstrap>> = OnceLock::new();

const THREAD_LEVELS: [c_int; 4] =
    [abi::THREAD_SINGLE, abi::THREAD_FUNNELED, abi::THREAD_SERIALIZED, abi::THREAD_MULTIPLE];

struct Process {
    runtime: Arc<raw::Runtime>,
    thread_level: c_int,
    main_thread: libc::pthread_t,
    /// The program gets pointers to these values.
    attributes: [(c_int, AtomicI32); 6],
}

pub fn is_running() -> bool {
    matches!(PHASE.load(Acquire), RUNNING | PROFILING)
}

#[inline(always)]
pub fn is_running_unprofiled() -> bool {
    PHASE.load(Acquire) == RUNNING
}

/// It stays true after `MPI_Finalize`.
pub fn is_initialized() -> bool {
    PHASE.load(Acquire) >= RUNNING
}

pub fn is_finalized() -> bool {
    PHASE.load(Acquire) == FINALIZED
}

pub fn mark_finalized() {
    PHASE.store(FINALIZED, Release);
}

/// Begins a call that needs MPI to be running. A profile counts it until the result is dropped.
#[inline(always)]
pub fn enter(call: &'static str) -> Result<Option<raw::Span<'static>>> {
    #[cold]
    #[inline(never)]
    fn otherwise(call: &'static str) -> Result<Option<raw::Span<'static>>> {
        require_running().map(|()| runtime().span(call))
    }
    if is_running_unprofiled() { Ok(None) } else { otherwise(call) }
}

pub fn require_running() -> Result {
    let when = || if is_finalized() { "after MPI_Finalize" } else { "before MPI_Init" };
    ensure!(is_running(), ERR_OTHER, "called {}", when());
    Ok(())
}

#[inline(always)]
fn process() -> &'static Process {
    PROCESS.get().expect("MPI is running")
}

#[inline(always)]
pub fn runtime() -> &'static raw::Runtime {
    &process().runtime
}

/// Ends the job, or just this process if it is in none.
pub fn abort(status: i32, message: &str) -> ! {
    if is_running() {
        runtime().abort(status, message);
    }
    if let Some(bootstrap) = BOOTSTRAP.get().filter(|_| PHASE.load(Acquire) == STARTING) {
        bootstrap.abort(status, message);
    }
    mpi_lite_bootstrap::say(message);
    // SAFETY: neither call has preconditions. The program's exit handlers are skipped, as they may call MPI.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(mpi_lite_bootstrap::exit_status(status).into())
    }
}

pub fn predefined_attribute(key: c_int) -> Option<&'static AtomicI32> {
    let fixed = process().attributes.iter().find(|(known, _)| *known == key).map(|(_, value)| value);
    fixed.or((key == abi::LASTUSEDCODE).then_some(&error_code::LAST_USED))
}

pub fn thread_level() -> c_int {
    process().thread_level
}

pub fn is_main_thread() -> bool {
    process().main_thread == this_thread()
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Joins the job, and gives the thread level. `prepare` runs before other threads see that MPI is running.
pub fn start(required: c_int, prepare: impl FnOnce(&Arc<raw::Runtime>)) -> Result<c_int> {
    let is_first = PHASE.compare_exchange(UNSTARTED, STARTING, Acquire, Acquire).is_ok();
    ensure!(is_first, ERR_OTHER, "MPI has already been initialized; a process can do that only once");
    startup::get();
    let runtime = raw::Runtime::init_showing(|bootstrap| drop(BOOTSTRAP.set(Arc::clone(bootstrap))))?;
    let thread_level =
        THREAD_LEVELS.into_iter().find(|&level| level >= required).unwrap_or(abi::THREAD_MULTIPLE);
    // Programs call from other threads whatever level they ask for, and other libraries let them.
    runtime.allow_threads();
    if thread_level == abi::THREAD_MULTIPLE {
        runtime.allow_callbacks();
        THREADS_OVERLAP.store(true, Relaxed);
    }
    prepare(&runtime);
    let attributes = [
        (abi::TAG_UB, c_int::MAX),
        (abi::IO, abi::ANY_SOURCE),
        (abi::HOST, abi::PROC_NULL),
        (abi::WTIME_IS_GLOBAL, 0),
        (abi::APPNUM, runtime.app_number() as c_int),
        (abi::UNIVERSE_SIZE, runtime.job().size as c_int),
    ];
    let attributes = attributes.map(|(key, value)| (key, value.into()));
    let phase = if runtime.is_profiled() { PROFILING } else { RUNNING };
    PROCESS.get_or_init(|| Process { runtime, thread_level, main_thread: this_thread(), attributes });
    PHASE.store(phase, Release);
    Ok(thread_level)
}
