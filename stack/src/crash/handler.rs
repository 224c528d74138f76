//! The signal handler: which signals it takes, and how it lets them go on.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Once, OnceLock};
use std::{mem, ptr};

use libc::{SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIGBUS, SIGSEGV, sighandler_t, siginfo_t};
use mpi_lite_bootstrap::{Bootstrap, attribute, host_name};
use rustix::mm::MapFlags;
use rustix::process::{Pid, getpid};

use super::fault::{Fault, SIGNALS};
use super::report::Reporter;
use crate::child;
use crate::module::Module;

/// For two signal frames, and the unwinder. It takes memory only once it is used.
const ALTERNATE_STACK: usize = 128 << 10;

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

struct Installed {
    reporter: Reporter,
    /// A child of the rank inherits the handler, but is no rank.
    process: Pid,
    rusts_handler: Option<Handler>,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Has a crash of this process reported, for each fatal signal whose action is still the default.
/// The ranks of a job give the same `job_id`. Only the first call counts.
pub fn report_crashes(bootstrap: &Arc<dyn Bootstrap>, job_id: u64) {
    let rusts_handler = rusts_handler();
    let who = attribute(bootstrap.rank(), &host_name(), "");
    let reporter = Reporter { bootstrap: Arc::clone(bootstrap), who, job_id };
    if INSTALLED.set(Installed { reporter, process: getpid(), rusts_handler }).is_err() {
        return;
    }
    // SAFETY: `stack_t` may be zero, and the new stack is mapped for good.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack);
        // The one that Rust's runtime has set up is too small to report an overflow from.
        let is_needed =
            stack.ss_flags == libc::SS_DISABLE || rusts_handler.is_some() && stack.ss_size < ALTERNATE_STACK;
        if is_needed && let Some(ss_sp) = child::map(ALTERNATE_STACK, MapFlags::PRIVATE) {
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: ALTERNATE_STACK },
                ptr::null_mut(),
            );
        }
    }
    for (signal, _) in SIGNALS {
        if action(signal).sa_sigaction == SIG_DFL
            || rusts_handler.is_some() && matches!(signal, SIGSEGV | SIGBUS)
        {
            set_action(signal, handle as Handler as sighandler_t);
        }
    }
}

/// The handler with which the runtime of a Rust program watches for stack overflows. For any other fault it
/// restores the default action. It is called first, so no harm is done if it is really the program's own.
fn rusts_handler() -> Option<Handler> {
    let ([segv, bus], flags) = ([SIGSEGV, SIGBUS].map(action), SA_SIGINFO | SA_ONSTACK);
    let module = |address| Module::with(address, |module| module.bias);
    let is_rusts = segv.sa_sigaction == bus.sa_sigaction
        && segv.sa_flags & (flags | libc::SA_NODEFER | libc::SA_RESETHAND) == flags
        && module(segv.sa_sigaction) == module(handle as Handler as usize);
    // SAFETY: it lies in this module, and with `SA_SIGINFO` it has this type.
    is_rusts.then(|| unsafe { mem::transmute::<sighandler_t, Handler>(segv.sa_sigaction) })
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: the structure may be zero, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn set_action(signal: c_int, handler: sighandler_t) {
    // SAFETY: the structure may be zero, and the handler is the default or one that takes a `siginfo_t`.
    unsafe {
        let mut action =
            libc::sigaction { sa_sigaction: handler, sa_flags: SA_SIGINFO | SA_ONSTACK, ..mem::zeroed() };
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    static REPORT: Once = Once::new();
    let installed = INSTALLED.get().expect("it is set before the handler");
    // A program that saves this handler and restores it with `signal` drops the flag, and both pointers are then junk.
    let has_details = action(signal).sa_flags & SA_SIGINFO != 0;
    let (info, context) = if has_details { (info, context) } else { (ptr::null_mut(), ptr::null_mut()) };
    if let Some(first) = installed.rusts_handler.filter(|_| has_details && matches!(signal, SIGSEGV | SIGBUS))
    {
        first(signal, info, context);
        if action(signal).sa_sigaction != SIG_DFL {
            return;
        }
        // Another thread's fault must not end the process before the report.
        set_action(signal, handle as Handler as sighandler_t);
    }
    // SAFETY: both belong to this call of the handler. A later handler that passes the signal on may give neither.
    let fault = unsafe { info.as_ref().zip(context.cast::<libc::ucontext_t>().as_mut()) };
    let mut fault = fault.map(|(info, context)| Fault { info, context });
    if let Some(fault) = fault.as_mut().filter(|_| getpid() == installed.process) {
        // Other threads that crash wait here, on a futex.
        REPORT.call_once(|| installed.reporter.report(fault));
    }
    set_action(signal, SIG_DFL);
    // A fault that recurs leaves its own address in the core file.
    if !fault.is_some_and(|fault| fault.recurs()) {
        // SAFETY: it has no preconditions. The signal is blocked until the handler returns.
        unsafe { libc::raise(signal) };
    }
}
