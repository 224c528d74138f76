//! A neighbour exchange that is planned once and made in every step.

use std::array;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::collective::check_count;
use super::element::typed;
use super::plain::{item_size, lend_mut, zeroed};
use super::{Comm, Grid, Plain, Region, Request};
use crate::raw::Context;
use crate::raw::collective::{Blocks, Neighbours};
use crate::{Error, ErrorClass, Result};

/// Which values of an array go to each neighbour, and where those from each belong. It holds no array, so a time
/// loop can swap its arrays. [`Grid::plan_halo`] and [`Comm::plan_exchange`] make one.
///
/// ```
/// # mpi_lite::testing::run(4, |world| {
/// let grid = world.grid([2, 2], [true, true])?;
/// // Each rank has 2 × 2 cells, inside a border that is one cell wide.
/// let (plan, mut cells) = (grid.plan_halo([4, 4], 1)?, [grid.rank(); 16]);
/// for _step in 0..3 {
///     grid.exchange(&plan, &mut cells)?;
/// }
/// let (above, beside) = (grid.rank() ^ 2, grid.rank() ^ 1);
/// assert_eq!((cells[1], cells[4]), (above, beside));
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "MPI_Neighbor_alltoallw_init")]
pub struct Exchange<T>(Arc<Plan<T>>);

#[derive(Debug)]
struct Plan<T> {
    context: Context,
    /// Each region, with its place among the packed values. Those are a copy, so regions may overlap.
    sends: Vec<(Region<T>, Range<usize>)>,
    receives: Vec<(Region<T>, Range<usize>)>,
    packed_len: usize,
    /// Space for the packed values, kept between steps.
    spare: Mutex<Vec<T>>,
}

/// What an exchange has received. See [`Comm::start_exchange`].
#[derive(Debug)]
#[must_use = "store the halo in its array"]
pub struct Halo<T> {
    plan: Arc<Plan<T>>,
    packed: Vec<T>,
}

impl<T: Plain> Halo<T> {
    /// Stores the neighbours' values in their regions of `values`.
    #[track_caller]
    pub fn store(&self, values: &mut [T]) -> Result<()> {
        for (region, place) in &self.plan.receives {
            // SAFETY: the buffer is dropped at once.
            unsafe { region.buffer(&raw mut *values) }?
                .write(0, bytemuck::cast_slice(&self.packed[place.clone()]));
        }
        Ok(())
    }

    /// # Safety
    /// As for [`lend_mut`].
    unsafe fn lend(&mut self) -> Neighbours {
        // SAFETY: the caller's promise.
        let packed = unsafe { lend_mut(&mut self.packed) };
        let bytes = |place: &Range<usize>| place.start * item_size::<T>()..place.end * item_size::<T>();
        let [data, into] = [&self.plan.sends, &self.plan.receives]
            .map(|parts| Blocks::Uneven(parts.iter().map(|(_, place)| packed.slice(bytes(place))).collect()));
        Neighbours::Alltoall { data, into }
    }
}

impl<T> Drop for Halo<T> {
    fn drop(&mut self) {
        *self.plan.spare.lock() = mem::take(&mut self.packed);
    }
}

/// # Planned exchanges
///
/// All of these are collective calls among [neighbours](Self#neighbours).
impl<'job> Comm<'job> {
    /// Plans an exchange with a region for each destination and one for each source.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// use mpi_lite::Region;
    ///
    /// let other = 1 - world.rank();
    /// let mesh = world.graph(&[other], &[other])?;
    /// let plan = mesh.plan_exchange(&[Region::of_indices(&[2, 0])?], &[Region::of_indices(&[3, 4])?])?;
    /// let mut nodes = [10, 11, 12, 0, 0];
    /// mesh.exchange(&plan, &mut nodes)?;
    /// assert_eq!(nodes, [10, 11, 12, 12, 10]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    /// [`ErrorClass::Count`] if a source's region has another number of values than this rank's for it.
    #[track_caller]
    pub fn plan_exchange<T: Plain>(
        &self,
        sends: &[Region<T>],
        receives: &[Region<T>],
    ) -> Result<Exchange<T>> {
        check_count("all sources", receives.len(), self.sources_for(sends.len())?)?;
        let shape = |region: &Region<T>| [region.count(), item_size::<T>()];
        let announced = self.neighbour_alltoall_vecs(&Vec::from_iter(sends.iter().map(shape)))?;
        let mut receives = receives.to_vec();
        for (source, (region, announced)) in receives.iter_mut().zip(announced).enumerate() {
            match (&announced[..], shape(region)) {
                // The source is past an open end.
                ([], _) => *region = Region::of_indices(&[])?,
                (announced, expected) if announced == expected => {}
                (announced, [count, size]) => {
                    let message = format!(
                        "source {source} sends {} values of {} bytes, but its region holds {count} of {size}",
                        announced[0],
                        announced.last().unwrap_or(&0)
                    );
                    return Err(Error::of_caller(ErrorClass::Count, message));
                }
            }
        }
        let mut packed_len = 0;
        let mut place = |region: Region<T>| {
            packed_len += region.count();
            let place = packed_len - region.count()..packed_len;
            (region, place)
        };
        let sends = sends.iter().cloned().map(&mut place).collect();
        let receives = receives.into_iter().map(place).collect();
        let context = self.raw.context();
        Ok(Exchange(Arc::new(Plan { context, sends, receives, packed_len, spare: Mutex::default() })))
    }

    /// Sends the neighbours their regions of `values`, and stores what they send. See [`Exchange`] for an example.
    #[track_caller]
    pub fn exchange<T: Plain>(&self, plan: &Exchange<T>, values: &mut [T]) -> Result<()> {
        let mut halo = self.pack(plan, values)?;
        // SAFETY: the call blocks.
        self.run(typed::<T, _>(unsafe { halo.lend() }))?;
        halo.store(values)
    }

    /// Starts an [`exchange`](Self::exchange). What it sends is copied at once, so the array is free meanwhile.
    ///
    /// ```
    /// # mpi_lite::testing::run(2, |world| {
    /// let ring = world.grid([2], [true])?;
    /// let (plan, mut cells) = (ring.plan_halo([5], 1)?, [0, 1, 2, 3, 0]);
    /// let halo = ring.start_exchange(&plan, &cells)?;
    /// cells[2] *= 10; // Work on the interior goes here.
    /// halo.wait()?.store(&mut cells)?;
    /// assert_eq!(cells, [3, 1, 20, 3, 1]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn start_exchange<T: Plain>(
        &self,
        plan: &Exchange<T>,
        values: &[T],
    ) -> Result<Request<'job, Halo<T>>> {
        // SAFETY: the request owns the halo, whose values are on the heap.
        unsafe {
            Request::start(self, self.pack(plan, values)?, |halo| self.raw.start(typed::<T, _>(halo.lend())))
        }
    }

    #[track_caller]
    fn pack<T: Plain>(&self, Exchange(plan): &Exchange<T>, values: &[T]) -> Result<Halo<T>> {
        if plan.context != self.raw.context() {
            return Err(Error::of_caller(
                ErrorClass::Comm,
                "the exchange was planned for another communicator",
            ));
        }
        let spare = Some(mem::take(&mut *plan.spare.lock())).filter(|spare| !spare.is_empty());
        let mut halo =
            Halo { plan: Arc::clone(plan), packed: spare.unwrap_or_else(|| zeroed(plan.packed_len)) };
        for (region, place) in &plan.sends {
            // SAFETY: the buffer is dropped at once.
            unsafe { region.buffer(values) }?
                .read(0, bytemuck::cast_slice_mut(&mut halo.packed[place.clone()]));
        }
        Ok(halo)
    }
}

impl<const N: usize> Grid<'_, N> {
    /// Plans the exchange for an array of `shape`, whose outermost `width` layers mirror the neighbours' cells.
    /// Its edges and corners, and its border at an open end, stay as they are. See [`Exchange`] for an example.
    #[track_caller]
    pub fn plan_halo<T: Plain>(&self, shape: [usize; N], width: usize) -> Result<Exchange<T>> {
        if shape.iter().any(|&len| len / 3 < width) {
            let message =
                format!("the shape {shape:?} has less than {width} layers inside a border of that width");
            return Err(Error::of_caller(ErrorClass::Arg, message));
        }
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (axis, len) in shape.into_iter().enumerate() {
            let layers = |first: usize| {
                array::from_fn(
                    |other| if other == axis { first..first + width } else { width..shape[other] - width },
                )
            };
            for (inner, outer) in [(width, 0), (len - 2 * width, len - width)] {
                sends.push(Region::new(shape, layers(inner))?);
                receives.push(Region::new(shape, layers(outer))?);
            }
        }
        self.plan_exchange(&sends, &receives)
    }
}
