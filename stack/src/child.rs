//! Running code in a copy of a crashed process. If that code hangs or crashes too, only the copy is lost.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use rustix::io::retry_on_intr;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions, waitpid};

/// Enough to read a large program's lines from a slow disk.
const DEADLINE_SECONDS: u32 = 10;
/// Reading DWARF and demangling C++ both recurse.
const STACK: usize = 4 << 20;

/// Zeroed memory that is never freed.
pub fn map(len: usize, sharing: MapFlags) -> Option<*mut c_void> {
    // SAFETY: a new mapping at an address of the kernel's choice touches no other memory.
    unsafe { mmap_anonymous(ptr::null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, sharing) }.ok()
}

/// Runs `work` in a copy of the calling thread, which it can unwind, and waits for it.
pub fn on_this_stack(mut work: impl FnMut()) {
    // SAFETY: this is `fork` without the handlers, which would take the allocator's locks. The copy never returns.
    match unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize) } {
        0 => run_and_exit(&mut work),
        child => wait(child as c_int),
    }
}

/// Runs `work` in a copy of the process, on a stack with plenty of space, and waits for it.
pub fn on_new_stack(mut work: impl FnMut()) {
    extern "C" fn start(work: *mut c_void) -> c_int {
        // SAFETY: it is the copy of the reference below.
        run_and_exit(unsafe { *work.cast::<&mut dyn FnMut()>() })
    }
    let mut work: &mut dyn FnMut() = &mut work;
    if let Some(stack) = map(STACK, MapFlags::PRIVATE) {
        // SAFETY: the copy shares no memory, and its stack grows down from the end of the mapping.
        wait(unsafe { libc::clone(start, stack.byte_add(STACK), libc::SIGCHLD, (&raw mut work).cast()) });
    }
}

fn run_and_exit(work: &mut dyn FnMut()) -> ! {
    // The copy must neither replace the rank's core file nor outlive the rank.
    let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    // SAFETY: a zeroed set is valid, and the calls change only the copy's signals.
    unsafe {
        let mut alarm = mem::zeroed();
        libc::sigaddset(&mut alarm, libc::SIGALRM);
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &alarm, ptr::null_mut());
        libc::alarm(DEADLINE_SECONDS);
    }
    work();
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(0) }
}

fn wait(child: c_int) {
    if child > 0 {
        // It fails only if another thread of the program has reaped the child.
        let _ = retry_on_intr(|| waitpid(Pid::from_raw(child), WaitOptions::empty()));
    }
}
