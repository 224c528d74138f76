//! Whom a message is for, and where one came from.

use super::element::signature;
use super::plain::{Plain, item_size};
use crate::error::AtCaller;
use crate::raw::{self, ANY_SOURCE, ANY_TAG, PROC_NULL, SignedTag};
use crate::{Error, ErrorClass, Result};

/// The program's label on a message, up to `i32::MAX`.
pub type Tag = u32;

/// Matches any source or any tag.
///
/// ```
/// # mpi_lite::testing::run(1, |world| {
/// use mpi_lite::Any;
///
/// world.send(&[1.5], 0, 7)?;
/// let (value, status) = world.receive_value::<f64>(Any, Any)?;
/// assert_eq!((value, status.source, status.tag), (1.5, 0, 7));
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "MPI_ANY_SOURCE", alias = "MPI_ANY_TAG")]
pub struct Any;

/// A rank, as `usize` or `Option<usize>`. A send to `None` does nothing, which suits the edge of a grid.
#[doc(alias = "MPI_PROC_NULL")]
pub trait Destination: sealed::Rank {}
impl Destination for usize {}
impl Destination for Option<usize> {}

/// A rank, as `usize` or `Option<usize>`, or [`Any`]. A receive from `None` stores nothing.
pub trait Source: sealed::Rank {}
impl Source for usize {}
impl Source for Option<usize> {}
impl Source for Any {}

/// A [`Tag`], or [`Any`].
pub trait TagPattern: sealed::Tag {}
impl TagPattern for Tag {}
impl TagPattern for Any {}

/// Conversions to the numbers of [`raw`], where a large value must not pass for a negative wildcard.
pub(super) mod sealed {
    pub trait Rank: Copy {
        #[track_caller]
        fn raw_rank(self) -> crate::Result<i32>;
    }

    pub trait Tag: Copy {
        #[track_caller]
        fn raw_tag(self) -> crate::Result<i32>;

        /// For a message of `T`s.
        #[inline(always)]
        #[track_caller]
        fn signed<T>(self) -> crate::Result<super::SignedTag> {
            Ok(super::SignedTag(self.raw_tag()?, super::signature::<T>()))
        }
    }
}

impl sealed::Rank for usize {
    #[inline(always)]
    fn raw_rank(self) -> Result<i32> {
        narrowed(ErrorClass::Rank, "rank", self)
    }
}

impl sealed::Rank for Option<usize> {
    #[inline(always)]
    fn raw_rank(self) -> Result<i32> {
        self.map_or(Ok(PROC_NULL), usize::raw_rank).at_caller()
    }
}

impl sealed::Rank for Any {
    #[inline(always)]
    fn raw_rank(self) -> Result<i32> {
        Ok(ANY_SOURCE)
    }
}

impl sealed::Tag for Tag {
    #[inline(always)]
    fn raw_tag(self) -> Result<i32> {
        narrowed(ErrorClass::Tag, "tag", self as usize)
    }
}

impl sealed::Tag for Any {
    #[inline(always)]
    fn raw_tag(self) -> Result<i32> {
        Ok(ANY_TAG)
    }
}

#[inline(always)]
#[track_caller]
fn narrowed(class: ErrorClass, what: &str, value: usize) -> Result<i32> {
    value.try_into().map_err(|_| too_large(class, what, value)).at_caller()
}

#[cold]
fn too_large(class: ErrorClass, what: &str, value: usize) -> Error {
    Error::new(class, format!("{what} {value} is above the largest {what}, {}", i32::MAX))
}

/// Describes a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The message's tag.
    pub tag: Tag,
    /// How many values it holds.
    pub count: usize,
}

impl Status {
    /// That of a receive from `None`. Its source and tag are not valid ones.
    pub const FROM_NOBODY: Self = Self { source: usize::MAX, tag: Tag::MAX, count: 0 };

    /// For a message that is received as `T`s.
    #[inline(always)]
    pub(super) fn of<T: Plain>(status: raw::Status) -> Result<Self> {
        let item_size = item_size::<T>();
        if !status.bytes.is_multiple_of(item_size) {
            return Err(ragged(status, item_size));
        }
        Ok(match usize::try_from(status.source) {
            Ok(source) => Self { source, tag: status.tag as Tag, count: status.bytes / item_size },
            Err(_) => Self::FROM_NOBODY,
        })
    }
}

#[cold]
fn ragged(raw::Status { source, tag, bytes, .. }: raw::Status, item_size: usize) -> Error {
    let message = format!(
        "the message from rank {source} with tag {tag} has {bytes} bytes, \
         which is no whole number of {item_size}-byte values"
    );
    Error::new(ErrorClass::Type, message)
}
