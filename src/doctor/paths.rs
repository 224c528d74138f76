//! The test of the paths between hosts: which ranks meet, and what they measure.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use mpi_lite::transport::Link;
use mpi_lite::{Comm, Op, Result, Tag, Window};
use serde::{Deserialize, Serialize};

use super::checkup::Path;
use super::exercise::{self, Check};

/// A measurement ends after this long or this many samples, so a slow path costs little more than a fast one.
const SAMPLING: Duration = Duration::from_millis(100);
const MOST_SAMPLES: usize = 1000;
/// Bandwidth is timed over bursts of this many messages of this size, which every transport stripes if it can.
const BURST: usize = 4;
const LARGE: usize = 2 << 20;

const DATA: Tag = 1;
/// Asks for one more sample or for none, and answers that.
const TURN: Tag = 2;

/// What one end of a path has found.
#[derive(Serialize, Deserialize)]
struct End {
    host: String,
    rank: usize,
    links: Vec<Link>,
    checks: Vec<Check>,
    /// Of what it sent.
    mb_per_s: f64,
}

/// Every rank calls it, and gets the paths that it has led.
pub fn test(world: &Comm) -> Result<Vec<Path>> {
    let here = world.split_by_host()?;
    // The ranks that have the same place on their hosts.
    let alike = world.split(here.rank() as u32, 0)?;
    let (within, between) = (here.window(exercise::WINDOW)?, alike.window(exercise::WINDOW)?);
    let mut paths = Vec::new();
    if here.size() > 1 && here.rank() < 2 {
        let path = test_path(world, &here, &within, 1 - here.rank())?;
        paths.extend(path.map(|path| Path { within_host: true, ..path }));
    }
    // Two hosts meet in the round that is the sum of their numbers, so each has one partner at a time.
    let (hosts, me) = (alike.size(), alike.rank());
    for round in (0..hosts).filter(|_| here.rank() == 0) {
        let partner = (round + hosts - me) % hosts;
        if partner != me {
            paths.extend(test_path(world, &alike, &between, partner)?);
        }
    }
    // One place at a time, so that a host's ranks do not compete.
    for place in places_with_other_links(world, &here, &alike)? {
        for partner in partners(&alike).filter(|_| here.rank() == place) {
            paths.extend(test_path(world, &alike, &between, partner)?);
        }
        here.barrier()?;
    }
    Ok(paths)
}

/// Pairs the ranks off. The last of an odd number meets the first afterwards.
fn partners(comm: &Comm) -> impl Iterator<Item = usize> + use<> {
    let (me, last) = (comm.rank(), comm.size() - 1);
    let afterwards = (last > 0 && last % 2 == 0 && [0, last].contains(&me)).then(|| last - me);
    Some(me ^ 1).filter(|&partner| partner <= last).into_iter().chain(afterwards)
}

/// The places, apart from the first, at which some host's rank uses an adapter or a link that none before it does.
fn places_with_other_links(world: &Comm, here: &Comm, alike: &Comm) -> Result<Vec<usize>> {
    let mut names = Vec::new();
    for partner in partners(alike) {
        alike.send_receive(&vec![0u8; LARGE], partner, &mut vec![0u8; LARGE], partner, DATA)?;
        names.extend(alike.links_to(partner).into_iter().map(|link| link.name));
    }
    let (mut is_new, mut seen) = (vec![0u8; world.allreduce(here.size(), Op::MAX)?], HashSet::new());
    for (place, names) in here.allgather_objects(&names)?.into_iter().enumerate() {
        is_new[place] = names.into_iter().fold(0, |any, name| any | u8::from(seen.insert(name)));
    }
    world.allreduce_in_place(&mut is_new, Op::MAX)?;
    Ok((1..is_new.len()).filter(|&place| is_new[place] != 0).collect())
}

/// Both ends call it, and the lower rank gets the result.
fn test_path(world: &Comm, comm: &Comm, window: &Window<u8>, partner: usize) -> Result<Option<Path>> {
    let (is_first, checks) = (comm.rank() < partner, exercise::check(comm, window, partner)?);
    let round_trip = median_seconds(comm, partner, is_first, || Ok(()))?;
    // Ordinary memory is registered for each message, which would hide the rate of a fast link.
    let (mut buffer, mut mb_per_s) = (comm.allocate::<u8>(BURST * LARGE)?, 0.0);
    for sends in [is_first, !is_first] {
        let burst = || {
            comm.scope(|scope| {
                buffer.chunks_mut(LARGE).try_for_each(|message| match sends {
                    true => scope.send(message, partner, DATA),
                    false => scope.receive(message, partner, DATA),
                })
            })
        };
        if let Some(seconds) = median_seconds(comm, partner, sends, burst)? {
            mb_per_s = (BURST * LARGE) as f64 / seconds / 1e6;
        }
    }
    let (host, links) = (comm.host().to_owned(), comm.links_to(partner));
    let ours = End { host, rank: world.rank(), links, checks, mb_per_s };
    let Some(round_trip) = round_trip else { return comm.send_object(&ours, partner, DATA).map(|()| None) };
    let (theirs, _): (End, _) = comm.receive_object(partner, DATA)?;

    let rate =
        |end: &End| end.links.iter().map(|link| link.gigabits).sum::<Option<f64>>().filter(|&sum| sum > 0.0);
    let port_mb_per_s = rate(&ours).zip(rate(&theirs)).map(|(ours, theirs)| ours.min(theirs) * 1000.0 / 8.0);
    let at = |rank: usize, check: Check| check.fault.map(|fault| format!("at rank {rank}, {fault}"));
    let merge = |(one, other): (Check, Check)| Check {
        kind: one.kind.clone(),
        fault: at(ours.rank, one).or(at(theirs.rank, other)),
    };
    Ok(Some(Path {
        checks: ours.checks.into_iter().zip(theirs.checks).map(merge).collect(),
        from: ours.host,
        to: theirs.host,
        ranks: [ours.rank, theirs.rank],
        within_host: false,
        transport: comm.transport_to(partner).unwrap_or_default().to_owned(),
        links: [ours.links, theirs.links],
        latency_us: round_trip / 2.0 * 1e6,
        bandwidth_mb_per_s: ours.mb_per_s,
        bandwidth_back_mb_per_s: theirs.mb_per_s,
        port_mb_per_s,
    }))
}

/// Both ends repeat `step` within a round trip, and the one that `leads` gets its time. The first is not timed.
fn median_seconds(
    comm: &Comm,
    partner: usize,
    leads: bool,
    mut step: impl FnMut() -> Result<()>,
) -> Result<Option<f64>> {
    if !leads {
        while comm.receive_value::<u64>(partner, TURN)?.0 == 1 {
            step()?;
            comm.send(&[0u64], partner, TURN)?;
        }
        return Ok(None);
    }
    let mut sample = || {
        let before = Instant::now();
        comm.send(&[1u64], partner, TURN)?;
        step()?;
        comm.receive_value::<u64>(partner, TURN).map(|_| before.elapsed())
    };
    sample()?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || (samples.len() < MOST_SAMPLES && start.elapsed() < SAMPLING) {
        samples.push(sample()?);
    }
    comm.send(&[0u64], partner, TURN)?;
    samples.sort_unstable();
    Ok(Some(samples[samples.len() / 2].as_secs_f64()))
}
