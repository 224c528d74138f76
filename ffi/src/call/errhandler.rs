//! The calls on error handlers.

use crate::entry::{anytime_calls, calls};
use crate::error_code;
use crate::object::errhandler::Callback;
use crate::prelude::*;

/// Exports the calls for one kind of handle, whose object has a `handler`.
macro_rules! errhandler_calls {
    ($kind:ty: $create:ident, $set:ident, $get:ident, $call:ident) => {
        calls!(
            fn $create(callback: Option<Callback>, handler: Out<Errhandler>) {
                handler.set(Errhandler::new::<$kind>(callback)?)
            }

            fn $set(owner: $kind, handler: Errhandler) {
                owner.peek()?.handler.set::<$kind>(handler)
            }

            fn $get(owner: $kind, handler: Out<Errhandler>) {
                handler.set(owner.peek()?.handler.share()?)
            }

            fn $call(owner: $kind, code: c_int) {
                owner.peek()?;
                Err(Failure::new(code, || error_code::meaning(code)).returning(abi::SUCCESS))
            }
        );
    };
}

errhandler_calls!(Comm: Comm_create_errhandler, Comm_set_errhandler, Comm_get_errhandler, Comm_call_errhandler);
errhandler_calls!(Win: Win_create_errhandler, Win_set_errhandler, Win_get_errhandler, Win_call_errhandler);

anytime_calls!(
    fn Errhandler_free(handler: Out<Errhandler>) {
        handler.get()?.release()?;
        handler.set(abi::ERRHANDLER_NULL)
    }
);
