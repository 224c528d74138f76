//! Packing by hand. The packed form is the message's own bytes, with no header.

use crate::prelude::*;

/// Checks that `len` bytes from `position` on lie within `size`, and gives where they end.
fn end(position: Count, len: usize, size: Count) -> Result<Count> {
    length(size)?;
    ensure!(
        (0..=size).contains(&position),
        ERR_ARG,
        "position {position} is outside a buffer of {size} bytes"
    );
    let left = size - position;
    ensure!(
        len as Count <= left,
        ERR_TRUNCATE,
        "the data has {len} bytes, but the packed buffer has {left} left"
    );
    Ok(position + len as Count)
}

/// The packed bytes in `start..end`.
fn part(packed: Memory, start: Count, end: Count) -> Result<raw::Buffer> {
    Ok(packed.buffer(end, abi::PACKED)?.slice(start as usize..end as usize))
}

calls!(
    fn Pack<C>(
        data: Memory,
        count: C,
        datatype: Datatype,
        packed: Memory,
        size: C,
        position: Out<C>,
        comm: Comm,
    ) {
        comm.peek()?;
        let (data, start) = (data.buffer(count, datatype)?, position.get()?.into());
        let end = end(start, data.len(), size.into())?;
        part(packed, start, end)?.copy_from(&data);
        position.set(end as C)
    }

    fn Unpack<C>(
        packed: Memory,
        size: C,
        position: Out<C>,
        data: Memory,
        count: C,
        datatype: Datatype,
        comm: Comm,
    ) {
        comm.peek()?;
        let (data, start) = (data.buffer(count, datatype)?, position.get()?.into());
        let end = end(start, data.len(), size.into())?;
        data.copy_from(&part(packed, start, end)?);
        position.set(end as C)
    }

    fn Pack_size<C>(count: C, datatype: Datatype, comm: Comm, size: Out<C>) {
        comm.peek()?;
        size.set_or_undefined(datatype.raw()?.size_of(length(count)?).ok())
    }
);
