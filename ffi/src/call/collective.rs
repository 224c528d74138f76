//! Collectives. An argument that means nothing on a rank is not looked at there.

use mpi_lite::raw::collective::{self as call, Blocks, Inter, Operands, Role, Rooted, Typed};

use super::blocks::{even, for_each_rank, mixed, plain_blocks, uneven};
use super::forms::collectives;
use crate::object::op::Scope;
use crate::prelude::*;

collectives!(
    fn Barrier / Ibarrier / Barrier_init(@comm) {
        call::Barrier {}
    } inter {
        Inter::Barrier
    } fast_path {
        comm.try_barrier()
    }

    fn Bcast / Ibcast / Bcast_init<C>(data: Memory, count: C, datatype: Datatype, root: c_int, @comm) {
        let call = call::Broadcast { root: comm.root(root)?, data: data.buffer(count, datatype)? };
        Typed(call, item_type(data, count, datatype))
    } inter {
        let data = || data.buffer(count, datatype);
        Inter::Broadcast(inter_role(comm, root, data, data)?)
    } fast_path {
        comm.try_broadcast(data.plain(count, datatype)?, primitive(datatype)?, root as usize)
    }

    fn Gather / Igather / Gather_init<C>(
        own: Memory, own_count: C, own_type: Datatype,
        all: Memory, count: C, datatype: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || even(all, count, datatype, comm.size()));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Even)?;
        Typed(call::Gather { role, root }, item_type(own, own_count, own_type))
    } inter {
        let all = || even(all, count, datatype, comm.remote()?.size());
        Inter::Gather(inter_role(comm, root, all, || own.buffer(own_count, own_type))?)
    } fast_path {
        let all = at_root(comm, root, || plain_blocks(all, count, datatype, comm))?;
        comm.try_gather(own.plain(own_count, own_type)?, all, primitive(own_type)?, root as usize)
    }

    fn Gatherv / Igatherv / Gatherv_init<C>(
        own: Memory, own_count: C, own_type: Datatype,
        all: Memory, counts: Array<C>, displs: Array<C>, datatype: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || uneven(all, counts, displs, datatype, comm.size()));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Uneven)?;
        call::Gather { role, root }
    } inter {
        let all = || uneven(all, counts, displs, datatype, comm.remote()?.size());
        Inter::Gatherv(inter_role(comm, root, all, || own.buffer(own_count, own_type))?)
    }

    fn Scatter / Iscatter / Scatter_init<C>(
        all: Memory, count: C, datatype: Datatype,
        own: Memory, own_count: C, own_type: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || even(all, count, datatype, comm.size()));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Even)?;
        Typed(call::Scatter { role, root }, item_type(own, own_count, own_type))
    } inter {
        let all = || even(all, count, datatype, comm.remote()?.size());
        Inter::Scatter(inter_role(comm, root, all, || own.buffer(own_count, own_type))?)
    } fast_path {
        let all = at_root(comm, root, || plain_blocks(all, count, datatype, comm))?;
        comm.try_scatter(all, own.plain(own_count, own_type)?, primitive(own_type)?, root as usize)
    }

    fn Scatterv / Iscatterv / Scatterv_init<C>(
        all: Memory, counts: Array<C>, displs: Array<C>, datatype: Datatype,
        own: Memory, own_count: C, own_type: Datatype, root: c_int, @comm
    ) {
        let (root, all) = (comm.root(root)?, || uneven(all, counts, displs, datatype, comm.size()));
        let role = role(comm.rank() == root, (own, own_count, own_type), all, Rooted::Uneven)?;
        call::Scatter { role, root }
    } inter {
        let all = || uneven(all, counts, displs, datatype, comm.remote()?.size());
        Inter::Scatterv(inter_role(comm, root, all, || own.buffer(own_count, own_type))?)
    }

    fn Allgather / Iallgather / Allgather_init<C>(
        own: Memory, own_count: C, own_type: Datatype, all: Memory, count: C, datatype: Datatype, @comm
    ) {
        let own = unless_in_place(own, || own.buffer(own_count, own_type))?;
        Typed(call::Allgather { own, all: even(all, count, datatype, comm.size())? }, item_type(all, count, datatype))
    } inter {
        let own = not_in_place(own)?.buffer(own_count, own_type)?;
        Inter::Allgather { own, all: even(all, count, datatype, comm.remote()?.size())? }
    } fast_path {
        let (own, all) = (own.plain(own_count, own_type)?, plain_blocks(all, count, datatype, comm)?);
        comm.try_allgather(own, all, primitive(datatype)?)
    }

    fn Allgatherv / Iallgatherv / Allgatherv_init<C>(
        own: Memory, own_count: C, own_type: Datatype,
        all: Memory, counts: Array<C>, displs: Array<C>, datatype: Datatype, @comm
    ) {
        let own = unless_in_place(own, || own.buffer(own_count, own_type))?;
        call::Allgather { own, all: uneven(all, counts, displs, datatype, comm.size())? }
    } inter {
        let own = not_in_place(own)?.buffer(own_count, own_type)?;
        Inter::Allgather { own, all: uneven(all, counts, displs, datatype, comm.remote()?.size())? }
    }

    fn Alltoall / Ialltoall / Alltoall_init<C>(
        data: Memory, data_count: C, data_type: Datatype, into: Memory, count: C, datatype: Datatype, @comm
    ) {
        let data = unless_in_place(data, || even(data, data_count, data_type, comm.size()))?;
        Typed(call::Alltoall { data, into: even(into, count, datatype, comm.size())? }, item_type(into, count, datatype))
    } inter {
        let (data, size) = (not_in_place(data)?, comm.remote()?.size());
        let data = even(data, data_count, data_type, size)?;
        Inter::Alltoall { data, into: even(into, count, datatype, size)? }
    } fast_path {
        let data = plain_blocks(data, data_count, data_type, comm)?;
        comm.try_alltoall(data, plain_blocks(into, count, datatype, comm)?, primitive(datatype)?)
    }

    fn Alltoallv / Ialltoallv / Alltoallv_init<C>(
        data: Memory, data_counts: Array<C>, data_displs: Array<C>, data_type: Datatype,
        into: Memory, counts: Array<C>, displs: Array<C>, datatype: Datatype, @comm
    ) {
        let data = unless_in_place(data, || uneven(data, data_counts, data_displs, data_type, comm.size()))?;
        call::Alltoall { data, into: uneven(into, counts, displs, datatype, comm.size())? }
    } inter {
        let (data, size) = (not_in_place(data)?, comm.remote()?.size());
        let data = uneven(data, data_counts, data_displs, data_type, size)?;
        Inter::Alltoall { data, into: uneven(into, counts, displs, datatype, size)? }
    }

    fn Alltoallw / Ialltoallw / Alltoallw_init<C>(
        data: Memory, data_counts: Array<C>, data_displs: Array<C>, data_types: Array<Datatype>,
        into: Memory, counts: Array<C>, displs: Array<C>, datatypes: Array<Datatype>, @comm
    ) {
        let data = unless_in_place(data, || mixed(data, data_counts, data_displs, data_types, comm.size()))?;
        call::Alltoallw { data, into: mixed(into, counts, displs, datatypes, comm.size())? }
    } inter {
        let (data, size) = (not_in_place(data)?, comm.remote()?.size());
        let data = mixed(data, data_counts, data_displs, data_types, size)?;
        Inter::Alltoallw { data, into: mixed(into, counts, displs, datatypes, size)? }
    }

    fn Reduce / Ireduce / Reduce_init<C>(
        input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, root: c_int, @comm
    ) {
        let root = comm.root(root)?;
        let results = if comm.rank() == root { Some(count.into()) } else { None };
        call::Reduce { operands: operands(input, count.into(), output, results, datatype, op)?, root }
    } inter {
        let only = |memory| operands(memory, count.into(), memory, None, datatype, op);
        Inter::Reduce(inter_role(comm, root, || only(output), || only(input))?)
    } fast_path {
        let output = at_root(comm, root, || output.plain(count, datatype))?;
        let input = if input.is_in_place() { output } else { input.plain(count, datatype) };
        comm.try_reduce(input?, output, predefined(datatype, op)?, root as usize)
    }

    fn Allreduce / Iallreduce / Allreduce_init<C>(
        input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm
    ) {
        call::Allreduce { operands: operands(input, count.into(), output, Some(count.into()), datatype, op)? }
    } inter {
        let (input, count) = (not_in_place(input)?, count.into());
        Inter::Allreduce { operands: operands(input, count, output, Some(count), datatype, op)? }
    } fast_path {
        let input = if input.is_in_place() { output } else { input }.plain(count, datatype)?;
        comm.try_allreduce(input, output.plain(count, datatype)?, predefined(datatype, op)?)
    }

    fn Scan / Iscan / Scan_init<C>(input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm) {
        call::Scan { operands: operands(input, count.into(), output, Some(count.into()), datatype, op)? }
    }

    fn Exscan / Iexscan / Exscan_init<C>(
        input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm
    ) {
        let results = if comm.rank() == 0 { 0 } else { count.into() };
        call::ExclusiveScan { operands: operands(input, count.into(), output, Some(results), datatype, op)? }
    }

    fn Reduce_scatter_block / Ireduce_scatter_block / Reduce_scatter_block_init<C>(
        input: Memory, output: Memory, count: C, datatype: Datatype, op: Op, @comm
    ) {
        let total = for_each_rank(count, comm.size())?;
        let operands = operands(input, total, output, Some(count.into()), datatype, op)?;
        call::ReduceScatter { operands, counts: None }
    } inter {
        let (input, total) = (not_in_place(input)?, for_each_rank(count, comm.size())?);
        let operands = operands(input, total, output, Some(count.into()), datatype, op)?;
        Inter::ReduceScatter { operands, counts: None }
    } fast_path {
        let input = plain_blocks(if input.is_in_place() { output } else { input }, count, datatype, comm)?;
        comm.try_reduce_scatter(input, output.plain(count, datatype)?, predefined(datatype, op)?)
    }

    fn Reduce_scatter / Ireduce_scatter / Reduce_scatter_init<C>(
        input: Memory, output: Memory, counts: Array<C>, datatype: Datatype, op: Op, @comm
    ) {
        let (counts, total) = scattered_counts(counts, comm.size())?;
        let operands = operands(input, total, output, Some(counts[comm.rank()] as i64), datatype, op)?;
        call::ReduceScatter { operands, counts: Some(counts) }
    } inter {
        let (input, (counts, total)) = (not_in_place(input)?, scattered_counts(counts, comm.size())?);
        let operands = operands(input, total, output, Some(counts[comm.rank()] as i64), datatype, op)?;
        Inter::ReduceScatter { operands, counts: Some(counts) }
    }
);

#[inline(always)]
fn unless_in_place<T>(memory: Memory, describe: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    if memory.is_in_place() { Ok(None) } else { describe().map(Some) }
}

#[inline(always)]
fn primitive(datatype: Datatype) -> Option<raw::Primitive> {
    raw::Primitive::from_handle(datatype.0)
}

/// The type of a buffer's items, if it is predefined and the buffer has any.
#[inline(always)]
fn item_type(memory: Memory, count: impl Into<i64>, datatype: Datatype) -> Option<raw::Primitive> {
    primitive(datatype).filter(|_| count.into() > 0 && !memory.is_in_place())
}

/// For a fast path: what only the root gives. The outer `None` declines the call.
#[inline(always)]
fn at_root<T>(comm: &raw::Communicator, root: c_int, give: impl FnOnce() -> Option<T>) -> Option<Option<T>> {
    if comm.rank() == root as usize { give().map(Some) } else { Some(None) }
}

#[inline(always)]
fn predefined(datatype: Datatype, op: Op) -> Option<(raw::Primitive, raw::Operator)> {
    primitive(datatype).zip(raw::Operator::from_handle(op.0))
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

fn not_in_place(memory: Memory) -> Result<Memory> {
    ensure!(!memory.is_in_place(), ERR_BUFFER, "MPI_IN_PLACE is not allowed on an intercommunicator");
    Ok(memory)
}

/// This rank's part in a call with a `root`, on an intercommunicator.
fn inter_role<R, M>(
    comm: &raw::Communicator,
    root: c_int,
    of_root: impl FnOnce() -> Result<R>,
    own: impl FnOnce() -> Result<M>,
) -> Result<Role<R, M>> {
    Ok(match root {
        abi::ROOT => Role::Root(of_root()?),
        abi::PROC_NULL => Role::Bystander,
        _ => Role::Member { root: comm.remote_root(root)?, own: own()? },
    })
}

/// The counts of a reduce-scatter among `size` ranks, and their sum.
fn scattered_counts(counts: Array<impl Into<i64> + Copy>, size: usize) -> Result<(Vec<usize>, i64)> {
    let counts: Vec<_> = counts.slice(size)?.iter().map(|&count| length(count)).collect::<Result<_>>()?;
    let total = counts.iter().try_fold(0i64, |total, &count| total.checked_add(count as i64));
    Ok((counts, total.ok_or_else(|| failure!(ERR_COUNT, "the sum of the counts is too large"))?))
}

/// `count` operands at `input`, and space for so many `results` at `output`. With `None`, `output` is not looked at.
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
