//! Packing by hand. The packed form is the message's own bytes, with no header.

use crate::entry::calls;
use crate::prelude::*;

/// Checks that `len` bytes from `position` on lie within `size`, and gives where they end.
fn checked_end(position: Count, len: usize, size: Count) -> Result<Count> {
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

/// The bytes of `count` items in `representation`.
fn external_size(representation: Text, count: impl Into<i64>, datatype: Datatype) -> Result<usize> {
    let name = representation.lossy()?;
    ensure!(
        name == "external32",
        ERR_UNSUPPORTED_DATAREP,
        "the representation {name:?} is not \"external32\""
    );
    Ok(datatype.raw()?.external_size_of(length(count)?)?)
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
        let end = checked_end(start, data.len(), size.into())?;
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
        let end = checked_end(start, data.len(), size.into())?;
        data.copy_from(&part(packed, start, end)?);
        position.set(end as C)
    }

    fn Pack_size<C>(count: C, datatype: Datatype, comm: Comm, size: Out<C>) {
        comm.peek()?;
        size.set_or_undefined(datatype.raw()?.size_of(length(count)?).ok())
    }

    fn Pack_external<C>(
        representation: Text,
        data: Memory,
        count: C,
        datatype: Datatype,
        packed: Memory,
        size: Aint,
        position: Out<Aint>,
    ) {
        let (data, start) = (data.buffer(count, datatype)?, position.get()?);
        let end = checked_end(start, external_size(representation, count, datatype)?, size)?;
        datatype.raw()?.pack_external(&data, &part(packed, start, end)?);
        position.set(end)
    }

    fn Unpack_external<C>(
        representation: Text,
        packed: Memory,
        size: Aint,
        position: Out<Aint>,
        data: Memory,
        count: C,
        datatype: Datatype,
    ) {
        let (data, start) = (data.buffer(count, datatype)?, position.get()?);
        let end = checked_end(start, external_size(representation, count, datatype)?, size)?;
        datatype.raw()?.unpack_external(&part(packed, start, end)?, &data);
        position.set(end)
    }

    fn Pack_external_size<C>(representation: Text, count: C, datatype: Datatype, size: Out<Aint>) {
        size.set(external_size(representation, count, datatype)? as Aint)
    }
);
