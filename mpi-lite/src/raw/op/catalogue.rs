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

macro_rules! fast {
    ($operation:ty, $type:ty) => {
        &const { vector::<$operation, $type, { VECTOR / size_of::<$type>() }>() }
    };
}

macro_rules! plain {
    ($operation:ty, $type:ty) => {
        &const { scalar::<$operation, $type>() }
    };
}

/// An operation that ignores the sign, on integers of `size` bytes.
macro_rules! on_bits {
    ($operation:ty, $size:expr) => {
        match $size {
            1 => fast!($operation, u8),
            2 => fast!($operation, u16),
            4 => fast!($operation, u32),
            8 => fast!($operation, u64),
            _ => plain!($operation, u128),
        }
    };
}

macro_rules! on_integers {
    ($operation:ty, $signed:expr, $size:expr) => {
        match ($signed, $size) {
            (true, 1) => fast!($operation, i8),
            (true, 2) => fast!($operation, i16),
            (true, 4) => fast!($operation, i32),
            (true, 8) => fast!($operation, i64),
            (true, _) => plain!($operation, i128),
            (false, size) => on_bits!($operation, size),
        }
    };
}

macro_rules! on_reals {
    ($operation:ty, $kind:expr, $size:expr) => {
        match ($kind, $size) {
            (Kind::LongDouble | Kind::LongDoubleComplex, _) => plain!($operation, LongDouble),
            (_, 2) => plain!($operation, f16),
            (_, 4) => fast!($operation, f32),
            (_, 8) => fast!($operation, f64),
            _ => plain!($operation, Quad),
        }
    };
}

macro_rules! on_pairs {
    ($operation:ty, $primitive:expr) => {
        match $primitive {
            Primitive::FloatInt => plain!($operation, Pair<f32, i32>),
            Primitive::DoubleInt => plain!($operation, Pair<f64, i32>),
            Primitive::LongInt => plain!($operation, Pair<i64, i32>),
            Primitive::TwoInt | Primitive::TwoInteger => plain!($operation, Pair<i32, i32>),
            Primitive::ShortInt => plain!($operation, Pair<i16, i32>),
            Primitive::LongDoubleInt => plain!($operation, Pair<LongDouble, i32>),
            Primitive::TwoReal => plain!($operation, Pair<f32, f32>),
            Primitive::TwoDoublePrecision => plain!($operation, Pair<f64, f64>),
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
            (Kind::LongDoubleComplex, _) => plain!(ComplexProduct, Complex<LongDouble>),
            (_, 2) => plain!(ComplexProduct, Complex<f16>),
            (_, 4) => fast!(ComplexProduct, Complex<f32>),
            (_, 8) => fast!(ComplexProduct, Complex<f64>),
            _ => plain!(ComplexProduct, Complex<Quad>),
        },
        Operator::Min if real => on_reals!(Min, kind, size),
        Operator::Min if integer => on_integers!(Min, signed, size),
        Operator::Max if real => on_reals!(Max, kind, size),
        Operator::Max if integer => on_integers!(Max, signed, size),
        Operator::BitAnd if bits => fast!(BitwiseAnd, u8),
        Operator::BitOr if bits => fast!(BitwiseOr, u8),
        Operator::BitXor if bits => fast!(BitwiseXor, u8),
        Operator::And if logical => on_bits!(And, size),
        Operator::Or if logical => on_bits!(Or, size),
        Operator::Xor if logical => on_bits!(Xor, size),
        Operator::MinLoc => on_pairs!(MinLoc, primitive),
        Operator::MaxLoc => on_pairs!(MaxLoc, primitive),
        _ => return None,
    })
}
