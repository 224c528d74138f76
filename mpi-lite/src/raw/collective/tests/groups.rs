//! Collectives between two groups and among neighbours: that they need no buffering, and what they send between hosts.

use std::sync::Arc;

use mpi_lite_transport::Peer;

use super::mock::{self, MockPort, Traffic};
use super::{Array, below, words};
use crate::raw::collective::operation::Algorithm;
use crate::raw::collective::port::Regroup;
use crate::raw::collective::tuning::SLAB;
use crate::raw::collective::{Blocks, Inter, Neighbours, Operands, Port, Role, route};
use crate::raw::placement::Placement;
use crate::raw::sides::Sides;
use crate::raw::tiling::compact_order;
use crate::raw::topology::Neighbourhood;
use crate::raw::{Axis, Buffer, Cartesian, Group, Operator, Reduction, Topology};

/// A port among a group, whose members are ranks of the mock.
struct Among<'a> {
    mock: &'a MockPort<'a>,
    hosts: &'a [u32],
    group: Group,
    rank: usize,
    placements: [Placement; 2],
}

impl<'a> Among<'a> {
    fn new(mock: &'a MockPort<'a>, hosts: &'a [u32], group: Group, rank: usize) -> Self {
        let host_of = |rank| hosts[group.peer(rank).0 as usize];
        let placements =
            [Placement::in_rank_order(group.size(), host_of), Placement::by_host(group.size(), host_of)];
        Self { mock, hosts, group, rank, placements }
    }

    fn member(&self, rank: usize) -> usize {
        self.group.peer(rank).0 as usize
    }
}

impl<'a> Port for Among<'a> {
    type Pending = <MockPort<'a> as Port>::Pending;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.group.size()
    }

    fn placement(&self, may_renumber: bool) -> Option<&Placement> {
        Some(&self.placements[usize::from(may_renumber)]).filter(|placement| placement.hosts() > 1)
    }

    fn start_send(&self, to: usize, data: Buffer) -> Self::Pending {
        self.mock.start_send(self.member(to), data)
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Self::Pending {
        self.mock.start_receive(self.member(from), into)
    }

    async fn wait(&self, pending: Self::Pending) {
        self.mock.wait(pending).await;
    }

    async fn probe(&self, from: usize) -> usize {
        self.mock.probe(self.member(from)).await
    }

    fn deliver(&self, from: usize, data: &Buffer, into: &Buffer) {
        self.mock.deliver(from, data, into);
    }
}

impl Regroup for Among<'_> {
    type Part<'a>
        = Self
    where
        Self: 'a;

    fn among(&self, group: &Group, rank: usize) -> Self {
        Self::new(self.mock, self.hosts, group.clone(), rank)
    }

    fn absorb(&self, _: Self) {}
}

const CALLS: [&str; 9] = [
    "barrier",
    "broadcast",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "reduce",
    "allreduce",
    "reduce_scatter",
];

/// Checks a call with blocks of `count` words, between the ranks for which `side` is true and the rest. The root is
/// the last of the former. Gives the messages and the bytes between hosts.
fn between(call: &str, hosts: &[u32], side: impl Fn(usize) -> bool, count: usize) -> (usize, usize) {
    let group = |wanted| -> Group {
        (0..hosts.len()).filter(|&rank| side(rank) == wanted).map(|rank| Peer(rank as u32)).collect()
    };
    let traffic = mock::run_on(hosts, async |mock: &MockPort| {
        let has_root = side(mock.rank());
        let (local, remote) = (group(has_root), group(!has_root));
        let me = local.rank_of(Peer(mock.rank() as u32)).unwrap();
        let root = group(true).size() - 1;
        // Each rank has a block for each remote one, and as many operands as the ranks of either group can share.
        let block = |of_side, from: usize, to: usize| words(count, (of_side, from, to));
        let row = |of_side, from, blocks| Vec::from_iter((0..blocks).flat_map(|to| block(of_side, from, to)));
        let column = |to| Vec::from_iter((0..remote.size()).flat_map(|from| block(!has_root, from, to)));
        let blocks = if call == "reduce_scatter" { local.size() * remote.size() } else { 1 };
        let sums = (0..remote.size()).fold(vec![0; blocks * count], |sums: Vec<u64>, from| {
            sums.iter().zip(row(!has_root, from, blocks)).map(|(sum, word)| sum.wrapping_add(word)).collect()
        });
        let expected = match (call, has_root) {
            ("broadcast", false) => block(true, root, 0),
            ("scatter", false) => block(true, root, me),
            ("gather", true) if me == root => column(0),
            ("reduce", true) if me == root => sums,
            ("allgather", _) => column(0),
            ("alltoall", _) => column(me),
            ("allreduce", _) => sums,
            ("reduce_scatter", _) => sums.chunks(count * remote.size()).nth(me).unwrap().to_vec(),
            _ => Vec::new(),
        };
        let mut input = Array::new(&row(has_root, me, blocks.max(remote.size())), false);
        let mut output = Array::blank(expected.len(), false);
        let sum = Reduction::new(&Operator::Sum.into(), &input.datatype()).unwrap();
        // SAFETY: both arrays have all that the call uses, and outlive it.
        let operands = unsafe { Operands::new(sum, input.base(), output.base(), blocks * count) }.unwrap();
        let [data, into] =
            [input.buffer(), output.buffer()].map(|whole| Blocks::Even { whole, len: count * 8 });
        let (own, place) = (data.block(0), output.buffer());
        let role = (has_root.then_some(me == root), root);
        let operation = match call {
            "barrier" => Inter::Barrier,
            "broadcast" => Inter::Broadcast(rooted(role, own, place)),
            "gather" => Inter::Gather(rooted(role, into, own)),
            "scatter" => Inter::Scatter(rooted(role, data, place)),
            "allgather" => Inter::Allgather { own, all: into },
            "alltoall" => Inter::Alltoall { data, into },
            "reduce" => Inter::Reduce(rooted(role, operands.clone(), operands)),
            "allreduce" => Inter::Allreduce { operands },
            _ => Inter::ReduceScatter { operands, counts: None },
        };
        let port = Among::new(mock, hosts, local.clone(), me);
        operation.run(&port, &Arc::new(Sides::new(local.clone(), remote.clone()))).await;
        assert!(output.holds(&expected), "{call} of {count} on {hosts:?}");
    });
    off_host(&traffic)
}

fn rooted<R, M>((is_root, root): (Option<bool>, usize), of_root: R, own: M) -> Role<R, M> {
    match is_root {
        Some(true) => Role::Root(of_root),
        Some(false) => Role::Bystander,
        None => Role::Member { root, own },
    }
}

fn off_host(ranks: &[Traffic]) -> (usize, usize) {
    ranks.iter().fold((0, 0), |(messages, bytes), rank| (messages + rank.remote.0, bytes + rank.remote.1))
}

#[test]
fn two_groups_agree_with_the_reference_on_any_hosts() {
    for size in [2, 3, 7, 12] {
        for hosts in
            [1, 3, size].map(|hosts| Vec::from_iter((0..size).map(|rank| below(hosts, (size, rank)) as u32)))
        {
            for (call, count) in CALLS.into_iter().flat_map(|call| [(call, 1), (call, 130)]) {
                between(call, &hosts, |rank| rank % 3 == 1, count);
                between(call, &hosts, |rank| rank > 0, count);
            }
        }
    }
    for call in &CALLS[6..] {
        between(call, &[0, 1, 0, 1], |rank| rank > 0, SLAB / 8 + 5);
    }
}

#[test]
fn short_data_between_two_groups_takes_a_few_messages_for_each_host() {
    let hosts = Vec::from_iter((0..48).map(|rank| rank / 8));
    for (call, most) in CALLS.into_iter().zip([10, 3, 3, 3, 10, 30, 3, 10, 10]) {
        let (messages, _) = between(call, &hosts, |rank| rank < 24, 1);
        assert!(messages <= most, "{call}: {messages}");
    }
}

#[test]
fn values_reach_their_ranks_through_few_partners() {
    for size in [1, 2, 5, 8, 100] {
        let from =
            |rank| (0..below(6, (size, rank))).map(move |index| [below(size, (rank, index)), rank, index]);
        let traffic = mock::run_on(&vec![0; size], async |port: &MockPort| {
            let mut arrived = route(port, from(port.rank()).collect(), |&[to, ..]| to).await;
            arrived.sort_unstable();
            assert!(arrived.into_iter().eq((0..size).flat_map(from).filter(|&[to, ..]| to == port.rank())));
        });
        assert!(traffic.iter().all(|rank| rank.messages <= 2 * size.next_power_of_two().ilog2() as usize));
    }
}

/// The bytes between hosts when each rank sends 1 KiB to each neighbour on a grid, without `reorder` and with it.
fn halo_bytes(lengths: &[usize], periodic: bool, hosts: &[u32]) -> [usize; 2] {
    const COUNT: usize = 128;
    let grid = Cartesian::new(lengths.iter().map(|&len| Axis { len, periodic }).collect()).unwrap();
    let compact = compact_order(&grid, &Placement::by_host(hosts.len(), |rank| hosts[rank]));
    [Vec::from_iter(0..hosts.len()), compact].map(|order| {
        let group: Group = order.iter().map(|&rank| Peer(rank as u32)).collect();
        let traffic = mock::run_on(hosts, async |mock: &MockPort| {
            let me = group.rank_of(Peer(mock.rank() as u32)).expect("every rank has a point");
            let neighbourhood = Arc::new(Neighbourhood::new(Topology::Cartesian(grid.clone()), me));
            let [mut data, mut into] = [(); 2].map(|()| Array::blank(2 * lengths.len() * COUNT, false));
            let [data, into] =
                [data.buffer(), into.buffer()].map(|whole| Blocks::Even { whole, len: COUNT * 8 });
            // A neighbour collective does not look at the hosts.
            let placements = [(); 2].map(|()| Placement::one_host(hosts.len()));
            let port = Among { mock, hosts, group: group.clone(), rank: me, placements };
            Neighbours::Alltoall { data, into }.run(&port, &neighbourhood).await;
        });
        off_host(&traffic).1
    })
}

#[test]
fn reordering_saves_the_bytes_that_the_manual_says() {
    let blocks =
        |sizes: &[usize]| Vec::from_iter((0..).zip(sizes).flat_map(|(host, &size)| vec![host; size]));
    let cases: [(&[usize], _, _, _); 5] = [
        (&[32, 32], false, "16 of 64 ranks", blocks(&[64; 16])),
        (&[16, 16, 8], true, "16 of 128 ranks", blocks(&[128; 16])),
        (&[12, 12], false, "9 of 16 ranks, round-robin", Vec::from_iter((0..144).map(|rank| rank % 9))),
        (&[30, 30], false, "7 of 128 ranks and 1 of 4", blocks(&[128, 128, 128, 128, 128, 128, 128, 4])),
        (&[12, 10, 8], true, "5 of 128 ranks and 8 of 40", blocks(&[&[128; 5][..], &[40; 8]].concat())),
    ];
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/collectives.md")).unwrap();
    let rows = cases.map(|(lengths, periodic, described, hosts)| {
        let [before, after] = halo_bytes(lengths, periodic, &hosts).map(|bytes| bytes >> 10);
        let shape = Vec::from_iter(lengths.iter().map(usize::to_string)).join(" × ");
        let (ends, saving) = (if periodic { ", periodic" } else { "" }, 100 * (before - after) / before);
        format!("| {shape}{ends} | {described} | {before} | {after} | {saving}% |\n")
    });
    assert!(manual.contains(&rows.concat()), "the manual lacks these rows:\n{}", rows.concat());
}

#[test]
fn reordering_never_costs_bytes() {
    for seed in 0..60 {
        let lengths = Vec::from_iter((0..=below(3, seed)).map(|axis| 1 + below(5, (seed, axis))));
        let (size, each) = (lengths.iter().product::<usize>(), 1 + below(9, (seed, 7)));
        let host_of = |rank: usize| [rank / each, rank % each, below(each, (seed, rank))][seed % 3] as u32;
        let [before, after] = halo_bytes(&lengths, seed % 2 == 0, &Vec::from_iter((0..size).map(host_of)));
        assert!(after <= before, "seed {seed}");
    }
}
