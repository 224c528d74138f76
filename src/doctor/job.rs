//! The doctor as a job: the survey of every host, and a test of the path between each pair.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpi_lite::transport::Router;
use mpi_lite::transport::bootstrap::{self, Bootstrap, MAX_VALUE, Settings};
use mpi_lite::{Any, Comm, Failure, Tag};

use super::checkup::{Checkup, Path};
use super::finding::Level;
use super::host::Host;

/// A measurement ends after this long or this many samples, so a slow path costs no more than a fast one.
const SAMPLING: Duration = Duration::from_millis(100);
const MOST_SAMPLES: usize = 1000;
/// Bandwidth is timed over bursts of this many messages of this size.
const BURST: usize = 4;
const LARGE: usize = 1 << 20;
/// A path with this many times less bandwidth than the median is more than noise.
const ODDLY_SLOW: f64 = 4.0;

/// What a message asks of the far end.
const ANSWER: Tag = 0;
const SWALLOW: Tag = 1;
const STOP: Tag = 2;

/// Every rank calls it; rank 0 gets the result. `show_hosts` is called there before any path is used.
pub(super) fn check(
    launcher_name: String,
    host: Host,
    settings: Settings,
    show_hosts: impl FnOnce(&Checkup) -> io::Result<()>,
) -> Result<Option<Checkup>, Failure> {
    let launcher = bootstrap::join(&settings)?;
    let first_here = std::cell::Cell::new(0);
    let open = |job: &_, bootstrap| {
        // An abort is shown once, however many ranks have the same trouble.
        let router =
            Router::open(job, bootstrap).unwrap_or_else(|error| launcher.abort(1, &error.to_string()));
        first_here.set(router.neighbours()[0].0);
        Ok(router)
    };
    Ok(mpi_lite::run_with(Arc::clone(&launcher), settings, open, |world| {
        let hosts = gather_hosts(&*launcher, first_here.get(), host)?;
        let checkup = hosts.map(|hosts| Checkup::new(launcher_name, hosts));
        checkup.as_ref().map(show_hosts).transpose()?;
        launcher.barrier("waiting for rank 0 to list the hosts")?;

        let paths = world.gather_objects(&test_paths(world)?, 0)?;
        Ok(checkup.zip(paths).map(|(mut checkup, paths)| {
            checkup.paths = paths.into_iter().flatten().collect();
            compare(&mut checkup);
            checkup
        }))
    })?)
}

/// Goes through the launcher, so that it works where the network does not. A host's first rank speaks for it.
fn gather_hosts(
    launcher: &dyn Bootstrap,
    first_here: u32,
    mut host: Host,
) -> Result<Option<Vec<Host>>, Failure> {
    let cpus = std::mem::take(&mut host.cpus);
    launcher.put("placement", &serde_json::to_vec(&(first_here, cpus))?)?;
    if launcher.rank() == first_here {
        // A host can have hundreds of addresses. The last are the least likely to be used.
        while serde_json::to_vec(&host)?.len() > MAX_VALUE {
            let lists = [&mut host.interfaces, &mut host.rdma_devices];
            let longest = lists.into_iter().max_by_key(|list| list.len());
            longest.and_then(Vec::pop).ok_or("this host's survey is too long to send")?;
        }
        launcher.put("survey", &serde_json::to_vec(&host)?)?;
    }
    launcher.barrier("waiting for every host's survey")?;
    if launcher.rank() != 0 {
        return Ok(None);
    }
    let mut hosts = BTreeMap::<u32, Host>::new();
    for rank in 0..launcher.size() {
        let (first, cpus): (u32, Vec<u32>) = serde_json::from_slice(&launcher.get(rank, "placement")?)?;
        if first == rank {
            hosts.insert(rank, serde_json::from_slice(&launcher.get(rank, "survey")?)?);
        }
        let host = hosts.get_mut(&first).ok_or("the ranks disagree about their hosts")?;
        host.ranks.push(rank);
        host.cpus.extend(cpus);
        host.cpus.sort_unstable();
        host.cpus.dedup();
    }
    Ok(Some(hosts.into_values().collect()))
}

/// The paths that this rank has measured.
fn test_paths(world: &Comm) -> Result<Vec<Path>, Failure> {
    let here = world.split_by_host()?;
    let firsts = world.subset(here.rank() == 0)?;
    let mut paths = Vec::new();
    if here.size() > 1 && here.rank() < 2 {
        let path = test_path(&here, 1 - here.rank(), world.host())?;
        paths.extend(path.map(|path| Path { within_host: true, ..path }));
    }
    let Some(firsts) = firsts else { return Ok(paths) };
    let (names, me) = (firsts.allgather_objects(&world.host().to_owned())?, firsts.rank());
    // Two hosts meet in the round that is the sum of their numbers, so each has one partner at a time.
    for round in 0..names.len() {
        let partner = (round + names.len() - me) % names.len();
        if partner != me {
            paths.extend(test_path(&firsts, partner, &names[partner])?);
        }
    }
    Ok(paths)
}

/// Both ends call it, and the lower rank gets the figures.
fn test_path(comm: &Comm, partner: usize, its_host: &str) -> mpi_lite::Result<Option<Path>> {
    let mut buffer = vec![1u8; LARGE];
    if partner < comm.rank() {
        loop {
            match comm.receive(&mut buffer, partner, Any)?.tag {
                ANSWER => comm.send(&[0u8; 8], partner, ANSWER)?,
                SWALLOW => {}
                _ => return Ok(None),
            }
        }
    }
    let round_trip = || {
        comm.send(&[0u8; 8], partner, ANSWER)?;
        comm.receive(&mut [0u8; 8], partner, ANSWER).map(drop)
    };
    let burst =
        || (0..BURST).try_for_each(|_| comm.send(&buffer, partner, SWALLOW)).and_then(|()| round_trip());
    let (latency, burst) = (median_seconds(round_trip)? / 2.0, median_seconds(burst)?);
    comm.send(&[0u8], partner, STOP)?;
    Ok(Some(Path {
        from: comm.host().to_owned(),
        to: its_host.to_owned(),
        within_host: false,
        transport: comm.transport_to(partner).unwrap_or_default().to_owned(),
        latency_us: latency * 1e6,
        bandwidth_mb_per_s: (BURST * LARGE) as f64 / burst / 1e6,
    }))
}

/// The first call is not timed: it connects, and touches the buffers.
fn median_seconds(step: impl Fn() -> mpi_lite::Result<()>) -> mpi_lite::Result<f64> {
    step()?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || (samples.len() < MOST_SAMPLES && start.elapsed() < SAMPLING) {
        let before = Instant::now();
        step()?;
        samples.push(before.elapsed());
    }
    samples.sort_unstable();
    Ok(samples[samples.len() / 2].as_secs_f64())
}

/// Finds the hosts and the paths that are unlike the others.
fn compare(checkup: &mut Checkup) {
    let mut warn = |message: String| checkup.findings.push(Level::Warning.finding(message));
    let (first, others) = (&checkup.hosts[0], &checkup.hosts[1..]);
    if let Some(odd) = others.iter().find(|host| host.version != first.version) {
        warn(format!(
            "{} has mpi-lite {}, but {} has {}. Install the same on all hosts.",
            first.name, first.version, odd.name, odd.version
        ));
    }
    if let Some(odd) = others.iter().find(|host| host.settings != first.settings) {
        warn(format!("The settings of {} and {} differ. Check that this is meant.", first.name, odd.name));
    }
    for host in checkup.hosts.iter().filter(|host| host.ranks.len() > host.cpus.len()) {
        warn(format!(
            "{} has more ranks ({}) than CPUs ({}), so they take turns. Start fewer, or ask for more CPUs.",
            host.name,
            host.ranks.len(),
            host.cpus.len()
        ));
    }

    let mut between: Vec<_> = checkup.paths.iter().filter(|path| !path.within_host).collect();
    between.sort_by(|one, other| one.bandwidth_mb_per_s.total_cmp(&other.bandwidth_mb_per_s));
    let median = between.get(between.len() / 2).map_or(0.0, |path| path.bandwidth_mb_per_s);
    let slow = between.partition_point(|path| path.bandwidth_mb_per_s * ODDLY_SLOW < median);
    if let [slowest, ..] = between[..slow] {
        warn(format!(
            "{slow} of {} paths are far below the median of {median:.0} MB/s, most of all {} to {}. \
             Run with MPI_LITE_LOG=info to see which link it takes.",
            between.len(),
            slowest.from,
            slowest.to
        ));
    }
}
