//! What a reduction does with two values.

use std::cmp::Ordering::{Greater, Less};
use std::marker::PhantomData;
use std::sync::Arc;

use super::job::abort_on_panic;
use super::plain::item_size;
use super::{Comm, Integer, Located, Number, Numeric, Plain};
use crate::Result;
use crate::raw::{self, Datatype, Operator, Primitive, Recipe, Reduction, Runtime, UserFunction};

/// How a reduction combines values of type `T`: a constant such as [`SUM`](Self::SUM), or a closure.
///
/// The order in which values are combined depends only on the number of ranks and values, so every
/// rank and every run gets the same bits. Arrays are combined position by position.
///
/// ```
/// # mpi_lite::testing::run(3, |world| {
/// use mpi_lite::{Located, Op};
///
/// let rank = world.rank();
/// assert_eq!(world.allreduce(rank, Op::MAX)?, 2);
/// assert_eq!(world.allreduce([1.0, 0.0, rank as f64], Op::SUM)?, [3.0, 0.0, 3.0]);
/// assert!(world.allreduce(rank == 1, Op::OR)?);
///
/// let nearest = world.allreduce(Located::new([0.7, 0.2, 0.9][rank], rank), Op::MIN_LOCATION)?;
/// assert_eq!((nearest.value, nearest.location), (0.2, 1));
///
/// let digits = Op::new(|[a, a_scale]: [usize; 2], [b, b_scale]| [a * b_scale + b, a_scale * b_scale]);
/// assert_eq!(world.allreduce([rank + 1, 10], digits)?[0], 123);
/// # Ok(()) });
/// ```
#[derive(Clone)]
#[doc(alias = "MPI_Op")]
pub struct Op<T>(Method, PhantomData<fn(T, T) -> T>);

#[derive(Clone)]
enum Method {
    Predefined(Operator, Primitive),
    /// A commutative function of the library's, which a constant cannot hold.
    Function(fn() -> UserFunction),
    Closure {
        function: UserFunction,
        commutes: bool,
    },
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
        Self(Method::Closure { function: applied(combine), commutes }, PhantomData)
    }
}

/// `combine`, applied to each pair of values in two arrays.
fn applied<T: Plain>(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> UserFunction {
    // A reduction needs values that have a size.
    item_size::<T>();
    Arc::new(move |left: *const u8, right: *mut u8, count| {
        for index in 0..count {
            // SAFETY: a reduction passes `count` items at each address, and any bytes make a `T`.
            unsafe {
                let (left, right) = (left.cast::<T>().add(index), right.cast::<T>().add(index));
                right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
            }
        }
    })
}

impl<T> Op<T> {
    const fn predefined(operator: Operator, primitive: Primitive) -> Self {
        Self(Method::Predefined(operator, primitive), PhantomData)
    }

    #[inline(always)]
    pub(super) fn as_predefined(&self) -> Option<(Operator, Primitive)> {
        let Method::Predefined(operator, primitive) = self.0 else { return None };
        Some((operator, primitive))
    }

    /// Whether `T` is `bool`. Otherwise it is [`Plain`].
    #[inline(always)]
    pub(super) fn is_logical(&self) -> bool {
        matches!(self.0, Method::Predefined(_, Primitive::Bool))
    }

    /// The reduction, and how many of its items make a `T`.
    #[inline(always)]
    pub(super) fn reduction(self, comm: &Comm) -> Result<(Reduction, usize)> {
        let (function, commutes) = match self.0 {
            Method::Predefined(operator, primitive) => {
                let reduction = Reduction::new(&operator.into(), &Datatype::predefined(primitive))?;
                return Ok((reduction, size_of::<T>() / primitive.size()));
            }
            Method::Function(make) => (make(), true),
            Method::Closure { function, commutes } => (function, commutes),
        };
        let guarded = Guarded { function: Some(function), runtime: Arc::clone(&comm.runtime) };
        let op = raw::Op::user(commutes, move |left, right, count| guarded.call(left, right, count));
        let bytes = Recipe::Contiguous { count: size_of::<T>(), item: Datatype::BYTE };
        Ok((Reduction::new(&op, &Datatype::new(bytes)?)?, 1))
    }
}

impl<T: Numeric> Op<T> {
    /// The sum. Integers wrap round.
    pub const SUM: Self = Self::predefined(Operator::Sum, T::PRIMITIVE);
    /// The product. Integers wrap round.
    pub const PRODUCT: Self = Self::predefined(Operator::Product, T::PRIMITIVE);
}

impl<T: Numeric<Scalar: Number>> Op<T> {
    /// The least value.
    pub const MIN: Self = Self::predefined(Operator::Min, T::PRIMITIVE);
    /// The greatest value.
    pub const MAX: Self = Self::predefined(Operator::Max, T::PRIMITIVE);
}

impl<T: Numeric<Scalar: Integer>> Op<T> {
    /// Bitwise and.
    pub const BIT_AND: Self = Self::predefined(Operator::BitAnd, T::PRIMITIVE);
    /// Bitwise or.
    pub const BIT_OR: Self = Self::predefined(Operator::BitOr, T::PRIMITIVE);
    /// Bitwise exclusive or.
    pub const BIT_XOR: Self = Self::predefined(Operator::BitXor, T::PRIMITIVE);
}

impl Op<bool> {
    /// Whether all are true.
    pub const AND: Self = Self::predefined(Operator::And, Primitive::Bool);
    /// Whether any is true.
    pub const OR: Self = Self::predefined(Operator::Or, Primitive::Bool);
    /// Whether an odd number are true.
    pub const XOR: Self = Self::predefined(Operator::Xor, Primitive::Bool);
}

impl<T: Number> Op<Located<T>> {
    /// The least value, with the lowest location that has it. NaN is chosen only if there is nothing else.
    #[doc(alias = "MPI_MINLOC")]
    pub const MIN_LOCATION: Self =
        Self(Method::Function(|| applied(|a: Located<T>, b| a.pick(b, Less))), PhantomData);
    /// The same for the greatest value.
    #[doc(alias = "MPI_MAXLOC")]
    pub const MAX_LOCATION: Self =
        Self(Method::Function(|| applied(|a: Located<T>, b| a.pick(b, Greater))), PhantomData);
}
