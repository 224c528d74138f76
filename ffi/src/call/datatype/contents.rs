//! Giving a constructor's arguments back: the envelope and the contents.

use raw::{Distribution, Order, Recipe};

use super::BLOCK_OF_19;
use super::kind::Kind;
use crate::entry::calls;
use crate::object::datatype::DatatypeObject;
use crate::prelude::*;

/// A handle for a datatype that the program once gave: the predefined one, or a new one that it must free.
pub fn handed_back(raw: &raw::Datatype) -> Datatype {
    match (raw.primitive(), Kind::of(raw)) {
        (Some(primitive), _) => Datatype(primitive.handle()),
        (_, Some((_, handle))) => handle,
        _ => Datatype::register(DatatypeObject::new(raw.clone(), true)),
    }
}

/// The arguments, sorted by their C type.
#[derive(Default)]
struct Contents<'a> {
    combiner: c_int,
    /// Whether a `_c` constructor took them, so that counts and addresses are large counts.
    large: bool,
    integers: Vec<c_int>,
    addresses: Vec<Aint>,
    large_counts: Vec<Count>,
    datatypes: &'a [raw::Datatype],
}

fn signed(values: &[usize]) -> impl Iterator<Item = isize> {
    values.iter().map(|&value| value as isize)
}

fn order_constant(order: Order) -> c_int {
    if order == Order::C { abi::ORDER_C } else { abi::ORDER_FORTRAN }
}

impl Contents<'_> {
    fn of(datatype: Datatype) -> Result<Self> {
        let raw = datatype.raw()?;
        let mut contents =
            Self { combiner: abi::COMBINER_NAMED, large: raw.has_large_counts(), ..Self::default() };
        if let Some((kind, _)) = Kind::of(raw) {
            (contents.combiner, contents.integers) = (kind.combiner, kind.arguments());
        } else if let Some(recipe) = raw.recipe() {
            (contents.combiner, contents.datatypes) = (combiner(recipe), recipe.items());
            contents.add_arguments(recipe);
        }
        Ok(contents)
    }

    /// For the calls that have no array of large counts.
    fn of_plain(datatype: Datatype) -> Result<Self> {
        let contents = Self::of(datatype)?;
        ensure!(
            !contents.large,
            ERR_TYPE,
            "{datatype} was made by a _c constructor, so it needs this call's _c form"
        );
        Ok(contents)
    }

    fn add_arguments(&mut self, recipe: &Recipe) {
        match recipe {
            Recipe::Dup { .. } => {}
            Recipe::Contiguous { count, .. } => self.add_counts(signed(&[*count])),
            Recipe::Vector { count, len, stride, .. } => {
                self.add_counts(signed(&[*count, *len]).chain([*stride]))
            }
            Recipe::Hvector { count, len, stride, .. } => {
                self.add_counts(signed(&[*count, *len]));
                self.add_addresses(&[*stride]);
            }
            Recipe::Indexed { lens, displacements, .. } => {
                self.add_counts(
                    signed(&[lens.len()]).chain(signed(lens)).chain(displacements.iter().copied()),
                );
            }
            Recipe::Hindexed { lens, displacements, .. } | Recipe::Struct { lens, displacements, .. } => {
                self.add_counts(signed(&[lens.len()]).chain(signed(lens)));
                self.add_addresses(displacements);
            }
            Recipe::IndexedBlock { len, displacements, .. } => {
                self.add_counts(signed(&[displacements.len(), *len]).chain(displacements.iter().copied()));
            }
            Recipe::HindexedBlock { len, displacements, .. } => {
                self.add_counts(signed(&[displacements.len(), *len]));
                self.add_addresses(displacements);
            }
            Recipe::Subarray { axes, order, .. } => {
                self.integers.push(axes.len() as c_int);
                self.add_counts(axes.iter().map(|axis| axis.size as isize));
                self.add_counts(axes.iter().map(|axis| axis.len as isize));
                self.add_counts(axes.iter().map(|axis| axis.start as isize));
                self.integers.push(order_constant(*order));
            }
            Recipe::Darray { ranks, rank, axes, order, .. } => {
                self.integers.extend([*ranks, *rank, axes.len()].map(|value| value as c_int));
                self.add_counts(axes.iter().map(|axis| axis.size as isize));
                self.integers.extend(axes.iter().map(|axis| match axis.distribution {
                    Distribution::None => abi::DISTRIBUTE_NONE,
                    Distribution::Block => abi::DISTRIBUTE_BLOCK,
                    Distribution::Cyclic => abi::DISTRIBUTE_CYCLIC,
                }));
                self.integers.extend(axes.iter().map(|axis| match axis.block {
                    None => abi::DISTRIBUTE_DFLT_DARG,
                    Some(19) => BLOCK_OF_19,
                    Some(block) => block as c_int,
                }));
                self.integers.extend(axes.iter().map(|axis| axis.processes as c_int));
                self.integers.push(order_constant(*order));
            }
            Recipe::Resized { lower_bound, extent, .. } => self.add_addresses(&[*lower_bound, *extent]),
        }
    }

    fn add_counts(&mut self, counts: impl Iterator<Item = isize>) {
        if self.large {
            self.large_counts.extend(counts.map(|count| count as Count));
        } else {
            self.integers.extend(counts.map(|count| count as c_int));
        }
    }

    fn add_addresses(&mut self, addresses: &[isize]) {
        let array = if self.large { &mut self.large_counts } else { &mut self.addresses };
        array.extend(addresses.iter().map(|&address| address as Aint));
    }

    /// Stores all but the large counts.
    fn store(
        &self,
        integers: BoundedOut<c_int>,
        addresses: BoundedOut<Aint>,
        datatypes: BoundedOut<Datatype>,
    ) -> Result {
        ensure!(self.combiner != abi::COMBINER_NAMED, ERR_TYPE, "a predefined datatype has no contents");
        integers.take("integers", self.integers.len())?.copy_from_slice(&self.integers);
        addresses.take("addresses", self.addresses.len())?.copy_from_slice(&self.addresses);
        for (handle, raw) in datatypes.take("datatypes", self.datatypes.len())?.iter_mut().zip(self.datatypes)
        {
            *handle = handed_back(raw);
        }
        Ok(())
    }
}

fn combiner(recipe: &Recipe) -> c_int {
    match recipe {
        Recipe::Dup { .. } => abi::COMBINER_DUP,
        Recipe::Contiguous { .. } => abi::COMBINER_CONTIGUOUS,
        Recipe::Vector { .. } => abi::COMBINER_VECTOR,
        Recipe::Hvector { .. } => abi::COMBINER_HVECTOR,
        Recipe::Indexed { .. } => abi::COMBINER_INDEXED,
        Recipe::Hindexed { .. } => abi::COMBINER_HINDEXED,
        Recipe::IndexedBlock { .. } => abi::COMBINER_INDEXED_BLOCK,
        Recipe::HindexedBlock { .. } => abi::COMBINER_HINDEXED_BLOCK,
        Recipe::Struct { .. } => abi::COMBINER_STRUCT,
        Recipe::Subarray { .. } => abi::COMBINER_SUBARRAY,
        Recipe::Darray { .. } => abi::COMBINER_DARRAY,
        Recipe::Resized { .. } => abi::COMBINER_RESIZED,
    }
}

/// An array for results, and its length.
struct BoundedOut<T>(ArrayOut<T>, Count);

impl<T> BoundedOut<T> {
    fn take<'call>(self, name: &'static str, needed: usize) -> Result<&'call mut [T]> {
        let Self(array, capacity) = self;
        ensure!(capacity >= needed as Count, ERR_ARG, "there is room for {capacity} of {needed} {name}");
        array.slice(needed)
    }
}

calls!(
    fn Type_get_envelope(
        datatype: Datatype,
        integers: Out<c_int>,
        addresses: Out<c_int>,
        datatypes: Out<c_int>,
        combiner: Out<c_int>,
    ) {
        let contents = Contents::of_plain(datatype)?;
        integers.set_or_undefined(Some(contents.integers.len()))?;
        addresses.set(contents.addresses.len() as c_int)?;
        datatypes.set(contents.datatypes.len() as c_int)?;
        combiner.set(contents.combiner)
    }

    fn Type_get_envelope_c(
        datatype: Datatype,
        integers: Out<Count>,
        addresses: Out<Count>,
        large_counts: Out<Count>,
        datatypes: Out<Count>,
        combiner: Out<c_int>,
    ) {
        let contents = Contents::of(datatype)?;
        integers.set(contents.integers.len() as Count)?;
        addresses.set(contents.addresses.len() as Count)?;
        large_counts.set(contents.large_counts.len() as Count)?;
        datatypes.set(contents.datatypes.len() as Count)?;
        combiner.set(contents.combiner)
    }

    fn Type_get_contents(
        datatype: Datatype,
        max_integers: c_int,
        max_addresses: c_int,
        max_datatypes: c_int,
        integers: ArrayOut<c_int>,
        addresses: ArrayOut<Aint>,
        datatypes: ArrayOut<Datatype>,
    ) {
        Contents::of_plain(datatype)?.store(
            BoundedOut(integers, max_integers.into()),
            BoundedOut(addresses, max_addresses.into()),
            BoundedOut(datatypes, max_datatypes.into()),
        )
    }

    fn Type_get_contents_c(
        datatype: Datatype,
        max_integers: Count,
        max_addresses: Count,
        max_large_counts: Count,
        max_datatypes: Count,
        integers: ArrayOut<c_int>,
        addresses: ArrayOut<Aint>,
        large_counts: ArrayOut<Count>,
        datatypes: ArrayOut<Datatype>,
    ) {
        let contents = Contents::of(datatype)?;
        let large_counts =
            BoundedOut(large_counts, max_large_counts).take("large counts", contents.large_counts.len())?;
        large_counts.copy_from_slice(&contents.large_counts);
        contents.store(
            BoundedOut(integers, max_integers),
            BoundedOut(addresses, max_addresses),
            BoundedOut(datatypes, max_datatypes),
        )
    }
);
