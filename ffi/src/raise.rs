//! The way of a failure to its error handler.

use crate::failure::Subject;
use crate::object::comm::retired_handler;
use crate::object::file::DEFAULT_HANDLER;
use crate::prelude::*;
use crate::unwind::abort_on_panic;
use crate::{error_code, process};

/// The handle of the object that an error belongs to, and its handler.
fn route(subject: Option<Subject>) -> (usize, Errhandler) {
    match subject {
        _ if !process::is_running() => (abi::COMM_NULL.0, abi::ERRORS_ARE_FATAL),
        Some(Subject::Comm(comm)) => route_to_comm(Some(comm)),
        Some(Subject::Win(window)) => match window.get() {
            Ok(object) => (window.0, object.handler.chosen().unwrap_or(abi::ERRORS_ARE_FATAL)),
            Err(_) => route_to_comm(None),
        },
        Some(Subject::File(file)) => match file.get() {
            Ok(object) => (file.0, object.handler.chosen().unwrap_or(abi::ERRORS_RETURN)),
            Err(_) => (abi::FILE_NULL.0, DEFAULT_HANDLER.chosen().unwrap_or(abi::ERRORS_RETURN)),
        },
        None => route_to_comm(None),
    }
}

fn route_to_comm(comm: Option<Comm>) -> (usize, Errhandler) {
    let chosen = |comm: Comm| comm.get().ok().map(|object| (comm, object.handler.chosen()));
    let retired = |comm: Comm| retired_handler(comm).map(|handler| (abi::COMM_NULL, handler));
    // The standard gives other errors to MPI_COMM_SELF. Programs older than MPI 4 expect MPI_COMM_WORLD to get them.
    let (comm, handler) = comm
        .and_then(|comm| chosen(comm).or_else(|| retired(comm)))
        .or_else(|| chosen(abi::COMM_SELF).filter(|(_, handler)| handler.is_some()))
        .or_else(|| chosen(abi::COMM_WORLD))
        .unwrap_or((abi::COMM_NULL, None));
    (comm.0, handler.unwrap_or(abi::ERRORS_ARE_FATAL))
}

/// Calls the handler for a failure of `call`. If that returns, it gives the error code.
#[cold]
#[inline(never)]
pub fn raise(call: &str, subject: Option<Subject>, failure: Failure) -> c_int {
    let (handle, handler) = abort_on_panic(call, || route(failure.0.subject.or(subject)));
    invoke(handler, handle, call, failure)
}

/// The program's handler may leave by `longjmp`, so no caller holds a lock or a value with a destructor.
pub fn invoke(handler: Errhandler, mut handle: usize, call: &str, failure: Failure) -> c_int {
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
    let mut handlers_code = code;
    if let Some(callback) = callback {
        // SAFETY: the program registered the callback for these parameters.
        unsafe { callback(&mut handle, &mut handlers_code) };
    }
    // As in other libraries, a handler may change the code that the call returns.
    if returned == code { handlers_code } else { returned }
}
