//! Values that travel as their bytes.

use crate::raw::Buffer;

/// A type that travels as its bytes, because it has no padding and any bytes make a valid value.
///
/// Numbers are plain, as are arrays of plain values and all that is [`bytemuck::Pod`]. A struct
/// becomes plain by a derive:
///
/// ```
/// #[derive(Clone, Copy, Debug, PartialEq, mpi_lite::Plain)]
/// #[repr(C)]
/// struct Particle {
///     position: [f64; 3],
///     id: u64,
/// }
///
/// mpi_lite::testing::run(2, |world| {
///     let mine = Particle { position: [0.5; 3], id: world.rank() as u64 };
///     assert_eq!(world.allgather(mine)?[1].id, 1);
///     Ok(())
/// });
/// ```
///
/// `bool`, `char`, enums, references, `Vec` and `String` are not plain. They travel with the feature `serde`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel as plain bytes",
    note = "numbers, arrays of them and structs with `#[derive(Plain)]` can",
    note = "for other values, turn on the feature `serde` and use `send_object`"
)]
pub trait Plain: bytemuck::Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: bytemuck::Pod + Send + Sync> Plain for T {}

/// The size of a value. A message could not tell how many values of no size it holds.
pub(super) const fn item_size<T: Plain>() -> usize {
    const { assert!(size_of::<T>() > 0, "a type of no size cannot be sent") };
    size_of::<T>()
}

/// A vector to receive into.
pub(super) fn zeroed<T: Plain>(count: usize) -> Vec<T> {
    vec![T::zeroed(); count]
}

/// Lends values to be read.
///
/// # Safety
/// They stay borrowed until the operation is complete or the job is over. A blocking call returns
/// or unwinds only then.
#[inline(always)]
pub(super) unsafe fn lend<T: Plain>(values: &[T]) -> Buffer {
    // SAFETY: the caller's promise, and plain values have no uninitialised bytes.
    unsafe { Buffer::new(values.as_ptr().cast(), values.len() * item_size::<T>()) }
}

/// Lends values to be written.
///
/// # Safety
/// As for [`lend`].
#[inline(always)]
pub(super) unsafe fn lend_mut<T: Plain>(values: &mut [T]) -> Buffer {
    // SAFETY: the caller's promise, and any bytes make plain values.
    unsafe { Buffer::new(values.as_mut_ptr().cast(), values.len() * item_size::<T>()) }
}
