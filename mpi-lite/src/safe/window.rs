//! Windows. Every access goes through a lock, and a shared lock allows only atomic ones, so no two can race.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::plain::{item_size, lend, lend_mut};
use super::{Comm, Integer, Number, Op, Plain};
use crate::error::AtCaller;
use crate::raw::window::{Completion, LockKind, Target};
use crate::raw::{self, Buffer, Datatype, Operator};
use crate::{Error, ErrorClass, Result};

/// An array on each rank, which all ranks read and write with no call by its owner.
///
/// ```
/// # mpi_lite::testing::run(3, |world| {
/// use mpi_lite::Op;
///
/// let window = world.window::<u64>(4)?;
/// let ticket = window.lock_shared(0)?.fetch_and_op(1, 0, Op::SUM)?;
/// window.lock(1)?.put(&[7], ticket as usize)?;
/// world.barrier()?;
/// if world.rank() == 1 {
///     assert_eq!(*window.lock_own()?, [7, 7, 7, 0]);
/// }
/// # Ok(()) });
/// ```
///
/// Dropping it does not block. Its memory is freed once every rank has dropped it.
#[doc(alias = "MPI_Win")]
pub struct Window<'job, T> {
    raw: raw::Window,
    comm: PhantomData<Comm<'job>>,
    items: PhantomData<fn(T) -> T>,
}

impl<'job> Comm<'job> {
    /// A window with `len` zeroed values on this rank. All ranks call it, each with a length of its own.
    #[doc(alias = "MPI_Win_allocate")]
    #[track_caller]
    pub fn window<T: Plain>(&self, len: usize) -> Result<Window<'job, T>> {
        const { assert!(align_of::<T>() <= 4096, "a window is aligned only to a page") };
        let size = len.saturating_mul(item_size::<T>());
        // SAFETY: the guards below make every access, and finish it before they unlock.
        let raw = unsafe { raw::Window::allocate(&self.raw, size, item_size::<T>()) }.at_caller()?;
        Ok(Window { raw, comm: PhantomData, items: PhantomData })
    }
}

/// A rank holds at most one lock on each rank at a time. Ranks that wait for a lock get it in turn.
impl<T: Plain> Window<'_, T> {
    /// How many values `rank` has, if it is a rank of the window.
    pub fn len_of(&self, rank: usize) -> Option<usize> {
        (rank < self.raw.group().size()).then(|| self.raw.extent(rank).0 / item_size::<T>())
    }

    /// Waits until this rank alone may access the values of `rank`.
    #[doc(alias = "MPI_LOCK_EXCLUSIVE")]
    #[track_caller]
    pub fn lock(&self, rank: usize) -> Result<ExclusiveLock<'_, T>> {
        LockGuard::new(&self.raw, LockKind::Exclusive, rank).map(|guard| ExclusiveLock(guard, PhantomData))
    }

    /// Waits until this rank may access the values of `rank` atomically, beside other ranks that do.
    #[doc(alias = "MPI_LOCK_SHARED")]
    #[track_caller]
    pub fn lock_shared(&self, rank: usize) -> Result<SharedLock<'_, T>> {
        LockGuard::new(&self.raw, LockKind::Shared, rank).map(|guard| SharedLock(guard, PhantomData))
    }

    /// [`lock`](Self::lock) for this rank's own values, which it gives as a slice.
    #[track_caller]
    pub fn lock_own(&self) -> Result<OwnLock<'_, T>> {
        let rank = self.raw.rank();
        let guard = LockGuard::new(&self.raw, LockKind::Exclusive, rank)?;
        let base = self.raw.base(rank).expect("a rank's own part is mapped").cast();
        let values = std::ptr::slice_from_raw_parts_mut(base, self.raw.extent(rank).0 / item_size::<T>());
        Ok(OwnLock { values, _guard: guard })
    }
}

impl<T> Drop for Window<'_, T> {
    fn drop(&mut self) {
        // SAFETY: no guard is left that could make an access.
        unsafe { self.raw.free_later() };
    }
}

/// A lock on one rank, until it is dropped.
struct LockGuard<'a> {
    window: &'a raw::Window,
    rank: i32,
}

impl<'a> LockGuard<'a> {
    #[track_caller]
    fn new(window: &'a raw::Window, kind: LockKind, rank: usize) -> Result<Self> {
        // A huge rank must not wrap round to a negative one, such as `PROC_NULL`.
        let rank = i32::try_from(rank).unwrap_or(i32::MAX);
        window.lock(kind, rank, true).map(|()| Self { window, rank }).at_caller()
    }

    /// Makes one access to `count` items from value `at` on, and completes it.
    #[track_caller]
    fn access(
        &self,
        (datatype, count): (&Datatype, usize),
        at: usize,
        completion: Completion,
        start: impl FnOnce(&raw::Window, Target<'_>) -> Result<()>,
    ) -> Result<()> {
        let displacement = isize::try_from(at).unwrap_or(isize::MAX);
        let started = start(self.window, Target { rank: self.rank, displacement, count, datatype });
        self.window.flush(self.rank, completion).and(started).at_caller()
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        // Unlocking waits for the target, which may be gone. The job is ending then.
        if !self.window.runtime().is_over() {
            self.window
                .unlock(self.rank)
                .expect("the lock is held, and an allocated window refuses no access");
        }
    }
}

/// Sole access to one rank's values. See [`Window::lock`].
pub struct ExclusiveLock<'a, T>(LockGuard<'a>, PhantomData<*mut T>);

impl<T: Plain> ExclusiveLock<'_, T> {
    /// Stores `values` from index `at` on.
    #[doc(alias = "MPI_Put")]
    #[track_caller]
    pub fn put(&self, values: &[T], at: usize) -> Result<()> {
        // SAFETY: the access is complete before this returns.
        let data = unsafe { lend(values) };
        // Remote, so that no later access of this lock can overtake it.
        self.0.access((&Datatype::BYTE, data.len()), at, Completion::Remote, |window, target| {
            window.put(data, target)
        })
    }

    /// Fills `into` from index `at` on.
    #[doc(alias = "MPI_Get")]
    #[track_caller]
    pub fn get(&self, into: &mut [T], at: usize) -> Result<()> {
        // SAFETY: the access is complete before this returns.
        let into = unsafe { lend_mut(into) };
        self.0.access((&Datatype::BYTE, into.len()), at, Completion::Local, |window, target| {
            window.get(into, target)
        })
    }
}

/// Atomic access to one rank's values. Each value changes atomically, not the whole slice.
/// An operation is one of the constants of [`Op`]. See [`Window::lock_shared`].
///
/// ```compile_fail,E0599
/// # mpi_lite::testing::run(1, |world| {
/// world.window::<u8>(1)?.lock_shared(0)?.put(&[1], 0)?; // Another rank could be doing the same.
/// # Ok(()) });
/// ```
pub struct SharedLock<'a, T>(LockGuard<'a>, PhantomData<*mut T>);

impl<T: Number> SharedLock<'_, T> {
    /// Combines `values` into those from index `at` on.
    #[doc(alias = "MPI_Accumulate")]
    #[track_caller]
    pub fn accumulate(&self, values: &[T], at: usize, op: Op<T>) -> Result<()> {
        self.update(operator(&op)?, values, None, at)
    }

    /// Combines `value` into the one at index `at`, and gives what that was before.
    #[doc(alias = "MPI_Fetch_and_op")]
    #[track_caller]
    pub fn fetch_and_op(&self, value: T, at: usize, op: Op<T>) -> Result<T> {
        let mut old = [T::zeroed()];
        self.update(operator(&op)?, &[value], Some(&mut old), at).map(|()| old[0])
    }

    /// Fills `into` from index `at` on.
    #[doc(alias = "MPI_NO_OP")]
    #[track_caller]
    pub fn load(&self, into: &mut [T], at: usize) -> Result<()> {
        self.update(Operator::NoOp, &[], Some(into), at)
    }

    /// Stores `values` from index `at` on.
    #[doc(alias = "MPI_REPLACE")]
    #[track_caller]
    pub fn store(&self, values: &[T], at: usize) -> Result<()> {
        self.update(Operator::Replace, values, None, at)
    }

    #[track_caller]
    fn update(&self, operator: Operator, values: &[T], old: Option<&mut [T]>, at: usize) -> Result<()> {
        let count = old.as_ref().map_or(values.len(), |old| old.len());
        // SAFETY: the access is complete before this returns.
        let (values, old) = unsafe { (lend(values), old.map(|old| lend_mut(old))) };
        self.0.access((&T::PRIMITIVE.into(), count), at, Completion::Local, |window, target| {
            window.accumulate(operator, values, old, target)
        })
    }
}

impl<T: Integer> SharedLock<'_, T> {
    /// Replaces the value at index `at` by `new` if it equals `expected`, and gives what it was before.
    #[doc(alias = "MPI_Compare_and_swap")]
    #[track_caller]
    pub fn compare_and_swap(&self, expected: T, new: T, at: usize) -> Result<T> {
        let (operands, mut old) = ([expected, new], [T::zeroed()]);
        // SAFETY: the access is complete before this returns.
        let buffers: [Buffer; 3] =
            unsafe { [lend(&operands[..1]), lend(&operands[1..]), lend_mut(&mut old)] };
        self.0.access((&T::PRIMITIVE.into(), 1), at, Completion::Local, |window, target| {
            window.compare_and_swap(buffers, target)
        })?;
        Ok(old[0])
    }
}

#[track_caller]
fn operator<T: Plain>(op: &Op<T>) -> Result<Operator> {
    let refusal = || Error::new(ErrorClass::Op, "a window takes no closure; use a constant such as Op::SUM");
    op.as_predefined().map(|(operator, _)| operator).ok_or_else(refusal).at_caller()
}

/// This rank's own values, while no other rank can access them. See [`Window::lock_own`].
pub struct OwnLock<'a, T> {
    values: *mut [T],
    _guard: LockGuard<'a>,
}

impl<T> Deref for OwnLock<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the lock keeps every other access out, and any bytes make plain values.
        unsafe { &*self.values }
    }
}

impl<T> DerefMut for OwnLock<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { &mut *self.values }
    }
}
