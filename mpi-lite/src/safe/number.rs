//! The types on which the constants of [`Op`](super::Op) are defined.

use std::cmp::Ordering;
use std::fmt;

use bytemuck::{Pod, Zeroable};

use super::Plain;
use crate::raw::Primitive;

/// A [`Number`], a complex number, or an array of those.
///
/// Complex numbers are those of the crate `num-complex`, and need the feature of that name.
#[cfg_attr(
    feature = "num-complex",
    doc = "```
# mpi_lite::testing::run(2, |world| {
let i = mpi_lite::num_complex::Complex64::I;
assert_eq!(world.allreduce(i, mpi_lite::Op::PRODUCT)?, i * i);
# Ok(()) });
```"
)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number or an array of numbers",
    note = "use `Op::new` with a closure, or `Op::AND` and `Op::OR` for `bool`"
)]
pub trait Numeric: Plain + sealed::Typed {
    /// The numbers that it consists of.
    type Scalar;
}

/// `f32`, `f64` or an [`Integer`].
pub trait Number: Numeric<Scalar = Self> + sealed::Real {}

/// An integer of up to 64 bits.
pub trait Integer: Number {}

mod sealed {
    pub trait Typed {
        const PRIMITIVE: crate::raw::Primitive;
    }

    pub trait Real: PartialOrd {
        /// What fills it up to 8 bytes.
        type Padding: super::Plain + PartialEq;
    }
}

macro_rules! numeric {
    ($type:ty => $primitive:ident) => {
        const _: () = assert!(size_of::<$type>() == Primitive::$primitive.size());
        impl sealed::Typed for $type {
            const PRIMITIVE: Primitive = Primitive::$primitive;
        }
        impl Numeric for $type {
            type Scalar = Self;
        }
    };
}

macro_rules! numbers {
    ($($type:ty => $primitive:ident $(+ $also:ident)?,)*) => {$(
        numeric!($type => $primitive);
        impl sealed::Real for $type {
            type Padding = [u8; 8 - size_of::<$type>()];
        }
        impl Number for $type {}
        $(impl $also for $type {})?
    )*};
}

numbers! {
    f32 => Float,
    f64 => Double,
    i8 => Int8 + Integer,
    i16 => Int16 + Integer,
    i32 => Int32 + Integer,
    i64 => Int64 + Integer,
    isize => Long + Integer,
    u8 => Uint8 + Integer,
    u16 => Uint16 + Integer,
    u32 => Uint32 + Integer,
    u64 => Uint64 + Integer,
    usize => UnsignedLong + Integer,
}

#[cfg(feature = "num-complex")]
numeric!(num_complex::Complex32 => FloatComplex);
#[cfg(feature = "num-complex")]
numeric!(num_complex::Complex64 => DoubleComplex);

impl<T: Numeric, const N: usize> sealed::Typed for [T; N] {
    const PRIMITIVE: Primitive = T::PRIMITIVE;
}

impl<T: Numeric, const N: usize> Numeric for [T; N]
where
    Self: Plain,
{
    type Scalar = T::Scalar;
}

/// A value and where it is, for [`Op::MIN_LOCATION`](super::Op::MIN_LOCATION) and `MAX_LOCATION`.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Located<T: Number> {
    /// What is compared.
    pub value: T,
    padding: T::Padding,
    /// The program's choice, such as a rank or an index.
    pub location: usize,
}

// SAFETY: the fields are plain, and the first two take exactly the 8 bytes that align the third.
unsafe impl<T: Number> Zeroable for Located<T> {}
// SAFETY: as above.
unsafe impl<T: Number> Pod for Located<T> {}

impl<T: Number> Located<T> {
    /// `value`, at `location`.
    pub fn new(value: T, location: usize) -> Self {
        Self { value, padding: Zeroable::zeroed(), location }
    }

    /// The one whose value compares as `wanted` with the other's, or else the one at the lower location.
    pub(super) fn pick(self, other: Self, wanted: Ordering) -> Self {
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        let is_first = match self.value.partial_cmp(&other.value) {
            Some(order) if order.is_ne() => order == wanted,
            _ => (is_nan(self.value), self.location) <= (is_nan(other.value), other.location),
        };
        if is_first { self } else { other }
    }
}

impl<T: Number + fmt::Debug> fmt::Debug for Located<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Located").field("value", &self.value).field("location", &self.location).finish()
    }
}
