//! The doctor as a job: the survey of every host, and a test of the path between each pair.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use mpi_lite::Failure;
use mpi_lite::transport::Router;
use mpi_lite::transport::bootstrap::{self, Bootstrap, MAX_VALUE, Settings};

use super::checkup::{Checkup, Path};
use super::finding::{Finding, Level};
use super::host::Host;
use super::paths;

/// A path with this many times less bandwidth than the median is more than noise.
const ODDLY_SLOW: f64 = 4.0;
/// A healthy path reaches more than this part of its ports' rate.
const FAIR_SHARE: f64 = 0.5;
/// The MB/s that one core can be expected to move over TCP: 10 Gbit/s.
const TCP_CORE_RATE: f64 = 1250.0;
/// The same over RDMA: 400 Gbit/s. A rank that stripes over eight such adapters cannot fill them with one burst.
const RDMA_CORE_RATE: f64 = 50_000.0;

/// Every rank calls it; rank 0 gets the result. `show_hosts` is called there before any path is used.
pub(super) fn check(
    launcher_name: String,
    mut host: Host,
    settings: Settings,
    show_hosts: impl FnOnce(&Checkup) -> io::Result<()>,
) -> Result<Option<Checkup>, Failure> {
    let launcher = bootstrap::join(&settings)?;
    let surveyed = Cell::new(None);
    let open = |job: &_, bootstrap| {
        // With the job's own secret and size, since libfabric's providers keep the first that they are given.
        host.try_out(job).unwrap_or_else(|error| launcher.abort(1, &error.to_string()));
        // An abort is shown once, however many ranks have the same trouble.
        let router =
            Router::open(job, bootstrap).unwrap_or_else(|error| launcher.abort(1, &error.to_string()));
        surveyed.set(Some((router.neighbours()[0].0, host)));
        Ok(router)
    };
    Ok(mpi_lite::run_with(Arc::clone(&launcher), settings, open, |world| {
        let (first_here, host) = surveyed.take().expect("the router is open");
        let hosts = gather_hosts(&*launcher, first_here, host)?;
        let checkup = hosts.map(|hosts| Checkup::new(launcher_name, hosts));
        checkup.as_ref().map(show_hosts).transpose()?;
        launcher.barrier("waiting for rank 0 to list the hosts")?;

        let paths = world.gather_objects(&paths::test(world)?, 0)?;
        Ok(checkup.zip(paths).map(|(mut checkup, paths)| {
            checkup.paths = paths.into_iter().flatten().collect();
            compare(&mut checkup);
            checkup.findings.extend(judge(&checkup.paths));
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

/// Finds the hosts that are unlike the others.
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
}

/// Finds the paths that deliver wrong data or are slow. Each finding names the worst, so that the report stays short.
fn judge(paths: &[Path]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let faulty = Vec::from_iter(paths.iter().filter_map(|path| Some((path, path.first_fault()?))));
    if let [(path, (kind, fault)), ..] = faulty[..] {
        findings.push(Level::Problem.finding(format!(
            "{} of {} paths delivered wrong data, first {} by {} in the {kind} check: {fault}. \
             Leave that transport out of MPI_LITE_TRANSPORT, and report this as a bug.",
            faulty.len(),
            paths.len(),
            path.name(),
            path.transport
        )));
    }

    let mut between = Vec::from_iter(paths.iter().filter(|path| !path.within_host));
    between.sort_by(|one, other| one.slower_mb_per_s().total_cmp(&other.slower_mb_per_s()));
    let median = between.get(between.len() / 2).map_or(0.0, |path| path.slower_mb_per_s());
    let slow = between.partition_point(|path| path.slower_mb_per_s() * ODDLY_SLOW < median);
    if let [slowest, ..] = between[..slow] {
        findings.push(Level::Warning.finding(format!(
            "{slow} of {} paths are far below the median of {median:.0} MB/s, most of all {}. Check its links.",
            between.len(),
            slowest.name()
        )));
    }

    let is_short = |path: &Path, port: f64| {
        let reachable = port.min(if path.transport == "tcp" { TCP_CORE_RATE } else { RDMA_CORE_RATE });
        path.slower_mb_per_s() < FAIR_SHARE * reachable
    };
    let rated = between.iter().filter_map(|&path| Some((path, path.port_mb_per_s?)));
    let short = Vec::from_iter(rated.filter(|&(path, port)| is_short(path, port)));
    if let [(slowest, port), ..] = short[..] {
        findings.push(Level::Warning.finding(format!(
            "{} of {} paths reach under half of their ports' rate: {} has {:.0} of {port:.0} MB/s. \
             Look for other traffic, a slower switch or PCIe slot, or a low `ulimit -l`.",
            short.len(),
            between.len(),
            slowest.name(),
            slowest.slower_mb_per_s()
        )));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::exercise::Check;

    #[test]
    fn wrong_data_is_a_problem_that_names_the_check() {
        let checks = vec![Check { kind: "eager".into(), fault: Some("a byte".into()) }];
        let findings = judge(&[Path::default(), Path { checks, ..Path::default() }]);
        assert!(findings[0].level == Level::Problem && findings[0].message.starts_with("1 of 2 paths"));
        assert!(findings[0].message.contains("in the eager check: a byte"));
    }

    #[test]
    fn a_path_is_slow_by_its_slower_direction_and_by_what_its_transport_can_reach() {
        let findings = |transport: &str, back: f64, port_mb_per_s| {
            let (transport, bandwidth_back_mb_per_s) = (transport.to_owned(), back);
            let path = Path { transport, bandwidth_back_mb_per_s, port_mb_per_s, ..Path::default() };
            Vec::from_iter(
                judge(&[Path { bandwidth_mb_per_s: 70e3, ..path }]).into_iter().map(|it| it.message),
            )
        };
        assert!(findings("verbs", 23e3, Some(25e3)).is_empty() && findings("verbs", 1.0, None).is_empty());
        assert!(findings("verbs", 11e3, Some(25e3))[0].contains("has 11000 of 25000 MB/s"));
        assert!(
            findings("tcp", 2e3, Some(25e3)).is_empty() && findings("verbs", 60e3, Some(400e3)).is_empty()
        );
        assert_eq!(findings("tcp", 110.0, Some(1250.0)).len(), 1);
    }
}
