//! Loading libfabric without its side effects on the process.

use std::ffi::c_int;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{env, mem, ptr};

use super::sys::Library;
use crate::rdma::{lock_limit_advice, text};
use crate::{Error, Job, Result};

/// Opens libfabric, once and for good. It takes its settings from the environment alone.
pub fn load(job: &Job) -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    let open = || {
        for (name, value) in defaults(job).into_iter().filter(|(name, _)| env::var_os(name).is_none()) {
            // SAFETY: Rust's own readers take a lock. C code that reads the environment on another
            // thread during start-up would race with this, as it would with providers, which set variables too.
            unsafe { env::set_var(name, value) };
        }
        // SAFETY: this is the library that the bindings describe.
        unsafe { Library::new("libfabric.so.1") }.map_err(|error| Error(format!("loading failed: {error}")))
    };
    LIBRARY.get_or_init(open).as_ref().map_err(Error::clone)
}

/// What is set unless the user has set it.
fn defaults(job: &Job) -> Vec<(&'static str, String)> {
    let fixed = [
        // No search for GPUs, which loads their drivers.
        ("FI_HMEM", "system"),
        // No registration outlives its transfer, and nothing patches the allocator to watch for that.
        ("FI_MR_CACHE_MAX_COUNT", "0"),
        ("FI_MR_CACHE_MONITOR", "disabled"),
    ];
    let mut defaults: Vec<_> = fixed.into_iter().map(|(name, value)| (name, value.to_owned())).collect();
    // Queues are sized by this, and the default is too much for some devices and too little for big jobs.
    defaults.push(("FI_UNIVERSE_SIZE", job.size.max(16).to_string()));
    // Omni-Path keeps concurrent jobs apart by this key, and has one default for all of them.
    let key: String =
        job.secret.sign(b"mpi-lite ofi job key")[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let uuid = [&key[..8], &key[8..12], &key[12..16], &key[16..20], &key[20..]].join("-");
    defaults.extend(["FI_PSM2_UUID", "FI_OPX_UUID"].map(|name| (name, uuid.clone())));
    // Before 1.18, `tcp` runs under `ofi_rxm`. These would do harm where that layer drives a device.
    if env::var("FI_PROVIDER").is_ok_and(|chosen| chosen == "tcp" || chosen == "tcp;ofi_rxm") {
        // A receive is always posted first, so the layer's own rendezvous is a wasted round trip.
        defaults.push(("FI_OFI_RXM_EAGER_LIMIT", (1 << 30).to_string()));
        // Its 4096 buffers are used in turn, which misses the cache for every message.
        defaults.push(("FI_OFI_RXM_MSG_RX_SIZE", "16".to_owned()));
    }
    if let Some(ports) = &job.settings.ports {
        defaults.push(("FI_TCP_PORT_LOW_RANGE", ports.start().to_string()));
        defaults.push(("FI_TCP_PORT_HIGH_RANGE", ports.end().to_string()));
    }
    defaults
}

/// Runs `work`, and then puts back the handlers that providers and their libraries replace.
pub fn keeping_signal_handlers<R>(work: impl FnOnce() -> R) -> R {
    // One at a time, or a rank that is a thread would save what another's provider has just installed.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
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
    pub fn check(&self, step: &str, code: impl TryInto<c_int>) -> Result<()> {
        match code.try_into().unwrap_or(0) {
            0.. => Ok(()),
            code => Err(Error(format!("{step} failed: {}{}", self.explain(-code), lock_limit_advice(-code)))),
        }
    }

    pub fn explain(&self, code: c_int) -> String {
        // SAFETY: the library has a string for every number.
        unsafe { text((self.fi_strerror)(code)) }
    }
}
