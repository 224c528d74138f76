//! The line that a job prints when TCP stands in for an active RDMA port.
//!
//! Ranks agree on who prints it from their published addresses alone. A rank has an RDMA *mismatch* if it could
//! not open an active port, or if it has RDMA and rank 0 has none, or the reverse. The lowest rank with a mismatch
//! prints the warning. In a healthy job, this costs each rank a look at the addresses of rank 0.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use mpi_lite_bootstrap::{Bootstrap, say};

use super::address::Addresses;
use crate::{Job, Location, Peer, Result};

/// The published entry that says why an active port goes unused.
pub const UNUSED_PORT: &str = "unused";
/// Keeps the entry small, and the line readable.
pub const MAX_REASON: usize = 600;

fn has_rdma(addresses: &Addresses) -> bool {
    addresses.of("verbs").or(addresses.of("ofi")).is_some()
}

/// Whether any of `ranks` has a mismatch. It reads no more addresses than it must.
fn any_mismatch(
    bootstrap: &dyn Bootstrap,
    rank_0: &Addresses,
    ranks: impl Iterator<Item = u32>,
) -> Result<bool> {
    for rank in ranks {
        if has_mismatch(&Addresses::fetch(bootstrap, Peer(rank))?, rank_0) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_mismatch(addresses: &Addresses, rank_0: &Addresses) -> bool {
    addresses.of(UNUSED_PORT).is_some() || has_rdma(addresses) != has_rdma(rank_0)
}

fn warn(reason: &str) {
    say(&format!("falling back to TCP, which is slower than RDMA: {reason}. See `mpi-lite doctor`."));
}

/// Every rank calls it, with its own addresses, once all are published.
pub fn at_start(job: &Job, bootstrap: &dyn Bootstrap, own: &Addresses) -> Result<()> {
    if job.settings.transports.is_some() {
        return Ok(());
    }
    let rank_0 = Addresses::fetch(bootstrap, Peer(0))?;
    if has_mismatch(own, &rank_0) && !any_mismatch(bootstrap, &rank_0, (0..job.me.0).rev())? {
        let (here, there) = (job.location(), Location { rank: Peer(0), host: rank_0.host() });
        warn(&match own.of(UNUSED_PORT) {
            Some(reason) => format!("{here} cannot use {}", String::from_utf8_lossy(reason)),
            None if has_rdma(own) => format!("{here} has an RDMA port in use, but {there} has none"),
            None => format!("{there} has an RDMA port in use, but {here} has none"),
        });
    }
    Ok(())
}

/// Reports a pair that takes TCP although both ends have RDMA.
///
/// No rank knows what other hosts print, so each host prints one line at most. A rank that RDMA connects to no peer
/// keeps quiet, unless it is on the host of rank 0. So a fabric that is wholly down gets one line.
#[derive(Default)]
pub struct PairWarning {
    /// What to say about the first such pair.
    reason: Option<String>,
    /// This rank has reached some peer by RDMA.
    has_rdma_peer: bool,
    /// This rank has printed the line, or has found that it need not.
    is_settled: bool,
    /// The host's other ranks cannot bind this socket's name, and so learn that this rank has reported.
    _lock: Option<UnixDatagram>,
}

impl PairWarning {
    /// Learns that `peer`, which has `addresses`, is reached by `transport` after these `refusals`.
    pub fn note(
        &mut self,
        job: &Job,
        bootstrap: &dyn Bootstrap,
        peer: &Location,
        addresses: &Addresses,
        transport: &str,
        refusals: &str,
    ) -> Result<()> {
        self.has_rdma_peer |= ["verbs", "ofi"].contains(&transport);
        if transport == "tcp" && !refusals.is_empty() && has_rdma(addresses) {
            self.reason.get_or_insert_with(|| format!("{} cannot reach {peer}{refusals}", job.location()));
        }
        let Some(reason) = self.reason.as_ref().filter(|_| !self.is_settled) else { return Ok(()) };
        let rank_0 = Addresses::fetch(bootstrap, Peer(0))?;
        if self.has_rdma_peer || rank_0.host() == job.host {
            self.is_settled = true;
            let name = format!("mpi-lite-fallback-{:016x}", job.secret.number(b"fallback"));
            match SocketAddr::from_abstract_name(name).and_then(|name| UnixDatagram::bind_addr(&name)) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Ok(()),
                bound => self._lock = bound.ok(),
            }
            if job.settings.transports.is_some() || !any_mismatch(bootstrap, &rank_0, 0..job.size)? {
                warn(reason);
            }
        }
        Ok(())
    }
}
