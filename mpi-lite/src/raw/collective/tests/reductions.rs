//! The collectives that compute.

use std::cell::RefCell;
use std::collections::HashSet;

use super::{Array, UNTOUCHED, below, coin, mock, words};
use crate::raw::collective::Port;
use crate::raw::collective::tuning::{LONG_REDUCTION, RING_PART, SHORT_BLOCK, SLAB, TINY_BLOCK};
use crate::raw::collective::{Operands, allreduce, exclusive_scan, reduce, reduce_scatter, scan};
use crate::raw::{Op, Operator, Primitive, Reduction};

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Kind {
    Sum,
    UserSum,
    /// Composes functions `x -> a x + b`, which does not commute.
    Compose,
}

impl Kind {
    fn apply(self, left: u64, right: u64) -> u64 {
        if self != Self::Compose {
            return left.wrapping_add(right);
        }
        let (a, b, c, d) = ((left >> 32) as u32 | 1, left as u32, (right >> 32) as u32 | 1, right as u32);
        u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
    }

    fn op(self, stride: usize) -> Op {
        if self == Self::Sum {
            return Operator::Sum.into();
        }
        Op::user(self == Self::UserSum, move |left, right, count| {
            let (left, right) = (left.cast::<u64>(), right.cast::<u64>());
            for index in (stride - 1..count * stride).step_by(stride) {
                // SAFETY: both are aligned arrays of `count` items, laid out as an `Array`.
                unsafe { *right.add(index) = self.apply(*left.add(index), *right.add(index)) }
            }
        })
    }
}

#[derive(Clone, Copy, Debug, Hash)]
struct Case {
    size: usize,
    count: usize,
    kind: Kind,
    gaps: bool,
    in_place: bool,
}

impl Case {
    /// Every form for short data, and a draw of them for long.
    fn all(salt: &str) -> Vec<Self> {
        let mut cases = Vec::new();
        for (size, kind) in
            (1..=17).flat_map(|size| [Kind::Sum, Kind::UserSum, Kind::Compose].map(|k| (size, k)))
        {
            let case =
                |count, form: usize| Self { size, count, kind, gaps: form & 1 == 1, in_place: form & 2 == 2 };
            let short = [0, 1, TINY_BLOCK / 8, TINY_BLOCK / 8 + 1];
            cases.extend(short.into_iter().flat_map(|count| (0..4).map(move |form| case(count, form))));
            let long =
                [SHORT_BLOCK / 8 + 1, LONG_REDUCTION / 8 + 1, LONG_REDUCTION.max(size * RING_PART) / 8 + 3]
                    .into_iter()
                    .chain((size <= 3).then_some(SLAB / 8 + 1));
            cases.extend(long.map(|count| case(count, below(4, (salt, size, count, kind)))));
            if size <= 3 {
                cases.extend((0..4).map(|form| case(LONG_REDUCTION / 8, form)));
            }
        }
        cases
    }

    /// Runs `call` on every rank. `expected` picks a rank's result out of the results of all prefixes.
    fn check(
        self,
        call: impl AsyncFn(&mock::MockPort, &Operands),
        expected: impl Fn(usize, &[Vec<u64>]) -> Option<&[u64]>,
    ) {
        let inputs: Vec<_> = (0..self.size).map(|rank| words(self.count, (self, rank))).collect();
        let mut prefixes = vec![inputs[0].clone()];
        for (input, before) in inputs[1..].iter().zip(0..) {
            prefixes.push(prefixes[before].iter().zip(input).map(|(&a, &b)| self.kind.apply(a, b)).collect());
        }
        mock::run(self.size, async |port| {
            let (given, expected) = (&inputs[port.rank()], expected(port.rank(), &prefixes));
            let (mut input, mut output) = (Array::new(given, self.gaps), Array::blank(self.count, self.gaps));
            let reduction = Reduction::new(&self.kind.op(input.stride), &input.datatype()).unwrap();
            let (source, target) = (input.base(), if self.in_place { input.base() } else { output.base() });
            // SAFETY: both arrays have `count` items, and outlive the call.
            call(port, &unsafe { Operands::new(reduction, source, target, self.count) }.unwrap()).await;

            let mut result = if self.in_place { given.clone() } else { vec![UNTOUCHED; self.count] };
            expected.inspect(|expected| result[..expected.len()].copy_from_slice(expected));
            let right = if self.in_place {
                input.holds(&result)
            } else {
                output.holds(&result) && input.holds(given)
            };
            assert!(right, "rank {} of {self:?}", port.rank());
        });
    }
}

#[test]
fn allreduce_combines_in_rank_order() {
    let many =
        [100, 129].map(|size| Case { size, count: 2, kind: Kind::Compose, gaps: false, in_place: true });
    for case in Case::all("allreduce").into_iter().chain(many) {
        case.check(
            async |port, operands| allreduce(port, operands).await,
            |_, all| Some(&all[case.size - 1]),
        );
    }
}

#[test]
fn reduce_combines_in_rank_order_at_any_root() {
    for case in Case::all("reduce") {
        let root = below(case.size, case);
        case.check(
            async |port, operands| reduce(port, operands, root).await,
            |rank, all| (rank == root).then_some(&all[case.size - 1]),
        );
    }
}

#[test]
fn scans_combine_each_prefix() {
    for case in Case::all("scan") {
        if coin(case) {
            case.check(async |port, operands| scan(port, operands).await, |rank, all| Some(&all[rank]));
        } else {
            case.check(
                async |port, operands| exclusive_scan(port, operands).await,
                |rank, all| Some(&all[rank.checked_sub(1)?]),
            );
        }
    }
}

#[test]
fn reduce_scatter_gives_each_rank_its_part() {
    for case in Case::all("reduce_scatter") {
        let (even, each) = (coin(case), case.count.div_ceil(case.size));
        let count = |rank| if even { each } else { below(3 * each + 1, (case, rank)) };
        let counts: Vec<_> = (0..case.size).map(count).collect();
        Case { count: counts.iter().sum(), ..case }.check(
            async |port, operands| reduce_scatter(port, operands, (!even).then_some(&counts)).await,
            |rank, all| Some(&all[case.size - 1][counts[..rank].iter().sum()..][..counts[rank]]),
        );
    }
}

#[test]
fn every_rank_gets_the_same_bits_from_awkward_numbers() {
    let awkward = [0.0, -0.0, f64::NAN, -f64::NAN, 1e300, -1e300, 0.1, 1e-9, -0.0, 0.0];
    let shapes =
        (2..=17).flat_map(|size| [TINY_BLOCK / 8, 100, LONG_REDUCTION / 8].map(|count| (size, count)));
    for (size, count) in shapes {
        for operator in [Operator::Sum, Operator::Min] {
            let results = RefCell::new(HashSet::new());
            let program = async |port: &mock::MockPort| {
                let picks = words(count, (size, port.rank())).into_iter().map(|word| (word >> 32) as usize);
                let input: Vec<_> = picks.map(|pick| awkward[pick % awkward.len()].to_bits()).collect();
                let (mut input, mut output) = (Array::new(&input, false), Array::blank(count, false));
                let result = if port.rank().is_multiple_of(2) { input.base() } else { output.base() };
                let reduction = Reduction::new(&operator.into(), &Primitive::Double.into()).unwrap();
                // SAFETY: both arrays have `count` items, and outlive the call.
                allreduce(port, &unsafe { Operands::new(reduction, input.base(), result, count) }.unwrap())
                    .await;
                results.borrow_mut().insert(if port.rank().is_multiple_of(2) {
                    input.memory
                } else {
                    output.memory
                });
            };
            in_blocks(size).iter().for_each(|hosts| drop(mock::run_on(hosts, program)));
            assert_eq!(results.take().len(), 1, "{operator:?} of {count} on {size} ranks");
            mock::run_on(&Vec::from_iter((0..size as u32).map(|rank| rank % 3)), program);
            assert_eq!(results.take().len(), 1, "{operator:?} of {count} on {size} ranks, round-robin");
        }
    }
}

/// One host, a host for each rank, equal hosts and unequal ones.
fn in_blocks(size: usize) -> [Vec<u32>; 5] {
    let kinds: [fn(u32) -> u32; 5] = [|_| 0, |rank| rank, |rank| rank / 2, |rank| rank / 3, u32::isqrt];
    kinds.map(|host_of| (0..size as u32).map(host_of).collect())
}

#[test]
fn every_reduction_gives_the_same_bits_on_any_number_of_hosts() {
    for (size, call) in [3, 7, 8, 13, 22].into_iter().flat_map(|size| (0..5).map(move |call| (size, call))) {
        for each in [1, 10, LONG_REDUCTION / 8 / size + 1, RING_PART / 8 + 400] {
            let results = in_blocks(size).map(|hosts| {
                let results = RefCell::new(vec![Vec::new(); size]);
                mock::run_on(&hosts, async |port| {
                    let count = each * size;
                    let number =
                        |word: u64| (word as i32 as f64 * 1.1f64.powi((word >> 57) as i32)).to_bits();
                    let input = Vec::from_iter(words(count, port.rank()).into_iter().map(number));
                    let (mut input, mut output) = (Array::new(&input, false), Array::blank(count, false));
                    let sum = Reduction::new(&Operator::Sum.into(), &Primitive::Double.into()).unwrap();
                    // SAFETY: both arrays have `count` items, and outlive the call.
                    let operands =
                        &unsafe { Operands::new(sum, input.base(), output.base(), count) }.unwrap();
                    match call {
                        0 => allreduce(port, operands).await,
                        1 => reduce(port, operands, size / 2).await,
                        2 => reduce_scatter(port, operands, None).await,
                        3 => scan(port, operands).await,
                        _ => exclusive_scan(port, operands).await,
                    }
                    results.borrow_mut()[port.rank()] = output.memory;
                });
                results.into_inner()
            });
            assert!(
                results.iter().all(|bits| *bits == results[0]),
                "call {call} on {size} ranks, {each} each"
            );
        }
    }
}
