//! Which network transports a rank opens.

use mpi_lite_bootstrap::TransportKind;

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

/// Opens those that are allowed and work. `one_host` says that no peer is remote.
///
/// An RDMA transport that fails is passed over, unless the user named it.
pub fn open_networks(job: &Job, one_host: bool) -> Result<Opened> {
    let settings = &job.settings;
    let scope = if one_host { Scope::Loopback } else { Scope::Network };
    let (mut networks, mut reasons) = (Vec::<Box<dyn Network>>::new(), Vec::new());
    for kind in [TransportKind::Verbs, TransportKind::Ofi] {
        let opened = match kind {
            _ if !settings.allows(kind) => continue,
            TransportKind::Verbs => Verbs::open(job).map(|verbs| networks.push(Box::new(verbs))),
            _ => Ofi::open_within(job, scope).map(|ofi| networks.push(Box::new(ofi))),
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
    let expected = if networks.is_empty() && !reasons.is_empty() { ports::expected(settings) } else { None };
    let unused_port = reasons.into_iter().find(|(kind, _)| Some(*kind) == expected).map(|(_, reason)| reason);
    if settings.allows(TransportKind::Tcp) {
        networks.push(Box::new(Tcp::open(job, scope)?));
    }
    Ok(Opened { networks, unused_port })
}
