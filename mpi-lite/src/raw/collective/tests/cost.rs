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
    mock::run(size, async |port: &MockPort| {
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
