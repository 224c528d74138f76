//! Handles. One is an index into its kind's table, so a bad one is an error and never a crash.
//!
//! The low half of a handle is its index plus the value of its kind's null handle. The high half is zero for
//! a predefined handle, and otherwise a serial number, which exposes one that is freed or of another kind.

use std::ffi::c_int;
use std::fmt::Display;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::abi;
use crate::failure::{Failure, Result};
use crate::table::{Held, Table};

/// What handles of one kind stand for.
pub trait Object: Send + Sync + Sized + 'static {
    /// Makes the object behind a predefined handle, when it is first used.
    fn predefined(_handle: usize) -> Option<Self> {
        None
    }
}

/// A kind of handle.
pub trait Handle: Copy + Eq + Display {
    type Object: Object;
    const NULL: Self;
    /// The kind, in words.
    const NOUN: &str;
    /// The class of the error for a bad handle.
    const CLASS: c_int;

    fn table() -> &'static Table<Self::Object>;
    fn from_bits(bits: usize) -> Self;
    fn bits(self) -> usize;

    /// Gives a new object a handle.
    fn register(object: Self::Object) -> Self {
        Self::from_bits(Self::table().insert(object))
    }

    /// The object, which stays alive even if another thread frees the handle. `share` keeps it for longer.
    #[inline(always)]
    fn get(self) -> Result<Held<Self::Object>> {
        let object = find(self)?;
        // SAFETY: the object was just found in its table.
        Ok(unsafe { Held::new(object, self.is_predefined()) })
    }

    /// The object, for a call that neither blocks nor calls the program back. A program may not
    /// free a handle while it passes it to such a call.
    #[inline(always)]
    fn peek<'call>(self) -> Result<&'call Self::Object> {
        // SAFETY: the table owns the object until the handle is freed.
        Ok(unsafe { find(self)?.as_ref() })
    }

    /// [`peek`](Self::peek), for a fast path: `None` is not yet an error.
    #[inline(always)]
    fn known<'call>(self) -> Option<&'call Self::Object> {
        // SAFETY: the table owns the object until the handle is freed.
        Self::table().find(self.bits()).map(|object| unsafe { object.as_ref() })
    }

    /// [`known`](Self::known), if no other thread can free the object during a call that blocks.
    #[inline(always)]
    fn lasting<'call>(self) -> Option<&'call Self::Object> {
        let overlap = || crate::table::THREADS_OVERLAP.load(std::sync::atomic::Ordering::Relaxed);
        self.known().filter(|_| self.is_predefined() || !overlap())
    }

    /// Frees the handle. The object lives on for as long as something shares it.
    fn unregister(self) -> Result<Arc<Self::Object>> {
        self.peek()?;
        self.refuse_predefined()?;
        Self::table().remove(self.bits()).ok_or_else(|| invalid(self))
    }

    /// For a call that frees the handle, which is known to be valid.
    fn refuse_predefined(self) -> Result {
        if self.is_predefined() {
            return Err(Failure::new(Self::CLASS, || format!("{self} is predefined and cannot be freed")));
        }
        Ok(())
    }

    #[inline(always)]
    fn is_predefined(self) -> bool {
        self.bits() >> 32 == 0
    }

    /// The half that fits in a request's handle. It has the index, but not the serial number.
    #[inline(always)]
    fn low_half(self) -> u32 {
        self.bits() as u32
    }

    /// The handle that has that index now. If there is none, the result is invalid but still has the index.
    fn from_low_half(low: u32) -> Self {
        let (table, low) = (Self::table(), low as usize);
        Self::from_bits(table.handle_at(table.index_of(low)).unwrap_or(low))
    }

    /// The name of a predefined handle, such as `MPI_INT`.
    fn constant_name(self) -> Option<&'static str> {
        abi::constant_name(self.bits())
    }
}

#[inline(always)]
fn find<H: Handle>(handle: H) -> Result<NonNull<H::Object>> {
    H::table().find(handle.bits()).map_or_else(|| make_predefined(handle), Ok)
}

#[cold]
#[inline(never)]
fn make_predefined<H: Handle>(handle: H) -> Result<NonNull<H::Object>> {
    let object = handle.constant_name().and_then(|_| H::Object::predefined(handle.bits()));
    Ok(H::table().define(handle.bits(), object.ok_or_else(|| invalid(handle))?))
}

/// The error for a handle that stands for nothing.
#[cold]
pub fn invalid<H: Handle>(handle: H) -> Failure {
    let doubt = if handle.constant_name().is_some() { "" } else { "; it was freed, or never made" };
    Failure::new(H::CLASS, || format!("{handle} is not a valid {}{doubt}", H::NOUN))
}

/// Gives one of the ABI's handle types a table of `$object`.
macro_rules! handle_kind {
    ($kind:ident: $object:ty, $null:ident, $noun:literal, $class:ident) => {
        impl $crate::handle::Handle for $crate::abi::$kind {
            type Object = $object;
            const NULL: Self = $crate::abi::$null;
            const NOUN: &str = $noun;
            const CLASS: std::ffi::c_int = $crate::abi::$class;

            #[inline(always)]
            fn table() -> &'static $crate::table::Table<$object> {
                use $crate::table::{Contents, Table};
                static CONTENTS: Contents<$object> = Contents::empty();
                static TABLE: Table<$object> = Table::new($crate::abi::$null.0, &CONTENTS);
                &TABLE
            }

            #[inline(always)]
            fn from_bits(bits: usize) -> Self {
                Self(bits)
            }

            #[inline(always)]
            fn bits(self) -> usize {
                self.0
            }
        }
    };
}

pub(crate) use handle_kind;
