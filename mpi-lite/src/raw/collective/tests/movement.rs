//! The collectives that only move data. Each rank picks its own layout, as MPI allows.

use std::cell::Cell;

use super::{Array, below, coin, mock, words};
use crate::raw::collective::Port;
use crate::raw::collective::tuning::{LONG_BROADCAST, SEGMENT, SHORT_BLOCK, TINY_BLOCK};
use crate::raw::collective::{Blocks, Rooted, allgather, alltoall, barrier, broadcast, gather, scatter};

/// One call's shape: the ranks, and the words in a block, or at most so many if they are uneven.
#[derive(Clone, Copy, Debug, Hash)]
struct Case {
    size: usize,
    count: usize,
    even: bool,
    in_place: bool,
}

impl Case {
    fn all(threshold: usize) -> impl Iterator<Item = Self> {
        let counts = [0, 1, threshold / 8, threshold / 8 + 1, threshold / 2];
        let shapes = (1..=17).flat_map(move |size| counts.map(|count| (size, count)));
        shapes.flat_map(|(size, count)| {
            [0, 1, 2, 3].map(|form| Self { size, count, even: form & 1 == 0, in_place: form & 2 == 0 })
        })
    }

    /// What `from` sends to `to`. It is as long as what comes back, and often empty if uneven.
    fn block(self, from: usize, to: usize) -> Vec<u64> {
        let uneven = below(self.count * 3 / 2 + 1, (self, from + to)).saturating_sub(self.count / 2);
        words(if self.even { self.count } else { uneven }, (self, from, to))
    }

    /// Memory for `blocks` on `rank`, of which only the `filled` are there to begin with.
    fn lay_out(self, rank: usize, blocks: &[Vec<u64>], filled: impl Fn(usize) -> bool) -> (Array, Blocks) {
        let content = blocks.iter().enumerate().map(|(index, block)| match filled(index) {
            true => block.clone(),
            false => vec![0; block.len()],
        });
        let mut array = Array::new(&content.collect::<Vec<_>>().concat(), coin((self, rank, filled(0))));
        let (whole, mut end) = (array.buffer(), 0);
        if self.even {
            return (array, Blocks::Even { whole, len: self.count * 8 });
        }
        let next = |block: &Vec<u64>| {
            end += block.len() * 8;
            whole.slice(end - block.len() * 8..end)
        };
        (array, Blocks::Uneven(blocks.iter().map(next).collect()))
    }

    fn role(self, is_root: bool, all: Blocks, own: &mut Array) -> Rooted {
        match (is_root, self.even) {
            (true, _) => Rooted::Root { all, own: (!self.in_place).then(|| own.buffer()) },
            (false, true) => Rooted::Even(own.buffer()),
            (false, false) => Rooted::Uneven(own.buffer()),
        }
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_the_last_enters() {
    for size in (1..=17).chain([64, 65, 100]) {
        let entered = Cell::new(0);
        mock::run(size, async |port| {
            for round in 1..=3 {
                entered.set(entered.get() + 1);
                barrier(port).await;
                assert!(entered.get() >= round * size, "{size} ranks");
            }
        });
    }
}

#[test]
fn broadcast_reaches_every_rank_from_any_root() {
    for size in 1..=17 {
        let long =
            [LONG_BROADCAST / 8 - 1, LONG_BROADCAST / 8 + 3].map(|count| (count, below(size, (size, count))));
        for (count, root) in (0..size).flat_map(|root| [(0, root), (3, root)]).chain(long) {
            let expected = words(count, size);
            mock::run(size, async |port| {
                let (is_root, gaps) = (port.rank() == root, coin((size, count, port.rank())));
                let mut data = if is_root { Array::new(&expected, gaps) } else { Array::blank(count, gaps) };
                broadcast(port, data.buffer(), root).await;
                assert!(data.holds(&expected), "{count} words from rank {root} of {size}");
                assert!(!is_root || port.traffic().received == 0, "the root's memory may be read-only");
            });
        }
    }
}

#[test]
fn gather_and_scatter_put_each_block_in_its_place() {
    for case in Case::all(SHORT_BLOCK) {
        let root = below(case.size, case);
        let blocks: Vec<_> = (0..case.size).map(|rank| case.block(rank, 0)).collect();
        mock::run(case.size, async |port| {
            let (rank, is_root) = (port.rank(), port.rank() == root);
            let (mine, known) = (&blocks[rank], if is_root { &blocks[..] } else { &[] });
            let (gathered, all) = case.lay_out(rank, known, |index| case.in_place && index == root);
            let mut own = Array::new(mine, coin((case, rank)));
            gather(port, case.role(is_root, all.clone(), &mut own), root).await;
            assert!(gathered.holds(&known.concat()), "{case:?}");

            let mut own = Array::blank(mine.len(), coin((rank, case)));
            scatter(port, case.role(is_root, all, &mut own), root).await;
            assert!(own.holds(mine) || (is_root && case.in_place), "{case:?}");
        });
    }
}

#[test]
fn allgather_gives_every_rank_every_block() {
    for case in Case::all(SHORT_BLOCK).filter(|case| case.count <= 1 || case.in_place == coin(case.size)) {
        let blocks: Vec<_> = (0..case.size).map(|rank| case.block(rank, 0)).collect();
        mock::run(case.size, async |port| {
            let rank = port.rank();
            let (gathered, all) = case.lay_out(rank, &blocks, |index| case.in_place && index == rank);
            let mut own = Array::new(&blocks[rank], coin((case, rank)));
            allgather(port, (!case.in_place).then(|| own.buffer()), all).await;
            assert!(gathered.holds(&blocks.concat()), "{case:?}");
        });
    }
}

async fn transposes(port: &mock::MockPort<'_>, case: &Case) {
    let rank = port.rank();
    let outgoing: Vec<_> = (0..case.size).map(|to| case.block(rank, to)).collect();
    let expected: Vec<_> = (0..case.size).map(|from| case.block(from, rank)).collect();
    let (sent, data) = case.lay_out(rank, &outgoing, |_| true);
    let (received, into) = case.lay_out(rank, &outgoing, |_| case.in_place);
    alltoall(port, (!case.in_place).then_some(data), into).await;
    assert!(received.holds(&expected.concat()) && sent.holds(&outgoing.concat()), "{case:?}");
}

#[test]
fn alltoall_transposes() {
    let beyond = [(3, SEGMENT / 8 + 1, true, true), (32, 2, true, false), (70, 3, false, false)];
    let beyond = beyond.map(|(size, count, even, in_place)| Case { size, count, even, in_place });
    for case in Case::all(TINY_BLOCK).chain(beyond) {
        mock::run(case.size, async |port| transposes(port, &case).await);
    }
}

#[test]
fn alltoall_goes_in_rounds_among_many_hosts_of_few_ranks() {
    // The hosts are uneven, and no power of the radix. They take two rounds and three.
    for (size, hosts, in_place) in [(60, 37, false), (75, 67, true)] {
        let case = Case { size, count: 1, even: true, in_place };
        let layout = Vec::from_iter((0..size as u32).map(|rank| rank % hosts));
        let ranks = mock::run_on(&layout, async |port| transposes(port, &case).await);
        assert!(ranks.iter().all(|rank| rank.remote.0 <= 11));
    }
}
