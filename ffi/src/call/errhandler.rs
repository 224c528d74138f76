//! The calls on error handlers.

use crate::entry::{anytime_calls, calls};
use crate::error_code;
use crate::object::errhandler::Callback;
use crate::prelude::*;

calls!(
    fn Comm_create_errhandler(callback: Option<Callback>, handler: Out<Errhandler>) {
        handler.set(Errhandler::new::<Comm>(callback)?)
    }

    fn Comm_set_errhandler(comm: Comm, handler: Errhandler) {
        comm.peek()?.handler.set::<Comm>(handler)
    }

    fn Comm_get_errhandler(comm: Comm, handler: Out<Errhandler>) {
        handler.set(comm.peek()?.handler.share()?)
    }

    fn Comm_call_errhandler(comm: Comm, code: c_int) {
        comm.peek()?;
        Err(Failure::new(code, || error_code::meaning(code)).returning(abi::SUCCESS))
    }
);

anytime_calls!(
    fn Errhandler_free(handler: Out<Errhandler>) {
        handler.get()?.release()?;
        handler.set(abi::ERRHANDLER_NULL)
    }
);
