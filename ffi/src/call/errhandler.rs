//! The calls on error handlers.

use crate::entry::{anytime_calls, calls};
use crate::error_code;
use crate::object::errhandler::{Callback, HandlerSlot};
use crate::object::file::DEFAULT_HANDLER;
use crate::prelude::*;

fn of_comm<'call>(comm: Comm) -> Result<&'call HandlerSlot> {
    Ok(&comm.peek()?.handler)
}

fn of_window<'call>(window: Win) -> Result<&'call HandlerSlot> {
    Ok(&window.peek()?.handler)
}

fn of_file<'call>(file: File) -> Result<&'call HandlerSlot> {
    if file == abi::FILE_NULL { Ok(&DEFAULT_HANDLER) } else { Ok(&file.peek()?.handler) }
}

/// Exports the calls for one kind of handle, whose handler is in `$slot`.
macro_rules! errhandler_calls {
    ($kind:ty, $slot:ident: $create:ident, $set:ident, $get:ident $(, $call:ident)?) => {
        calls!(
            fn $create(callback: Option<Callback>, handler: Out<Errhandler>) {
                handler.checked()?.set(Errhandler::new::<$kind>(callback)?)
            }

            fn $set(owner: $kind, handler: Errhandler) {
                $slot(owner)?.set::<$kind>(handler)
            }

            fn $get(owner: $kind, handler: Out<Errhandler>) {
                let slot = $slot(owner)?;
                handler.checked()?.set(slot.share()?)
            }

            $(fn $call(owner: $kind, code: c_int) {
                $slot(owner)?;
                Err(Failure::new(code, || error_code::meaning(code)).returning(abi::SUCCESS))
            })?
        );
    };
}

errhandler_calls!(Comm, of_comm: Comm_create_errhandler, Comm_set_errhandler, Comm_get_errhandler, Comm_call_errhandler);
errhandler_calls!(Win, of_window: Win_create_errhandler, Win_set_errhandler, Win_get_errhandler, Win_call_errhandler);
errhandler_calls!(File, of_file: File_create_errhandler, File_set_errhandler, File_get_errhandler, File_call_errhandler);
// MPI-1's names, which MPI 3.0 removed.
errhandler_calls!(Comm, of_comm: Errhandler_create, Errhandler_set, Errhandler_get);

anytime_calls!(
    fn Errhandler_free(handler: Out<Errhandler>) {
        handler.get()?.release()?;
        handler.set(abi::ERRHANDLER_NULL)
    }
);
