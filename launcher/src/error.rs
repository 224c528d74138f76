//! Why a job could not be started.

use std::io;
use std::path::PathBuf;

/// The result of preparing a job.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a job could not be started. The text names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // Each message shows what its fields are.
pub enum Error {
    /// An `MPI_LITE_*` variable is bad.
    #[error(transparent)]
    Setting(mpi_lite_bootstrap::Error),
    /// An option, a list of hosts or a scheduler's variable cannot be used as it is written.
    #[error("{0}")]
    Invalid(String),
    /// The ranks do not fit the hosts, slots or cores.
    #[error("{0}")]
    Placement(String),
    /// Several ranks were asked of a program that can only run alone.
    #[error("{0}")]
    CannotJoin(String),
    /// The hard limit on open files is too low for the job.
    #[error("{processes} processes need {needed} open files, but {allowed} are allowed: raise `ulimit -Hn`")]
    OpenFiles { processes: usize, needed: u64, allowed: u64 },
    /// A hostfile cannot be read.
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    /// A rank's output cannot be saved.
    #[error("cannot write {path} (--output-filename): {source}")]
    Write { path: PathBuf, source: io::Error },
    /// The command that reaches another host cannot be run.
    #[error("cannot run {program}: {source}")]
    Spawn { program: String, source: io::Error },
    /// An agent was started by a launcher that it cannot talk to.
    #[error(
        "this host has mpi-lite {agent}, but the launcher is {launcher}: install the same version on every host"
    )]
    Version { agent: &'static str, launcher: String },
    /// An agent's connection to the launcher closed.
    #[error("lost the launcher")]
    LauncherLost,
    /// Another system call failed.
    #[error("cannot start the job: {0}")]
    Io(#[from] io::Error),
    /// One of the above, with the host, line, option or variable that it is about.
    #[error("{place}: {source}")]
    At { place: String, source: Box<Error> },
}

impl Error {
    /// Names the host, line, option or variable that this error is about.
    pub fn at(self, place: impl ToString) -> Self {
        Self::At { place: place.to_string(), source: Box::new(self) }
    }
}
