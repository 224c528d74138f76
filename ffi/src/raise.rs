//! The way of a failure to its error handler.

use crate::object::comm::retired_handler;
use crate::prelude::*;
use crate::unwind::abort_on_panic;
use crate::{error_code, process};

/// The communicator that an error belongs to, and its handler.
fn route(comm: Option<Comm>) -> (Comm, Errhandler) {
    if !process::is_running() {
        return (abi::COMM_NULL, abi::ERRORS_ARE_FATAL);
    }
    let chosen = |comm: Comm| comm.get().ok().map(|object| (comm, object.handler.chosen()));
    let retired = |comm: Comm| retired_handler(comm).map(|handler| (abi::COMM_NULL, handler));
    // The standard gives other errors to MPI_COMM_SELF. Programs older than MPI 4 expect MPI_COMM_WORLD to get them.
    let (comm, handler) = comm
        .and_then(|comm| chosen(comm).or_else(|| retired(comm)))
        .or_else(|| chosen(abi::COMM_SELF).filter(|(_, handler)| handler.is_some()))
        .or_else(|| chosen(abi::COMM_WORLD))
        .unwrap_or((abi::COMM_NULL, None));
    (comm, handler.unwrap_or(abi::ERRORS_ARE_FATAL))
}

/// Calls the handler for a failure of `call`. If that returns, it gives the error code.
#[cold]
#[inline(never)]
pub fn raise(call: &str, comm: Option<Comm>, failure: Failure) -> c_int {
    let (comm, handler) = abort_on_panic(call, || route(failure.0.comm.or(comm)));
    invoke(handler, comm, call, failure)
}

/// The program's handler may leave by `longjmp`, so no caller holds a lock or a value with a destructor.
pub fn invoke(handler: Errhandler, mut comm: Comm, call: &str, failure: Failure) -> c_int {
    let (code, returned) = (failure.0.code, failure.0.returned.unwrap_or(failure.0.code));
    let callback = abort_on_panic(call, move || {
        let detail = format!("{call}: {}", failure.0.message);
        drop(failure);
        error_code::remember(code, &detail);
        error_code::remember(returned, &detail);
        let callback = handler.callback();
        if callback.is_none() && handler != abi::ERRORS_RETURN {
            let status = if (1..126).contains(&code) { code } else { 1 };
            process::abort(status, &format!("{detail} ({})", error_code::name(code)));
        }
        callback
    });
    if let Some(callback) = callback {
        // SAFETY: the program registered the callback for these parameters.
        unsafe { callback(&mut comm, &mut { code }) };
    }
    returned
}
