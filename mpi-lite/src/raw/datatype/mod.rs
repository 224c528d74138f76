//! Datatypes: which bytes of memory make up a message.
//!
//! A [`Recipe`] is what the user said. It is compiled once into a `Typemap`, which holds the bounds
//! and a `Layout`: the data as runs of bytes, with the types forgotten.

mod array;
mod elements;
mod external;
mod layout;
mod primitive;
mod recipe;
mod runs;
mod transfer;
mod typemap;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use array::{DarrayAxis, Distribution, Order, SubarrayAxis};
pub(crate) use primitive::Kind;
pub use primitive::Primitive;
pub use recipe::Recipe;
pub use runs::Run;
use typemap::Typemap;

use super::{Access, Buffer};
use crate::{Error, ErrorClass, Result};

/// A predefined or derived datatype. A clone shares the description, and keeps it alive.
#[derive(Clone)]
pub struct Datatype(Repr);

#[derive(Clone)]
enum Repr {
    Predefined(Primitive),
    Derived(Arc<Derived>),
}

struct Derived {
    recipe: Recipe,
    large_counts: bool,
    typemap: Typemap,
}

impl Datatype {
    /// Uninterpreted bytes.
    pub const BYTE: Self = Self::predefined(Primitive::Byte);

    /// A predefined datatype. It and its clones cost no allocation and no atomic operation.
    #[inline]
    pub const fn predefined(primitive: Primitive) -> Self {
        Self(Repr::Predefined(primitive))
    }

    /// A derived datatype. Time and memory follow the length of the recipe, and types nest to any depth.
    pub fn new(recipe: Recipe) -> Result<Self> {
        Self::with_large_counts(recipe, false)
    }

    /// As [`new`](Self::new), noting whether a `_c` constructor was called, which shapes its contents in C.
    pub fn with_large_counts(recipe: Recipe, large_counts: bool) -> Result<Self> {
        let typemap = recipe.compile()?;
        Ok(Self(Repr::Derived(Arc::new(Derived { recipe, large_counts, typemap }))))
    }

    /// Which predefined datatype this is, if any.
    #[inline]
    pub fn primitive(&self) -> Option<Primitive> {
        match self.0 {
            Repr::Predefined(primitive) => Some(primitive),
            Repr::Derived(_) => None,
        }
    }

    /// How it was made, unless it is predefined.
    pub fn recipe(&self) -> Option<&Recipe> {
        self.derived().map(|derived| &derived.recipe)
    }

    /// Whether it was made by a `_c` constructor.
    pub fn has_large_counts(&self) -> bool {
        self.derived().is_some_and(|derived| derived.large_counts)
    }

    /// The bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        match &self.0 {
            Repr::Predefined(primitive) => primitive.size(),
            Repr::Derived(derived) => derived.typemap.layout.size,
        }
    }

    /// The distance between the items of an array.
    #[inline]
    pub fn extent(&self) -> isize {
        match &self.0 {
            Repr::Predefined(primitive) => primitive.extent() as isize,
            Repr::Derived(derived) => derived.typemap.extent(),
        }
    }

    /// Where an item nominally begins.
    pub fn lower_bound(&self) -> isize {
        self.derived().and_then(|derived| derived.typemap.bounds).map_or(0, |bounds| bounds.low)
    }

    /// Where an item's lowest byte of data is.
    pub fn true_lower_bound(&self) -> isize {
        self.derived().and_then(|derived| derived.typemap.data).map_or(0, |data| data.low)
    }

    /// The distance from an item's lowest byte of data to the end of its highest.
    pub fn true_extent(&self) -> isize {
        self.typemap().data.map_or(0, |data| data.high - data.low)
    }

    /// The displacements between which all data of `count` items lies.
    pub fn span(&self, count: usize) -> Result<Range<isize>> {
        let Some(data) = self.typemap().data.filter(|_| count > 0) else { return Ok(0..0) };
        let all = data.repeated(count, self.extent()).ok_or_else(|| self.too_many(count))?;
        Ok(all.low..all.high)
    }

    /// The bytes of data in `count` items.
    #[inline]
    pub fn size_of(&self, count: usize) -> Result<usize> {
        let len = self.size().checked_mul(count).filter(|&len| len <= isize::MAX as usize);
        len.ok_or_else(|| self.too_many(count))
    }

    /// The data of `count` items at `base`, which is null if the displacements are addresses.
    ///
    /// # Safety
    /// As for [`Buffer::new`], for the data of the items. The gaps between are never touched.
    #[inline]
    pub unsafe fn buffer(&self, base: *const u8, count: usize) -> Result<Buffer> {
        let len = self.size_of(count)?;
        match self.run_start(count) {
            // SAFETY: the data is these `len` bytes, which the caller lends.
            Some(start) => Ok(unsafe { Buffer::new(base.wrapping_offset(start), len) }),
            // SAFETY: the access reaches only the data, which the caller lends.
            None => Ok(unsafe { Buffer::with_access(base, len, self.access(count)?) }),
        }
    }

    /// The displacement of the data of `count` items, if that is one run of bytes.
    #[inline]
    pub(crate) fn run_start(&self, count: usize) -> Option<isize> {
        match &self.0 {
            Repr::Predefined(primitive) if Primitive::contiguous_size(primitive.handle()).is_some() => {
                Some(0)
            }
            // One pair, as `MPI_MAXLOC` mostly has, is not worth a typemap. The others' padding is at their end.
            Repr::Predefined(primitive) if count == 1 && *primitive != Primitive::ShortInt => Some(0),
            _ => self.typemap().run_start(count),
        }
    }

    /// The one primitive that all of its data consists of, if there is one.
    #[inline]
    pub fn sole_primitive(&self) -> Option<Primitive> {
        match &self.0 {
            Repr::Predefined(primitive) => Some(*primitive),
            Repr::Derived(derived) => derived.typemap.sole_primitive,
        }
    }

    fn typemap(&self) -> Cow<'_, Typemap> {
        match &self.0 {
            Repr::Predefined(primitive) => Cow::Owned(Typemap::of(*primitive)),
            Repr::Derived(derived) => Cow::Borrowed(&derived.typemap),
        }
    }

    fn access(&self, count: usize) -> Result<Arc<dyn Access>> {
        self.span(count)?;
        Ok(match &self.0 {
            Repr::Predefined(primitive) => Arc::new(Typemap::of(*primitive)),
            Repr::Derived(derived) => derived.clone(),
        })
    }

    fn derived(&self) -> Option<&Arc<Derived>> {
        match &self.0 {
            Repr::Predefined(_) => None,
            Repr::Derived(derived) => Some(derived),
        }
    }

    #[cold]
    fn too_many(&self, count: usize) -> Error {
        Error::new(ErrorClass::Count, format!("{count} items of {self:?} exceed the address space"))
    }
}

impl From<Primitive> for Datatype {
    #[inline]
    fn from(primitive: Primitive) -> Self {
        Self::predefined(primitive)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.primitive() {
            Some(primitive) => out.write_str(primitive.name()),
            None => write!(out, "a derived datatype (size {}, extent {})", self.size(), self.extent()),
        }
    }
}

impl Access for Derived {
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        // SAFETY: the contract is the same.
        unsafe { self.typemap.read(base, offset, into) }
    }

    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        // SAFETY: the contract is the same.
        unsafe { self.typemap.write(base, offset, bytes) }
    }
}

impl Derived {
    /// Hands over the types that it is made of. They still hold their layouts, so ours goes without recursion.
    fn release_items(&mut self, into: &mut Vec<Arc<Self>>) {
        into.extend(self.recipe.items().iter().filter_map(Datatype::derived).cloned());
        self.typemap = Typemap::EMPTY;
        self.recipe = Recipe::Dup { item: Datatype::BYTE };
    }
}

/// A loop, since a long chain of types would overflow the stack.
impl Drop for Derived {
    fn drop(&mut self) {
        let mut released = Vec::new();
        self.release_items(&mut released);
        while let Some(item) = released.pop() {
            if let Some(mut unused) = Arc::into_inner(item) {
                unused.release_items(&mut released);
            }
        }
    }
}
