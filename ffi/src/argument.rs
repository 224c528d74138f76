//! The types of C parameters.
//!
//! A value of a pointer type here comes only from a C caller, who promises what the standard asks of
//! that parameter. So its methods are safe; they check what can be checked.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use mpi_lite::raw;

use crate::abi::{self, Aint, Comm, Datatype, Errhandler, File, Group, Info, Message, Op, Request, Win};
use crate::failure::{Result, Subject, ensure, failure};

/// What an entry point may take.
pub trait Argument {
    /// The object whose handler gets the call's errors.
    #[inline(always)]
    fn subject(&self) -> Option<Subject> {
        None
    }
}

impl Argument for Comm {
    #[inline(always)]
    fn subject(&self) -> Option<Subject> {
        Some(Subject::Comm(*self))
    }
}

impl Argument for Win {
    #[inline(always)]
    fn subject(&self) -> Option<Subject> {
        Some(Subject::Win(*self))
    }
}

impl Argument for File {
    #[inline(always)]
    fn subject(&self) -> Option<Subject> {
        Some(Subject::File(*self))
    }
}

macro_rules! arguments {
    ($($type:ty),*) => { $(impl Argument for $type {})* };
}
arguments!(c_int, i64, usize, Memory, Text, TextOut, Datatype, Errhandler, Group, Info, Message, Op, Request);
impl<T> Argument for *const T {}
impl<T> Argument for *mut T {}
/// A callback, which may be null.
impl<T> Argument for Option<T> {}
impl<T> Argument for Out<T> {}
impl<T> Argument for Array<T> {}
impl<T> Argument for ArrayOut<T> {}

/// A count or a length, which must not be negative.
#[inline(always)]
pub fn length(count: impl Into<i64>) -> Result<usize> {
    let count = count.into();
    usize::try_from(count).map_err(|_| failure!(ERR_COUNT, "count {count} is negative"))
}

/// A rank where no special value is allowed.
pub fn plain_rank(rank: c_int) -> Result<usize> {
    usize::try_from(rank).map_err(|_| failure!(ERR_RANK, "rank {rank} is negative"))
}

/// A pointer to one value that the call writes, and may read first.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    /// Refuses a null pointer. A call does this first if it is about to start something.
    #[inline(always)]
    pub fn checked(self) -> Result<Self> {
        ensure!(!self.0.is_null(), ERR_ARG, "the pointer for a result is null");
        Ok(self)
    }

    #[inline(always)]
    pub fn get(self) -> Result<T> {
        // SAFETY: the caller passed a pointer to a `T`, and it is not null.
        Ok(unsafe { self.checked()?.0.read() })
    }

    #[inline(always)]
    pub fn set(self, value: T) -> Result {
        // SAFETY: the caller passed a pointer to a writable `T`, and it is not null.
        unsafe { self.checked()?.0.write(value) };
        Ok(())
    }

    /// The value, unless the caller does not want it, as with `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn optional<'call>(self) -> Option<&'call mut T> {
        // SAFETY: the pointer is null, or is to a writable `T` that this call alone uses.
        unsafe { self.0.as_mut() }
    }

    /// Stores a number, or `MPI_UNDEFINED` if there is none or it does not fit.
    pub fn set_or_undefined(self, value: Option<usize>) -> Result
    where
        T: TryFrom<usize> + From<c_int>,
    {
        self.set(value.and_then(|value| T::try_from(value).ok()).unwrap_or(abi::UNDEFINED.into()))
    }
}

/// An array that the call reads.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Array<T>(*const T);

impl<T> Array<T> {
    /// Where it is, which may be one of MPI's constants.
    pub fn address(self) -> usize {
        self.0.addr()
    }

    /// The elements, where the standard says that there are `len`.
    #[inline(always)]
    pub fn slice<'call>(self, len: usize) -> Result<&'call [T]> {
        // SAFETY: the caller passed `len` elements.
        Ok(unsafe { slice::from_raw_parts(first_of(self.0.cast_mut(), len)?, len) })
    }
}

/// An array that the call writes, and may read first.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ArrayOut<T>(*mut T);

impl<T> ArrayOut<T> {
    /// Where it is, which may be one of MPI's constants.
    pub fn address(self) -> usize {
        self.0.addr()
    }

    /// The elements, where the standard says that there are `len`.
    #[inline(always)]
    pub fn slice<'call>(self, len: usize) -> Result<&'call mut [T]> {
        // SAFETY: the caller passed `len` writable elements that this call alone uses.
        Ok(unsafe { slice::from_raw_parts_mut(first_of(self.0, len)?, len) })
    }

    /// The elements, or none if the caller does not want them, as with `MPI_STATUSES_IGNORE`.
    #[inline(always)]
    pub fn optional<'call>(self, len: usize) -> &'call mut [T] {
        // SAFETY: as for `slice`.
        if self.0.is_null() { &mut [] } else { unsafe { slice::from_raw_parts_mut(self.0, len) } }
    }
}

/// An empty C array may be null, which a slice may not.
#[inline(always)]
fn first_of<T>(array: *mut T, len: usize) -> Result<*mut T> {
    ensure!(!array.is_null() || len == 0, ERR_ARG, "an array of {len} elements is null");
    Ok(if len == 0 { ptr::dangling_mut() } else { array })
}

/// A string that the call reads.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn bytes<'call>(self) -> Result<&'call [u8]> {
        ensure!(!self.0.is_null(), ERR_ARG, "a string is null");
        // SAFETY: the caller passed a terminated string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// The string as it is, for a name that need not be UTF-8.
    pub fn os_str<'call>(self) -> Result<&'call OsStr> {
        self.bytes().map(OsStr::from_bytes)
    }

    /// The string, for a message.
    pub fn lossy<'call>(self) -> Result<Cow<'call, str>> {
        Ok(String::from_utf8_lossy(self.bytes()?))
    }
}

/// A string that the call writes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct TextOut(ArrayOut<u8>);

impl TextOut {
    /// Stores what fits of `text` in `capacity` bytes, terminator included, and gives its length.
    pub fn set(self, text: impl AsRef<[u8]>, capacity: c_int) -> Result<c_int> {
        let Some(longest) = length(capacity)?.checked_sub(1) else { return Ok(0) };
        let len = text.as_ref().len().min(longest);
        let stored = self.0.slice(len + 1)?;
        stored[..len].copy_from_slice(&text.as_ref()[..len]);
        stored[len] = 0;
        Ok(len as c_int)
    }
}

/// The `void *` of a message: an address, `MPI_BOTTOM` or `MPI_IN_PLACE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Memory(*mut c_void);

impl Memory {
    const IN_PLACE: usize = 1;
    /// No object lies in the first page, which is where MPI's address constants point.
    pub const LOWEST_ADDRESS: usize = 4096;

    #[inline(always)]
    pub fn address(self) -> *mut u8 {
        self.0.cast()
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.0.addr() == Self::IN_PLACE
    }

    /// The memory at a displacement from here.
    pub fn offset(self, bytes: Aint) -> Self {
        Self(self.0.wrapping_byte_offset(bytes as isize))
    }

    /// `count` elements of a predefined, gap-free `datatype` at a real address.
    #[inline(always)]
    pub fn plain(self, count: impl Into<i64>, datatype: Datatype) -> Option<raw::Plain> {
        let (count, size) = (count.into(), raw::Primitive::contiguous_size(datatype.0)?);
        // One sign test keeps out a negative count and a low address. An `int` count cannot overflow.
        let above_lowest = self.0.addr().wrapping_sub(Self::LOWEST_ADDRESS) as i64;
        let ordinary = (count | above_lowest) >= 0 && count < 1 << 56;
        // SAFETY: the caller lends this memory until the operation is complete.
        ordinary.then(|| unsafe { raw::Plain::new(self.address(), count as usize * size) })
    }
}
