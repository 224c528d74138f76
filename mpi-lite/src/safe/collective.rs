//! Collective calls that move the same amount to or from every rank.

use super::element::typed;
use super::plain::{lend, lend_mut, zeroed};
use super::{Comm, Plain, Request};
use crate::raw::Buffer;
use crate::raw::collective::{Allgather, Alltoall, Barrier, Blocks, Broadcast, Gather, Rooted, Scatter};
use crate::{Error, ErrorClass, Result};

#[inline(always)]
#[track_caller]
pub(super) fn check_count(what: &str, found: usize, needed: usize) -> Result<()> {
    #[cold]
    #[track_caller]
    fn mismatch(what: &str, found: usize, needed: usize) -> Error {
        Error::of_caller(
            ErrorClass::Count,
            format!("the slice for {what} has length {found}, but needs {needed}"),
        )
    }
    if found == needed { Ok(()) } else { Err(mismatch(what, found, needed)) }
}

/// # Collective calls
///
/// Every rank gives or gets the same number of values. A slice for all ranks holds their parts in order.
impl<'job> Comm<'job> {
    /// An equal part of `whole` for each rank. `raw` refuses a remainder.
    #[inline(always)]
    fn even(&self, whole: Buffer) -> Blocks {
        Blocks::Even { len: whole.len() / self.size(), whole }
    }

    #[inline(always)]
    #[track_caller]
    fn check_all(&self, all: usize, each: usize) -> Result<()> {
        check_count("all ranks", all, each.saturating_mul(self.size()))
    }

    /// A vector for all ranks, with `data` as this rank's part.
    fn in_own_place<T: Plain>(&self, data: &[T]) -> Vec<T> {
        let mut all = zeroed(data.len() * self.size());
        all[self.rank() * data.len()..][..data.len()].copy_from_slice(data);
        all
    }

    /// Returns once every rank has called it.
    #[inline]
    #[doc(alias = "MPI_Barrier")]
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.run(Barrier {})
    }

    /// Starts a [`barrier`](Self::barrier). See [`Request::test`] for an example.
    #[doc(alias = "MPI_Ibarrier")]
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Request<'job, ()>> {
        // SAFETY: there is no buffer.
        unsafe { Request::start(self, (), |()| self.raw.start(Barrier {})) }
    }

    /// Gives every rank the `values` of `root`.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let mut shape = if world.rank() == 0 { [640, 480] } else { [0; 2] };
    /// world.broadcast(&mut shape, 0)?;
    /// assert_eq!(shape, [640, 480]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "bcast", alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast<T: Plain>(&self, values: &mut [T], root: usize) -> Result<()> {
        // SAFETY: the call blocks.
        self.run(typed::<T, _>(Broadcast { data: unsafe { lend_mut(values) }, root }))
    }

    /// Starts a [`broadcast`](Self::broadcast).
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let next_input = world.start_broadcast(vec![world.rank(); 3], 1)?;
    /// assert_eq!(next_input.wait()?, [1; 3]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ibcast")]
    #[track_caller]
    pub fn start_broadcast<T: Plain>(&self, values: Vec<T>, root: usize) -> Result<Request<'job, Vec<T>>> {
        // SAFETY: the request owns the vector, whose values are on the heap.
        unsafe {
            Request::start(self, values, |values| {
                self.raw.start(typed::<T, _>(Broadcast { data: lend_mut(values), root }))
            })
        }
    }

    /// Gives `root` every rank's value.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// if let Some(ranks) = world.gather(world.rank(), 0)? {
    ///     assert_eq!(ranks, [0, 1, 2]);
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn gather<T: Plain>(&self, value: T, root: usize) -> Result<Option<Vec<T>>> {
        let mut all = (self.rank() == root).then(|| zeroed(self.size()));
        self.gather_into(&[value], all.as_deref_mut().unwrap_or_default(), root).map(|()| all)
    }

    /// [`gather`](Self::gather) for a slice. Only the root's `all` is used.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut all = vec![0; if world.rank() == 0 { 4 } else { 0 }];
    /// world.gather_into(&[world.rank(); 2], &mut all, 0)?;
    /// assert!(world.rank() != 0 || all == [0, 0, 1, 1]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Gather")]
    #[track_caller]
    pub fn gather_into<T: Plain>(&self, data: &[T], all: &mut [T], root: usize) -> Result<()> {
        // SAFETY: the call blocks.
        let (own, whole) = unsafe { (lend(data), lend_mut(all)) };
        if self.rank() != root {
            return self.run(typed::<T, _>(Gather { role: Rooted::Even(own), root }));
        }
        self.check_all(all.len(), data.len())?;
        self.run(typed::<T, _>(Gather { role: Rooted::Root { all: self.even(whole), own: Some(own) }, root }))
    }

    /// Starts to gather every rank's `data` into a new vector at `root`.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let all = world.start_gather(&[world.rank()], 0)?.wait()?;
    /// assert_eq!(all, (world.rank() == 0).then(|| vec![0, 1]));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Igather")]
    #[track_caller]
    pub fn start_gather<T: Plain>(&self, data: &[T], root: usize) -> Result<Request<'job, Option<Vec<T>>>> {
        let is_root = self.rank() == root;
        let values = if is_root { self.in_own_place(data) } else { data.to_vec() };
        // SAFETY: the request owns the vector, whose values are on the heap.
        let request = unsafe {
            Request::start(self, values, |values| {
                let role = match lend_mut(values) {
                    all if is_root => Rooted::Root { all: self.even(all), own: None },
                    own => Rooted::Even(own),
                };
                self.raw.start(typed::<T, _>(Gather { role, root }))
            })
        };
        Ok(request?.map(move |all| Ok(is_root.then_some(all))))
    }

    /// Gives each rank its value out of the root's. Only the root's `all` is used.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let seeds: &[u64] = if world.rank() == 0 { &[17, 23] } else { &[] };
    /// assert_eq!(world.scatter(seeds, 0)?, [17, 23][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn scatter<T: Plain>(&self, all: &[T], root: usize) -> Result<T> {
        let mut own = [T::zeroed()];
        self.scatter_into(all, &mut own, root).map(|()| own[0])
    }

    /// [`scatter`](Self::scatter) for a slice.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut mine = [0; 2];
    /// world.scatter_into(&[0, 0, 1, 1], &mut mine, 0)?;
    /// assert_eq!(mine, [world.rank(); 2]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Scatter")]
    #[track_caller]
    pub fn scatter_into<T: Plain>(&self, all: &[T], into: &mut [T], root: usize) -> Result<()> {
        // SAFETY: the call blocks.
        let (whole, own) = unsafe { (lend(all), lend_mut(into)) };
        if self.rank() != root {
            return self.run(typed::<T, _>(Scatter { role: Rooted::Even(own), root }));
        }
        self.check_all(all.len(), into.len())?;
        self.run(typed::<T, _>(Scatter {
            role: Rooted::Root { all: self.even(whole), own: Some(own) },
            root,
        }))
    }

    /// Starts to give each rank `count` values out of the root's. Only the root's `all` is used.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// assert_eq!(world.start_scatter(vec![0, 0, 1, 1], 2, 0)?.wait()?, [world.rank(); 2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iscatter")]
    #[track_caller]
    pub fn start_scatter<T: Plain>(
        &self,
        all: Vec<T>,
        count: usize,
        root: usize,
    ) -> Result<Request<'job, Vec<T>>> {
        let is_root = self.rank() == root;
        if is_root {
            self.check_all(all.len(), count)?;
        }
        // SAFETY: the request owns both vectors, whose values are on the heap.
        let request = unsafe {
            Request::start(self, (all, zeroed(count)), |(all, own)| {
                let role = match lend_mut(own) {
                    own if is_root => Rooted::Root { all: self.even(lend(all)), own: Some(own) },
                    own => Rooted::Even(own),
                };
                self.raw.start(typed::<T, _>(Scatter { role, root }))
            })
        };
        Ok(request?.map(|(_, own)| Ok(own)))
    }

    /// Gives every rank every rank's value.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// assert_eq!(world.allgather(world.rank())?, [0, 1, 2]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn allgather<T: Plain>(&self, value: T) -> Result<Vec<T>> {
        let mut all = zeroed(self.size());
        self.allgather_into(&[value], &mut all).map(|()| all)
    }

    /// [`allgather`](Self::allgather) for a slice.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut all = [0; 4];
    /// world.allgather_into(&[world.rank(); 2], &mut all)?;
    /// assert_eq!(all, [0, 0, 1, 1]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Allgather")]
    #[track_caller]
    pub fn allgather_into<T: Plain>(&self, data: &[T], all: &mut [T]) -> Result<()> {
        self.check_all(all.len(), data.len())?;
        // SAFETY: the call blocks.
        self.run(typed::<T, _>(unsafe { Allgather { own: Some(lend(data)), all: self.even(lend_mut(all)) } }))
    }

    /// Starts to gather every rank's `data` into a new vector.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// assert_eq!(world.start_allgather(&[world.rank()])?.wait()?, [0, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iallgather")]
    #[track_caller]
    pub fn start_allgather<T: Plain>(&self, data: &[T]) -> Result<Request<'job, Vec<T>>> {
        // SAFETY: the request owns the vector, whose values are on the heap.
        unsafe {
            Request::start(self, self.in_own_place(data), |all| {
                self.raw.start(typed::<T, _>(Allgather { own: None, all: self.even(lend_mut(all)) }))
            })
        }
    }

    /// Sends each rank its part of `data`, and receives a part from each.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let (row, mut column) = ([[1, 2], [3, 4]][world.rank()], [0; 2]);
    /// world.alltoall_into(&row, &mut column)?;
    /// assert_eq!(column, [[1, 3], [2, 4]][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[inline]
    #[doc(alias = "MPI_Alltoall")]
    #[track_caller]
    pub fn alltoall_into<T: Plain>(&self, data: &[T], into: &mut [T]) -> Result<()> {
        self.check_all(data.len(), data.len().div_ceil(self.size()))?;
        check_count("the result", into.len(), data.len())?;
        // SAFETY: the call blocks.
        self.run(typed::<T, _>(unsafe {
            Alltoall { data: Some(self.even(lend(data))), into: self.even(lend_mut(into)) }
        }))
    }

    /// Starts [`alltoall_into`](Self::alltoall_into), with the result in place of the data.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// assert_eq!(world.start_alltoall(vec![world.rank(); 2])?.wait()?, [0, 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ialltoall")]
    #[track_caller]
    pub fn start_alltoall<T: Plain>(&self, values: Vec<T>) -> Result<Request<'job, Vec<T>>> {
        self.check_all(values.len(), values.len().div_ceil(self.size()))?;
        // SAFETY: the request owns the vector, whose values are on the heap.
        unsafe {
            Request::start(self, values, |all| {
                self.raw.start(typed::<T, _>(Alltoall { data: None, into: self.even(lend_mut(all)) }))
            })
        }
    }
}
