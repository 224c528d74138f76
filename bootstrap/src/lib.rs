//! How a process learns its rank and finds its peers: a key-value exchange through the launcher.

mod error;
mod interfaces;
mod join;
mod list;
mod pmi;
mod pmix;
mod process;
mod settings;
mod silence;
mod stdio;
mod threads;
pub mod wire;

pub use error::{Error, Result};
pub use interfaces::InterfaceFilter;
pub use join::{Launcher, OPEN_MPI_GUARD, join};
pub use list::ranges;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use pmi::Client as PmiClient;
pub use process::{attribute, exit_status, host_name, spawn_thread, with_signals_blocked};
pub use settings::{Settings, TransportKind};
pub use silence::{Silence, Verdict, outlast_backoff};
pub use stdio::say;
pub use threads::{Aborted, in_process};

/// The status with which a rank aborts because it lost a peer. The launcher looks for an earlier cause.
pub const LOST_PEER_STATUS: i32 = 70;

/// The most bytes in one published value, one description or one abort message.
pub const MAX_VALUE: usize = 16 << 10;

/// The most bytes in the description of a crash.
pub const MAX_CRASH: usize = 4 << 10;

/// Something that the launcher tells a rank unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The user wants to see what each rank is doing: answer with [`Bootstrap::describe`].
    Describe,
    /// The job is over, or its launcher is gone.
    Ended,
}

/// One rank's connection to whatever started the job.
pub trait Bootstrap: Send + Sync {
    /// This process's number in the job.
    fn rank(&self) -> u32;

    /// The number of processes in the job.
    fn size(&self) -> u32;

    /// Which of the job's programs this process runs, from 0.
    fn app_number(&self) -> u32;

    /// Publishes up to 16 KiB under a short key of ASCII letters, once. Peers see it after the next barrier.
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;

    /// Returns once every rank has called it. `step` is named if that takes long.
    fn barrier(&self, step: &str) -> Result<()>;

    /// What `rank` published under `key` before an earlier barrier.
    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>>;

    /// Looks, without blocking, for word from the launcher.
    fn notice(&self) -> Option<Notice>;

    /// Answers [`Notice::Describe`].
    fn describe(&self, state: &[u8]);

    /// Gives the launcher the cause and the stack of a crash, and says whether it takes them.
    /// The process may be in any state, so this must neither allocate nor lock.
    fn report_crash(&self, _crash: &str) -> bool {
        false
    }

    /// Tells the launcher that this rank may now exit.
    fn finalize(&self) -> Result<()>;

    /// Ends the whole job with `status`, and shows `message` once as the cause.
    ///
    /// A process exits. A rank that is a thread unwinds, and its peers get [`Notice::Ended`].
    fn abort(&self, status: i32, message: &str) -> !;
}

/// Refuses what some launcher could not store, so that all of them behave alike.
fn check_entry(key: &str, value: &[u8]) -> Result<()> {
    // PMI-1 keys end at 64 bytes, and the rank and a fragment number are added.
    const MAX_KEY: usize = 40;
    if key.is_empty()
        || key.len() > MAX_KEY
        || !key.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'=')
    {
        return Err(Error::Key { key: key.to_owned(), limit: MAX_KEY });
    }
    if value.len() > MAX_VALUE {
        return Err(Error::ValueTooLong { key: key.to_owned(), len: value.len(), limit: MAX_VALUE });
    }
    Ok(())
}
