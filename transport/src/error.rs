//! Why a transport could not open, or lost a peer.

use std::fmt;
use std::sync::Arc;

use crate::peer::Peer;

/// The result of a transport's step.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A transport's own account of what went wrong. It says what was tried, and what to do.
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// A rank and its host, as messages name them: `rank 3 on node2`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The rank in the job.
    pub rank: Peer,
    /// Its host's name.
    pub host: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.rank, self.host)
    }
}

/// A failure of a transport. Once a job runs, any of these ends it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // Each message shows what its fields are.
pub enum Error {
    /// The launcher failed.
    #[error(transparent)]
    Bootstrap(Arc<mpi_lite_bootstrap::Error>),
    /// A transport cannot be opened on this host.
    #[error("{here} cannot set up {transport}: {cause}")]
    Open { here: Location, transport: &'static str, cause: Cause },
    /// No path to a peer was found.
    #[error("{here} cannot reach {there}: {cause}")]
    Unreachable { here: Location, there: Location, cause: Cause },
    /// A peer that had been reached has ended, or is cut off. `path` names the transport and the address.
    #[error("{here} lost {there} ({path}): {cause}")]
    Lost { here: Location, there: Location, path: String, cause: Cause },
    /// A transport has failed as a whole.
    #[error("{here} can no longer use {transport}: {cause}")]
    Broken { here: Location, transport: &'static str, cause: Cause },
    /// The transports have been closed, for this reason.
    #[error("{0}")]
    Closed(String),
}

impl From<mpi_lite_bootstrap::Error> for Error {
    fn from(error: mpi_lite_bootstrap::Error) -> Self {
        Self::Bootstrap(Arc::new(error))
    }
}
