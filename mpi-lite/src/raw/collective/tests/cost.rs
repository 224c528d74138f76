//! How many messages and bytes the algorithms need.

use super::Array;
use super::mock::{self, MockPort, Traffic};
use crate::raw::collective::Port;
use crate::raw::collective::tuning::LONG_BROADCAST;
use crate::raw::collective::{self as algorithms, Blocks, Operands, Rooted};
use crate::raw::{Op, Operator, Reduction};

const CALLS: [&str; 11] = [
    "barrier",
    "broadcast",
    "reduce",
    "allreduce",
    "scan",
    "exclusive_scan",
    "reduce_scatter",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
];

/// Each rank's traffic in a call whose longest buffer has `count` words.
fn traffic(call: &str, size: usize, count: usize, op: &Op) -> Vec<Traffic> {
    traffic_on(call, &vec![0; size], count, op)
}

fn traffic_on(call: &str, hosts: &[u32], count: usize, op: &Op) -> Vec<Traffic> {
    let size = hosts.len();
    mock::run_on(hosts, async |port: &MockPort| {
        let (mut input, mut output) = (Array::blank(count, false), Array::blank(count, false));
        let reduction = Reduction::new(op, &input.datatype()).unwrap();
        // SAFETY: both arrays have `count` items, and outlive the call.
        let operands = unsafe { Operands::new(reduction, input.base(), output.base(), count) }.unwrap();
        let [data, all] =
            [input.buffer(), output.buffer()].map(|whole| Blocks::Even { whole, len: count / size * 8 });
        let own = data.block(0);
        let role =
            if port.rank() == 1 { Rooted::Root { all: all.clone(), own: None } } else { Rooted::Even(own) };
        match call {
            "barrier" => algorithms::barrier(port).await,
            "broadcast" => algorithms::broadcast(port, input.buffer(), 1).await,
            "reduce" => algorithms::reduce(port, &operands, 1).await,
            "allreduce" => algorithms::allreduce(port, &operands).await,
            "scan" => algorithms::scan(port, &operands).await,
            "exclusive_scan" => algorithms::exclusive_scan(port, &operands).await,
            "reduce_scatter" => algorithms::reduce_scatter(port, &operands, None).await,
            "gather" => algorithms::gather(port, role, 1).await,
            "scatter" => algorithms::scatter(port, role, 1).await,
            "allgather" => algorithms::allgather(port, None, all).await,
            _ => algorithms::alltoall(port, Some(data), all).await,
        }
    })
}

#[test]
fn two_ranks_need_one_step_for_short_data() {
    for call in CALLS {
        let ranks = traffic(call, 2, 2, &Operator::Sum.into());
        assert!(ranks.iter().all(|rank| rank.messages <= 2), "{call}");
    }
}

#[test]
fn short_data_takes_a_few_messages_for_each_doubling_of_the_ranks() {
    for call in CALLS {
        let ranks = traffic(call, 200, 200, &Operator::Sum.into());
        assert!(ranks.iter().all(|rank| rank.messages <= 5 * 8), "{call}");
    }
}

#[test]
fn no_rank_moves_more_than_twice_the_long_data_or_floods_the_rest() {
    let (size, count) = (41, 41 * LONG_BROADCAST / 8 / 32);
    for call in CALLS {
        for commutes in [true, false] {
            for rank in traffic(call, size, count, &Op::user(commutes, |_, _, _| ())) {
                assert!(rank.sent.max(rank.received) <= 2 * count * 8 && rank.most_pending <= 64, "{call}");
            }
        }
    }
}

/// The messages and bytes between hosts, for 35 ranks on 5 hosts: in blocks, and round-robin.
fn between_hosts(call: &str, count: usize) -> [(usize, usize); 2] {
    [|rank| rank / 7, |rank| rank % 5].map(|host_of: fn(u32) -> u32| {
        let ranks = traffic_on(call, &Vec::from_iter((0..35).map(host_of)), count, &Operator::Sum.into());
        ranks.iter().fold((0, 0), |(messages, bytes), rank| (messages + rank.remote.0, bytes + rank.remote.1))
    })
}

#[test]
fn short_data_crosses_between_two_hosts_in_one_message() {
    let most = [8, 4, 4, 8, 8, 8, 8, 4, 4, 19, 20];
    for (call, most) in CALLS.into_iter().zip(most) {
        let [blocks, round_robin] = between_hosts(call, 35);
        // A scan cannot renumber the ranks.
        assert!(
            blocks.0 <= most && (round_robin.0 <= most || call.ends_with("scan")),
            "{call}: {blocks:?}, {round_robin:?}"
        );
    }
}

#[test]
fn long_data_crosses_each_link_about_once_in_each_phase() {
    const COUNT: usize = 35 * 900;
    // In multiples of the longest buffer.
    let most = [0.0, 4.0, 5.8, 9.0, 4.0, 4.0, 5.0, 0.8, 0.8, 4.0, 28.0];
    for (call, most) in CALLS.into_iter().zip(most) {
        let [blocks, round_robin] =
            between_hosts(call, COUNT).map(|(_, bytes)| bytes as f64 / (COUNT * 8) as f64);
        assert!(
            blocks <= most && (round_robin <= most || call.ends_with("scan")),
            "{call}: {blocks}, {round_robin}"
        );
    }
}
