//! Ranks as the points of a grid.

use std::array;
use std::ops::Deref;

use super::Comm;
use crate::error::AtCaller;
use crate::raw::{Axis, Cartesian, balance_dimensions};
use crate::{Error, ErrorClass, Result};

impl<'job> Comm<'job> {
    /// Lays all ranks out in a grid of `shape`, whose zeros are filled in as evenly as can be.
    /// The ends of a `periodic` axis are joined. See [`Grid`] for an example.
    #[doc(alias = "MPI_Cart_create", alias = "MPI_Dims_create")]
    #[track_caller]
    pub fn grid<const N: usize>(&self, shape: [usize; N], periodic: [bool; N]) -> Result<Grid<'job, N>> {
        let grid = self.balanced(shape, periodic).at_caller()?;
        Ok(Grid(self.child(self.raw.with_grid(grid).at_caller()?)))
    }

    /// As [`grid`](Self::grid), but renumbers the ranks so that each host has a compact block of the grid.
    /// Neighbours then send less between hosts, and the last bits of a floating-point reduction depend on the hosts.
    ///
    /// ```
    /// # mpi_lite::testing::run(4, |world| {
    /// let grid = world.compact_grid([0, 0], [true, true])?;
    /// assert_eq!(grid.coordinates(), [grid.rank() / 2, grid.rank() % 2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "reorder")]
    #[track_caller]
    pub fn compact_grid<const N: usize>(
        &self,
        shape: [usize; N],
        periodic: [bool; N],
    ) -> Result<Grid<'job, N>> {
        let grid = self.balanced(shape, periodic).at_caller()?;
        Ok(Grid(self.child(self.raw.with_compact_grid(grid).at_caller()?)))
    }

    fn balanced<const N: usize>(&self, shape: [usize; N], periodic: [bool; N]) -> Result<Cartesian> {
        let mut lengths = shape.map(|len| len.try_into().unwrap_or(u32::MAX));
        balance_dimensions(self.size() as u32, &mut lengths)?;
        let axes = (0..N).map(|axis| Axis { len: lengths[axis] as usize, periodic: periodic[axis] });
        Cartesian::new(axes.collect())
    }
}

/// A communicator whose ranks are the points of an `N`-dimensional grid, with the last axis running fastest.
///
/// ```
/// # mpi_lite::testing::run(6, |world| {
/// let grid = world.grid([0, 0], [false, true])?;
/// assert_eq!(grid.shape(), [3, 2]);
/// let [row, column] = grid.coordinates();
/// let [above, _below] = grid.neighbours(0)?;
/// assert_eq!(above.is_none(), row == 0);
/// assert_eq!(grid.along([1])?.rank(), column);
/// # Ok(()) });
/// ```
#[derive(Debug)]
pub struct Grid<'job, const N: usize>(Comm<'job>);

impl<'job, const N: usize> Grid<'job, N> {
    fn topology(&self) -> &Cartesian {
        self.0.raw.grid().expect("a grid has a topology")
    }

    /// The number of ranks along each axis.
    pub fn shape(&self) -> [usize; N] {
        array::from_fn(|axis| self.topology().axes()[axis].len)
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> [usize; N] {
        self.coordinates_of(self.rank()).expect("a rank is in its grid")
    }

    /// Where `rank` is.
    #[doc(alias = "MPI_Cart_coords")]
    #[track_caller]
    pub fn coordinates_of(&self, rank: usize) -> Result<[usize; N]> {
        self.topology()
            .coordinates(rank)
            .map(|coordinates| array::from_fn(|axis| coordinates[axis]))
            .at_caller()
    }

    /// The rank at `coordinates`, which wrap round on a periodic axis. `None` past an open end.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let ring = world.grid([2], [true])?;
    /// assert_eq!((ring.rank_at([-1]), ring.coordinates_of(1)?), (Some(1), [1]));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Cart_rank")]
    pub fn rank_at(&self, coordinates: [i32; N]) -> Option<usize> {
        self.topology().rank_at(&coordinates).ok()
    }

    /// The ranks before and after this one along `axis`. `None` past an open end.
    #[track_caller]
    pub fn neighbours(&self, axis: usize) -> Result<[Option<usize>; 2]> {
        self.shift(axis, 1)
    }

    /// As [`neighbours`](Self::neighbours), `steps` away.
    #[doc(alias = "MPI_Cart_shift")]
    #[track_caller]
    pub fn shift(&self, axis: usize, steps: i32) -> Result<[Option<usize>; 2]> {
        self.topology().shift(self.rank(), axis, steps).at_caller()
    }

    /// The grid of the ranks that differ from this one only along `axes`, which are in rising order.
    /// It is a collective call.
    #[doc(alias = "MPI_Cart_sub")]
    #[track_caller]
    pub fn along<const M: usize>(&self, axes: [usize; M]) -> Result<Grid<'job, M>> {
        if !axes.is_sorted_by(|a, b| a < b) || axes.last().is_some_and(|&last| last >= N) {
            let message = format!("the axes {axes:?} are not rising axes of a grid of {N} dimensions");
            return Err(Error::of_caller(ErrorClass::Dims, message));
        }
        let kept: [bool; N] = array::from_fn(|axis| axes.contains(&axis));
        Ok(Grid(self.0.sibling(self.0.raw.sub_grid(&kept).at_caller()?)))
    }
}

impl<'job, const N: usize> Deref for Grid<'job, N> {
    type Target = Comm<'job>;

    #[inline]
    fn deref(&self) -> &Comm<'job> {
        &self.0
    }
}
