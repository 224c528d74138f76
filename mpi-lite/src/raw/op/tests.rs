//! The operations against naive references. C's own arithmetic checks the wide formats in the C tests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::Operator::*;
use super::{Op, Operator, Reduction, catalogue, kernel};
use crate::ErrorClass;
use crate::raw::datatype::Kind;
use crate::raw::{Datatype, Primitive, Recipe};

fn defined(wanted: impl Fn(Primitive) -> bool) -> impl Strategy<Value = (Operator, Primitive)> {
    let all = Operator::ALL
        .iter()
        .flat_map(|&operator| Primitive::ALL.iter().map(move |&primitive| (operator, primitive)));
    select(
        all.filter(|&(operator, primitive)| {
            wanted(primitive) && catalogue::find(operator, primitive).is_some()
        })
        .collect::<Vec<_>>(),
    )
}

/// Rich in zeros, equal values, infinities and NaNs.
fn noise(len: usize) -> impl Strategy<Value = Vec<u8>> {
    (vec(any::<u8>(), len), any::<u8>(), select(&[0, 0xff][..])).prop_map(|(bytes, share, common)| {
        bytes.into_iter().map(|byte| if byte < share { common } else { byte.wrapping_mul(37) }).collect()
    })
}

/// `left op right` on items of `datatype`.
fn reduce(op: impl Into<Op>, datatype: impl Into<Datatype>, left: &[u8], right: &[u8]) -> Vec<u8> {
    let (datatype, mut result) = (datatype.into(), right.to_vec());
    let count = left.len().min(right.len()) / datatype.extent() as usize;
    // SAFETY: both hold `count` items.
    unsafe {
        Reduction::new(&op.into(), &datatype).unwrap().apply(left.as_ptr(), result.as_mut_ptr(), count)
    };
    result
}

fn integer(bytes: &[u8], signed: bool) -> i128 {
    let negative = signed && bytes[bytes.len() - 1] >= 0x80;
    bytes.iter().rfold(-i128::from(negative), |high, &byte| high << 8 | i128::from(byte))
}

/// A small whole number, or a dyadic fraction, in the format of `primitive`.
fn encode(primitive: Primitive, value: f64) -> Vec<u8> {
    let (exponent_bits, fraction_bits) = match (primitive.kind(), primitive.size()) {
        (Kind::Signed, size) => return (value as i128).to_le_bytes()[..size].to_vec(),
        (Kind::LongDouble, _) if cfg!(target_arch = "x86_64") => (15, 64),
        (_, 2) => (5, 10),
        (_, 4) => (8, 23),
        (_, 8) => (11, 52),
        _ => (15, 112),
    };
    let mut bits = u128::from(value.is_sign_negative()) << (exponent_bits + fraction_bits);
    if value != 0.0 {
        let exponent = value.abs().log2().floor() as i32;
        let significand = value.abs() / 2f64.powi(exponent);
        // Only the x87 stores the leading one.
        let fraction = if fraction_bits == 64 { significand / 2.0 } else { significand - 1.0 };
        bits |= ((exponent + (1 << (exponent_bits - 1)) - 1) as u128) << fraction_bits;
        bits |= (fraction * 2f64.powi(fraction_bits)) as u128;
    }
    bits.to_le_bytes()[..primitive.size()].to_vec()
}

fn half_value(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 0x3ff));
    let magnitude = if exponent == 0 { 2.0 * fraction } else { 1024.0 + fraction } * 2f64.powi(exponent - 25);
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn integers_wrap(
        (operator, primitive) in defined(|primitive| matches!(primitive.kind(), Kind::Signed | Kind::Unsigned | Kind::Logical | Kind::Byte)),
        left in noise(96), right in noise(96),
    ) {
        let (size, signed) = (primitive.size(), primitive.kind() == Kind::Signed);
        let expected = left.chunks(size).zip(right.chunks(size)).flat_map(|(left, right)| {
            let (a, b) = (integer(left, signed), integer(right, signed));
            let result = match operator {
                Sum => a.wrapping_add(b),
                Product => a.wrapping_mul(b),
                Min => a.min(b),
                Max => a.max(b),
                BitAnd => a & b,
                BitOr => a | b,
                BitXor => a ^ b,
                And => (a != 0 && b != 0).into(),
                Or => (a != 0 || b != 0).into(),
                _ => ((a != 0) != (b != 0)).into(),
            };
            result.to_le_bytes().into_iter().take(size)
        });
        prop_assert_eq!(reduce(operator, primitive, &left, &right), expected.collect::<Vec<_>>());
    }

    #[test]
    fn exact_results_are_exact_in_every_format(
        (operator, primitive) in defined(|primitive| matches!(primitive.kind(), Kind::Real | Kind::LongDouble | Kind::Complex | Kind::LongDoubleComplex | Kind::Pair)),
        values in vec(prop::array::uniform4(-4..20i8), 1..20),
    ) {
        let complex = matches!(primitive.kind(), Kind::Complex | Kind::LongDoubleComplex);
        let part = |kind| Primitive::ALL.iter().copied().find(|part| part.kind() == kind && 2 * part.size() == primitive.size());
        let part = part(if primitive.kind() == Kind::Complex { Kind::Real } else { Kind::LongDouble });
        let parts = primitive.pair().or(part.zip(part).filter(|_| complex));
        let item = |(first, second): (f64, f64)| {
            let Some(parts) = parts else { return encode(primitive, first) };
            let mut item = encode(parts.0, first);
            item.resize(primitive.extent() / 2, 0xee);
            item.extend(encode(parts.1, second));
            item.resize(primitive.extent(), 0xee);
            item
        };
        let (mut left, mut right, mut expected) = (vec![], vec![], vec![]);
        for [a, b, c, d] in values.into_iter().map(|values| values.map(f64::from)) {
            left.extend(item((a, b)));
            right.extend(item((c, d)));
            expected.extend(item(match operator {
                Sum => (a + c, b + d),
                Product if complex => (a * c - b * d, a * d + b * c),
                Product => (a * c, 0.0),
                _ if a == c => (a, b.min(d)),
                _ if (a < c) == matches!(operator, Min | MinLoc) => (a, b),
                _ => (c, d),
            }));
        }
        prop_assert_eq!(reduce(operator, primitive, &left, &right), expected);
    }

    #[test]
    fn binary16_rounds_to_the_nearest_even(a in 0..0x7c00u16, b in 0..0x7c00u16, negative: bool, product: bool) {
        let b = b | u16::from(negative) << 15;
        let exact = if product { half_value(a) * half_value(b) } else { half_value(a) + half_value(b) };
        let bytes = reduce(if product { Product } else { Sum }, Primitive::Real2, &a.to_le_bytes(), &b.to_le_bytes());
        let result = u16::from_le_bytes([bytes[0], bytes[1]]);
        // Read as a number, infinity is the next step after the largest value, which is how overflow rounds.
        let (magnitude, error) = (result & 0x7fff, |bits| (half_value(bits) - exact.abs()).abs());
        prop_assert_eq!(result >> 15 == 1, exact.is_sign_negative());
        prop_assert!(magnitude <= 0x7c00);
        for other in [magnitude.saturating_sub(1), (magnitude + 1).min(0x7c00)].into_iter().filter(|other| *other != magnitude) {
            prop_assert!(error(magnitude) < error(other) || (error(magnitude) == error(other) && magnitude % 2 == 0));
        }
    }

    #[test]
    fn the_bits_depend_on_neither_cpu_nor_cuts_nor_aliasing(
        (operator, primitive) in defined(|primitive| primitive.size() == primitive.extent()),
        left in noise(193), right in noise(193), cut: Index,
    ) {
        let (left, right, size) = (&left[1..], &right[1..], primitive.size());
        let expected: Vec<_> = left.chunks(size).zip(right.chunks(size)).flat_map(|(left, right)| reduce(operator, primitive, left, right)).collect();
        for kernel in &catalogue::kernels(operator, primitive).unwrap()[..=kernel::level()] {
            let mut outs = [left.to_vec(), right.to_vec(), vec![0; left.len()]];
            let [on_left, on_right, apart] = outs.each_mut().map(|out| out.as_mut_ptr());
            // SAFETY: all are equally long, and the CPU has the kernel's instructions.
            unsafe {
                kernel(on_left, right.as_ptr(), on_left, left.len());
                kernel(left.as_ptr(), on_right, on_right, left.len());
                kernel(left.as_ptr(), right.as_ptr(), apart, left.len());
            }
            prop_assert_eq!(outs.each_ref(), [&expected; 3]);
        }
        let reduction = Reduction::new(&operator.into(), &primitive.into()).unwrap();
        let (count, cut) = (left.len() / size, cut.index(left.len() / size) * size);
        for (incoming, other, incoming_is_left) in [(left, right, true), (right, left, false)] {
            let mut out = vec![0; left.len()];
            // SAFETY: both hold `count` items, and outlive the buffer's use.
            let buffer = unsafe { reduction.folding(other.as_ptr(), out.as_mut_ptr(), count, incoming_is_left) }.unwrap();
            buffer.write(0, &incoming[..cut]);
            buffer.slice(cut..left.len()).write(0, &incoming[cut..]);
            prop_assert_eq!(&out, &expected);
        }
    }
}

#[test]
fn derived_types_of_one_primitive_are_reduced_around_their_gaps() {
    let bytes = |len: usize, step: usize| (0..len).map(|index| (index * step % 61) as u8).collect::<Vec<_>>();
    for (operator, primitive) in
        [(Sum, Primitive::Int), (MaxLoc, Primitive::ShortInt), (MinLoc, Primitive::DoubleInt)]
    {
        let extent = primitive.extent();
        let (left, right) = (bytes(3000 * extent, 7), bytes(3000 * extent, 11));
        let dense = reduce(operator, primitive, &left, &right);
        let pairs =
            Datatype::new(Recipe::IndexedBlock { len: 2, displacements: vec![1], item: primitive.into() })
                .unwrap();
        let pairs =
            Datatype::new(Recipe::Resized { lower_bound: 0, extent: 3 * extent as isize, item: pairs })
                .unwrap();
        let expected: Vec<_> = (0..right.len())
            .map(|at| if (at / extent).is_multiple_of(3) { right[at] } else { dense[at] })
            .collect();
        assert!(reduce(operator, pairs, &left, &right) == expected, "{primitive:?}");
    }
}

#[test]
fn a_user_operation_gets_its_operands_in_order() {
    let minus = Op::user(false, |left, right, count| {
        // SAFETY: `reduce` passes `count` bytes on each side.
        (0..count).for_each(|at| unsafe { *right.add(at) = *left.add(at) - *right.add(at) })
    });
    let reduction = Reduction::new(&minus, &Datatype::BYTE).unwrap();
    assert!(!reduction.commutes() && reduction.kernel().is_none());
    assert_eq!(reduce(minus, Datatype::BYTE, &[9, 5], &[2, 1]), [7, 4]);
}

#[test]
fn an_undefined_operation_is_refused_by_name() {
    let items = vec![Primitive::Int.into(), Primitive::Float.into()];
    let mixed = Datatype::new(Recipe::Struct { lens: vec![1, 1], displacements: vec![0, 4], items }).unwrap();
    for (operator, datatype, cause) in [
        (BitAnd, Primitive::Double.into(), "MPI_BAND is not defined on MPI_DOUBLE"),
        (Max, Primitive::Complex.into(), "MPI_COMPLEX"),
        (Sum, Primitive::Bool.into(), "MPI_C_BOOL"),
        (Sum, Primitive::TwoInt.into(), "MPI_2INT"),
        (MinLoc, Primitive::Int.into(), "MPI_MINLOC"),
        (Replace, Primitive::Int.into(), "MPI_REPLACE"),
        (Sum, mixed, "several basic types"),
    ] {
        let error = Reduction::new(&operator.into(), &datatype).err().unwrap();
        assert_eq!(error.class(), ErrorClass::Op);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn signatures_name_each_operator() {
    for operator in Operator::ALL {
        assert_eq!(crate::signature::OPERATION_NAMES[usize::from(operator.place())], operator.name());
    }
}
