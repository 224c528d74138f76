//! Start-up: the ranks find their hosts, and open the transports that the job needs.

use std::sync::Arc;

use mpi_lite_bootstrap::{Bootstrap, TransportKind};

use super::networks::Networks;
use super::select::Opened;
use super::{Router, fallback};
use crate::loopback::Loopback;
use crate::shm::{Host, Shm, SingleCopy};
use crate::{Hosts, Job, Locality, Network, Result, Scope};

const OPENING: &str = "waiting for every rank to open its network endpoints";

impl Router {
    /// Opens the built-in transports that the job needs. Every rank calls it, once.
    pub fn open(job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Result<Self> {
        Self::start(None, job, bootstrap)
    }

    /// As [`open`](Self::open), with a transport of the caller's own. It ranks below shared memory,
    /// and above the built-in networks.
    pub fn over(network: Box<dyn Network>, job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Result<Self> {
        Self::start(Some(network), job, bootstrap)
    }

    fn start(own: Option<Box<dyn Network>>, job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Result<Self> {
        let mut router = Self {
            shm: None,
            polls: 0,
            loopback: Loopback::new(job.me),
            networks: Networks::none(job, Arc::clone(&bootstrap)),
            here: job.location(),
            placement: None,
            heap: None,
            single_copy: None,
            failure: None,
        };
        if job.size == 1 {
            return Ok(router);
        }
        if let Some((host, placement)) = Host::discover(job, &*bootstrap)? {
            router.networks.locality = Locality::on_one_host(host.ranks());
            (router.placement, router.heap) = (Some(placement), Some(Arc::new(host.heap(job)?)));
            router.single_copy = router.heap.clone().and_then(SingleCopy::new);
            if router.neighbours().len() > 1 && job.settings.allows(TransportKind::Shm) {
                router.shm = Shm::open(job, host)?;
            }
        }
        let one_host = router.neighbours().len() == job.size as usize;
        if one_host && router.shm.is_some() {
            return Ok(router);
        }
        let mut opened =
            Opened::new(job, if one_host { Scope::Loopback } else { Scope::Network }, router.neighbours())?;
        if !one_host {
            Hosts::publish(&*bootstrap, router.neighbours())?;
            bootstrap.barrier(OPENING)?;
            opened.open_beacon_ports();
        }
        let addresses = router.networks.publish(own, opened)?;
        if one_host {
            bootstrap.barrier(OPENING)?;
        } else {
            // Its barrier also covers the addresses.
            let (hosts, neighbours) = (Hosts::gather(&*bootstrap)?, router.neighbours().to_vec());
            router.networks.locality = Arc::new(Locality { hosts, neighbours });
        }
        fallback::at_start(job, &*bootstrap, &addresses)?;
        Ok(router)
    }
}
