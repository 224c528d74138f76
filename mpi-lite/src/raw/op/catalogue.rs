//! Which kernel serves which operation on which primitive.
//!
//! Beyond the standard, and like other MPIs, every integer type takes every operation on integers,
//! and `MPI_CHAR` is one of them.

use std::ffi::c_char;

use half::f16;

use super::Operator;
use super::kernel::{Kernel, Kernels, level, scalar, vector};
use super::number::*;
use super::software::{LongDouble, Quad};
use crate::raw::Primitive;
use crate::raw::datatype::Kind;

/// The bytes in the widest vector.
const VECTOR: usize = 64;

/// The kernel for this CPU, which works on packed primitives.
#[inline]
pub fn find(operator: Operator, primitive: Primitive) -> Option<Kernel> {
    kernels(operator, primitive).map(|kernels| kernels[level()])
}

macro_rules! vector {
    ($operation:ty, $type:ty) => {
        &const { vector::<$operation, $type, { VECTOR / size_of::<$type>() }>() }
    };
}

macro_rules! scalar {
    ($operation:ty, $type:ty) => {
        &const { scalar::<$operation, $type>() }
    };
}

/// An operation that ignores the sign, on integers of `size` bytes.
macro_rules! on_bits {
    ($operation:ty, $size:expr) => {
        match $size {
            1 => vector!($operation, u8),
            2 => vector!($operation, u16),
            4 => vector!($operation, u32),
            8 => vector!($operation, u64),
            _ => scalar!($operation, u128),
        }
    };
}

macro_rules! on_integers {
    ($operation:ty, $signed:expr, $size:expr) => {
        match ($signed, $size) {
            (true, 1) => vector!($operation, i8),
            (true, 2) => vector!($operation, i16),
            (true, 4) => vector!($operation, i32),
            (true, 8) => vector!($operation, i64),
            (true, _) => scalar!($operation, i128),
            (false, size) => on_bits!($operation, size),
        }
    };
}

macro_rules! on_reals {
    ($operation:ty, $kind:expr, $size:expr) => {
        match ($kind, $size) {
            (Kind::LongDouble | Kind::LongDoubleComplex, _) => scalar!($operation, LongDouble),
            (_, 2) => scalar!($operation, f16),
            (_, 4) => vector!($operation, f32),
            (_, 8) => vector!($operation, f64),
            _ => scalar!($operation, Quad),
        }
    };
}

macro_rules! on_pairs {
    ($operation:ty, $primitive:expr) => {
        match $primitive {
            Primitive::FloatInt => scalar!($operation, Pair<f32, i32>),
            Primitive::DoubleInt => scalar!($operation, Pair<f64, i32>),
            Primitive::LongInt => scalar!($operation, Pair<i64, i32>),
            Primitive::TwoInt | Primitive::TwoInteger => scalar!($operation, Pair<i32, i32>),
            Primitive::ShortInt => scalar!($operation, Pair<i16, i32>),
            Primitive::LongDoubleInt => scalar!($operation, Pair<LongDouble, i32>),
            Primitive::TwoReal => scalar!($operation, Pair<f32, f32>),
            Primitive::TwoDoublePrecision => scalar!($operation, Pair<f64, f64>),
            _ => return None,
        }
    };
}

pub fn kernels(operator: Operator, primitive: Primitive) -> Option<&'static Kernels> {
    let (kind, size) = (primitive.kind(), primitive.size());
    let signed = kind == Kind::Signed || (kind == Kind::Char && c_char::MIN != 0);
    let integer = matches!(kind, Kind::Signed | Kind::Unsigned | Kind::Char);
    let real = matches!(kind, Kind::Real | Kind::LongDouble);
    let complex = matches!(kind, Kind::Complex | Kind::LongDoubleComplex);
    let (bits, logical) = (integer || kind == Kind::Byte, integer || kind == Kind::Logical);
    Some(match operator {
        Operator::Sum if real => on_reals!(Sum, kind, size),
        Operator::Sum if integer => on_bits!(Sum, size),
        Operator::Sum if complex => on_reals!(Sum, kind, size / 2),
        Operator::Product if real => on_reals!(Product, kind, size),
        Operator::Product if integer => on_bits!(Product, size),
        Operator::Product if complex => match (kind, size / 2) {
            (Kind::LongDoubleComplex, _) => scalar!(ComplexProduct, Complex<LongDouble>),
            (_, 2) => scalar!(ComplexProduct, Complex<f16>),
            (_, 4) => vector!(ComplexProduct, Complex<f32>),
            (_, 8) => vector!(ComplexProduct, Complex<f64>),
            _ => scalar!(ComplexProduct, Complex<Quad>),
        },
        Operator::Min if real => on_reals!(Min, kind, size),
        Operator::Min if integer => on_integers!(Min, signed, size),
        Operator::Max if real => on_reals!(Max, kind, size),
        Operator::Max if integer => on_integers!(Max, signed, size),
        Operator::BitAnd if bits => vector!(BitwiseAnd, u8),
        Operator::BitOr if bits => vector!(BitwiseOr, u8),
        Operator::BitXor if bits => vector!(BitwiseXor, u8),
        Operator::And if logical => on_bits!(And, size),
        Operator::Or if logical => on_bits!(Or, size),
        Operator::Xor if logical => on_bits!(Xor, size),
        Operator::MinLoc => on_pairs!(MinLoc, primitive),
        Operator::MaxLoc => on_pairs!(MaxLoc, primitive),
        _ => return None,
    })
}
