//! Collective calls whose ranks first tell each other how much is coming.

use super::collective::check_count;
use super::plain::{lend, lend_mut, zeroed};
use super::{Comm, Plain};
use crate::Result;
use crate::raw::collective::{Allgather, Alltoall, Blocks, Gather, Rooted, Scatter};

fn vectors<T: Plain>(lengths: Vec<usize>) -> Vec<Vec<T>> {
    lengths.into_iter().map(zeroed).collect()
}

/// # Safety
/// As for [`lend`].
unsafe fn lend_each<T: Plain>(parts: &[&[T]]) -> Blocks {
    // SAFETY: the caller's promise.
    Blocks::Uneven(parts.iter().map(|part| unsafe { lend(part) }).collect())
}

/// # Safety
/// As for [`lend`].
unsafe fn lend_each_mut<T: Plain>(parts: &mut [Vec<T>]) -> Blocks {
    // SAFETY: the caller's promise.
    Blocks::Uneven(parts.iter_mut().map(|part| unsafe { lend_mut(part) }).collect())
}

/// Each part as a slice, and its length.
fn measure<T>(parts: &[impl AsRef<[T]>]) -> (Vec<&[T]>, Vec<usize>) {
    parts.iter().map(AsRef::as_ref).map(|part| (part, part.len())).unzip()
}

/// # Collective calls that size themselves
///
/// Ranks may give different numbers of values, and need not know what they will get.
impl Comm<'_> {
    /// [`broadcast`](Self::broadcast), with each rank's vector taking the length of the root's.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let mut input = if world.rank() == 0 { b"steps = 10".to_vec() } else { Vec::new() };
    /// world.broadcast_vec(&mut input, 0)?;
    /// assert_eq!(input, b"steps = 10");
    /// # Ok(()) });
    /// ```
    pub fn broadcast_vec<T: Plain>(&self, values: &mut Vec<T>, root: usize) -> Result<()> {
        let mut len = [values.len()];
        self.broadcast(&mut len, root)?;
        values.resize(len[0], T::zeroed());
        self.broadcast(values, root)
    }

    /// Gives `root` every rank's `data`. See [`allgather_vecs`](Self::allgather_vecs) for an example.
    #[doc(alias = "MPI_Gatherv")]
    pub fn gather_vecs<T: Plain>(&self, data: &[T], root: usize) -> Result<Option<Vec<Vec<T>>>> {
        let mut all = self.gather(data.len(), root)?.map(vectors);
        // SAFETY: the call blocks.
        let role = unsafe {
            match &mut all {
                Some(all) => Rooted::Root { all: lend_each_mut(all), own: Some(lend(data)) },
                None => Rooted::Uneven(lend(data)),
            }
        };
        self.raw.run(Gather { role, root }).map(|()| all)
    }

    /// Gives every rank every rank's `data`.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let all = world.allgather_vecs(&vec![7; world.rank()])?;
    /// assert_eq!(all, [vec![], vec![7], vec![7, 7]]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    pub fn allgather_vecs<T: Plain>(&self, data: &[T]) -> Result<Vec<Vec<T>>> {
        let mut all = vectors(self.allgather(data.len())?);
        // SAFETY: the call blocks.
        self.raw.run(unsafe { Allgather { own: Some(lend(data)), all: lend_each_mut(&mut all) } })?;
        Ok(all)
    }

    /// Gives each rank its part out of the root's. Only the root's `parts` are used.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let parts = if world.rank() == 0 { vec![vec![1], vec![2, 3]] } else { Vec::new() };
    /// assert_eq!(world.scatter_vecs(&parts, 0)?.len(), world.rank() + 1);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatterv")]
    pub fn scatter_vecs<T: Plain>(&self, parts: &[impl AsRef<[T]>], root: usize) -> Result<Vec<T>> {
        let (parts, lengths) = measure(parts);
        let mut own = zeroed(self.scatter(&lengths, root)?);
        // SAFETY: the call blocks.
        let role = unsafe {
            match lend_mut(&mut own) {
                own if self.rank() == root => Rooted::Root { all: lend_each(&parts), own: Some(own) },
                own => Rooted::Uneven(own),
            }
        };
        self.raw.run(Scatter { role, root }).map(|()| own)
    }

    /// Sends each rank its part, and gives the part that came from each.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let (even, odd): (Vec<u32>, Vec<u32>) = (0..5).partition(|key| key % 2 == 0);
    /// let mine = world.alltoall_vecs(&[even, odd])?.concat();
    /// assert!(mine.iter().all(|&key| key as usize % 2 == world.rank()));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    pub fn alltoall_vecs<T: Plain>(&self, parts: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        check_count("all ranks", parts.len(), self.size())?;
        let ((parts, lengths), mut coming) = (measure(parts), zeroed(self.size()));
        self.alltoall_into(&lengths, &mut coming)?;
        let mut all = vectors(coming);
        // SAFETY: the call blocks.
        self.raw.run(unsafe { Alltoall { data: Some(lend_each(&parts)), into: lend_each_mut(&mut all) } })?;
        Ok(all)
    }
}
