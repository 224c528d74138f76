//! A rank's life: joining the job, and leaving it in order or ending it.

use std::any::Any;
use std::error::Error;
use std::iter;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use mpi_lite_bootstrap::{Aborted, Bootstrap, Settings};
use mpi_lite_transport::{self as transport, Job, Router};

use super::Comm;
use crate::Result;
use crate::raw::{Communicator, Runtime};

/// The statuses that a Rust program has after an error and after a panic.
const ERROR_STATUS: i32 = 1;
const PANIC_STATUS: i32 = 101;

/// Why a rank's closure failed. `?` turns any error into it.
pub type Failure = Box<dyn Error>;

/// Joins the job that this process was started in, and calls `main` with the communicator of all its
/// ranks. A process that was started alone is a job of one rank.
///
/// If `main` succeeds, this waits for the other ranks and gives its value. If `main` fails or panics,
/// the whole job ends at once and shows why, with status 1 or 101, so no rank is left waiting.
/// An `Err` from here means that the job could not be joined or left.
///
/// ```
/// let rank = mpi_lite::run(|world| {
///     let steps: u32 = "100".parse()?;
///     assert_eq!(world.allgather(steps)?.len(), world.size());
///     Ok(world.rank())
/// })?;
/// # Ok::<(), mpi_lite::Error>(())
/// ```
#[doc(alias = "MPI_Init", alias = "MPI_Finalize")]
pub fn run<R>(main: impl FnOnce(&Comm) -> Result<R, Failure>) -> Result<R> {
    run_rank(&Runtime::init()?, main)
}

/// [`run`], with a launcher connection, settings and transports of the caller's choice.
/// `open` is [`Router::open`] for the built-in transports, or calls [`Router::over`].
///
/// ```
/// use mpi_lite::transport::Router;
/// use mpi_lite::transport::bootstrap::{self, Settings, TransportKind};
///
/// let settings = Settings { transports: Some(vec![TransportKind::Tcp]), ..Settings::from_env()? };
/// mpi_lite::run_with(bootstrap::join(&settings)?, settings, Router::open, |world| Ok(world.barrier()?))?;
/// # Ok::<(), mpi_lite::Error>(())
/// ```
pub fn run_with<R>(
    bootstrap: Arc<dyn Bootstrap>,
    settings: Settings,
    open: impl FnOnce(&Job, Arc<dyn Bootstrap>) -> transport::Result<Router>,
    main: impl FnOnce(&Comm) -> Result<R, Failure>,
) -> Result<R> {
    run_rank(&Runtime::join(bootstrap, settings, open)?, main)
}

fn run_rank<R>(runtime: &Arc<Runtime>, main: impl FnOnce(&Comm) -> Result<R, Failure>) -> Result<R> {
    let world = Comm::new(runtime, Communicator::world(runtime));
    match abort_on_panic(runtime, || main(&world)) {
        Ok(value) => world.raw.finalize().map(|()| value),
        Err(error) => runtime.abort(ERROR_STATUS, &with_causes(&*error)),
    }
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Runs the program's code. If that panics, the job is over before the caller unwinds.
#[inline]
pub(super) fn abort_on_panic<R>(runtime: &Runtime, code: impl FnOnce() -> R) -> R {
    panic::catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|panic| abort_with(runtime, panic))
}

#[cold]
fn abort_with(runtime: &Runtime, panic: Box<dyn Any + Send>) -> ! {
    // A rank that is a thread unwinds from an abort.
    if panic.is::<Aborted>() && runtime.is_over() {
        panic::resume_unwind(panic);
    }
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    runtime.abort(PANIC_STATUS, &text.map_or("panicked".to_owned(), |text| format!("panicked: {text}")))
}
