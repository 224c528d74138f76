//! Collective calls that combine values.

use std::ptr;

use super::collective::check_count;
use super::{Comm, Op, Request};
use crate::Result;
use crate::error::AtCaller;
use crate::raw::Plain;
use crate::raw::collective::{Allreduce, ExclusiveScan, Operands, Operation, Reduce, ReduceScatter, Scan};

/// When dropped, makes valid `bool`s of what a reduction has written. A rank that makes another call by mistake
/// could leave any byte there.
struct BoolFixer(*mut [u8]);

impl BoolFixer {
    /// # Safety
    /// The values are `bool`s. Only the reduction uses them until the fixer is dropped, and it is complete by then.
    unsafe fn of<T>(values: *mut [T]) -> Self {
        Self(ptr::slice_from_raw_parts_mut(values.cast(), values.len()))
    }
}

impl Drop for BoolFixer {
    fn drop(&mut self) {
        // SAFETY: the caller of `of` has promised that nothing else uses the bytes.
        unsafe { &mut *self.0 }.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
    }
}

/// # Reductions
///
/// Slices are combined position by position, and have the same length on every rank. The values may be
/// of any type that has an [`Op`].
impl<'job> Comm<'job> {
    /// # Safety
    /// As for [`Operands::new`].
    #[inline(always)]
    unsafe fn operands<T>(&self, op: Op<T>, input: *const [T], output: *mut [T]) -> Result<Operands> {
        let (reduction, items) = op.reduction(self)?;
        let output = if output.is_empty() { ptr::null_mut() } else { output.cast() };
        // SAFETY: the caller's promise, and that many items have the size of `T`.
        unsafe { Operands::new(reduction, input.cast(), output, input.len() * items) }
    }

    /// Makes the blocking reduction that `call` names.
    ///
    /// # Safety
    /// Both are slices that are the same or apart, and `output` has space for all that the call gives this rank.
    #[inline(always)]
    #[track_caller]
    unsafe fn reduce_blocking<T, O: Operation>(
        &self,
        op: Op<T>,
        (input, output): (*const [T], *mut [T]),
        call: impl FnOnce(Operands) -> O,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and the call blocks.
        let (_fixer, operands) =
            unsafe { (op.is_logical().then(|| BoolFixer::of(output)), self.operands(op, input, output)) };
        self.run(call(operands.at_caller()?))
    }

    /// # Safety
    /// As for [`reduce_blocking`](Self::reduce_blocking).
    #[inline]
    #[track_caller]
    unsafe fn allreduce_blocking<T>(&self, op: Op<T>, (input, output): (*const [T], *mut [T])) -> Result<()> {
        let _span = self.runtime.span("MPI_Allreduce");
        // SAFETY: the caller's promise, and neither pointer is null, since each is a slice's.
        let plain = |base: *const T| unsafe { Plain::new(base.cast(), input.len() * size_of::<T>()) };
        let fast_path = op.as_predefined().and_then(|(operator, primitive)| {
            // SAFETY: the caller's promise, and the call blocks.
            let _fixer = op.is_logical().then(|| unsafe { BoolFixer::of(output) });
            self.raw.try_allreduce(plain(input.cast()), plain(output.cast::<T>()), (primitive, operator))
        });
        match fast_path {
            Some(result) => result.at_caller(),
            // SAFETY: the caller's promise.
            None => unsafe { self.reduce_blocking(op, (input, output), |operands| Allreduce { operands }) },
        }
    }

    /// Starts the reduction that `call` names, with the result in place of the data if this rank `has_result`.
    #[track_caller]
    fn start_reduction<T: Copy + Send + 'static, O: Operation>(
        &self,
        values: Vec<T>,
        op: Op<T>,
        has_result: bool,
        call: impl FnOnce(Operands) -> O,
    ) -> Result<Request<'job, Vec<T>>> {
        let is_logical = op.is_logical();
        // SAFETY: the request owns the vector, whose values are on the heap.
        let request = unsafe {
            Request::start(self, values, |values| {
                let (input, output) = in_place(values);
                let output =
                    ptr::slice_from_raw_parts_mut(output.cast(), if has_result { output.len() } else { 0 });
                self.raw.start(call(self.operands(op, input, output)?))
            })
        }?;
        if !is_logical {
            return Ok(request);
        }
        Ok(request.map(|mut values| {
            // SAFETY: they are `bool`s, and the reduction is complete.
            drop(unsafe { BoolFixer::of(ptr::slice_from_raw_parts_mut(values.as_mut_ptr(), values.len())) });
            Ok(values)
        }))
    }

    /// Gives every rank all ranks' values, combined. See [`Op`] for an example.
    #[inline]
    #[track_caller]
    pub fn allreduce<T: Copy>(&self, value: T, op: Op<T>) -> Result<T> {
        let mut result = [value];
        self.allreduce_into(&[value], &mut result, op).map(|()| result[0])
    }

    /// [`allreduce`](Self::allreduce) for a slice.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut sums = [0; 2];
    /// world.allreduce_into(&[1, 10], &mut sums, mpi_lite::Op::SUM)?;
    /// assert_eq!(sums, [2, 20]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn allreduce_into<T: Copy>(&self, data: &[T], into: &mut [T], op: Op<T>) -> Result<()> {
        check_count("the result", into.len(), data.len())?;
        // SAFETY: the lengths agree.
        unsafe { self.allreduce_blocking(op, (data, into)) }
    }

    /// [`allreduce_into`](Self::allreduce_into), with the result in place of the data.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut histogram = [1, 0, 3];
    /// world.allreduce_in_place(&mut histogram, mpi_lite::Op::SUM)?;
    /// assert_eq!(histogram, [2, 0, 6]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[track_caller]
    pub fn allreduce_in_place<T: Copy>(&self, values: &mut [T], op: Op<T>) -> Result<()> {
        // SAFETY: the call is in place.
        unsafe { self.allreduce_blocking(op, in_place(values)) }
    }

    /// Starts [`allreduce_in_place`](Self::allreduce_in_place).
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let norm = world.start_allreduce(vec![0.25], mpi_lite::Op::SUM)?;
    /// // Other work goes here.
    /// assert_eq!(norm.wait()?, [0.5]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iallreduce")]
    #[track_caller]
    pub fn start_allreduce<T: Copy + Send + 'static>(
        &self,
        values: Vec<T>,
        op: Op<T>,
    ) -> Result<Request<'job, Vec<T>>> {
        self.start_reduction(values, op, true, |operands| Allreduce { operands })
    }

    /// Gives `root` all ranks' values, combined.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// if let Some(total) = world.reduce(10, mpi_lite::Op::SUM, 0)? {
    ///     assert_eq!((world.rank(), total), (0, 30));
    /// }
    /// # Ok(()) });
    /// ```
    #[inline]
    #[track_caller]
    pub fn reduce<T: Copy>(&self, value: T, op: Op<T>, root: usize) -> Result<Option<T>> {
        let mut result = [value];
        self.reduce_into(&[value], &mut result, op, root)?;
        Ok((self.rank() == root).then_some(result[0]))
    }

    /// [`reduce`](Self::reduce) for a slice. Only the root's `into` is used.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut greatest = [0; 2];
    /// world.reduce_into(&[world.rank(), 5], &mut greatest, mpi_lite::Op::MAX, 0)?;
    /// assert!(world.rank() != 0 || greatest == [1, 5]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Reduce")]
    #[track_caller]
    pub fn reduce_into<T: Copy>(&self, data: &[T], into: &mut [T], op: Op<T>, root: usize) -> Result<()> {
        let into = if self.rank() == root {
            check_count("the result", into.len(), data.len())?;
            into
        } else {
            &mut []
        };
        // SAFETY: the call gives a result to the root alone, whose lengths agree.
        unsafe { self.reduce_blocking(op, (data, into), |operands| Reduce { operands, root }) }
    }

    /// Starts [`reduce_into`](Self::reduce_into), with the root's result in place of its data.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let total = world.start_reduce(vec![10], mpi_lite::Op::SUM, 1)?.wait()?;
    /// assert_eq!(total, (world.rank() == 1).then(|| vec![20]));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ireduce")]
    #[track_caller]
    pub fn start_reduce<T: Copy + Send + 'static>(
        &self,
        values: Vec<T>,
        op: Op<T>,
        root: usize,
    ) -> Result<Request<'job, Option<Vec<T>>>> {
        let is_root = self.rank() == root;
        let request = self.start_reduction(values, op, is_root, |operands| Reduce { operands, root })?;
        Ok(request.map(move |values| Ok(is_root.then_some(values))))
    }

    /// Combines all ranks' `data`, and gives each rank an equal part of the result.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut mine = [0];
    /// world.reduce_scatter_into(&[1, 10], &mut mine, mpi_lite::Op::SUM)?;
    /// assert_eq!(mine[0], [2, 20][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Reduce_scatter_block")]
    #[track_caller]
    pub fn reduce_scatter_into<T: Copy>(&self, data: &[T], into: &mut [T], op: Op<T>) -> Result<()> {
        check_count("the data of all ranks", data.len(), into.len().saturating_mul(self.size()))?;
        // SAFETY: `into` has space for one rank's part.
        unsafe { self.reduce_blocking(op, (data, into), |operands| ReduceScatter { operands, counts: None }) }
    }

    /// Starts [`reduce_scatter_into`](Self::reduce_scatter_into), and gives this rank's part.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mine = world.start_reduce_scatter(vec![1, 10], mpi_lite::Op::SUM)?.wait()?;
    /// assert_eq!(mine, [[2], [20]][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ireduce_scatter_block")]
    #[track_caller]
    pub fn start_reduce_scatter<T: Copy + Send + 'static>(
        &self,
        values: Vec<T>,
        op: Op<T>,
    ) -> Result<Request<'job, Vec<T>>> {
        let part = values.len().div_ceil(self.size());
        check_count("the data of all ranks", values.len(), part * self.size())?;
        let request =
            self.start_reduction(values, op, true, |operands| ReduceScatter { operands, counts: None })?;
        Ok(request.map(move |mut values| {
            values.truncate(part);
            Ok(values)
        }))
    }

    /// The values of the ranks up to and including this one, combined.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// assert_eq!(world.scan(1, mpi_lite::Op::SUM)?, world.rank() + 1);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scan")]
    #[track_caller]
    pub fn scan<T: Copy>(&self, value: T, op: Op<T>) -> Result<T> {
        let mut result = [value];
        self.scan_in_place(&mut result, op).map(|()| result[0])
    }

    /// [`scan`](Self::scan) for a slice.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut ends = [1, 10];
    /// world.scan_in_place(&mut ends, mpi_lite::Op::SUM)?;
    /// assert_eq!(ends, [[1, 10], [2, 20]][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn scan_in_place<T: Copy>(&self, values: &mut [T], op: Op<T>) -> Result<()> {
        // SAFETY: the call is in place.
        unsafe { self.reduce_blocking(op, in_place(values), |operands| Scan { operands }) }
    }

    /// Starts [`scan_in_place`](Self::scan_in_place).
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// assert_eq!(world.start_scan(vec![1], mpi_lite::Op::SUM)?.wait()?, [world.rank() + 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iscan")]
    #[track_caller]
    pub fn start_scan<T: Copy + Send + 'static>(
        &self,
        values: Vec<T>,
        op: Op<T>,
    ) -> Result<Request<'job, Vec<T>>> {
        self.start_reduction(values, op, true, |operands| Scan { operands })
    }

    /// The values of the ranks below this one, combined. Rank 0 gets none.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let first_row = world.exclusive_scan(100, mpi_lite::Op::SUM)?.unwrap_or(0);
    /// assert_eq!(first_row, 100 * world.rank());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Exscan")]
    #[track_caller]
    pub fn exclusive_scan<T: Copy>(&self, value: T, op: Op<T>) -> Result<Option<T>> {
        let mut result = [value];
        // SAFETY: the call is in place.
        unsafe { self.reduce_blocking(op, in_place(&mut result), |operands| ExclusiveScan { operands }) }?;
        Ok((self.rank() > 0).then_some(result[0]))
    }

    /// Starts an [`exclusive_scan`](Self::exclusive_scan) of each position in `values`.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let below = world.start_exclusive_scan(vec![5], mpi_lite::Op::SUM)?.wait()?;
    /// assert_eq!(below, (world.rank() == 1).then(|| vec![5]));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iexscan")]
    #[track_caller]
    pub fn start_exclusive_scan<T: Copy + Send + 'static>(
        &self,
        values: Vec<T>,
        op: Op<T>,
    ) -> Result<Request<'job, Option<Vec<T>>>> {
        let has_result = self.rank() > 0;
        let request = self.start_reduction(values, op, true, |operands| ExclusiveScan { operands })?;
        Ok(request.map(move |values| Ok(has_result.then_some(values))))
    }
}

/// The input and the output of a reduction in place.
#[inline(always)]
fn in_place<T>(values: &mut [T]) -> (*const [T], *mut [T]) {
    let values = ptr::from_mut(values);
    (values, values)
}
