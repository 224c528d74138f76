//! The side of a collective that has a block for each of `size` ranks.

use mpi_lite::raw::collective::Blocks;

use crate::prelude::*;

#[inline(always)]
pub fn for_each_rank(count: impl Into<i64>, size: usize) -> Result<i64> {
    let (count, size) = (length(count)? as i64, size as i64);
    count.checked_mul(size).ok_or_else(|| failure!(ERR_COUNT, "count {count} is too large for {size} ranks"))
}

/// `count` elements for each rank, one block after another.
#[inline(always)]
pub fn even<C: Into<i64> + Copy>(
    memory: Memory,
    count: C,
    datatype: Datatype,
    size: usize,
) -> Result<Blocks> {
    // A rank with no neighbours needs no memory, whatever the count.
    let len = memory.buffer(if size == 0 { 0 } else { count.into() }, datatype)?.len();
    Ok(Blocks::Even { whole: memory.buffer(for_each_rank(count, size)?, datatype)?, len })
}

/// [`even`], for a fast path.
#[inline(always)]
pub fn plain_blocks(
    memory: Memory,
    count: impl Into<i64>,
    datatype: Datatype,
    comm: &raw::Communicator,
) -> Option<raw::Plain> {
    memory.plain(count.into().checked_mul(comm.size() as i64)?, datatype)
}

/// The blocks of a `v` call, whose displacements count elements.
pub fn uneven<C: Into<i64> + Copy>(
    memory: Memory,
    counts: Array<C>,
    displs: Array<C>,
    datatype: Datatype,
    size: usize,
) -> Result<Blocks> {
    // A block that is not empty refuses the null datatype itself.
    let extent = if datatype == abi::DATATYPE_NULL { 0 } else { datatype.raw()?.extent() as i64 };
    let blocks = counts.slice(size)?.iter().zip(displs.slice(size)?);
    let block =
        |(&count, &displ): (&C, &C)| displaced(memory, displ.into().wrapping_mul(extent), count, datatype);
    blocks.map(block).collect::<Result<_>>().map(Blocks::Uneven)
}

/// The blocks of a `w` call, whose displacements count bytes. An empty block needs no datatype.
pub fn mixed<C: Into<i64> + Copy, P: Into<i64> + Copy>(
    memory: Memory,
    counts: Array<C>,
    displs: Array<P>,
    datatypes: Array<Datatype>,
    size: usize,
) -> Result<Blocks> {
    let (counts, displs, datatypes) = (counts.slice(size)?, displs.slice(size)?, datatypes.slice(size)?);
    let block = |rank: usize| match counts[rank].into() {
        0 => Ok(raw::Buffer::EMPTY),
        count => displaced(memory, displs[rank].into(), count, datatypes[rank]),
    };
    (0..size).map(block).collect::<Result<_>>().map(Blocks::Uneven)
}

fn displaced(memory: Memory, bytes: i64, count: impl Into<i64>, datatype: Datatype) -> Result<raw::Buffer> {
    ensure!(!memory.is_in_place(), ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
    memory.offset(bytes).buffer(count, datatype)
}
