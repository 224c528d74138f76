//! How a function is exported. Every entry point is written in this form:
//!
//! ```ignore
//! calls!(
//!     fn Send<C>(data: Memory, count: C, datatype: Datatype, to: c_int, tag: c_int, comm: Comm) {
//!         ... // Gives a `Result<()>`.
//!     }
//! );
//! ```
//!
//! That exports `MPI_Send` and `PMPI_Send` with `C = c_int`, and their `_c` forms with `C = i64`.
//! `MPI_Count` and `MPI_Aint` are both `i64`, so `C` serves for displacements too. A failure goes, with
//! the call's name, to the error handler of the first parameter that has one. The handler runs after the body
//! has returned, with no lock held and nothing left to drop, so it may throw or call `longjmp`.
//!
//! The busiest calls follow their body with `fast_path { ... }`, which is tried first. It gives
//! the result if it did the whole job, and otherwise has done nothing: a bad argument is the body's to report.

use std::ffi::c_int;

use crate::abi;
use crate::failure::{Result, Subject};
use crate::process;
use crate::raise::raise;
use crate::unwind::abort_on_panic;

/// Exports one function as both `MPI_name` and `PMPI_name`. The first has the body, so that stacks show that name.
///
/// One that can reach a callback is `extern "C-unwind"`, and does its work inside [`abort_on_panic`].
macro_rules! export {
    ($name:expr, extern $abi:literal fn($($parameter:ident: $type:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            #[inline(never)]
            #[unsafe(export_name = concat!("MPI_", $name))]
            extern $abi fn standard($($parameter: $type),*) -> $result $body

            #[unsafe(export_name = concat!("PMPI_", $name))]
            extern $abi fn profiling($($parameter: $type),*) -> $result {
                standard($($parameter),*)
            }
        };
    };
}

/// Exports functions that return an error code, and may be called before `MPI_Init` and after `MPI_Finalize`.
macro_rules! anytime_calls {
    (@forms $name:ident [] $($rest:tt)*) => {
        $crate::entry::anytime_calls!(@form stringify!($name), $($rest)*);
    };
    (@forms $name:ident [$count:ident] $($rest:tt)*) => {
        // What converts a count in one form does nothing in the other.
        #[allow(clippy::unnecessary_cast, clippy::useless_conversion, clippy::unnecessary_fallible_conversions)]
        const _: () = {
            {
                type $count = std::ffi::c_int;
                $crate::entry::anytime_calls!(@form stringify!($name), $($rest)*);
            }
            type $count = i64;
            $crate::entry::anytime_calls!(@form concat!(stringify!($name), "_c"), $($rest)*);
        };
    };
    (@form $name:expr, ($($parameter:ident: $type:ty),*) $body:block $fast_path:block) => {
        $crate::entry::export!($name, extern "C-unwind" fn($($parameter: $type),*) -> std::ffi::c_int {
            #[inline(never)]
            extern "C-unwind" fn request_path($($parameter: $type),*) -> std::ffi::c_int {
                let subject = None$(.or($crate::argument::Argument::subject(&$parameter)))*;
                $crate::entry::run(concat!("MPI_", $name), subject, #[inline(always)] move || $body)
            }
            let subject = None$(.or($crate::argument::Argument::subject(&$parameter)))*;
            match $crate::entry::fast_path(concat!("MPI_", $name), subject, #[inline(always)] move || $fast_path) {
                Some(code) => code,
                None => {
                    mpi_lite::transport::cold_path();
                    // A tail call would take the function's name off the stack.
                    std::hint::black_box(request_path($($parameter),*))
                }
            }
        });
    };
    (@form $name:expr, ($($parameter:ident: $type:ty),*) $body:block) => {
        $crate::entry::export!($name, extern "C-unwind" fn($($parameter: $type),*) -> std::ffi::c_int {
            let subject = None$(.or($crate::argument::Argument::subject(&$parameter)))*;
            $crate::entry::run(concat!("MPI_", $name), subject, #[inline(always)] move || $body)
        });
    };
    ($($(#[doc = $doc:literal])* fn $name:ident $(<$count:ident>)? ($($parameter:ident: $type:ty),* $(,)?) $body:block)*) => {
        $($crate::entry::anytime_calls!(@forms $name [$($count)?] ($($parameter: $type),*) $body);)*
    };
}

/// Exports functions that return an error code, and fail unless MPI is running.
macro_rules! calls {
    ($($(#[doc = $doc:literal])* fn $name:ident $(<$count:ident>)? ($($parameter:ident: $type:ty),* $(,)?)
        $body:block $(fast_path $fast_path:block)?)*) => {
        $($crate::entry::anytime_calls!(@forms $name [$($count)?] ($($parameter: $type),*) {
            let _span = $crate::process::enter(concat!("MPI_", stringify!($name)))?;
            $body
        } $($fast_path)?);)*
    };
}

pub(crate) use {anytime_calls, calls, export};

/// Runs the body of a call, and gives its error code.
#[inline(always)]
pub fn run(call: &'static str, subject: Option<Subject>, body: impl FnOnce() -> Result<()>) -> c_int {
    match abort_on_panic(call, body) {
        Ok(()) => abi::SUCCESS,
        Err(failure) => raise(call, subject, failure),
    }
}

/// Tries the fast path of a call, and gives its error code unless it declined.
#[inline(always)]
pub fn fast_path(
    call: &'static str,
    subject: Option<Subject>,
    attempt: impl FnOnce() -> Option<Result>,
) -> Option<c_int> {
    if !process::is_running_unprofiled() {
        return None;
    }
    match abort_on_panic(call, attempt)? {
        Ok(()) => Some(abi::SUCCESS),
        // Taking its address keeps `subject` on the stack, which leaves one more register for the message.
        Err(failure) => Some(raise(call, *std::hint::black_box(&subject), failure)),
    }
}
