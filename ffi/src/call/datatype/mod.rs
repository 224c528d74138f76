//! The calls on datatypes.

mod construct;
mod contents;
mod pack;
mod query;

use crate::entry::calls;
use crate::prelude::*;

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
        datatype.get()?.free()?;
        datatype.set(abi::DATATYPE_NULL)
    }
);
