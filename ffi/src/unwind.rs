//! Unwinding. An exception from one of the program's callbacks passes through to the caller. A panic does not.
//!
//! Nothing here uses `catch_unwind`, since that aborts the process when it meets a C++ exception.

use std::mem;
use std::thread::panicking;

use crate::failure::Result;
use crate::{abi, process};

/// Runs its closure when it is dropped.
struct Guard<F: FnMut()>(F);

impl<F: FnMut()> Drop for Guard<F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `body`, and `clean_up` only if that unwinds. A body that returns pays no instruction for this.
#[inline(always)]
fn on_unwind<T>(body: impl FnOnce() -> T, clean_up: impl FnMut()) -> T {
    let guard = Guard(clean_up);
    let result = body();
    mem::forget(guard);
    result
}

/// Runs a part of `call`. A panic in it ends the job, since a C++ caller could otherwise catch it.
#[inline(always)]
pub fn abort_on_panic<T>(call: &str, body: impl FnOnce() -> T) -> T {
    #[cold]
    fn check(call: &str) {
        if panicking() {
            process::abort(
                abi::ERR_INTERN,
                &format!("{call}: a bug in mpi-lite caused a panic (MPI_ERR_INTERN)"),
            );
        }
    }
    on_unwind(body, move || check(call))
}

/// Runs callbacks at a point that the library cannot unwind from. An exception ends the job with `message`.
pub fn abort_on_exception<T>(message: &str, body: impl FnOnce() -> T) -> T {
    on_unwind(body, || {
        if !panicking() {
            process::abort(abi::ERR_OTHER, message);
        }
    })
}

/// Runs callbacks, and then `clean_up` if one of them throws.
pub fn clean_up_on_exception<T>(body: impl FnOnce() -> T, mut clean_up: impl FnMut()) -> T {
    const SECOND: &str =
        "a callback threw an exception during the clean-up after another callback's exception";
    on_unwind(body, || abort_on_exception(SECOND, &mut clean_up))
}

/// Runs callbacks, and then `undo` if one of them fails or throws.
pub fn undo_on_failure<T>(body: impl FnOnce() -> Result<T>, undo: impl Fn()) -> Result<T> {
    clean_up_on_exception(body, &undo).inspect_err(|_| undo())
}
