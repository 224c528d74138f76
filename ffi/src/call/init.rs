//! Starting and ending MPI.

use crate::entry::{self, anytime_calls, calls, export};
use crate::object::comm::CommObject;
use crate::prelude::*;
use crate::process;

/// Gives the thread level.
fn init(required: c_int) -> Result<c_int> {
    process::start(required, |runtime| {
        Comm::table().define(abi::COMM_WORLD.0, CommObject::new(raw::Communicator::world(runtime)));
        Comm::table().define(abi::COMM_SELF.0, CommObject::new(raw::Communicator::only_self(runtime)));
    })
}

anytime_calls!(
    fn Init(_argc: usize, _argv: usize) {
        init(abi::THREAD_SINGLE).map(drop)
    }

    fn Init_thread(_argc: usize, _argv: usize, required: c_int, provided: Out<c_int>) {
        provided.checked()?.set(init(required)?)
    }

    fn Initialized(flag: Out<c_int>) {
        flag.set(process::is_initialized().into())
    }

    fn Finalized(flag: Out<c_int>) {
        flag.set(process::is_finalized().into())
    }

    fn Abort(_comm: Comm, code: c_int) {
        process::abort(code, &format!("MPI_Abort was called with code {code}"))
    }
);

/// Libraries hook their clean-up onto these attributes, and may still use all of MPI in it.
fn clean_up() -> Result {
    process::require_running()?;
    let deleted = [abi::COMM_SELF, abi::COMM_WORLD].map(|comm| comm.get()?.attributes.discard_all(comm));
    deleted.into_iter().collect()
}

fn leave() -> Result {
    process::require_running()?;
    abi::COMM_WORLD.get()?.raw.finalize()?;
    process::mark_finalized();
    Ok(())
}

// A failed clean-up goes to its handler while MPI still runs. If that returns, the rank leaves all the
// same, since the others wait for it.
export!("Finalize", extern "C-unwind" fn() -> c_int {
    let cleaned = entry::run("MPI_Finalize", None, clean_up);
    let left = entry::run("MPI_Finalize", None, leave);
    if cleaned == abi::SUCCESS { left } else { cleaned }
});

calls!(
    fn Query_thread(provided: Out<c_int>) {
        provided.set(process::thread_level())
    }

    fn Is_thread_main(flag: Out<c_int>) {
        flag.set(process::is_main_thread().into())
    }
);
