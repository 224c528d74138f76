//! Which network transports a rank opens.

use mpi_lite_bootstrap::{Bootstrap, TransportKind};

use crate::rdma::ports;
use crate::tcp::{Scope, Tcp};
use crate::{Error, Job, Network, Ofi, Result, Verbs};

/// What a rank could open.
pub struct Opened {
    /// Best first.
    pub networks: Vec<Box<dyn Network>>,
    /// Why an active RDMA port goes unused, if one does and the user has not said so.
    pub unused_port: Option<String>,
}

/// Opens those that are allowed and work. `one_host` says that no peer is remote. Every rank calls it, or none.
///
/// An RDMA transport that fails is passed over, unless the user named it.
pub fn open_networks(job: &Job, bootstrap: &dyn Bootstrap, one_host: bool) -> Result<Opened> {
    let settings = &job.settings;
    let scope = if one_host { Scope::Loopback } else { Scope::Network };
    let (mut verbs, mut ofi, mut reasons) = (None, None, Vec::new());
    for kind in [TransportKind::Verbs, TransportKind::Ofi] {
        let opened = match kind {
            _ if !settings.allows(kind) => continue,
            TransportKind::Verbs => Verbs::open(job).map(|opened| verbs = Some(opened)),
            _ => Ofi::open_within(job, scope).map(|opened| ofi = Some(opened)),
        };
        match opened {
            Ok(()) => {}
            Err(error) if settings.names(kind) => {
                return Err(Error(format!(
                    "MPI_LITE_TRANSPORT names {kind}, which {} cannot use: {error}. \
                     Unset the variable to use what works.",
                    job.host
                )));
            }
            Err(error) => {
                log::info!("{} passes over {kind}: {error}", job.me);
                reasons.push((kind, error.0));
            }
        }
    }
    let has_rdma = verbs.is_some() || ofi.is_some();
    let expected = if !has_rdma && !reasons.is_empty() { ports::expected(settings) } else { None };
    let unused_port = reasons.into_iter().find(|(kind, _)| Some(*kind) == expected).map(|(_, reason)| reason);
    let tcp = settings.allows(TransportKind::Tcp).then(|| Tcp::open(job, scope)).transpose()?;
    if !one_host {
        // A job works without beacons, so they take only the ports that all other listeners have left.
        bootstrap.barrier("waiting for every rank to open its network endpoints")?;
        verbs.iter().for_each(|verbs| verbs.0.open_beacon_port(job));
        ofi.iter().for_each(|ofi| ofi.0.open_beacon_port(job));
    }
    let networks = [verbs.map(boxed), ofi.map(boxed), tcp.map(boxed)].into_iter().flatten().collect();
    Ok(Opened { networks, unused_port })
}

fn boxed(network: impl Network + 'static) -> Box<dyn Network> {
    Box::new(network)
}
