//! What a rank does to its own process: messages, signal masks, and leaving.

use std::io;
use std::time::Duration;
use std::{mem, ptr, thread};

use crate::stdio::{self, say};
use crate::{LOST_PEER_STATUS, Settings};

/// A rank that lost a peer waits this long, so that the launcher sees the peer's crash first.
/// The job still ends within a second.
const LOST_PEER_DELAY: Duration = Duration::from_millis(300);
/// `prterun` drops the output that it has not yet forwarded when it hears of an abort.
const OUTPUT_DELAY: Duration = Duration::from_millis(100);

/// This host's name, for messages.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `rank 1 on node2: ` and the message, unless that already begins with its rank and host.
pub fn attribute(rank: u32, host: &str, message: &str) -> String {
    let begins = format!("rank {rank} on ");
    if message.starts_with(&begins) { message.to_owned() } else { format!("{begins}{host}: {message}") }
}

/// The exit status for an abort's code. Only 0 gives success, although the kernel keeps just 8 bits.
pub fn exit_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}

/// Shows the cause of an abort, where no launcher will.
pub(crate) fn announce_abort(rank: u32, message: &str) {
    stdio::flush();
    if !message.is_empty() {
        say(&attribute(rank, &host_name(), message));
    }
}

/// As [`announce_abort`], but first lets a launcher that blames the first rank it hears of find the real one.
pub(crate) fn announce_foreign_abort(rank: u32, status: i32, message: &str) {
    if status == LOST_PEER_STATUS {
        stdio::flush();
        thread::sleep(LOST_PEER_DELAY);
    }
    announce_abort(rank, message);
    thread::sleep(OUTPUT_DELAY);
}

/// Starts a thread of the library's own. Every signal is blocked, so that the program's handlers never run on it.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<thread::JoinHandle<()>> {
    with_signals_blocked(|| thread::Builder::new().name(format!("mpi-lite-{name}")).spawn(work))
}

/// Threads that `start` creates inherit a full signal mask.
pub fn with_signals_blocked<R>(start: impl FnOnce() -> R) -> R {
    // SAFETY: a zeroed `sigset_t` is valid, and the calls touch only the two sets and this thread's mask.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let result = start();
    // SAFETY: `before` was filled in above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

/// Exits without the program's exit handlers, which might call MPI and wait for ever.
pub(crate) fn exit(code: i32) -> ! {
    stdio::flush();
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(exit_status(code).into()) }
}

/// When and how a rank says that another launcher keeps it waiting.
#[derive(Clone, Copy)]
pub(crate) struct Stall {
    pub rank: u32,
    pub patience: Duration,
    pub advice: &'static str,
}

impl Stall {
    pub fn new(rank: u32, settings: &Settings, advice: &'static str) -> Self {
        Self { rank, patience: settings.patience(), advice }
    }

    /// In a barrier all ranks wait, so rank 0 speaks for them, and later rank 1 in case rank 0 is the late one.
    pub fn in_barrier(self) -> Option<Self> {
        (self.rank < 2).then(|| Self { patience: self.patience * (1 + self.rank), ..self })
    }

    pub fn report(self, step: &str) {
        let Self { rank, patience, advice } = self;
        let host = host_name();
        say(&format!("rank {rank} on {host} is still in this step after {patience:?}: {step}. {advice}"));
    }
}
