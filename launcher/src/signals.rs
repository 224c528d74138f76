//! The signals that users and schedulers send to a job.

use std::{io, mem, ptr};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};

/// Those that the launcher acts on. `SIGHUP` is one of them, except under `nohup`.
pub fn for_the_job() -> impl Iterator<Item = i32> {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action the call only fills it in.
    let under_nohup = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(SIGHUP, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    };
    [SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP].into_iter().chain((!under_nohup).then_some(SIGHUP))
}

/// Makes this process survive them. A scheduler signals agents along with the ranks and the launcher, which decides.
pub fn leave_to_the_launcher() -> io::Result<()> {
    for_the_job().try_for_each(|signal| signal_hook::flag::register(signal, Default::default()).map(drop))
}

/// Blocks or unblocks one signal in this thread.
pub fn mask(how: i32, signal: i32) {
    // SAFETY: a zeroed `sigset_t` is the empty set, and the calls touch only it and this thread's mask.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}
