//! The calls that ask about a communicator, and those that end it.

use crate::entry::calls;
use crate::prelude::*;

calls!(
    fn Comm_rank(comm: Comm, rank: Out<c_int>) {
        rank.set(comm.peek()?.raw.rank() as c_int)
    }

    fn Comm_size(comm: Comm, size: Out<c_int>) {
        size.set(comm.peek()?.raw.size() as c_int)
    }

    fn Comm_free(comm: Out<Comm>) {
        let handle = comm.get()?;
        handle.free().map_err(|failure| failure.on(handle))?;
        comm.set(abi::COMM_NULL)
    }

    fn Comm_disconnect(comm: Out<Comm>) {
        let handle = comm.get()?;
        let disconnect = || {
            let held = handle.get()?;
            handle.refuse_predefined()?;
            Ok(held.raw.disconnect()?)
        };
        disconnect().and_then(|()| handle.free()).map_err(|failure| failure.on(handle))?;
        comm.set(abi::COMM_NULL)
    }

    fn Comm_set_info(comm: Comm, hints: Info) {
        let hints = hints.hints()?;
        comm.peek().map(|comm| comm.assertions.update(&hints))
    }

    fn Comm_get_info(comm: Comm, hints: Out<Info>) {
        let in_use = comm.peek()?.assertions.in_use();
        hints.checked()?.set(Info::new(in_use))
    }

    fn Comm_get_parent(parent: Out<Comm>) {
        parent.set(abi::COMM_NULL)
    }
);
