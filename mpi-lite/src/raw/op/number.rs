//! What the predefined operations do to two values.

use std::ops::{BitAnd, BitOr, BitXor};

use half::f16;

use super::kernel::Combine;

pub trait Arithmetic: Copy {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Arithmetic for $integer {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
        }
    )*};
}
integers!(u8 u16 u32 u64 u128);

// Of two NaNs the CPU keeps the first, but the compiler may swap operands, and differently in
// each loop. Choosing the left one ourselves keeps the bits the same everywhere.
macro_rules! floats {
    ($($float:ty)*) => {$(
        impl Arithmetic for $float {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { if self.is_nan() { self } else { self + other } }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { if self.is_nan() { self } else { self - other } }
            #[inline(always)]
            fn times(self, other: Self) -> Self { if self.is_nan() { self } else { self * other } }
        }
    )*};
}
floats!(f16 f32 f64);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Complex<T>(T, T);

/// A value and its index as they are in a message: without padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Pair<V, I>(V, I);

macro_rules! operations {
    ($($name:ident<$($generic:ident),*>($left:ident, $right:ident: $type:ty) where [$($bounds:tt)*] $body:block)*) => {$(
        pub struct $name;

        impl<$($generic),*> Combine<$type> for $name where $($bounds)* {
            #[inline(always)]
            fn combine($left: $type, $right: $type) -> $type $body
        }
    )*};
}

operations! {
    Sum<T>(left, right: T) where [T: Arithmetic] { left.plus(right) }
    Product<T>(left, right: T) where [T: Arithmetic] { left.times(right) }
    Min<T>(left, right: T) where [T: PartialOrd] { if right < left { right } else { left } }
    Max<T>(left, right: T) where [T: PartialOrd] { if right > left { right } else { left } }

    BitwiseAnd<T>(left, right: T) where [T: BitAnd<Output = T>] { left & right }
    BitwiseOr<T>(left, right: T) where [T: BitOr<Output = T>] { left | right }
    BitwiseXor<T>(left, right: T) where [T: BitXor<Output = T>] { left ^ right }

    And<T>(left, right: T) where [T: From<bool> + PartialEq] { (truth(left) & truth(right)).into() }
    Or<T>(left, right: T) where [T: From<bool> + PartialEq] { (truth(left) | truth(right)).into() }
    Xor<T>(left, right: T) where [T: From<bool> + PartialEq] { (truth(left) ^ truth(right)).into() }

    ComplexProduct<T>(left, right: Complex<T>) where [T: Arithmetic] {
        let (Complex(a, b), Complex(c, d)) = (left, right);
        Complex(a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c)))
    }

    MinLoc<V, I>(left, right: Pair<V, I>) where [V: Copy + PartialOrd, I: Copy + PartialOrd] {
        let (Pair(u, i), Pair(v, j)) = (left, right);
        if v < u || (v == u && j < i) { right } else { left }
    }
    MaxLoc<V, I>(left, right: Pair<V, I>) where [V: Copy + PartialOrd, I: Copy + PartialOrd] {
        let (Pair(u, i), Pair(v, j)) = (left, right);
        if v > u || (v == u && j < i) { right } else { left }
    }
}

#[inline(always)]
fn truth<T: From<bool> + PartialEq>(value: T) -> bool {
    value != false.into()
}
