//! The constructors of derived datatypes.

use raw::{DarrayAxis, Distribution, Order, Recipe, SubarrayAxis};

use super::BLOCK_OF_19;
use crate::argument::plain_rank;
use crate::entry::calls;
use crate::object::datatype::DatatypeObject;
use crate::prelude::*;

/// `C` is the type of the constructor's counts, which its contents must show.
fn create<C>(new: Out<Datatype>, recipe: Recipe) -> Result {
    let raw = raw::Datatype::with_large_counts(recipe, size_of::<C>() > size_of::<c_int>())?;
    new.checked()?.set(Datatype::register(DatatypeObject::new(raw, false)))
}

fn item(datatype: Datatype) -> Result<raw::Datatype> {
    datatype.raw().cloned()
}

fn natural(name: &'static str, value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| failure!(ERR_ARG, "{name} {value} is negative"))
}

fn block_len(len: impl Into<i64>) -> Result<usize> {
    natural("block length", len)
}

fn block_lens<C: Copy + Into<i64>>(lens: Array<C>, count: C) -> Result<Vec<usize>> {
    lens.slice(length(count)?)?.iter().copied().map(block_len).collect()
}

fn offsets<D: Copy + Into<i64>>(displacements: Array<D>, count: impl Into<i64>) -> Result<Vec<isize>> {
    Ok(displacements.slice(length(count)?)?.iter().map(|&at| at.into() as isize).collect())
}

fn hvector<C: Into<i64>>(count: C, len: C, stride: Aint, old: Datatype) -> Result<Recipe> {
    let (count, len) = (length(count)?, block_len(len)?);
    Ok(Recipe::Hvector { count, len, stride: stride as isize, item: item(old)? })
}

fn hindexed<C: Copy + Into<i64>>(count: C, lens: Array<C>, at: Array<Aint>, old: Datatype) -> Result<Recipe> {
    let (lens, displacements) = (block_lens(lens, count)?, offsets(at, count)?);
    Ok(Recipe::Hindexed { lens, displacements, item: item(old)? })
}

fn structure<C: Copy + Into<i64>>(
    count: C,
    lens: Array<C>,
    at: Array<Aint>,
    old: Array<Datatype>,
) -> Result<Recipe> {
    let (lens, displacements) = (block_lens(lens, count)?, offsets(at, count)?);
    let items = old.slice(lens.len())?.iter().copied().map(item).collect::<Result<_>>()?;
    Ok(Recipe::Struct { lens, displacements, items })
}

fn storage_order(order: c_int) -> Result<Order> {
    match order {
        abi::ORDER_C => Ok(Order::C),
        abi::ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(failure!(ERR_ARG, "order {order} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN")),
    }
}

fn subarray_axis(size: i64, len: i64, start: i64) -> Result<SubarrayAxis> {
    Ok(SubarrayAxis {
        size: natural("size", size)?,
        len: natural("subsize", len)?,
        start: natural("start", start)?,
    })
}

fn darray_axis(size: i64, distribution: c_int, block: c_int, processes: c_int) -> Result<DarrayAxis> {
    let distribution = match distribution {
        abi::DISTRIBUTE_NONE => Distribution::None,
        abi::DISTRIBUTE_BLOCK => Distribution::Block,
        abi::DISTRIBUTE_CYCLIC => Distribution::Cyclic,
        _ => return Err(failure!(ERR_ARG, "{distribution} is not a distribution")),
    };
    let block = match block {
        abi::DISTRIBUTE_DFLT_DARG => None,
        BLOCK_OF_19 => Some(19),
        // Ignored, whatever it is, but kept for the contents.
        _ if distribution == Distribution::None => Some(block as usize),
        _ => Some(block_len(block)?),
    };
    Ok(DarrayAxis {
        size: natural("size", size)?,
        distribution,
        block,
        processes: natural("grid size", processes)?,
    })
}

calls!(
    fn Type_contiguous<C>(count: C, old: Datatype, new: Out<Datatype>) {
        create::<C>(new, Recipe::Contiguous { count: length(count)?, item: item(old)? })
    }

    fn Type_vector<C>(count: C, len: C, stride: C, old: Datatype, new: Out<Datatype>) {
        let (count, len) = (length(count)?, block_len(len)?);
        create::<C>(new, Recipe::Vector { count, len, stride: stride as isize, item: item(old)? })
    }

    fn Type_create_hvector<C>(count: C, len: C, stride: Aint, old: Datatype, new: Out<Datatype>) {
        create::<C>(new, hvector(count, len, stride, old)?)
    }

    fn Type_indexed<C>(count: C, lens: Array<C>, at: Array<C>, old: Datatype, new: Out<Datatype>) {
        let (lens, displacements) = (block_lens(lens, count)?, offsets(at, count)?);
        create::<C>(new, Recipe::Indexed { lens, displacements, item: item(old)? })
    }

    fn Type_create_hindexed<C>(count: C, lens: Array<C>, at: Array<Aint>, old: Datatype, new: Out<Datatype>) {
        create::<C>(new, hindexed(count, lens, at, old)?)
    }

    fn Type_create_indexed_block<C>(count: C, len: C, at: Array<C>, old: Datatype, new: Out<Datatype>) {
        let (displacements, len) = (offsets(at, count)?, block_len(len)?);
        create::<C>(new, Recipe::IndexedBlock { len, displacements, item: item(old)? })
    }

    fn Type_create_hindexed_block<C>(count: C, len: C, at: Array<Aint>, old: Datatype, new: Out<Datatype>) {
        let (displacements, len) = (offsets(at, count)?, block_len(len)?);
        create::<C>(new, Recipe::HindexedBlock { len, displacements, item: item(old)? })
    }

    fn Type_create_struct<C>(
        count: C,
        lens: Array<C>,
        at: Array<Aint>,
        old: Array<Datatype>,
        new: Out<Datatype>,
    ) {
        create::<C>(new, structure(count, lens, at, old)?)
    }

    fn Type_create_subarray<C>(
        dimensions: c_int,
        sizes: Array<C>,
        lens: Array<C>,
        starts: Array<C>,
        order: c_int,
        old: Datatype,
        new: Out<Datatype>,
    ) {
        let axes = natural("number of dimensions", dimensions)?;
        let (sizes, lens, starts) = (sizes.slice(axes)?, lens.slice(axes)?, starts.slice(axes)?);
        let axis = |at: usize| subarray_axis(sizes[at].into(), lens[at].into(), starts[at].into());
        let axes = (0..axes).map(axis).collect::<Result<_>>()?;
        create::<C>(new, Recipe::Subarray { axes, order: storage_order(order)?, item: item(old)? })
    }

    fn Type_create_darray<C>(
        ranks: c_int,
        rank: c_int,
        dimensions: c_int,
        sizes: Array<C>,
        distributions: Array<c_int>,
        blocks: Array<c_int>,
        grid: Array<c_int>,
        order: c_int,
        old: Datatype,
        new: Out<Datatype>,
    ) {
        let rank = plain_rank(rank)?;
        let (ranks, axes) =
            (natural("number of processes", ranks)?, natural("number of dimensions", dimensions)?);
        let (sizes, distributions) = (sizes.slice(axes)?, distributions.slice(axes)?);
        let (blocks, grid) = (blocks.slice(axes)?, grid.slice(axes)?);
        let axis = |at: usize| darray_axis(sizes[at].into(), distributions[at], blocks[at], grid[at]);
        let (axes, order) = ((0..axes).map(axis).collect::<Result<_>>()?, storage_order(order)?);
        create::<C>(new, Recipe::Darray { ranks, rank, axes, order, item: item(old)? })
    }

    fn Type_create_resized<C>(old: Datatype, lower_bound: Aint, extent: Aint, new: Out<Datatype>) {
        let (lower_bound, extent) = (lower_bound as isize, extent as isize);
        create::<C>(new, Recipe::Resized { lower_bound, extent, item: item(old)? })
    }
);

// MPI-1's names for three of them.
calls!(
    fn Type_hvector(count: c_int, len: c_int, stride: Aint, old: Datatype, new: Out<Datatype>) {
        create::<c_int>(new, hvector(count, len, stride, old)?)
    }

    fn Type_hindexed(count: c_int, lens: Array<c_int>, at: Array<Aint>, old: Datatype, new: Out<Datatype>) {
        create::<c_int>(new, hindexed(count, lens, at, old)?)
    }

    fn Type_struct(
        count: c_int,
        lens: Array<c_int>,
        at: Array<Aint>,
        old: Array<Datatype>,
        new: Out<Datatype>,
    ) {
        create::<c_int>(new, structure(count, lens, at, old)?)
    }
);
