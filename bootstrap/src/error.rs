//! Why a process could not join its job, or talk to its launcher.

use std::io;
use std::os::fd::RawFd;

/// The result of a bootstrap step.
pub type Result<T> = std::result::Result<T, Error>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure to join the job or to talk to its launcher. The text names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // Each message shows what its fields are.
pub enum Error {
    /// An `MPI_LITE_*` variable has a value that means nothing.
    #[error("{name}={value}: {reason}")]
    Setting { name: String, value: String, reason: String },
    /// An `MPI_LITE_*` variable is too long to be read.
    #[error("{name:.64} is longer than {limit} bytes")]
    SettingTooLong { name: String, limit: usize },
    /// The launcher's variables give no way to join. `variable` is the one that shows it.
    #[error("{message}")]
    Environment { variable: &'static str, message: String },
    /// [`join`](crate::join) was called a second time.
    #[error("this process has already joined its job, and can do so only once")]
    AlreadyJoined,
    /// The launcher's socket did not reach this process.
    #[error(
        "PMI_FD={descriptor} is not the launcher's socket: {source}. A wrapper must leave that descriptor \
         open (in Python, close_fds=False). To run alone, set PMI_FD=-1"
    )]
    PmiDescriptor { descriptor: RawFd, source: io::Error },
    /// The PMI server refused a request.
    #[error("the launcher's PMI server said `{reply:.200}` instead of {expected}")]
    Pmi { reply: String, expected: &'static str },
    /// `libpmix` cannot be loaded.
    #[error(
        "the launcher speaks PMIx, but {library} cannot be used: {source}. Add its directory to \
         LD_LIBRARY_PATH, or use `srun --mpi=pmi2` or `mpi-lite run`"
    )]
    PmixLibrary { library: &'static str, source: Cause },
    /// A PMIx call failed. `status` is the name that `libpmix` gives the failure.
    #[error("{step}: PMIx failed with {status}; `srun --mpi=pmi2` and `mpi-lite run` do without PMIx")]
    Pmix { step: String, status: String },
    /// The other side did something that PMI or PMIx does not allow.
    #[error("{0}")]
    Protocol(String),
    /// A key is empty, too long, or has a character that some launcher cannot store.
    #[error("{key:?} is not a key of 1 to {limit} letters")]
    Key { key: String, limit: usize },
    /// A value is too long to be published.
    #[error("cannot publish {len} bytes as {key}: the limit is {limit}")]
    ValueTooLong { key: String, len: usize, limit: usize },
    /// The rank put no such key before the last barrier.
    #[error("rank {rank} has not published {key}")]
    Unpublished { rank: u32, key: String },
    /// Another rank ended the job while this one waited.
    #[error("{step}: the job was ended by {cause}")]
    Ended { step: String, cause: String },
    /// A system call failed, or the connection to the launcher closed.
    #[error("{what}: {source}")]
    Io { what: &'static str, source: io::Error },
    /// A failure outside this crate, such as in a program's own [`Bootstrap`](crate::Bootstrap).
    #[error(transparent)]
    Other(Cause),
}
