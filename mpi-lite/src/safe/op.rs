//! What a reduction does with two values.

use std::marker::PhantomData;
use std::sync::Arc;

use super::job::abort_on_panic;
use super::plain::item_size;
use super::{Comm, Plain};
use crate::Result;
use crate::raw::{self, Datatype, Operator, Primitive, Recipe, Reduction, Runtime, UserFunction};

/// How a reduction combines values of type `T`: a constant such as [`SUM`](Self::SUM), or a closure.
///
/// The order in which values are combined depends only on the number of ranks and values, so every
/// rank and every run gets the same bits.
///
/// ```
/// # mpi_lite::testing::run(3, |world| {
/// use mpi_lite::Op;
///
/// assert_eq!(world.allreduce(world.rank(), Op::MAX)?, 2);
/// let mine = [(world.rank() as f64 - 1.0).abs(), world.rank() as f64];
/// let [_, owner] = world.allreduce(mine, Op::new(|a: [f64; 2], b| if b[0] < a[0] { b } else { a }))?;
/// assert_eq!(owner, 1.0);
/// # Ok(()) });
/// ```
#[derive(Clone)]
#[doc(alias = "MPI_Op")]
pub struct Op<T>(Method, PhantomData<fn(T, T) -> T>);

#[derive(Clone)]
enum Method {
    Predefined(Operator, Primitive),
    Closure { function: UserFunction, commutes: bool },
}

/// The program's closure, in the library's hands. Any wait may run or drop it, so a panic in either
/// ends the job: transfers must stop before the unwinding frees their memory.
struct Guarded {
    function: Option<UserFunction>,
    runtime: Arc<Runtime>,
}

impl Guarded {
    fn call(&self, left: *const u8, right: *mut u8, count: usize) {
        if let Some(function) = &self.function {
            abort_on_panic(&self.runtime, || function(left, right, count));
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        abort_on_panic(&self.runtime, || self.function = None);
    }
}

impl<T: Plain> Op<T> {
    /// An associative function. Its first argument stands for lower ranks than its second.
    /// If it panics, the job ends.
    pub fn new(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::closure(combine, false)
    }

    /// As [`new`](Self::new), for a function whose arguments may be swapped. Long reductions run faster.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let saturating = mpi_lite::Op::commutative(u8::saturating_add);
    /// assert_eq!(world.allreduce(200, saturating)?, 255);
    /// # Ok(()) });
    /// ```
    pub fn commutative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::closure(combine, true)
    }

    fn closure(combine: impl Fn(T, T) -> T + Send + Sync + 'static, commutes: bool) -> Self {
        let function = move |left: *const u8, right: *mut u8, count| {
            for index in 0..count {
                // SAFETY: a reduction passes `count` items at each address, and any bytes make a `T`.
                unsafe {
                    let (left, right) = (left.cast::<T>().add(index), right.cast::<T>().add(index));
                    right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
                }
            }
        };
        Self(Method::Closure { function: Arc::new(function), commutes }, PhantomData)
    }

    #[inline(always)]
    pub(super) fn as_predefined(&self) -> Option<(Operator, Primitive)> {
        let Method::Predefined(operator, primitive) = self.0 else { return None };
        Some((operator, primitive))
    }

    #[inline(always)]
    pub(super) fn reduction(self, comm: &Comm) -> Result<Reduction> {
        match self.0 {
            Method::Predefined(operator, primitive) => {
                Reduction::new(&operator.into(), &Datatype::predefined(primitive))
            }
            Method::Closure { function, commutes } => {
                let guarded = Guarded { function: Some(function), runtime: Arc::clone(comm.runtime) };
                let op = raw::Op::user(commutes, move |left, right, count| guarded.call(left, right, count));
                let bytes = Recipe::Contiguous { count: item_size::<T>(), item: Datatype::BYTE };
                Reduction::new(&op, &Datatype::new(bytes)?)
            }
        }
    }
}

impl<T: Number> Op<T> {
    /// The sum. Integers wrap round.
    pub const SUM: Self = Self::predefined(Operator::Sum);
    /// The product. Integers wrap round.
    pub const PRODUCT: Self = Self::predefined(Operator::Product);
    /// The least value.
    pub const MIN: Self = Self::predefined(Operator::Min);
    /// The greatest value.
    pub const MAX: Self = Self::predefined(Operator::Max);

    const fn predefined(operator: Operator) -> Self {
        Self(Method::Predefined(operator, T::PRIMITIVE), PhantomData)
    }
}

impl<T: Integer> Op<T> {
    /// Bitwise and.
    pub const BIT_AND: Self = Self::predefined(Operator::BitAnd);
    /// Bitwise or.
    pub const BIT_OR: Self = Self::predefined(Operator::BitOr);
    /// Bitwise exclusive or.
    pub const BIT_XOR: Self = Self::predefined(Operator::BitXor);
}

/// `f32`, `f64` or an [`Integer`].
pub trait Number: Plain + sealed::Typed {}

/// An integer of up to 64 bits.
pub trait Integer: Number {}

mod sealed {
    pub trait Typed {
        const PRIMITIVE: crate::raw::Primitive;
    }
}

macro_rules! numbers {
    ($($type:ty => $primitive:ident $(+ $also:ident)?,)*) => {$(
        const _: () = assert!(size_of::<$type>() == Primitive::$primitive.size());
        impl sealed::Typed for $type {
            const PRIMITIVE: Primitive = Primitive::$primitive;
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
