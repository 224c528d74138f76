//! Which values of a slice make up a message.

use std::array;
use std::marker::PhantomData;
use std::ops::Range;

use super::plain::item_size;
use super::view::strided;
use super::{Plain, View, ViewMut};
use crate::error::AtCaller;
use crate::raw::{Buffer, Datatype, Recipe};
use crate::{Error, ErrorClass, Result};

/// Some of the values of a slice: a column, a face or any other box of a grid, or a list of indices.
/// Make it once, and use it on any slice of the right length.
///
/// ```
/// # mpi_lite::testing::run(1, |world| {
/// let cube: Vec<u32> = (0..27).collect();
/// let face = mpi_lite::Region::new([3, 3, 3], [0..3, 0..3, 2..3])?;
/// world.send_view(face.view(&cube)?, 0, 0)?;
/// assert_eq!(world.receive_vec::<u32>(0, 0)?.0, [2, 5, 8, 11, 14, 17, 20, 23, 26]);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "MPI_Type_create_subarray", alias = "MPI_Type_vector")]
pub struct Region<T> {
    layout: Datatype,
    /// The index to which the layout is relative.
    origin: usize,
    /// How many values a slice needs, and whether it may have more.
    needed: usize,
    allows_more: bool,
    values: PhantomData<fn(T) -> T>,
}

impl<T: Plain> Region<T> {
    /// The values within `ranges`, of a slice that is an array of `shape` with the last axis running fastest.
    #[track_caller]
    pub fn new<const N: usize>(shape: [usize; N], ranges: [Range<usize>; N]) -> Result<Self> {
        if ranges.iter().zip(shape).any(|(range, len)| range.start > range.end || range.end > len) {
            let message = format!("the ranges {ranges:?} are not within the shape {shape:?}");
            return Err(Error::of_caller(ErrorClass::Arg, message));
        }
        let bytes = shape.iter().try_fold(item_size::<T>(), |bytes, &len| bytes.checked_mul(len.max(1)));
        if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
            return Err(Error::of_caller(ErrorClass::Arg, format!("no slice has the shape {shape:?}")));
        }
        let strides: [usize; N] = array::from_fn(|axis| shape[axis + 1..].iter().product());
        let layout =
            strided::<T>(ranges.iter().zip(strides).map(|(range, stride)| (range.len(), stride as isize)));
        let starts = ranges.iter().zip(strides).map(|(range, stride)| range.start * stride);
        let origin = if ranges.iter().any(Range::is_empty) { 0 } else { starts.sum() };
        let needed = shape.iter().product();
        Ok(Self { layout: layout.at_caller()?, origin, needed, allows_more: false, values: PhantomData })
    }

    /// The values at `indices`, in that order.
    ///
    /// ```
    /// # mpi_lite::testing::run(1, |world| {
    /// world.send_view(mpi_lite::Region::of_indices(&[3, 0])?.view(&[10, 11, 12, 13])?, 0, 0)?;
    /// assert_eq!(world.receive_vec::<i32>(0, 0)?.0, [13, 10]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Type_create_indexed_block")]
    #[track_caller]
    pub fn of_indices(indices: &[usize]) -> Result<Self> {
        let last = indices.iter().copied().max();
        if let Some(last) = last.filter(|&last| last >= isize::MAX as usize / item_size::<T>()) {
            return Err(Error::of_caller(ErrorClass::Arg, format!("no slice has the index {last}")));
        }
        let displacements = indices.iter().map(|&index| (index * item_size::<T>()) as isize).collect();
        let recipe = Recipe::HindexedBlock { len: item_size::<T>(), displacements, item: Datatype::BYTE };
        let (layout, needed) = (Datatype::new(recipe).at_caller()?, last.map_or(0, |last| last + 1));
        Ok(Self { layout, origin: 0, needed, allows_more: true, values: PhantomData })
    }

    /// How many values it has.
    pub fn count(&self) -> usize {
        self.layout.size() / item_size::<T>()
    }

    /// This region of `values`, to send.
    #[track_caller]
    pub fn view<'a>(&self, values: &'a [T]) -> Result<View<'a, T>> {
        // SAFETY: the view keeps the borrow.
        unsafe { Ok(View::new(self.buffer(values)?)) }
    }

    /// This region of `values`, to receive into.
    #[track_caller]
    pub fn view_mut<'a>(&self, values: &'a mut [T]) -> Result<ViewMut<'a, T>> {
        // SAFETY: the view keeps the borrow.
        unsafe { Ok(ViewMut::new(self.buffer(&raw mut *values)?)) }
    }

    /// Checks that a slice of `len` values has this region.
    #[track_caller]
    fn check(&self, len: usize) -> Result<()> {
        if len == self.needed || self.allows_more && len > self.needed {
            return Ok(());
        }
        let message = format!("the slice has length {len}, but the region needs {}", self.needed);
        Err(Error::of_caller(ErrorClass::Count, message))
    }

    /// # Safety
    /// As for [`Buffer::new`], for all of `values`.
    #[track_caller]
    pub(super) unsafe fn buffer(&self, values: *const [T]) -> Result<Buffer> {
        self.check(values.len())?;
        // SAFETY: the caller's promise, and the region lies within a slice of that length.
        unsafe { self.layout.buffer(values.cast::<T>().add(self.origin).cast(), 1) }.at_caller()
    }
}
