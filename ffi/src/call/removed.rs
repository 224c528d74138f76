//! MPI-1's calls on error handlers, which MPI 3.0 removed. Its calls on datatypes are beside their successors.

use crate::entry::calls;
use crate::object::errhandler::Callback;
use crate::prelude::*;

calls!(
    fn Errhandler_create(callback: Option<Callback>, handler: Out<Errhandler>) {
        handler.set(Errhandler::new::<Comm>(callback)?)
    }

    fn Errhandler_set(comm: Comm, handler: Errhandler) {
        comm.peek()?.handler.set::<Comm>(handler)
    }

    fn Errhandler_get(comm: Comm, handler: Out<Errhandler>) {
        handler.set(comm.peek()?.handler.share()?)
    }
);
