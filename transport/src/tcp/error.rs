//! What can go wrong with TCP, and what to do about it.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::{Error, Job, Peer};

/// The cause in every [`Error`] of this transport.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // Each message shows what its fields are.
pub enum Failure {
    #[error("cannot list the network interfaces: {0}")]
    Interfaces(io::Error),
    #[error("cannot listen: {0}")]
    Listen(io::Error),
    #[error("cannot listen on loopback: {0}. Bring `lo` up, or unset MPI_LITE_TRANSPORT.")]
    ListenOnLoopback(io::Error),
    #[error(
        "none of the {} ports in MPI_LITE_PORTS={}-{} is free ({last}). Each rank on a host needs a port of \
         its own, so this job needs up to {ranks} ports. Widen the range.",
        ports.len(), ports.start(), ports.end()
    )]
    NoFreePort { ports: RangeInclusive<u16>, ranks: u32, last: io::Error },
    #[error("cannot accept connections: {0}")]
    Accept(io::Error),
    #[error("it needs two file descriptors for its connections: {0}{hint}", hint = descriptor_hint(.0))]
    NoDescriptors(io::Error),
    #[error("cannot watch its sockets: {0}{hint}", hint = descriptor_hint(.0))]
    Poll(io::Error),
    #[error("{0} published a TCP address that cannot be read")]
    UnreadableAddress(Peer),
    #[error(
        "{fates}. Check that the rank still runs and that no firewall is in the way, or set MPI_LITE_PORTS or \
         MPI_LITE_INTERFACES."
    )]
    NoAddressWorks { fates: String },
    #[error(
        "no answer for {seconds} s. That host is down or cut off; MPI_LITE_TIMEOUT sets how long to wait."
    )]
    Silent { seconds: f64 },
    #[error("the connection was closed. That rank has probably ended.")]
    Closed,
    #[error("it sent a malformed record")]
    Malformed,
    #[error(transparent)]
    Socket(io::Error),
}

fn descriptor_hint(error: &io::Error) -> &'static str {
    if error.raw_os_error() == Some(libc::EMFILE) { ". Raise `ulimit -n`." } else { "" }
}

impl Failure {
    /// What `error` means on an established connection.
    pub(super) fn of_connection(error: io::Error, job: &Job) -> Self {
        match error.kind() {
            ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => {
                Self::Silent { seconds: job.settings.silence_limit().as_secs_f64() }
            }
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Self::Closed,
            _ => error.downcast().unwrap_or_else(Self::Socket),
        }
    }

    /// As the failure of the whole transport.
    pub(super) fn breaks(self, job: &Job) -> Error {
        Error::Broken { here: job.location(), transport: "TCP", cause: Arc::new(self) }
    }
}
