//! The `MPI_LITE_*` variables, parsed once.

use std::ops::RangeInclusive;
use std::time::Duration;

/// A built-in transport. The order is the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TransportKind {
    /// Shared memory.
    Shm,
    /// InfiniBand or RoCE, through reliable connections.
    Verbs,
    /// libfabric.
    Ofi,
    /// TCP.
    Tcp,
}

/// What the user chose.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `MPI_LITE_TRANSPORT`: the only transports to use. `None` picks the best per peer.
    pub transports: Option<Vec<TransportKind>>,
    /// `MPI_LITE_PORTS`: the range for every listener.
    pub ports: Option<RangeInclusive<u16>>,
    /// `MPI_LITE_TIMEOUT`: how long a peer may be unreachable.
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { transports: None, ports: None, timeout: Duration::from_secs(30) }
    }
}

impl Settings {
    /// Whether `kind` may be used.
    pub fn allows(&self, kind: TransportKind) -> bool {
        self.transports.as_ref().is_none_or(|chosen| chosen.contains(&kind))
    }

    /// Whether the user asked for `kind` by name.
    pub fn names(&self, kind: TransportKind) -> bool {
        self.transports.as_ref().is_some_and(|chosen| chosen.contains(&kind))
    }
}
