//! Which network transports a rank opens.

use mpi_lite_bootstrap::TransportKind;

use crate::tcp::{Scope, Tcp};
use crate::{Job, Network, Result};

/// Opens, best first, those that are allowed and work. `one_host` says that no peer is remote.
pub fn open_networks(job: &Job, one_host: bool) -> Result<Vec<Box<dyn Network>>> {
    let mut open: Vec<Box<dyn Network>> = Vec::new();
    if job.settings.allows(TransportKind::Tcp) {
        open.push(Box::new(Tcp::open(job, if one_host { Scope::Loopback } else { Scope::Network })?));
    }
    Ok(open)
}
