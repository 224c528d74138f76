//! Every benchmark, with its defaults.

use crate::pairs::{self, WINDOW};
use crate::trial::Trial;
use crate::{Result, collective, footprint, one_sided};

/// Something to measure.
pub struct Benchmark {
    /// Its name on the command line.
    pub name: &'static str,
    /// What it measures.
    pub about: &'static str,
    /// How many ranks it starts unless told otherwise.
    pub ranks: u32,
    pub(crate) team: Team,
    /// The figures of one size.
    pub(crate) columns: &'static [Column],
    /// Which of them a plot shows.
    pub(crate) plotted: usize,
    /// The least and the most bytes.
    pub(crate) sizes: Option<[usize; 2]>,
    /// The untimed and the timed iterations, for small messages and for large ones.
    pub(crate) rounds: Option<[[u32; 2]; 2]>,
    /// How many messages the send and the receive buffer hold, given the ranks and whether to validate.
    pub(crate) blocks: fn(usize, bool) -> [usize; 2],
    /// Gives rank 0 the figures of the columns, and then those of [`TAIL`] if they are wanted.
    pub(crate) measure: fn(Trial) -> Result<Vec<f64>>,
}

/// The ranks that take part. The rest wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Team {
    Pair,
    /// A pair, after all ranks have talked to each other.
    PairInCrowd,
    /// The first half of the ranks, each with one of the second half.
    Pairs,
    All,
}

/// A heading in the table, and a key in CSV and JSON.
pub(crate) type Column = (&'static str, &'static str);

pub(crate) const TAIL: [Column; 3] = [("P50 (us)", "p50_us"), ("P90 (us)", "p90_us"), ("P99 (us)", "p99_us")];

const LATENCY: Benchmark = Benchmark {
    name: "latency",
    about: "Half the round trip of a ping-pong",
    ranks: 2,
    team: Team::Pair,
    columns: &[("Latency (us)", "latency_us")],
    plotted: 0,
    sizes: Some([1, 4 << 20]),
    rounds: Some([[100, 10_000], [10, 1000]]),
    blocks: |_, _| [1, 1],
    measure: pairs::latency,
};

const BANDWIDTH: Benchmark = Benchmark {
    name: "bw",
    about: "Bandwidth one way, with 64 messages in flight",
    columns: &[("Bandwidth (MB/s)", "bandwidth_mb_s")],
    rounds: Some([[10, 100], [2, 20]]),
    blocks: |_, validate| [if validate { WINDOW } else { 1 }; 2],
    measure: pairs::bandwidth,
    ..LATENCY
};

const COLLECTIVE: Benchmark = Benchmark {
    team: Team::All,
    columns: &[("Avg Latency(us)", "latency_us")],
    rounds: Some([[100, 1000], [10, 100]]),
    ..LATENCY
};

/// Every benchmark.
pub static BENCHMARKS: [Benchmark; 20] = [
    LATENCY,
    BANDWIDTH,
    Benchmark {
        name: "bibw",
        about: "Bandwidth both ways at once",
        measure: pairs::bandwidth_both_ways,
        ..BANDWIDTH
    },
    Benchmark {
        name: "msgrate",
        about: "Messages a second, summed over all pairs of ranks",
        team: Team::Pairs,
        columns: &[("MB/s", "bandwidth_mb_s"), ("Messages/s", "messages_s")],
        plotted: 1,
        measure: pairs::message_rate,
        ..BANDWIDTH
    },
    Benchmark {
        name: "barrier",
        about: "Latency of a barrier",
        sizes: None,
        measure: collective::barrier,
        ..COLLECTIVE
    },
    Benchmark {
        name: "bcast",
        about: "Latency of a broadcast",
        measure: collective::broadcast,
        ..COLLECTIVE
    },
    Benchmark {
        name: "reduce",
        about: "Latency of a sum at one rank",
        measure: collective::reduce,
        ..COLLECTIVE
    },
    Benchmark {
        name: "allreduce",
        about: "Latency of a sum at all ranks",
        measure: collective::allreduce,
        ..COLLECTIVE
    },
    Benchmark {
        name: "allgather",
        about: "Latency of a gather at all ranks",
        blocks: |ranks, _| [1, ranks],
        measure: collective::allgather,
        ..COLLECTIVE
    },
    Benchmark {
        name: "alltoall",
        about: "Latency of an all-to-all",
        blocks: |ranks, _| [ranks; 2],
        measure: collective::alltoall,
        ..COLLECTIVE
    },
    Benchmark {
        name: "put",
        about: "Latency of a put and a flush",
        measure: one_sided::put_latency,
        ..LATENCY
    },
    Benchmark {
        name: "get",
        about: "Latency of a get and a flush",
        measure: one_sided::get_latency,
        ..LATENCY
    },
    Benchmark {
        name: "acc",
        about: "Latency of an accumulate and a flush",
        measure: one_sided::accumulate_latency,
        ..LATENCY
    },
    Benchmark {
        name: "fop",
        about: "Latency of a fetch-and-op and a flush",
        sizes: Some([8, 8]),
        measure: one_sided::fetch_and_op_latency,
        ..LATENCY
    },
    Benchmark {
        name: "put-bw",
        about: "Bandwidth of 64 puts and a flush",
        blocks: LATENCY.blocks,
        measure: one_sided::put_bandwidth,
        ..BANDWIDTH
    },
    Benchmark {
        name: "get-bw",
        about: "Bandwidth of 64 gets and a flush",
        blocks: LATENCY.blocks,
        measure: one_sided::get_bandwidth,
        ..BANDWIDTH
    },
    Benchmark {
        name: "init",
        about: "The time that a rank takes to join its job",
        columns: &[("Avg (ms)", "avg_ms"), ("Min (ms)", "min_ms"), ("Max (ms)", "max_ms")],
        sizes: None,
        rounds: None,
        measure: footprint::init,
        ..COLLECTIVE
    },
    Benchmark {
        name: "overlap",
        about: "When the last of 64 sends arrives, while their sender computes for 10 ms",
        columns: &[("Last Arrival (us)", "last_arrival_us")],
        sizes: Some([1, 64 << 10]),
        rounds: Some([[2, 20]; 2]),
        measure: pairs::overlap,
        ..BANDWIDTH
    },
    Benchmark {
        name: "crowd",
        about: "Latency between two ranks while all others wait, after an all-to-all",
        ranks: 256,
        team: Team::PairInCrowd,
        sizes: Some([8, 8]),
        rounds: Some([[10_000, 200_000], [10, 1000]]),
        ..LATENCY
    },
    Benchmark {
        name: "memory",
        about: "A rank's memory after an all-to-all, without the benchmark's buffers",
        ranks: 256,
        columns: &[("Avg PSS (MiB)", "avg_mib"), ("Min PSS (MiB)", "min_mib"), ("Max PSS (MiB)", "max_mib")],
        sizes: Some([1, 8 << 10]),
        rounds: None,
        blocks: |ranks, _| [ranks; 2],
        measure: footprint::memory,
        ..COLLECTIVE
    },
];
