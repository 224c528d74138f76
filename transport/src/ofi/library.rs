//! Loading libfabric without its side effects on the process.

use std::ffi::c_int;
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr};

use mpi_lite_bootstrap::with_signals_blocked;

use super::environment;
use super::sys::Library;
use crate::Job;
use crate::rdma::{Result, failed_call, text};

/// Opens libfabric, once and for good, and has `open` use it for a host whose ports need `providers`.
pub fn with<R>(job: &Job, providers: &[&str], open: impl FnOnce(&'static Library) -> Result<R>) -> Result<R> {
    // One at a time, or a rank that is a thread would see another's variables, and save its providers' handlers.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: this is the library that the bindings describe.
    let work = || open(unsafe { Library::load("libfabric.so.1") }?);
    let defaults = environment::defaults(job, providers, &environment::Process::this(providers));
    // Any threads of a provider inherit the mask.
    with_signals_blocked(|| keeping_signal_handlers(|| environment::with(defaults, work)))
}

/// Runs `work`, and then puts back the handlers that providers and their libraries replace.
fn keeping_signal_handlers<R>(work: impl FnOnce() -> R) -> R {
    let action = |signal: c_int| {
        // SAFETY: a zeroed `sigaction` is valid, and the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        }
    };
    let before: Vec<_> = (1..32).map(|signal| (signal, action(signal))).collect();
    let result = work();
    for (signal, old) in before {
        if action(signal).sa_sigaction != old.sa_sigaction {
            // SAFETY: this is the action that the program had.
            unsafe { libc::sigaction(signal, &old, ptr::null_mut()) };
        }
    }
    result
}

impl Library {
    /// Judges a call that returns a negative error number.
    #[inline]
    pub fn check(&self, step: &'static str, code: impl TryInto<c_int>) -> Result<()> {
        match code.try_into().unwrap_or(0) {
            0.. => Ok(()),
            code => Err(failed_call(step, self.explain(-code), -code)),
        }
    }

    /// Such as `2.6`.
    pub fn version(&self) -> String {
        // SAFETY: it has no preconditions.
        let version = unsafe { (self.fi_version)() };
        format!("{}.{}", version >> 16, version & 0xffff)
    }

    pub fn explain(&self, code: c_int) -> String {
        // SAFETY: the library has a string for every number.
        unsafe { text((self.fi_strerror)(code)) }
    }
}
