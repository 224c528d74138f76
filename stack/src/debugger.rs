//! Handing a thread to the debugger that is attached.

use std::{fs, mem, ptr};

/// Whether a debugger, or something like `strace`, is attached to the calling thread.
pub fn is_traced() -> bool {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|pid| pid.trim() != "0")
}

/// Stops in the debugger, and returns when that lets go. With no debugger it returns at once.
pub fn stop_in_debugger() {
    // SAFETY: a zeroed set is valid, and the calls change only the treatment of one signal. A tracer sees a signal
    // even if the process ignores it.
    unsafe {
        let mut trap = mem::zeroed();
        libc::sigaddset(&mut trap, libc::SIGTRAP);
        libc::signal(libc::SIGTRAP, libc::SIG_IGN);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &trap, ptr::null_mut());
        libc::raise(libc::SIGTRAP);
    }
}
