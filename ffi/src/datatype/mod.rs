//! What a datatype's handle stands for.

use crate::attribute::{Attributes, Labelled, Name};
use crate::prelude::*;

/// Duplicating one calls `attributes.copy_to`; freeing one calls `attributes.delete_all`, then `unregister`.
pub struct DatatypeObject {
    pub raw: raw::Datatype,
    pub attributes: Attributes,
    name: Name,
}

impl DatatypeObject {
    pub fn new(raw: raw::Datatype) -> Self {
        Self { raw, attributes: Attributes::default(), name: Name::default() }
    }
}

impl Object for DatatypeObject {
    fn predefined(handle: usize) -> Option<Self> {
        raw::Primitive::from_handle(handle).map(raw::Datatype::predefined).map(Self::new)
    }
}

impl Labelled for DatatypeObject {
    fn labels(&self) -> (&Name, &Attributes) {
        (&self.name, &self.attributes)
    }
}

/// The general case of [`Memory::buffer`].
#[inline(never)]
pub fn buffer(memory: Memory, count: i64, datatype: Datatype) -> Result<raw::Buffer> {
    let (count, raw) = (length(count)?, &datatype.peek()?.raw);
    let first = (memory.address() as isize).wrapping_add(raw.true_lower_bound()) as usize;
    let is_usable = first >= Memory::LOWEST_ADDRESS || raw.size_of(count)? == 0;
    ensure!(is_usable, ERR_BUFFER, "the buffer for {count} elements is at {:p}", memory.address());
    // SAFETY: the caller lends this memory until the operation is complete.
    Ok(unsafe { raw.buffer(memory.address(), count) }?)
}
