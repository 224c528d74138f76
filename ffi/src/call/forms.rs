//! The three forms of a collective, from one description.

use crate::prelude::*;

/// Exports a collective in its blocking, non-blocking and persistent forms. The body describes the call to
/// a communicator, and the block after `inter` does that to an intercommunicator. The blocking form first tries
/// the block after `fast_path`, which gives `None` to decline.
macro_rules! collectives {
    ($(fn $blocking:ident / $started:ident / $persistent:ident $(<$count:ident>)?
        ($($parameter:ident: $type:ty,)* @$comm:ident)
        $body:block $(inter $inter:block)? $(fast_path $fast_path:block)?)*) => {$(
        $crate::entry::calls!(
            fn $blocking $(<$count>)? ($($parameter: $type,)* handle: Comm) {
                let held = handle.get()?;
                let $comm = &held.raw;
                $(if $comm.remote_group().is_some() {
                    return $crate::call::forms::out_of_line(move || Ok($comm.run($inter)?));
                })?
                Ok($comm.run($body)?)
            } $(fast_path {
                // It blocks, so it is only for a communicator that no other thread can free meanwhile.
                let $comm = &handle.lasting()?.raw;
                Some($fast_path?.map_err(Into::into))
            })?

            fn $started $(<$count>)? ($($parameter: $type,)* handle: Comm, request: Out<Request>) {
                let (held, request) = (handle.get()?, request.checked()?);
                let $comm = &held.raw;
                $(if $comm.remote_group().is_some() {
                    return request.set(Request::started($comm.start($inter)?, handle));
                })?
                request.set(Request::started($comm.start($body)?, handle))
            }

            fn $persistent $(<$count>)? ($($parameter: $type,)* handle: Comm, hints: Info, request: Out<Request>) {
                let (held, request, _) = (handle.get()?, request.checked()?, hints.hints()?);
                let $comm = &held.raw;
                $(if $comm.remote_group().is_some() {
                    return request.set(Request::prepared(handle, $comm.prepare($inter)?)?);
                })?
                request.set(Request::prepared(handle, $comm.prepare($body)?)?)
            }
        );
    )*};
}

pub(super) use collectives;

/// Keeps a rare case, and its use of the stack, out of the common one.
#[inline(never)]
pub fn out_of_line(call: impl FnOnce() -> Result) -> Result {
    call()
}
