//! Benchmarks with the method, units and table layout of the OSU suite. `mpi-lite bench` runs them.
//!
//! Every rank calls [`run`] with the same [`Plan`]. A [`Benchmark`] measures one size in a `Trial`,
//! and rank 0 reports.

mod catalogue;
mod collective;
mod footprint;
mod kernel;
mod one_sided;
mod pairs;
mod plan;
mod plot;
mod progress;
mod rejoin;
mod report;
mod trial;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use catalogue::Team;
pub use catalogue::{BENCHMARKS, Benchmark};
use mpi_lite::transport::bootstrap::{self, Bootstrap, Settings};
use mpi_lite::transport::{self, Job, Router};
use mpi_lite::{Comm, Failure};
pub use plan::{Format, Plan, Sizes};
use rejoin::Rejoin;
use report::Report;
use trial::{Buffers, Trial};

type Result<T> = std::result::Result<T, Failure>;

/// Long enough for the ranks that only wait to have fallen asleep.
const SETTLING: Duration = Duration::from_millis(200);

/// Takes part in the benchmark, as a rank of the job that this process was started in.
pub fn run(plan: &Plan) -> Result<()> {
    let (settings, start) = (Settings::from_env()?, Instant::now());
    let launcher = bootstrap::join(&settings)?;
    let connecting = start.elapsed();
    // An abort is shown once, however many ranks have the same trouble.
    let report = plan
        .check(launcher.size())
        .and_then(|()| (launcher.rank() == 0).then(|| Report::new(plan, launcher.size())).transpose());
    let mut report = report.unwrap_or_else(|error| launcher.abort(1, &error.to_string()));

    for series in 0..plan.series() {
        let mut settings = settings.clone();
        settings.transports = plan.transports.get(series).map(|&kind| vec![kind]).or(settings.transports);
        let (bootstrap, start) =
            (Arc::new(Rejoin { launcher: Arc::clone(&launcher), series }), Instant::now());
        mpi_lite::run_with(bootstrap, settings, open_reporting_crashes, |world| {
            measure_series(world, plan, connecting + start.elapsed(), &mut report)
        })
        .unwrap_or_else(|error| launcher.abort(1, &error.to_string()));
    }
    launcher.finalize()?;
    report.map_or(Ok(()), Report::finish)
}

/// Opens the built-in transports, and has crashes reported, which `mpi_lite::run_with` does not do.
fn open_reporting_crashes(job: &Job, bootstrap: Arc<dyn Bootstrap>) -> transport::Result<Router> {
    let router = Router::open(job, Arc::clone(&bootstrap))?;
    mpi_lite_stack::report_crashes(&bootstrap, job.secret.number(b"mpi-lite crash"));
    Ok(router)
}

/// Measures every size over one set of transports.
fn measure_series(world: &Comm, plan: &Plan, joining: Duration, report: &mut Option<Report>) -> Result<()> {
    let benchmark = plan.benchmark;
    let members = match benchmark.team {
        Team::Pair | Team::PairInCrowd => 2,
        Team::Pairs => world.size() / 2 * 2,
        Team::All => world.size(),
    };
    if benchmark.team == Team::PairInCrowd {
        world.alltoall_into(&vec![0u64; world.size()], &mut vec![0; world.size()])?;
    }
    // The others go on to wait for the end of the job.
    let Some(comm) = world.subset(world.rank() < members)? else { return Ok(()) };
    let sizes = plan.sizes();
    let largest = sizes.last().copied().unwrap_or(0);
    let mut buffers = Buffers::new(&comm, (benchmark.blocks)(members, plan.validate), largest)?;
    if members < world.size() {
        thread::sleep(SETTLING);
    }

    for (index, size) in sizes.into_iter().enumerate() {
        let (rounds, &Plan { validate, tail, .. }) = (plan.rounds(size), plan);
        let trial = Trial { comm: &comm, size, rounds, validate, tail, joining, buffers: &mut buffers };
        let figures = (benchmark.measure)(trial)?;
        let transports = (index == 0).then(|| transports_used(&comm)).transpose()?;
        if let Some(report) = report {
            if let Some(transports) = transports {
                report.begin_series(transports);
            }
            report.add(figures)?;
        }
    }
    Ok(())
}

/// For rank 0: what carries messages between the ranks, such as `shm+tcp`.
fn transports_used(comm: &Comm) -> Result<String> {
    let others = (0..comm.size()).filter(|&rank| rank != comm.rank() || comm.size() == 1);
    let mine: BTreeSet<_> = others.filter_map(|rank| comm.transport_to(rank)).collect();
    let all = comm.gather_vecs(Vec::from_iter(mine).join(" ").as_bytes(), 0)?.unwrap_or_default();
    let all = String::from_utf8(all.join(&b' '))?;
    Ok(Vec::from_iter(all.split_whitespace().collect::<BTreeSet<_>>()).join("+"))
}
