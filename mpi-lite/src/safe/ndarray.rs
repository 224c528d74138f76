//! The views of the crate `ndarray` as buffers.

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::view::strided;
use super::{Plain, View, ViewMut};
use crate::raw::Buffer;

/// # Safety
/// As for [`Buffer::new`], for the values of the array at `first`.
unsafe fn lend_array<T: Plain>(first: *const T, shape: &[usize], strides: &[isize]) -> Buffer {
    let layout = strided::<T>(shape.iter().copied().zip(strides.iter().copied()));
    // SAFETY: the caller's promise.
    let buffer = layout.and_then(|layout| unsafe { layout.buffer(first.cast(), 1) });
    buffer.expect("only a broadcast view can have more bytes than the address space")
}

/// The values travel in the view's logical order, with the last axis running fastest, whatever its strides.
///
/// ```
/// # mpi_lite::testing::run(2, |world| {
/// use mpi_lite::ndarray::{array, s};
///
/// let mut matrix = array![[1, 2, 3], [4, 5, 6]];
/// if world.rank() == 0 {
///     world.send_view(matrix.column(2), 1, 0)?;
/// } else {
///     world.receive_view(matrix.slice_mut(s![0, ..;-2]), 0, 0)?;
///     assert_eq!(matrix, array![[6, 2, 3], [4, 5, 6]]);
/// }
/// # Ok(()) });
/// ```
impl<'a, T: Plain, D: Dimension> From<ArrayView<'a, T, D>> for View<'a, T> {
    fn from(array: ArrayView<'a, T, D>) -> Self {
        // SAFETY: the view takes over the array's borrow.
        let apart = || unsafe { Self::new(lend_array(array.as_ptr(), array.shape(), array.strides())) };
        array.to_slice().map_or_else(apart, Self::from)
    }
}

impl<'a, T: Plain, D: Dimension> From<ArrayViewMut<'a, T, D>> for ViewMut<'a, T> {
    fn from(mut array: ArrayViewMut<'a, T, D>) -> Self {
        if array.is_standard_layout() {
            return array.into_slice().expect("the layout is standard").into();
        }
        // SAFETY: the view takes over the array's borrow.
        unsafe { Self::new(lend_array(array.as_mut_ptr(), array.shape(), array.strides())) }
    }
}
