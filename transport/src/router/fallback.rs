//! The line that a job prints when TCP stands in for an active RDMA port.
//!
//! Ranks agree on who prints it from their published addresses alone. A rank is *odd* if it has an active port
//! that it could not open, or has RDMA where rank 0 has none or the reverse. The lowest odd rank
//! prints. In a healthy job, this costs each rank a look at the addresses of rank 0.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use mpi_lite_bootstrap::{Bootstrap, say};

use super::address::Addresses;
use crate::rdma::secret_number;
use crate::{Job, Location, Peer, Result};

/// The published entry that says why an active port goes unused.
pub const UNUSED_PORT: &str = "unused";
/// Keeps the entry small, and the line readable.
pub const MAX_REASON: usize = 600;

fn has_rdma(addresses: &Addresses) -> bool {
    addresses.of("verbs").or(addresses.of("ofi")).is_some()
}

/// Whether any of `ranks` is odd. It reads no more addresses than it must.
fn any_odd(bootstrap: &dyn Bootstrap, first: &Addresses, ranks: impl Iterator<Item = u32>) -> Result<bool> {
    for rank in ranks {
        if is_odd(&Addresses::fetch(bootstrap, Peer(rank))?, first) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_odd(addresses: &Addresses, first: &Addresses) -> bool {
    addresses.of(UNUSED_PORT).is_some() || has_rdma(addresses) != has_rdma(first)
}

fn warn(reason: &str) {
    say(&format!("falling back to TCP, which is slower than RDMA: {reason}. See `mpi-lite doctor`."));
}

/// Every rank calls it, with its own addresses, once all are published.
pub fn at_start(job: &Job, bootstrap: &dyn Bootstrap, own: &Addresses) -> Result<()> {
    if job.settings.transports.is_some() {
        return Ok(());
    }
    let first = Addresses::fetch(bootstrap, Peer(0))?;
    if is_odd(own, &first) && !any_odd(bootstrap, &first, (0..job.me.0).rev())? {
        let (here, there) = (format!("{} on {}", job.me, job.host), format!("rank 0 on {}", first.host()));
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
/// No rank knows what the others print. A host prints one line at most. If nothing connects, that of rank 0 speaks for all.
#[derive(Default)]
pub struct Refusals {
    /// The first such pair, until it is reported.
    first: Option<String>,
    /// This rank has reached some peer by RDMA.
    has_rdma_peer: bool,
    has_had_turn: bool,
    /// Shows the host's other ranks that this one has reported.
    _claim: Option<UnixDatagram>,
}

impl Refusals {
    /// Learns that `peer`, which has `addresses`, is reached by `transport` after these `refusals`.
    pub fn note(
        &mut self,
        (job, bootstrap): (&Job, &dyn Bootstrap),
        (peer, addresses): (&Location, &Addresses),
        transport: &str,
        refusals: &str,
    ) -> Result<()> {
        self.has_rdma_peer |= ["verbs", "ofi"].contains(&transport);
        if transport == "tcp" && !refusals.is_empty() && has_rdma(addresses) {
            self.first.get_or_insert_with(|| format!("{} cannot reach {peer}{refusals}", job.location()));
        }
        let Some(reason) = self.first.as_ref().filter(|_| !self.has_had_turn) else { return Ok(()) };
        let first = Addresses::fetch(bootstrap, Peer(0))?;
        if self.has_rdma_peer || first.host() == job.host {
            self.has_had_turn = true;
            let name = format!("mpi-lite-fallback-{:016x}", secret_number(job, b"fallback"));
            match SocketAddr::from_abstract_name(name).and_then(|name| UnixDatagram::bind_addr(&name)) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Ok(()),
                claim => self._claim = claim.ok(),
            }
            if job.settings.transports.is_some() || !any_odd(bootstrap, &first, 0..job.size)? {
                warn(reason);
            }
        }
        Ok(())
    }
}
