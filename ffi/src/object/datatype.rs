//! What a datatype's handle stands for, and its life.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::attribute::{Attributed, Attributes};
use super::name::Name;
use crate::handle::handle_kind;
use crate::prelude::*;
use crate::unwind::undo_on_failure;

pub struct DatatypeObject {
    pub raw: raw::Datatype,
    committed: AtomicBool,
    /// The program, and each [`Lease`]. The last one frees the handle.
    users: AtomicUsize,
    attributes: Attributes,
    pub name: Name,
}

impl DatatypeObject {
    pub fn new(raw: raw::Datatype, committed: bool) -> Self {
        let (attributes, name) = Default::default();
        Self { raw, committed: committed.into(), users: 1.into(), attributes, name }
    }
}

handle_kind!(Datatype: DatatypeObject, DATATYPE_NULL, "datatype", ERR_TYPE);

impl Object for DatatypeObject {
    fn predefined(handle: usize) -> Option<Self> {
        let marker = match Datatype(handle) {
            abi::LB => Some(raw::Primitive::LowerBound),
            abi::UB => Some(raw::Primitive::UpperBound),
            _ => None,
        };
        raw::Primitive::from_handle(handle).or(marker).map(|primitive| Self::new(primitive.into(), true))
    }
}

impl Attributed for DatatypeObject {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Datatype {
    /// The datatype, to ask about or to build on.
    #[inline(always)]
    pub fn raw<'call>(self) -> Result<&'call raw::Datatype> {
        Ok(&self.peek()?.raw)
    }

    /// The datatype, to move data with.
    #[inline(always)]
    pub fn committed<'call>(self) -> Result<&'call raw::Datatype> {
        let object = self.peek()?;
        ensure!(
            object.committed.load(Ordering::Relaxed),
            ERR_TYPE,
            "{self} is a datatype that needs MPI_Type_commit"
        );
        Ok(&object.raw)
    }

    pub fn commit(self) -> Result {
        self.peek()?.committed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// A new datatype with the same layout, and the attributes that the copy callbacks give it.
    pub fn duplicate(self) -> Result<Self> {
        let original = self.get()?.share();
        let raw = raw::Datatype::new(raw::Recipe::Dup { item: original.raw.clone() })?;
        let duplicate = Self::register(DatatypeObject::new(raw, original.committed.load(Ordering::Relaxed)));
        let object = duplicate.get()?.share();
        // The copy callback's failure is the one to report.
        let undo = || drop((object.attributes.discard_all(duplicate), duplicate.free()));
        undo_on_failure(|| original.attributes.copy_to(self, &object.attributes), undo)?;
        Ok(duplicate)
    }

    fn release(self) -> Result {
        if self.peek()?.users.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.unregister()?;
        }
        Ok(())
    }

    pub fn free(self) -> Result {
        let object = self.get()?.share();
        self.refuse_predefined()?;
        object.attributes.delete_all(self)?;
        self.release()
    }
}

/// Keeps a handle valid after the program has freed it, for a callback that is still to be given it.
pub struct Lease(Datatype);

impl Lease {
    pub fn new(datatype: Datatype) -> Result<Self> {
        datatype.peek()?.users.fetch_add(1, Ordering::Relaxed);
        Ok(Self(datatype))
    }

    pub fn handle(&self) -> Datatype {
        self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // This fails only if the program freed the handle twice.
        drop(self.0.release());
    }
}

impl Memory {
    /// `count` elements of `datatype` here.
    #[inline(always)]
    pub fn buffer(self, count: impl Into<i64>, datatype: Datatype) -> Result<raw::Buffer> {
        let count = count.into();
        match self.plain(count, datatype) {
            Some(plain) => Ok(plain.into()),
            None => buffer(self, count, datatype),
        }
    }
}

/// The general case of [`Memory::buffer`].
#[inline(never)]
fn buffer(memory: Memory, count: i64, datatype: Datatype) -> Result<raw::Buffer> {
    if count == 0 && datatype == abi::DATATYPE_NULL {
        // The standard is silent on this. Programs that have nothing to send rely on it.
        return Ok(raw::Buffer::EMPTY);
    }
    let (count, raw) = (length(count)?, datatype.committed()?);
    check_address(memory, count, raw)?;
    // SAFETY: the caller lends this memory until the operation is complete.
    Ok(unsafe { raw.buffer(memory.address(), count) }?)
}

/// Refuses `MPI_IN_PLACE`, and a null pointer unless it is `MPI_BOTTOM` or there is no data.
pub fn check_address(memory: Memory, count: usize, datatype: &raw::Datatype) -> Result {
    let first = (memory.address() as isize).wrapping_add(datatype.true_lower_bound()) as usize;
    let is_usable =
        datatype.size_of(count)? == 0 || (first >= Memory::LOWEST_ADDRESS && !memory.is_in_place());
    ensure!(is_usable, ERR_BUFFER, "the buffer for {count} elements is at {:p}", memory.address());
    Ok(())
}
