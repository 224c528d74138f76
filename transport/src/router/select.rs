//! Which network transports a rank opens.

use std::path::Path;
use std::sync::Arc;

use mpi_lite_bootstrap::TransportKind;

use crate::ofi::{self, Ofi};
use crate::rdma::{Device, Endpoint, OpenError, Place, Rails, ports};
use crate::tcp::Tcp;
use crate::verbs::{self, Verbs};
use crate::{Error, Job, Network, Peer, Result, Scope};

/// An RDMA transport that the user asked for cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("{0}. MPI_LITE_TRANSPORT names it: unset the variable to use what works.")]
struct Named(OpenError);

/// What a rank could open.
pub struct Opened {
    /// One for each rail.
    verbs: Vec<Endpoint<Verbs>>,
    ofi: Option<Endpoint<Ofi>>,
    tcp: Option<Tcp>,
    size: u32,
    /// Why an active RDMA port goes unused, if one does and the user has not said so.
    pub unused_port: Option<String>,
}

impl Opened {
    /// Opens those that are allowed and work. An RDMA transport that fails is passed over, unless the user named it.
    pub fn new(job: &Job, scope: Scope, neighbours: &[Peer]) -> Result<Self> {
        let (place, mut reasons, mut needs_libfabric) = (Place::among(neighbours, job.me), Vec::new(), false);
        let open_verbs = || {
            let choice = verbs::choose(job, &place);
            needs_libfabric = choice.needs_libfabric;
            choice.into_endpoints(job)
        };
        let mut verbs = open_rdma(job, TransportKind::Verbs, open_verbs, &mut reasons)?;
        // Any rank of the host may use the same device, whose queue pairs are limited.
        verbs.iter_mut().for_each(|endpoint| endpoint.share_device_among(place.ranks));
        let open_ofi = || ofi::choose(job, scope, &place, needs_libfabric)?.into_endpoints(job);
        let ofi = open_rdma(job, TransportKind::Ofi, open_ofi, &mut reasons)?.pop();
        let all_failed = verbs.is_empty() && ofi.is_none() && !reasons.is_empty();
        let expected =
            if all_failed { ports::expected(Path::new(ports::CLASSES), &job.settings) } else { None };
        reasons.retain(|(kind, _)| expected.is_some_and(|expected| needs_libfabric || *kind == expected));
        let unused = Vec::from_iter(reasons.iter().map(|(_, reason)| reason.to_string()));
        let mut tcp = job.settings.allows(TransportKind::Tcp).then(|| Tcp::open(job, scope)).transpose()?;
        tcp.iter_mut().for_each(|tcp| tcp.share_links_among(neighbours));
        Ok(Self {
            verbs,
            ofi,
            tcp,
            size: job.size,
            unused_port: (!unused.is_empty()).then(|| unused.join("; ")),
        })
    }

    /// A job works without beacon ports. So this is called once every rank's TCP listener has its port.
    pub fn open_beacon_ports(&mut self) {
        self.verbs.iter_mut().take(1).for_each(Endpoint::open_beacon_port);
        self.ofi.iter_mut().for_each(Endpoint::open_beacon_port);
    }

    /// Best first.
    pub fn into_networks(self) -> impl Iterator<Item = Box<dyn Network>> {
        fn boxed(network: impl Network + 'static) -> Box<dyn Network> {
            Box::new(network)
        }
        let verbs = (!self.verbs.is_empty()).then(|| Rails::new(self.verbs, self.size));
        [verbs.map(boxed), self.ofi.map(boxed), self.tcp.map(boxed)].into_iter().flatten()
    }
}

fn open_rdma<D: Device>(
    job: &Job,
    kind: TransportKind,
    open: impl FnOnce() -> Result<Vec<Endpoint<D>>, OpenError>,
    reasons: &mut Vec<(TransportKind, OpenError)>,
) -> Result<Vec<Endpoint<D>>> {
    if !job.settings.allows(kind) {
        return Ok(Vec::new());
    }
    match open() {
        Ok(endpoints) => Ok(endpoints),
        Err(reason) if job.settings.names(kind) => {
            Err(Error::Open { here: job.location(), transport: D::NAME, cause: Arc::new(Named(reason)) })
        }
        Err(reason) => {
            log::info!("{} passes over {kind}: {reason}", job.me);
            reasons.push((kind, reason));
            Ok(Vec::new())
        }
    }
}
