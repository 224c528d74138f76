//! The algorithm that is chosen between hosts, against its alternatives, in the cost model of [`clock`](super::clock).
//!
//! Run with `--nocapture` for the times.

use super::Array;
use super::clock::{NETWORKS, Path};
use super::mock::{self, MockPort};
use crate::raw::collective::cluster::Cluster;
use crate::raw::collective::{self as algorithms, Blocks, Operands, Port, halving, ring, tree, tuning};
use crate::raw::{Operator, Reduction};

/// One set of thresholds serves both networks, so it cannot be the best on each.
const MOST_LOSS: f64 = 1.6;

/// The microseconds until the last rank is done. `bytes` is the length of the longest buffer.
fn microseconds(path: Path, [hosts, each]: [u32; 2], call: &str, algorithm: &str, bytes: usize) -> f64 {
    let count = bytes / 8;
    // The contents do not matter here, and the ranks run one at a time, so all have the same two arrays.
    let (mut input, mut output) = (Array::blank(count, false), Array::blank(count, false));
    let (datatype, bases, buffers) =
        (input.datatype(), [input.base(), output.base()], [input.buffer(), output.buffer()]);
    let ranks = mock::run_over(
        path,
        &Vec::from_iter((0..hosts * each).map(|rank| rank / each)),
        async |port: &MockPort| {
            let reduction = Reduction::new(&Operator::Sum.into(), &datatype).unwrap();
            // SAFETY: both arrays have `count` items, and outlive the call.
            let operands = unsafe { Operands::new(reduction, bases[0], bases[1], count) }.unwrap();
            let ([input, output], data) = (operands.items(), buffers[0].clone());
            let [sent, all] = buffers.clone().map(|whole| Blocks::Even { whole, len: bytes / port.size() });
            let cluster = &Cluster::new(port, port.placement(true).unwrap());
            let (_, segment) = tuning::broadcast_pipeline(bytes, hosts as usize);
            match (call, algorithm) {
                ("allreduce", "chosen") => algorithms::allreduce(port, &operands).await,
                ("allreduce", "tree") => tree::reduce(cluster, input, output, None).await,
                ("allreduce", "halving") => halving::in_lanes(cluster, input, output, None).await,
                ("allreduce", "ring") => algorithms::allreduce::round_the_ring(cluster, input, output).await,
                ("broadcast", "chosen") => algorithms::broadcast(port, data, 0).await,
                ("broadcast", "tree") => {
                    tree::pass_down(&cluster.everyone(), &cluster.teams(0, bytes), &data).await
                }
                ("broadcast", "chain") => {
                    algorithms::broadcast::in_a_pipeline(cluster, data, 0, (1, segment)).await
                }
                ("broadcast", "binary") => {
                    algorithms::broadcast::in_a_pipeline(cluster, data, 0, (2, segment)).await
                }
                ("allgather", "chosen") => algorithms::allgather(port, None, all).await,
                ("allgather", "leaders") => algorithms::allgather::through_leaders(cluster, &all).await,
                ("allgather", "ring") => ring::share_parts(cluster, |rank| all.block(rank)).await,
                ("alltoall", "chosen") => algorithms::alltoall(port, Some(sent), all).await,
                ("alltoall", "pairs") => {
                    algorithms::alltoall::across_hosts(port, cluster, Some(&sent), &all, None).await
                }
                ("alltoall", "rounds") => {
                    let radix = Some((hosts as usize - 1).isqrt() + 1);
                    algorithms::alltoall::across_hosts(port, cluster, Some(&sent), &all, radix).await
                }
                ("alltoall", "direct") => {
                    algorithms::alltoall::direct(port, &sent, &all, |_| true, |_| true).await
                }
                unknown => unreachable!("{unknown:?}"),
            }
        },
    );
    ranks.iter().map(|rank| rank.nanoseconds).max().unwrap() as f64 / 1e3
}

fn compare<const N: usize>(call: &str, alternatives: &[&str], sizes: fn(usize) -> [usize; N]) {
    compare_on(&[[4, 8], [20, 4]], call, alternatives, sizes);
}

/// A shape is the hosts, and the ranks on each. `sizes` gives the bytes to try, for a number of ranks.
fn compare_on<const N: usize>(
    shapes: &[[u32; 2]],
    call: &str,
    alternatives: &[&str],
    sizes: fn(usize) -> [usize; N],
) {
    let mut losses = Vec::new();
    for ((network, path), &shape) in
        NETWORKS.into_iter().flat_map(|network| shapes.iter().map(move |shape| (network, shape)))
    {
        for bytes in sizes((shape[0] * shape[1]) as usize) {
            let time = |algorithm| microseconds(path, shape, call, algorithm, bytes);
            let (chosen, others) =
                (time("chosen"), Vec::from_iter(alternatives.iter().map(|&name| (name, time(name)))));
            let line = format!("{call} of {bytes} B, {shape:?} over {network}: {chosen:.0} µs, {others:.0?}");
            println!("{line}");
            losses.extend(others.iter().any(|&(_, other)| chosen > MOST_LOSS * other).then_some(line));
        }
    }
    assert!(losses.is_empty(), "{losses:#?}");
}

#[test]
fn allreduce() {
    compare("allreduce", &["tree", "halving", "ring"], |_| {
        [1, 2, 4, 8, 16, 32, 64, 128, 256].map(|kib| kib << 10)
    });
}

#[test]
fn broadcast() {
    compare("broadcast", &["tree", "chain", "binary"], |_| {
        [4, 16, 32, 64, 128, 256, 512, 1024].map(|kib| kib << 10)
    });
}

#[test]
fn allgather() {
    compare("allgather", &["leaders", "ring"], |ranks| {
        [64, 256, 1024, 2048, 4096, 8192, 16384].map(|block| block * ranks)
    });
}

#[test]
fn alltoall() {
    compare("alltoall", &["direct"], |ranks| [8, 64, 256, 512, 1024].map(|block| block * ranks));
}

#[test]
fn alltoall_on_many_hosts_of_few_ranks() {
    compare_on(&[[16, 2], [48, 2]], "alltoall", &["pairs", "rounds"], |ranks| {
        [8, 512].map(|block| block * ranks)
    });
}
