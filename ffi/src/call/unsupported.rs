//! The functions outside the subset. They are exported so that programs which only mention them load.

use crate::entry::export;
use crate::prelude::*;
use crate::raise::{invoke, raise};

/// Exports a function that fails. `route` gets the parameter that follows the skipped ones, if it wants one.
macro_rules! unsupported {
    ($name:literal, $area:literal, $route:ident) => {
        export!($name, extern "C-unwind" fn() -> c_int { $route(concat!("MPI_", $name), $area) });
    };
    ($name:literal, $area:literal, $route:ident, $($skipped:ident)*) => {
        export!($name, extern "C-unwind" fn($($skipped: usize,)* handle: usize) -> c_int {
            $route(concat!("MPI_", $name), $area, handle)
        });
    };
}

include!(concat!(env!("OUT_DIR"), "/unsupported.rs"));

fn refusal(area: &str) -> Failure {
    failure!(ERR_UNSUPPORTED_OPERATION, "not supported by mpi-lite: its subset leaves out \"{area}\"")
}

fn other_call(call: &str, area: &str) -> c_int {
    raise(call, None, refusal(area))
}

fn call_on_comm(call: &str, area: &str, comm: usize) -> c_int {
    raise(call, Some(Comm(comm).into()), refusal(area))
}

/// A call that starts a session is told which handler to use.
fn call_with_handler(call: &str, area: &str, handler: usize) -> c_int {
    invoke(Errhandler(handler), abi::COMM_NULL.0, call, refusal(area))
}

fn file_call(call: &str, area: &str) -> c_int {
    raise(call, Some(abi::FILE_NULL.into()), refusal(area))
}

/// Ends the job whatever the handler. A pool spawns its workers from a thread of its own, and after an error
/// there the program waits for ever, outside MPI, where no deadlock report can see it.
fn spawn_call(call: &str, _area: &str) -> c_int {
    let failure = failure!(
        ERR_UNSUPPORTED_OPERATION,
        "not supported by mpi-lite, which cannot start processes in a running job. Start all of them with \
         mpiexec; for mpi4py's MPIPoolExecutor, run `mpiexec -n N python -m mpi4py.futures PROGRAM`"
    );
    invoke(abi::ERRORS_ARE_FATAL, abi::COMM_NULL.0, call, failure)
}

/// The tool interface calls no handler, and has error codes of its own.
fn tool_call(call: &str, area: &str) -> c_int {
    let mut failure = refusal(area);
    failure.0.code =
        if call == "MPI_T_init_thread" { abi::T_ERR_CANNOT_INIT } else { abi::T_ERR_NOT_INITIALIZED };
    invoke(abi::ERRORS_RETURN, abi::COMM_NULL.0, call, failure)
}
