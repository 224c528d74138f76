//! The `external32` representation: how types lie in such a file, and the converted copy of a call's data.

use std::collections::HashMap;
use std::{ptr, slice};

use mpi_lite::raw::{Buffer, Datatype, Recipe};
use mpi_lite::{Error, ErrorClass, Result};

/// The same constructors over elements of their `external32` sizes, which need no alignment.
pub fn external_layout(datatype: &Datatype) -> Result<Datatype> {
    // By the address of the original recipe, since a type may occur many times in another.
    let mut known = HashMap::<*const Recipe, Datatype>::new();
    let convert = |known: &HashMap<_, Datatype>, datatype: &Datatype| match datatype.recipe() {
        Some(recipe) => Ok(known[&ptr::from_ref(recipe)].clone()),
        // `MPI_LB` and `MPI_UB` only set bounds.
        None if datatype.size() == 0 => Ok(datatype.clone()),
        None => {
            Datatype::new(Recipe::Contiguous { count: datatype.external_size_of(1)?, item: Datatype::BYTE })
        }
    };
    // A loop, since types nest to any depth. A recipe is visited before its items, and again after them.
    let mut pending = Vec::from_iter(datatype.recipe().map(|recipe| (recipe, false)));
    while let Some((recipe, are_items_done)) = pending.pop() {
        if are_items_done {
            let mut copy = recipe.clone();
            for item in items_mut(&mut copy) {
                *item = convert(&known, item)?;
            }
            known.insert(recipe, Datatype::new(copy)?);
        } else if !known.contains_key(&ptr::from_ref(recipe)) {
            pending.push((recipe, true));
            pending.extend(recipe.items().iter().filter_map(|item| Some((item.recipe()?, false))));
        }
    }
    convert(&known, datatype)
}

fn items_mut(recipe: &mut Recipe) -> &mut [Datatype] {
    use Recipe::*;
    match recipe {
        Struct { items, .. } => items,
        Dup { item } | Contiguous { item, .. } | Resized { item, .. } => slice::from_mut(item),
        Vector { item, .. } | Indexed { item, .. } | IndexedBlock { item, .. } => slice::from_mut(item),
        Hvector { item, .. } | Hindexed { item, .. } | HindexedBlock { item, .. } => slice::from_mut(item),
        Subarray { item, .. } | Darray { item, .. } => slice::from_mut(item),
    }
}

/// The program's data, and space for it in `external32`.
pub struct Converted {
    native: Buffer,
    datatype: Datatype,
    /// It owns the memory of `external`.
    _space: Vec<u8>,
    external: Buffer,
}

impl Converted {
    /// `native` is whole items of `datatype`.
    pub fn new(native: Buffer, datatype: &Datatype) -> Result<Self> {
        let count = datatype.count_in(native.len());
        let count = count.ok_or_else(|| Error::new(ErrorClass::Type, "the data ends within an item"))?;
        let (space, external) = space(datatype.external_size_of(count)?)?;
        Ok(Self { native, datatype: datatype.clone(), _space: space, external })
    }

    /// # Safety
    /// The result is not used once `self` is dropped.
    pub unsafe fn external(&self) -> Buffer {
        self.external.clone()
    }

    pub fn export(&self) {
        self.datatype.pack_external(&self.native, &self.external);
    }

    /// Gives the program the first `len` external bytes, and leaves the rest of its memory alone.
    pub fn import(&self, len: usize) -> Result<()> {
        if len == self.external.len() {
            self.datatype.unpack_external(&self.external, &self.native);
            return Ok(());
        }
        let (_space, whole) = space(self.native.len())?;
        self.datatype.unpack_external(&self.external, &whole);
        self.native.copy_from(&whole.slice(0..self.native_len(len)));
        Ok(())
    }

    /// What `len` external bytes are in memory. Where the two sizes differ, only whole items count.
    pub fn native_len(&self, len: usize) -> usize {
        match self.datatype.external_size_of(1) {
            Ok(size) if size != self.datatype.size() => len / size * self.datatype.size(),
            _ => len,
        }
    }
}

/// The buffer is valid for as long as the vector lives.
fn space(len: usize) -> Result<(Vec<u8>, Buffer)> {
    let mut bytes = Vec::new();
    let refusal =
        |_| Error::new(ErrorClass::NoMemory, format!("no memory to convert {len} bytes for external32"));
    bytes.try_reserve_exact(len).map_err(refusal)?;
    bytes.resize(len, 0);
    // SAFETY: both callers keep the vector, untouched, for as long as they use the buffer.
    let buffer = unsafe { Buffer::new(bytes.as_mut_ptr(), len) };
    Ok((bytes, buffer))
}
