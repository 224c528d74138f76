//! Times and connections on up to 1,000 hosts, in the cost model of [`clock`](super::clock).

use super::Array;
use super::clock::{NETWORKS, Path};
use super::mock::{self, MockPort, Traffic};
use crate::raw::collective::{self as algorithms, Operands};
use crate::raw::{Operator, Reduction};

/// What each rank does in a call on `count` words.
fn simulate(path: Path, [hosts, each]: [u32; 2], call: &str, count: usize) -> Vec<Traffic> {
    // The contents do not matter here, and the ranks run one at a time, so all have the same two arrays.
    let (mut input, mut output) = (Array::blank(count, false), Array::blank(count, false));
    let (datatype, bases, data) = (input.datatype(), [input.base(), output.base()], input.buffer());
    let layout = Vec::from_iter((0..hosts * each).map(|rank| rank / each));
    mock::run_over(path, &layout, async |port: &MockPort| {
        let reduction = Reduction::new(&Operator::Sum.into(), &datatype).unwrap();
        // SAFETY: both arrays have `count` items, and outlive the call.
        let operands = unsafe { Operands::new(reduction, bases[0], bases[1], count) }.unwrap();
        match call {
            "barrier" => algorithms::barrier(port).await,
            "broadcast" => algorithms::broadcast(port, data.clone(), 0).await,
            _ => algorithms::allreduce(port, &operands).await,
        }
    })
}

/// The most connections of one rank, and those of the whole job.
fn connections(ranks: &[Traffic]) -> (usize, usize) {
    let each = ranks.iter().map(|rank| rank.connections);
    (each.clone().max().unwrap(), each.sum::<usize>() / 2)
}

#[test]
fn short_calls_connect_a_thousand_hosts_as_a_tree() {
    for (call, count) in [("barrier", 0), ("broadcast", 1), ("allreduce", 1)] {
        let (most, all) = connections(&simulate(Path::RDMA, [1000, 2], call, count));
        assert!(most <= 4 * 7 && all == 999, "{call}: {most}, {all}");
    }
}

#[test]
#[ignore = "it prints the figures of docs/performance.md, in about a minute"]
fn times_on_large_clusters() {
    // Each simulated rank has real scratch memory, so long data gets fewer ranks.
    for (call, bytes, each) in
        [("barrier", 0, 128), ("allreduce", 8, 128), ("broadcast", 1 << 20, 2), ("allreduce", 1 << 20, 2)]
    {
        for (network, path) in NETWORKS {
            let runs = [10, 100, 1000].map(|hosts| simulate(path, [hosts, each], call, bytes / 8));
            let times = runs.each_ref().map(|ranks| ranks.iter().map(|rank| rank.nanoseconds).max().unwrap());
            println!(
                "{call} of {bytes} B on 10, 100 and 1,000 hosts of {each} ranks, {network}: {:.1?} µs; \
                 connections (most of a rank, all): {:?}",
                times.map(|time| time as f64 / 1e3),
                runs.each_ref().map(|ranks| connections(ranks))
            );
            assert!(times.is_sorted());
        }
    }
}
