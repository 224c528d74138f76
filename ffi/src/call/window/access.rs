//! Puts, gets and atomic updates, with and without a request.

use raw::window::Target;
use raw::{Buffer, Operator, Primitive};

use crate::entry::calls;
use crate::prelude::*;

fn target<'call>(
    rank: c_int,
    displacement: Aint,
    count: impl Into<i64>,
    datatype: Datatype,
) -> Result<Target<'call>> {
    static NOTHING: raw::Datatype = raw::Datatype::BYTE;
    let count = length(count)?;
    let datatype =
        if count == 0 && datatype == abi::DATATYPE_NULL { &NOTHING } else { datatype.committed()? };
    Ok(Target { rank, displacement: displacement as isize, count, datatype })
}

fn operator(op: Op) -> Result<Operator> {
    Operator::from_handle(op.0).ok_or_else(|| failure!(ERR_OP, "{op} is not a predefined operation"))
}

/// The operands of an update, which `MPI_NO_OP` ignores. Bytes of another type would be combined wrongly.
fn operands(
    data: Memory,
    count: i64,
    datatype: Datatype,
    operator: Operator,
    target: Target,
) -> Result<Buffer> {
    if operator == Operator::NoOp {
        return Ok(Buffer::EMPTY);
    }
    let operands = data.buffer(count, datatype)?;
    if !operands.is_empty() && operator != Operator::Replace {
        let [mine, theirs] = [datatype.raw()?, target.datatype].map(raw::Datatype::sole_primitive);
        let name = |primitive: Option<Primitive>| primitive.map_or("several basic types", Primitive::name);
        ensure!(
            mine.zip(theirs).is_some_and(|(mine, theirs)| mine.size() == theirs.size()),
            ERR_TYPE,
            "the origin consists of {}, and the target of {}",
            name(mine),
            name(theirs)
        );
    }
    Ok(operands)
}

/// Exports a call, and its form that gives a request.
macro_rules! with_request {
    ($(fn $name:ident, $requested:ident($($parameter:ident: $type:ty),*; $rank:ident, $window:ident)
        $body:block fast_path $fast_path:block)*) => {$(
        calls!(
            fn $name<C>($($parameter: $type,)* $window: Win) $body fast_path $fast_path

            fn $requested<C>($($parameter: $type,)* $window: Win, request: Out<Request>) {
                let request = request.checked()?;
                let started: Result = $body;
                started?;
                request.set(Request::on_window($window.peek()?.raw.start_flush($rank)?, $window))
            }
        );
    )*};
}

with_request!(
    fn Put, Rput(
        data: Memory, count: C, datatype: Datatype, rank: c_int, at: Aint, target_count: C, target_type: Datatype;
        rank, window
    ) {
        Ok(window.get()?.raw.put(data.buffer(count, datatype)?, target(rank, at, target_count, target_type)?)?)
    } fast_path {
        (count == target_count && datatype == target_type).then_some(())?;
        window.known()?.raw.put_plain(data.plain(count, datatype)?, rank, at as isize).map(Ok)
    }

    fn Get, Rget(
        into: Memory, count: C, datatype: Datatype, rank: c_int, at: Aint, target_count: C, target_type: Datatype;
        rank, window
    ) {
        Ok(window.get()?.raw.get(into.buffer(count, datatype)?, target(rank, at, target_count, target_type)?)?)
    } fast_path {
        (count == target_count && datatype == target_type).then_some(())?;
        window.known()?.raw.get_plain(into.plain(count, datatype)?, rank, at as isize).map(Ok)
    }

    fn Accumulate, Raccumulate(
        data: Memory, count: C, datatype: Datatype, rank: c_int, at: Aint, target_count: C, target_type: Datatype, op: Op;
        rank, window
    ) {
        let (object, target, operator) = (window.get()?, target(rank, at, target_count, target_type)?, operator(op)?);
        ensure!(operator != Operator::NoOp, ERR_OP, "MPI_NO_OP is only for calls that fetch");
        Ok(object.raw.accumulate(operator, operands(data, count.into(), datatype, operator, target)?, None, target)?)
    } fast_path {
        let update = (Operator::from_handle(op.0)?, Primitive::from_handle(datatype.0)?);
        (count == target_count && datatype == target_type && update.0 != Operator::NoOp).then_some(())?;
        window.known()?.raw.accumulate_plain(update, data.plain(count, datatype)?, None, rank, at as isize).map(Ok)
    }

    fn Get_accumulate, Rget_accumulate(
        data: Memory, count: C, datatype: Datatype, into: Memory, result_count: C, result_type: Datatype,
        rank: c_int, at: Aint, target_count: C, target_type: Datatype, op: Op;
        rank, window
    ) {
        let (object, target, operator) = (window.get()?, target(rank, at, target_count, target_type)?, operator(op)?);
        let operands = operands(data, count.into(), datatype, operator, target)?;
        Ok(object.raw.accumulate(operator, operands, Some(into.buffer(result_count, result_type)?), target)?)
    } fast_path {
        ([count, result_count, target_count] == [1; 3] && [datatype, result_type] == [target_type; 2]).then_some(())?;
        fetch_and_op(data, into, datatype, rank, at, op, window)
    }
);

/// The fast path for one element.
#[inline(always)]
fn fetch_and_op(
    data: Memory,
    into: Memory,
    datatype: Datatype,
    rank: c_int,
    at: Aint,
    op: Op,
    window: Win,
) -> Option<Result> {
    let (update, result) =
        ((Operator::from_handle(op.0)?, Primitive::from_handle(datatype.0)?), into.plain(1, datatype)?);
    let operand = if update.0 == Operator::NoOp { result } else { data.plain(1, datatype)? };
    window.known()?.raw.accumulate_plain(update, operand, Some(result), rank, at as isize).map(Ok)
}

calls!(
    fn Fetch_and_op(data: Memory, into: Memory, datatype: Datatype, rank: c_int, at: Aint, op: Op, window: Win) {
        let (window, target, operator) = (window.get()?, target(rank, at, 1, datatype)?, operator(op)?);
        // A call for no rank needs no buffers.
        let count = i64::from(rank != abi::PROC_NULL);
        let operands = operands(data, count, datatype, operator, target)?;
        Ok(window.raw.accumulate(operator, operands, Some(into.buffer(count, datatype)?), target)?)
    } fast_path {
        fetch_and_op(data, into, datatype, rank, at, op, window)
    }

    fn Compare_and_swap(new: Memory, expected: Memory, into: Memory, datatype: Datatype, rank: c_int, at: Aint, window: Win) {
        let (window, target) = (window.get()?, target(rank, at, 1, datatype)?);
        let [expected, new, into] = [expected, new, into].map(|memory| memory.buffer(rank != abi::PROC_NULL, datatype));
        Ok(window.raw.compare_and_swap([expected?, new?, into?], target)?)
    }
);
