//! Which network transports a rank opens.

use std::sync::Arc;

use mpi_lite_bootstrap::TransportKind;

use crate::ofi::{self, Ofi};
use crate::rdma::{Device, Endpoint, OpenError, ports};
use crate::tcp::Tcp;
use crate::verbs::{self, Verbs};
use crate::{Error, Job, Network, Peer, Result, Scope};

/// An RDMA transport that the user asked for cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("{0}. MPI_LITE_TRANSPORT names it: unset the variable to use what works.")]
struct Named(OpenError);

/// What a rank could open.
pub struct Opened {
    verbs: Option<Endpoint<Verbs>>,
    ofi: Option<Endpoint<Ofi>>,
    tcp: Option<Tcp>,
    /// Why an active RDMA port goes unused, if one does and the user has not said so.
    pub unused_port: Option<String>,
}

impl Opened {
    /// Opens those that are allowed and work. An RDMA transport that fails is passed over, unless the user named it.
    pub fn new(job: &Job, scope: Scope) -> Result<Self> {
        let mut reasons = Vec::new();
        let verbs =
            open_rdma(job, TransportKind::Verbs, || verbs::choose(job).into_endpoint(job), &mut reasons)?;
        let ofi =
            open_rdma(job, TransportKind::Ofi, || ofi::choose(job, scope)?.into_endpoint(job), &mut reasons)?;
        let all_failed = verbs.is_none() && ofi.is_none() && !reasons.is_empty();
        let expected = if all_failed { ports::expected(&job.settings) } else { None };
        let unused = reasons.iter().find(|(kind, _)| Some(*kind) == expected);
        let tcp = job.settings.allows(TransportKind::Tcp).then(|| Tcp::open(job, scope)).transpose()?;
        Ok(Self { verbs, ofi, tcp, unused_port: unused.map(|(_, reason)| reason.to_string()) })
    }

    /// The `ranks` of a host use the same device, whose queue pairs are limited.
    pub fn share_devices_among(&mut self, ranks: usize) {
        self.verbs.iter_mut().for_each(|endpoint| endpoint.share_device_among(ranks));
    }

    /// The ranks of a host spread over its equal TCP links.
    pub fn share_links_among(&mut self, neighbours: &[Peer]) {
        self.tcp.iter_mut().for_each(|tcp| tcp.share_links_among(neighbours));
    }

    /// A job works without them, so they take only the ports that all ranks' other listeners have left.
    pub fn open_beacon_ports(&mut self) {
        self.verbs.iter_mut().for_each(Endpoint::open_beacon_port);
        self.ofi.iter_mut().for_each(Endpoint::open_beacon_port);
    }

    /// Best first.
    pub fn into_networks(self) -> impl Iterator<Item = Box<dyn Network>> {
        fn boxed(network: impl Network + 'static) -> Box<dyn Network> {
            Box::new(network)
        }
        [self.verbs.map(boxed), self.ofi.map(boxed), self.tcp.map(boxed)].into_iter().flatten()
    }
}

fn open_rdma<D: Device>(
    job: &Job,
    kind: TransportKind,
    open: impl FnOnce() -> Result<Endpoint<D>, OpenError>,
    reasons: &mut Vec<(TransportKind, OpenError)>,
) -> Result<Option<Endpoint<D>>> {
    if !job.settings.allows(kind) {
        return Ok(None);
    }
    match open() {
        Ok(endpoint) => Ok(Some(endpoint)),
        Err(reason) if job.settings.names(kind) => {
            Err(Error::Open { here: job.location(), transport: D::NAME, cause: Arc::new(Named(reason)) })
        }
        Err(reason) => {
            log::info!("{} passes over {kind}: {reason}", job.me);
            reasons.push((kind, reason));
            Ok(None)
        }
    }
}
