//! Messages from and into memory that is not contiguous.

use std::fmt;
use std::marker::PhantomData;

use super::plain::{item_size, lend, lend_mut};
use super::{Comm, Destination, Plain, Source, Status, Tag, TagPattern};
use crate::Result;
use crate::raw::{Buffer, Datatype, Recipe, SendMode};

/// Borrowed values to send, which may lie apart: a [`Region`](super::Region) of a slice or, with the feature
/// `ndarray`, any array view. They are packed straight into the transport's memory, and arrive as a slice would.
pub struct View<'a, T>(Buffer, PhantomData<&'a [T]>);

/// As [`View`], to receive into. The values between its own are not touched.
pub struct ViewMut<'a, T>(Buffer, PhantomData<&'a mut [T]>);

/// The layout of an array whose `axes` each have a length and a stride in values. The last axis runs fastest.
pub(super) fn strided<T: Plain>(axes: impl DoubleEndedIterator<Item = (usize, isize)>) -> Result<Datatype> {
    let value = Datatype::new(Recipe::Contiguous { count: item_size::<T>(), item: Datatype::BYTE })?;
    axes.rev().try_fold(value, |item, (count, stride)| {
        // Only the stride of an axis with one value can overflow, and that is not used.
        let stride = stride.wrapping_mul(item_size::<T>() as isize);
        Datatype::new(Recipe::Hvector { count, len: 1, stride, item })
    })
}

macro_rules! views {
    ($($view:ident)*) => {$(
        impl<T> $view<'_, T> {
            /// # Safety
            /// The buffer consists of `T`s, which are borrowed for the view's lifetime in the view's way.
            pub(super) unsafe fn new(buffer: Buffer) -> Self {
                Self(buffer, PhantomData)
            }

            /// # Safety
            /// The operation is complete, or the job is over, within the view's lifetime.
            pub(super) unsafe fn lend(self) -> Buffer {
                self.0
            }
        }

        impl<T: Plain> fmt::Debug for $view<'_, T> {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.debug_struct(stringify!($view)).field("len", &(self.0.len() / item_size::<T>())).finish()
            }
        }
    )*};
}

views!(View ViewMut);

impl<'a, T: Plain> From<&'a [T]> for View<'a, T> {
    fn from(values: &'a [T]) -> Self {
        // SAFETY: the view keeps the borrow.
        unsafe { Self::new(lend(values)) }
    }
}

impl<'a, T: Plain> From<&'a mut [T]> for ViewMut<'a, T> {
    fn from(values: &'a mut [T]) -> Self {
        // SAFETY: the view keeps the borrow.
        unsafe { Self::new(lend_mut(values)) }
    }
}

/// # Strided messages
///
/// A [`Scope`](super::Scope) has both calls too.
///
/// ```
/// # mpi_lite::testing::run(2, |world| {
/// use mpi_lite::Region;
///
/// let mut matrix = [1, 2, 3, 4, 5, 6];
/// let column = |at: usize| Region::new([2, 3], [0..2, at..at + 1]);
/// if world.rank() == 0 {
///     world.send_view(column(2)?.view(&matrix)?, 1, 0)?;
/// } else {
///     world.receive_view(column(0)?.view_mut(&mut matrix)?, 0, 0)?;
///     assert_eq!(matrix, [3, 2, 3, 6, 5, 6]);
/// }
/// # Ok(()) });
/// ```
impl Comm<'_> {
    /// [`send`](Self::send) for strided data.
    #[track_caller]
    pub fn send_view<'a, T: Plain>(
        &self,
        data: impl Into<View<'a, T>>,
        to: impl Destination,
        tag: Tag,
    ) -> Result<()> {
        // SAFETY: the call blocks.
        self.send_buffer::<T>(unsafe { data.into().lend() }, to, tag, SendMode::Standard)
    }

    /// [`receive`](Self::receive) for strided data.
    #[track_caller]
    pub fn receive_view<'a, T: Plain>(
        &self,
        into: impl Into<ViewMut<'a, T>>,
        from: impl Source,
        tag: impl TagPattern,
    ) -> Result<Status> {
        // SAFETY: the call blocks.
        self.receive_buffer::<T>(unsafe { into.into().lend() }, from, tag)
    }
}
