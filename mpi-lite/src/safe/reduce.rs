//! Collective calls that combine values.

use std::ptr;

use super::collective::check_count;
use super::{Comm, Op, Plain, Request};
use crate::Result;
use crate::raw::collective::{Allreduce, ExclusiveScan, Operands, Reduce, ReduceScatter, Scan};

/// # Reductions
///
/// Slices are combined position by position, and have the same length on every rank.
impl<'job> Comm<'job> {
    /// # Safety
    /// As for [`Operands::new`].
    #[inline(always)]
    unsafe fn operands<T: Plain>(&self, op: Op<T>, input: *const [T], output: *mut T) -> Result<Operands> {
        // SAFETY: the caller's promise, and the reduction's datatype has the size of `T`.
        unsafe { Operands::new(op.reduction(self)?, input.cast(), output.cast(), input.len()) }
    }

    /// # Safety
    /// `values` stay borrowed until the operation is complete.
    #[inline(always)]
    unsafe fn in_place<T: Plain>(&self, op: Op<T>, values: &mut [T]) -> Result<Operands> {
        let values = ptr::from_mut(values);
        // SAFETY: the caller's promise.
        unsafe { self.operands(op, values, values.cast()) }
    }

    /// # Safety
    /// As for [`operands`](Self::operands).
    unsafe fn allreduce_now<T: Plain>(&self, op: Op<T>, input: *const [T], output: *mut T) -> Result<()> {
        let _span = self.runtime.span("MPI_Allreduce");
        // SAFETY: the caller's promise, and neither pointer is null, since each is a slice's.
        let plain =
            |base: *const T| unsafe { crate::raw::Plain::new(base.cast(), input.len() * size_of::<T>()) };
        let fast_path = op.as_predefined().and_then(|(operator, primitive)| {
            self.raw.try_allreduce(plain(input.cast()), plain(output), primitive, operator)
        });
        fast_path.unwrap_or_else(|| {
            // SAFETY: the caller's promise.
            self.raw.run(Allreduce { operands: unsafe { self.operands(op, input, output) }? })
        })
    }

    /// Gives every rank all ranks' values, combined. See [`Op`] for an example.
    #[inline]
    pub fn allreduce<T: Plain>(&self, value: T, op: Op<T>) -> Result<T> {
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
    pub fn allreduce_into<T: Plain>(&self, data: &[T], into: &mut [T], op: Op<T>) -> Result<()> {
        check_count("the result", into.len(), data.len())?;
        // SAFETY: the call blocks, and the lengths agree.
        unsafe { self.allreduce_now(op, data, into.as_mut_ptr()) }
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
    pub fn allreduce_in_place<T: Plain>(&self, values: &mut [T], op: Op<T>) -> Result<()> {
        let values = ptr::from_mut(values);
        // SAFETY: the call blocks.
        unsafe { self.allreduce_now(op, values, values.cast()) }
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
    pub fn start_allreduce<T: Plain>(&self, values: Vec<T>, op: Op<T>) -> Result<Request<'job, Vec<T>>> {
        // SAFETY: the request owns the vector, whose values are on the heap.
        unsafe {
            Request::start(self, values, |values| {
                self.raw.start(Allreduce { operands: self.in_place(op, values)? })
            })
        }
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
    pub fn reduce<T: Plain>(&self, value: T, op: Op<T>, root: usize) -> Result<Option<T>> {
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
    pub fn reduce_into<T: Plain>(&self, data: &[T], into: &mut [T], op: Op<T>, root: usize) -> Result<()> {
        let mut output = ptr::null_mut();
        if self.rank() == root {
            check_count("the result", into.len(), data.len())?;
            output = into.as_mut_ptr();
        }
        // SAFETY: the call blocks, and gives a result to the root alone, whose lengths agree.
        self.raw.run(Reduce { operands: unsafe { self.operands(op, data, output) }?, root })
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
    pub fn reduce_scatter_into<T: Plain>(&self, data: &[T], into: &mut [T], op: Op<T>) -> Result<()> {
        check_count("the data of all ranks", data.len(), into.len().saturating_mul(self.size()))?;
        // SAFETY: the call blocks, and `into` has space for one rank's part.
        let operands = unsafe { self.operands(op, data, into.as_mut_ptr()) }?;
        self.raw.run(ReduceScatter { operands, counts: None })
    }

    /// The values of the ranks up to and including this one, combined.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// assert_eq!(world.scan(1, mpi_lite::Op::SUM)?, world.rank() + 1);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scan")]
    pub fn scan<T: Plain>(&self, value: T, op: Op<T>) -> Result<T> {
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
    pub fn scan_in_place<T: Plain>(&self, values: &mut [T], op: Op<T>) -> Result<()> {
        // SAFETY: the call blocks.
        self.raw.run(Scan { operands: unsafe { self.in_place(op, values) }? })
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
    pub fn exclusive_scan<T: Plain>(&self, value: T, op: Op<T>) -> Result<Option<T>> {
        let mut result = [value];
        // SAFETY: the call blocks.
        self.raw.run(ExclusiveScan { operands: unsafe { self.in_place(op, &mut result) }? })?;
        Ok((self.rank() > 0).then_some(result[0]))
    }
}
