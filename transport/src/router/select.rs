//! Which network transports a rank opens.

//PORT-RDMA use std::sync::Arc;

use mpi_lite_bootstrap::TransportKind;

//PORT-RDMA use crate::rdma::ports;
use crate::tcp::Tcp;
use crate::{Job, Network, Result, Scope};

/// What a rank could open.
pub struct Opened {
    /// Best first.
    pub networks: Vec<Box<dyn Network>>,
    /// Why an active RDMA port goes unused, if one does and the user has not said so.
    pub unused_port: Option<String>,
}

/// Opens those that are allowed and work. `one_host` says that no peer is remote.
///
/// An RDMA transport that fails is passed over, unless the user named it.
pub fn open_networks(job: &Job, one_host: bool) -> Result<Opened> {
    let scope = if one_host { Scope::Loopback } else { Scope::Network };
    let mut opened = open_rdma(job, scope)?;
    if job.settings.allows(TransportKind::Tcp) {
        opened.networks.push(Box::new(Tcp::open(job, scope)?));
    }
    Ok(opened)
}

fn open_rdma(job: &Job, scope: Scope) -> Result<Opened> {
    //PORT-RDMA: restore from links/select.rs on main
    Ok(Opened { networks: Vec::new(), unused_port: None })
}
