//! The one runtime of a C program: starting it, ending it, and what it knows.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8};
use std::sync::{Arc, OnceLock};

use crate::comm::CommObject;
use crate::prelude::*;
use crate::table::THREADS_OVERLAP;

const UNSTARTED: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZED: u8 = 3;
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

#[inline(always)]
pub fn is_running() -> bool {
    PHASE.load(Acquire) == RUNNING
}

#[inline(always)]
pub fn require_running() -> Result {
    let when = || if PHASE.load(Acquire) == FINALIZED { "after MPI_Finalize" } else { "before MPI_Init" };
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
    fixed.or((key == abi::LASTUSEDCODE).then_some(&crate::error_code::LAST_USED))
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Joins the job, and gives the thread level.
fn init(required: c_int) -> Result<c_int> {
    let is_first = PHASE.compare_exchange(UNSTARTED, STARTING, Acquire, Acquire).is_ok();
    ensure!(is_first, ERR_OTHER, "MPI has already been initialized; a process can do that only once");
    crate::startup::get();
    let runtime = raw::Runtime::init_showing(|bootstrap| drop(BOOTSTRAP.set(Arc::clone(bootstrap))))?;
    let thread_level =
        THREAD_LEVELS.into_iter().find(|&level| level >= required).unwrap_or(abi::THREAD_MULTIPLE);
    // Programs call from other threads whatever level they ask for, and other libraries let them.
    runtime.allow_threads();
    if thread_level == abi::THREAD_MULTIPLE {
        THREADS_OVERLAP.store(true, Relaxed);
    }
    Comm::table().define(abi::COMM_WORLD.0, CommObject::new(raw::Communicator::world(&runtime)));
    Comm::table().define(abi::COMM_SELF.0, CommObject::new(raw::Communicator::only_self(&runtime)));
    let attributes = [
        (abi::TAG_UB, c_int::MAX),
        (abi::IO, abi::ANY_SOURCE),
        (abi::HOST, abi::PROC_NULL),
        (abi::WTIME_IS_GLOBAL, 0),
        (abi::APPNUM, runtime.app_number() as c_int),
        (abi::UNIVERSE_SIZE, runtime.job().size as c_int),
    ];
    let attributes = attributes.map(|(key, value)| (key, value.into()));
    PROCESS.get_or_init(|| Process { runtime, thread_level, main_thread: this_thread(), attributes });
    PHASE.store(RUNNING, Release);
    Ok(thread_level)
}

anytime_calls!(
    fn Init(_argc: usize, _argv: usize) {
        init(abi::THREAD_SINGLE).map(drop)
    }

    fn Init_thread(_argc: usize, _argv: usize, required: c_int, provided: Out<c_int>) {
        provided.checked()?.set(init(required)?)
    }

    fn Initialized(flag: Out<c_int>) {
        flag.set((PHASE.load(Acquire) >= RUNNING).into())
    }

    fn Finalized(flag: Out<c_int>) {
        flag.set((PHASE.load(Acquire) == FINALIZED).into())
    }

    fn Abort(_comm: Comm, code: c_int) {
        abort(code, &format!("MPI_Abort was called with code {code}"))
    }
);

/// Libraries hook their clean-up onto these attributes, and may still use all of MPI in it.
fn clean_up() -> Result {
    require_running()?;
    let deleted = [abi::COMM_SELF, abi::COMM_WORLD].map(|comm| comm.get()?.attributes.discard_all(comm));
    deleted.into_iter().collect()
}

fn leave() -> Result {
    require_running()?;
    abi::COMM_WORLD.get()?.raw.finalize()?;
    PHASE.store(FINALIZED, Release);
    Ok(())
}

// A failed clean-up goes to its handler while MPI still runs. If that returns, the rank leaves all the
// same, since the others wait for it.
export!("Finalize", extern "C-unwind" fn() -> c_int {
    let cleaned = crate::entry::run("MPI_Finalize", None, clean_up);
    let left = crate::entry::run("MPI_Finalize", None, leave);
    if cleaned == abi::SUCCESS { left } else { cleaned }
});

calls!(
    fn Query_thread(provided: Out<c_int>) {
        provided.set(process().thread_level)
    }

    fn Is_thread_main(flag: Out<c_int>) {
        flag.set((process().main_thread == this_thread()).into())
    }
);
