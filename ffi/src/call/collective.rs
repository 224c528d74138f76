//! Collectives. An argument that means nothing on a rank is not looked at there.

use mpi_lite::raw::collective::{self as call, Blocks, Operands, Rooted};

use crate::entry::calls;
use crate::object::op::Scope;
use crate::prelude::*;

/// Exports a collective and its non-blocking twin. The body describes the call to a communicator.
macro_rules! collectives {
    ($(fn $blocking:ident / $started:ident $(<$count:ident>)?
        ($($parameter:ident: $type:ty,)* @$comm:ident) $body:block $(fast_path $fast_path:block)?)*) => {$(
        calls!(
            fn $blocking $(<$count>)? ($($parameter: $type,)* handle: Comm) {
                let held = handle.get()?;
                let $comm = held.raw.for_collectives()?;
                Ok($comm.run($body)?)
            } $(fast_path {
                // It blocks, so it is only for a communicator that no other thread can free meanwhile.
                let $comm = &handle.lasting()?.raw;
                $fast_path
            })?

            fn $started $(<$count>)? ($($parameter: $type,)* handle: Comm, request: Out<Request>) {
                let held = handle.get()?;
                let $comm = held.raw.for_collectives()?;
                request.checked()?.set(Request::started($comm.start($body)?, handle))
            }
        );
    )*};
}

collectives!(
    fn Barrier / Ibarrier(@comm) {
        call::Barrier {}
    }

    fn Bcast / Ibcast<C>(data: Memory, count: C, datatype: Datatype, root: c_int, @comm) {
        call::Broadcast { root: comm.root(root)?, data: data.buffer(count, datatype)? }
    }

    fn Gather / Igather<C>(
        own: Memory, own_count: C, own_type: Datatype,
        all: Memory, count: C, datatype: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || even(all, count, datatype, comm));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Even)?;
        call::Gather { role, root }
    }

    fn Gatherv / Igatherv<C>(
        own: Memory, own_count: C, own_type: Datatype,
        all: Memory, counts: Array<C>, places: Array<C>, datatype: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || uneven(all, counts, places, datatype, comm));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Uneven)?;
        call::Gather { role, root }
    }

    fn Scatter / Iscatter<C>(
        all: Memory, count: C, datatype: Datatype,
        own: Memory, own_count: C, own_type: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || even(all, count, datatype, comm));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Even)?;
        call::Scatter { role, root }
    }

    fn Scatterv / Iscatterv<C>(
        all: Memory, counts: Array<C>, places: Array<C>, datatype: Datatype,
        own: Memory, own_count: C, own_type: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || uneven(all, counts, places, datatype, comm));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Uneven)?;
        call::Scatter { role, root }
    }

    fn Allgather / Iallgather<C>(
        own: Memory, own_count: C, own_type: Datatype, all: Memory, count: C, datatype: Datatype, @comm
    ) {
        let own = unless_in_place(own, || own.buffer(own_count, own_type))?;
        call::Allgather { own, all: even(all, count, datatype, comm)? }
    }

    fn Allgatherv / Iallgatherv<C>(
        own: Memory, own_count: C, own_type: Datatype,
        all: Memory, counts: Array<C>, places: Array<C>, datatype: Datatype, @comm
    ) {
        let own = unless_in_place(own, || own.buffer(own_count, own_type))?;
        call::Allgather { own, all: uneven(all, counts, places, datatype, comm)? }
    }

    fn Alltoall / Ialltoall<C>(
        data: Memory, data_count: C, data_type: Datatype, into: Memory, count: C, datatype: Datatype, @comm
    ) {
        let data = unless_in_place(data, || even(data, data_count, data_type, comm))?;
        call::Alltoall { data, into: even(into, count, datatype, comm)? }
    }

    fn Alltoallv / Ialltoallv<C>(
        data: Memory, data_counts: Array<C>, data_places: Array<C>, data_type: Datatype,
        into: Memory, counts: Array<C>, places: Array<C>, datatype: Datatype, @comm
    ) {
        let data = unless_in_place(data, || uneven(data, data_counts, data_places, data_type, comm))?;
        call::Alltoall { data, into: uneven(into, counts, places, datatype, comm)? }
    }

    fn Alltoallw / Ialltoallw<C>(
        data: Memory, data_counts: Array<C>, data_places: Array<C>, data_types: Array<Datatype>,
        into: Memory, counts: Array<C>, places: Array<C>, datatypes: Array<Datatype>, @comm
    ) {
        let data = unless_in_place(data, || mixed(data, data_counts, data_places, data_types, comm))?;
        call::Alltoallw { data, into: mixed(into, counts, places, datatypes, comm)? }
    }

    fn Reduce / Ireduce<C>(
        input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, root: c_int, @comm
    ) {
        let root = comm.root(root)?;
        let results = if comm.rank() == root { Some(count.into()) } else { None };
        call::Reduce { operands: operands(input, count.into(), output, results, datatype, op)?, root }
    }

    fn Allreduce / Iallreduce<C>(input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm) {
        call::Allreduce { operands: operands(input, count.into(), output, Some(count.into()), datatype, op)? }
    } fast_path {
        let (input, output) = (if input.is_in_place() { output } else { input }, output.plain(count, datatype)?);
        let (primitive, operator) = (raw::Primitive::from_handle(datatype.0)?, raw::Operator::from_handle(op.0)?);
        Some(comm.try_allreduce(input.plain(count, datatype)?, output, primitive, operator)?.map_err(Into::into))
    }

    fn Scan / Iscan<C>(input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm) {
        call::Scan { operands: operands(input, count.into(), output, Some(count.into()), datatype, op)? }
    }

    fn Exscan / Iexscan<C>(input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm) {
        let results = if comm.rank() == 0 { 0 } else { count.into() };
        call::ExclusiveScan { operands: operands(input, count.into(), output, Some(results), datatype, op)? }
    }

    fn Reduce_scatter_block / Ireduce_scatter_block<C>(
        input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm
    ) {
        let total = for_each_rank(count, comm)?;
        let operands = operands(input, total, output, Some(count.into()), datatype, op)?;
        call::ReduceScatter { operands, counts: None }
    }

    fn Reduce_scatter / Ireduce_scatter<C>(
        input: Memory, output: Memory, counts: Array<C>, datatype: Datatype, op: Op, @comm
    ) {
        let counts = counts.slice(comm.size())?.iter().map(|&count| length(count));
        let counts: Vec<_> = counts.collect::<Result<_>>()?;
        let total = counts.iter().try_fold(0i64, |total, &count| total.checked_add(count as i64));
        let total = total.ok_or_else(|| failure!(ERR_COUNT, "the sum of the counts is too large"))?;
        let operands = operands(input, total, output, Some(counts[comm.rank()] as i64), datatype, op)?;
        call::ReduceScatter { operands, counts: Some(counts) }
    }
);

#[inline(always)]
fn unless_in_place<T>(memory: Memory, describe: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    if memory.is_in_place() { Ok(None) } else { describe().map(Some) }
}

/// This rank's part in a gather or a scatter.
fn role(
    is_root: bool,
    (memory, count, datatype): (Memory, impl Into<i64>, Datatype),
    all: impl FnOnce() -> Result<Blocks>,
    other_rank: fn(raw::Buffer) -> Rooted,
) -> Result<Rooted> {
    let own = || memory.buffer(count, datatype);
    if is_root {
        Ok(Rooted::Root { own: unless_in_place(memory, own)?, all: all()? })
    } else {
        own().map(other_rank)
    }
}

#[inline(always)]
fn for_each_rank(count: impl Into<i64>, comm: &raw::Communicator) -> Result<i64> {
    let (count, size) = (length(count)? as i64, comm.size() as i64);
    count.checked_mul(size).ok_or_else(|| failure!(ERR_COUNT, "count {count} is too large for {size} ranks"))
}

/// `count` elements for each rank, one block after another.
#[inline(always)]
fn even<C: Into<i64> + Copy>(
    memory: Memory,
    count: C,
    datatype: Datatype,
    comm: &raw::Communicator,
) -> Result<Blocks> {
    let len = memory.buffer(count, datatype)?.len();
    Ok(Blocks::Even { whole: memory.buffer(for_each_rank(count, comm)?, datatype)?, len })
}

/// The blocks of a `v` call, whose places count elements.
fn uneven<C: Into<i64> + Copy>(
    memory: Memory,
    counts: Array<C>,
    places: Array<C>,
    datatype: Datatype,
    comm: &raw::Communicator,
) -> Result<Blocks> {
    // A block that is not empty refuses the null datatype itself.
    let extent = if datatype == abi::DATATYPE_NULL { 0 } else { datatype.raw()?.extent() as i64 };
    let blocks = counts.slice(comm.size())?.iter().zip(places.slice(comm.size())?);
    let block =
        |(&count, &place): (&C, &C)| displaced(memory, place.into().wrapping_mul(extent), count, datatype);
    blocks.map(block).collect::<Result<_>>().map(Blocks::Uneven)
}

/// The blocks of a `w` call, whose places count bytes. An empty block needs no datatype.
fn mixed<C: Into<i64> + Copy>(
    memory: Memory,
    counts: Array<C>,
    places: Array<C>,
    datatypes: Array<Datatype>,
    comm: &raw::Communicator,
) -> Result<Blocks> {
    let size = comm.size();
    let (counts, places, datatypes) = (counts.slice(size)?, places.slice(size)?, datatypes.slice(size)?);
    let block = |rank: usize| match counts[rank].into() {
        0 => Ok(raw::Buffer::EMPTY),
        count => displaced(memory, places[rank].into(), count, datatypes[rank]),
    };
    (0..size).map(block).collect::<Result<_>>().map(Blocks::Uneven)
}

fn displaced(memory: Memory, bytes: i64, count: impl Into<i64>, datatype: Datatype) -> Result<raw::Buffer> {
    ensure!(!memory.is_in_place(), ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
    memory.offset(bytes).buffer(count, datatype)
}

/// `count` operands at `input`. The rank gets so many `results` at `output`; with `None`, that means nothing.
#[inline(always)]
fn operands(
    input: Memory,
    count: i64,
    output: Memory,
    results: Option<i64>,
    datatype: Datatype,
    op: Op,
) -> Result<Operands> {
    let input = if input.is_in_place() && results.is_some() { output } else { input };
    input.buffer(count, datatype)?;
    if let Some(results) = results {
        output.buffer(results, datatype)?;
    }
    let reduction = op.reduction(datatype, Scope::Collective)?;
    // SAFETY: the caller lends both buffers until the operation is complete, and keeps them apart.
    Ok(unsafe { Operands::new(reduction, input.address(), output.address(), count as usize) }?)
}
