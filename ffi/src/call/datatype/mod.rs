//! The calls on datatypes.

mod construct;
pub mod contents;
mod kind;
mod pack;
mod query;

use crate::entry::calls;
use crate::prelude::*;

/// In the standard ABI, a darray's block of 19 is `MPI_DISTRIBUTE_DFLT_DARG`. The translation of MPICH's ABI
/// swaps that constant with MPICH's, so this is how it asks for such a block.
const BLOCK_OF_19: c_int = -49767;

calls!(
    /// A datatype is ready when it is made. Other MPIs need this call, so a program that omits it is told.
    fn Type_commit(datatype: Out<Datatype>) {
        datatype.get()?.commit()
    }

    fn Type_dup(datatype: Datatype, new: Out<Datatype>) {
        datatype.peek()?;
        new.checked()?.set(datatype.duplicate()?)
    }

    fn Type_free(datatype: Out<Datatype>) {
        let handle = datatype.get()?;
        ensure!(
            kind::Kind::of(handle.raw()?).is_none(),
            ERR_TYPE,
            "{handle} is predefined and cannot be freed"
        );
        handle.free()?;
        datatype.set(abi::DATATYPE_NULL)
    }
);
