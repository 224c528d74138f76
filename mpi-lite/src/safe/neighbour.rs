//! Collective calls among the neighbours in a grid or a graph.

use super::collective::check_count;
use super::element::typed;
use super::plain::{item_size, lend, lend_mut, zeroed};
use super::uneven::slices;
use super::{Comm, Plain, Request};
use crate::Result;
use crate::error::AtCaller;
use crate::raw::collective::{Blocks, Neighbours};
use crate::raw::{Adjacency, Neighbour};

fn alltoall(data: Blocks, into: Blocks) -> Neighbours {
    Neighbours::Alltoall { data, into }
}

/// # Neighbours
///
/// These calls need a [`Grid`](super::Grid) or a [`graph`](Self::graph). A rank sends a part to each of its
/// destinations, and receives a part from each of its sources. On a grid, both are the ranks before and after it along
/// the first axis, then along the second, and so on. Past an open end nothing is sent, and nothing is stored.
///
/// For the borders of an array, see [`Exchange`](super::Exchange).
impl<'job> Comm<'job> {
    /// The same ranks, as a graph in which each names its own neighbours. A rank is among the `sources` of
    /// another as often as that is among its `destinations`. It is a collective call.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let star = if world.rank() == 0 { world.graph(&[1, 2], &[])? } else { world.graph(&[], &[0])? };
    /// let parts = if world.rank() == 0 { vec![] } else { vec![vec![7; world.rank()]] };
    /// let got = star.neighbour_alltoall_vecs(&parts)?;
    /// assert!(world.rank() != 0 || got == [vec![7], vec![7, 7]]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Dist_graph_create_adjacent")]
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let ends =
            |ranks: &[usize]| ranks.iter().map(|&rank| Neighbour { rank: Some(rank), weight: 1 }).collect();
        let part = Adjacency { sources: ends(sources), destinations: ends(destinations), is_weighted: false };
        Ok(self.sibling(self.raw.with_adjacency(part).at_caller()?))
    }

    /// Sends `data` to every destination, and receives as many values from each source.
    ///
    /// ```
    /// # mpi_lite::testing::run(3, |world| {
    /// let (line, mut beside) = (world.grid([0], [false])?, [9; 2]);
    /// line.neighbour_allgather_into(&[line.rank()], &mut beside)?;
    /// assert_eq!(beside, [[9, 1], [0, 2], [1, 9]][line.rank()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_allgather")]
    #[track_caller]
    pub fn neighbour_allgather_into<T: Plain>(&self, data: &[T], all: &mut [T]) -> Result<()> {
        // SAFETY: the call blocks.
        self.run(typed::<T, _>(unsafe { self.neighbour_allgather(data, all) }?))
    }

    /// Starts [`neighbour_allgather_into`](Self::neighbour_allgather_into), into a new vector of zeroes.
    #[doc(alias = "MPI_Ineighbor_allgather")]
    #[track_caller]
    pub fn start_neighbour_allgather<T: Plain>(&self, data: &[T]) -> Result<Request<'job, Vec<T>>> {
        let held = (data.to_vec(), zeroed(data.len() * self.degrees()?[0]));
        // SAFETY: the request owns both vectors, whose values are on the heap.
        let request = unsafe {
            Request::start(self, held, |(data, all)| {
                self.raw.start(typed::<T, _>(self.neighbour_allgather(data, all)?))
            })
        };
        Ok(request?.map(|(_, all)| Ok(all)))
    }

    /// Sends each destination its part, and gives the part that came from each source. The parts have
    /// any lengths. See [`graph`](Self::graph) for an example.
    #[doc(alias = "MPI_Neighbor_alltoall", alias = "MPI_Neighbor_alltoallv")]
    #[track_caller]
    pub fn neighbour_alltoall_vecs<T: Plain>(&self, parts: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        self.run_uneven(slices(parts), self.sources_for(parts.len())?, alltoall)
    }

    /// Starts [`neighbour_alltoall_vecs`](Self::neighbour_alltoall_vecs).
    #[doc(alias = "MPI_Ineighbor_alltoallv")]
    #[track_caller]
    pub fn start_neighbour_alltoall_vecs<T: Plain>(
        &self,
        parts: Vec<Vec<T>>,
    ) -> Result<Request<'job, Vec<Vec<T>>>> {
        let sources = self.sources_for(parts.len())?;
        Ok(self.start_uneven(parts, sources, alltoall)?.map(|parts| Ok(parts.received)))
    }

    /// # Safety
    /// As for [`lend`].
    #[track_caller]
    unsafe fn neighbour_allgather<T: Plain>(&self, data: &[T], all: &mut [T]) -> Result<Neighbours> {
        check_count("all sources", all.len(), data.len().saturating_mul(self.degrees()?[0]))?;
        // SAFETY: the caller's promise.
        let (own, whole) = unsafe { (lend(data), lend_mut(all)) };
        Ok(Neighbours::Allgather { own, all: Blocks::Even { whole, len: data.len() * item_size::<T>() } })
    }

    /// The numbers of sources and of destinations.
    #[track_caller]
    fn degrees(&self) -> Result<[usize; 2]> {
        self.raw.degrees().at_caller()
    }

    /// The number of sources, if there is one destination for each of `parts`.
    #[track_caller]
    pub(super) fn sources_for(&self, parts: usize) -> Result<usize> {
        let [sources, destinations] = self.degrees()?;
        check_count("all destinations", parts, destinations).map(|()| sources)
    }
}
