//! Loading libfabric without its side effects on the process.

use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{env, mem, ptr};

use super::sys::Library;
use crate::Job;
use crate::rdma::{Result, failed_call, text};

/// Opens libfabric, once and for good. It takes its settings from the environment alone.
pub fn load(job: &Job) -> Result<&'static Library> {
    // SAFETY: this is the library that the bindings describe.
    unsafe { Library::load("libfabric.so.1", || extend_environment(defaults(job))) }
}

/// Adds the variables that are not set. `setenv` could free the list under a thread that is reading it,
/// so this puts a longer one in its place, and frees neither.
fn extend_environment(variables: Vec<(&str, String)>) {
    unsafe extern "C" {
        static environ: AtomicPtr<*mut c_char>;
    }
    let missing = variables.into_iter().filter(|(name, _)| env::var_os(name).is_none());
    let added = missing.filter_map(|(name, value)| CString::new(format!("{name}={value}")).ok());
    // SAFETY: the list is null or ends in null, and a program may not change it while other threads read it.
    unsafe {
        let old = environ.load(Ordering::Acquire);
        let kept = (0..).map_while(|index| (!old.is_null()).then(|| *old.add(index)));
        let kept = kept.take_while(|entry| !entry.is_null());
        let list: Vec<_> = kept.chain(added.map(CString::into_raw)).chain([ptr::null_mut()]).collect();
        environ.store(list.leak().as_mut_ptr(), Ordering::Release);
    }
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
    let mut defaults: Vec<_> = fixed.map(|(name, value)| (name, value.to_owned())).into();
    // Queues are sized by this, and the default is too much for some devices and too little for big jobs.
    defaults.push(("FI_UNIVERSE_SIZE", job.size.max(16).to_string()));
    // Omni-Path keeps concurrent jobs apart by this key, and has one default for all of them.
    let key = hex::encode(&job.secret.sign(b"mpi-lite ofi job key")[..16]);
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
    pub fn check(&self, step: &'static str, code: impl TryInto<c_int>) -> Result<()> {
        match code.try_into().unwrap_or(0) {
            0.. => Ok(()),
            code => Err(failed_call(step, self.explain(-code), -code)),
        }
    }

    pub fn explain(&self, code: c_int) -> String {
        // SAFETY: the library has a string for every number.
        unsafe { text((self.fi_strerror)(code)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_reach_the_environment_and_leave_the_rest_alone() {
        let before: Vec<_> = env::vars_os().collect();
        extend_environment(vec![("PATH", "/nowhere".to_owned()), ("FI_TEST_DEFAULT", "a=b".to_owned())]);
        let after: Vec<_> = env::vars_os().collect();
        assert_eq!(after, [before, vec![("FI_TEST_DEFAULT".into(), "a=b".into())]].concat());
    }
}
