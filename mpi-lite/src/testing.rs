//! Jobs whose ranks are threads, for plain `cargo test`. Any number of them can run at once.
//!
//! The ranks use the real transports and honour the `MPI_LITE_*` variables. Unlike processes, they
//! share the program's statics.

use std::sync::Arc;
use std::{panic, thread};

use mpi_lite_bootstrap::{Aborted, Bootstrap, Settings, in_process};
use mpi_lite_transport::{self as transport, Job, Router};

use crate::{Comm, Error, ErrorClass, Failure, Result, run_with};

/// As much as a process's main thread commonly has.
const STACK: usize = 8 << 20;

/// Runs `main` on each of `ranks` ranks, and gives their values in order of rank.
///
/// ```
/// let sums = mpi_lite::testing::run(3, |world| Ok(world.scan(10, mpi_lite::Op::SUM)?));
/// assert_eq!(sums, [10, 20, 30]);
/// ```
///
/// # Panics
/// With what ended the job: the first rank's panic or error, or the table of a deadlock.
#[track_caller]
pub fn run<R: Send>(ranks: u32, main: impl Fn(&Comm) -> Result<R, Failure> + Sync) -> Vec<R> {
    match try_run(ranks, main) {
        Ok(values) => values,
        Err(error) => panic!("{error}"),
    }
}

/// [`run`], for a job that is expected to fail.
///
/// ```
/// let error = mpi_lite::testing::try_run(2, |world| match world.rank() {
///     1 => Err("no input".into()),
///     _ => Ok(world.barrier()?),
/// });
/// assert_eq!(error.unwrap_err().to_string(), "rank 1: no input");
/// ```
pub fn try_run<R: Send>(ranks: u32, main: impl Fn(&Comm) -> Result<R, Failure> + Sync) -> Result<Vec<R>> {
    try_run_with(ranks, &Settings::from_env()?, Router::open, main)
}

/// [`try_run`], with settings and transports as for [`run_with`].
///
/// ```
/// use mpi_lite::transport::Router;
/// use mpi_lite::transport::bootstrap::{Settings, TransportKind};
///
/// let settings = Settings { transports: Some(vec![TransportKind::Tcp]), ..Settings::default() };
/// mpi_lite::testing::try_run_with(2, &settings, Router::open, |world| {
///     world.barrier()?;
///     assert_eq!(world.transport_to(1 - world.rank()), Some("tcp"));
///     Ok(())
/// })?;
/// # Ok::<(), mpi_lite::Error>(())
/// ```
pub fn try_run_with<R: Send>(
    ranks: u32,
    settings: &Settings,
    open: impl Fn(&Job, Arc<dyn Bootstrap>) -> transport::Result<Router> + Sync,
    main: impl Fn(&Comm) -> Result<R, Failure> + Sync,
) -> Result<Vec<R>> {
    if ranks == 0 {
        return Err(Error::new(ErrorClass::Arg, "a job needs at least one rank"));
    }
    let endings: Vec<_> = thread::scope(|scope| {
        let start = |bootstrap: Arc<dyn Bootstrap>| {
            let thread = thread::Builder::new().name(format!("rank {}", bootstrap.rank())).stack_size(STACK);
            let rank = || run_with(bootstrap, settings.clone(), &open, &main);
            thread.spawn_scoped(scope, rank).expect("cannot start a thread for a rank")
        };
        let threads: Vec<_> = in_process(ranks).into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join()).collect()
    });

    let (mut values, mut failures) = (Vec::new(), Vec::new());
    for (rank, ending) in endings.into_iter().enumerate() {
        match ending.map_err(|panic| panic.downcast::<Aborted>()) {
            Ok(Ok(value)) => values.push(value),
            Ok(Err(error)) => failures.push(about(rank, &error.to_string())),
            Err(Ok(abort)) if abort.first => {
                return Err(Error::new(ErrorClass::Other, about(rank, &abort.message)));
            }
            Err(Ok(abort)) => failures.push(about(rank, &abort.message)),
            Err(Err(panic)) => panic::resume_unwind(panic),
        }
    }
    if failures.is_empty() { Ok(values) } else { Err(Error::new(ErrorClass::Other, failures.join("\n"))) }
}

/// Names the rank, unless the message does, as those of the transports do.
fn about(rank: usize, message: &str) -> String {
    if message.starts_with(&format!("rank {rank} on ")) {
        message.into()
    } else {
        format!("rank {rank}: {message}")
    }
}
