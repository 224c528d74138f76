//! The program's standard streams, which may be closed or lead nowhere.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::{mem, ptr};

use rustix::fs::{FileType, Mode, OFlags, fstat, open};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Fills whichever of descriptors 0, 1 and 2 are closed, so that no socket or file of this library,
/// or of one that it loads, gets what the program prints.
///
/// Reads and writes still fail with `EBADF`, and a program that is executed finds them closed.
pub(crate) fn occupy_closed_descriptors() {
    // Each call takes the lowest free number.
    while let Ok(placeholder) = open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && placeholder.as_raw_fd() <= libc::STDERR_FILENO
    {
        mem::forget(placeholder);
    }
}

/// Prints a line in one write, so that ranks do not splice theirs.
pub fn say(message: &str) {
    let line = format!("mpi-lite: {}\n", message.trim_end());
    without_sigpipe(|| drop(io::stderr().write_all(line.as_bytes())));
}

/// Makes `printf` show whole lines at once, although the launcher's pipe is no terminal.
/// Otherwise a rank that hangs or is killed takes its last output with it.
pub(crate) fn buffer_stdout_by_line() {
    let kind = fstat(io::stdout()).map(|status| FileType::from_raw_mode(status.st_mode));
    if matches!(kind, Ok(FileType::Fifo | FileType::Socket)) {
        // SAFETY: `stdout` is the C library's own stream. Given no buffer, glibc and musl only change its mode.
        without_sigpipe(|| unsafe {
            libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
            libc::fflush(stdout);
        });
    }
}

/// Writes out what the C library holds for any stream.
pub(crate) fn flush() {
    // SAFETY: a null stream means all of them.
    without_sigpipe(|| _ = unsafe { libc::fflush(ptr::null_mut()) });
}

/// Runs `write`, and discards the `SIGPIPE` that a pipe with no reader raises. Pipes have no `MSG_NOSIGNAL`.
fn without_sigpipe(write: impl FnOnce()) {
    // SAFETY: all zeroes are a valid `sigset_t`, and the calls touch only these sets and this thread's mask.
    let (sigpipe, before, was_pending) = unsafe {
        let [mut sigpipe, mut before, mut pending] = mem::zeroed::<[libc::sigset_t; 3]>();
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        libc::sigpending(&mut pending);
        (sigpipe, before, libc::sigismember(&pending, libc::SIGPIPE) == 1)
    };
    write();
    // SAFETY: both sets were filled in above, and a zeroed `timespec` means not to wait.
    unsafe {
        // One that was pending already is the program's.
        if !was_pending {
            libc::sigtimedwait(&sigpipe, ptr::null_mut(), &mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
}
