//! The one line that a job prints when TCP stands in for an active RDMA port.
//!
//! Ranks agree on who prints it from their published addresses alone. A rank is *odd* if it has an active port
//! that it could not open, or has RDMA where rank 0 has none or the reverse. The lowest odd rank
//! prints. In a healthy job, this costs each rank a look at the addresses of rank 0.

use mpi_lite_bootstrap::{Bootstrap, say};

use super::address::Addresses;
use crate::{Job, Location, Peer, Result};

/// The published entry that says why an active port goes unused.
pub const UNUSED_PORT: &str = "unused";
/// Keeps the entry small, and the line readable.
pub const MAX_REASON: usize = 600;

pub fn has_rdma(addresses: &Addresses) -> bool {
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

/// Rank 0 calls it for the first peer that it reaches by TCP although both have RDMA.
pub fn at_refusal(job: &Job, bootstrap: &dyn Bootstrap, peer: &Location, refusals: &str) -> Result<()> {
    let first = Addresses::fetch(bootstrap, Peer(0))?;
    if job.settings.transports.is_some() || !any_odd(bootstrap, &first, 1..job.size)? {
        warn(&format!("rank 0 on {} cannot reach {peer}{refusals}", job.host));
    }
    Ok(())
}
