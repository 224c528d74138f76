//! The transports between hosts, and the choice of one for each peer.

use std::mem;
use std::sync::Arc;

use mpi_lite_bootstrap::{Bootstrap, TransportKind};

use super::address::Addresses;
use super::coalesce::{Batch, Coalescer, Unbatch};
use super::fallback::{self, MAX_REASON, UNUSED_PORT};
use super::select::Opened;
use crate::{Connection, Error, Header, Job, Location, Network, Payload, Peer, PeerMap, Result, Sink};

/// No transport serves a pair.
#[derive(Debug, thiserror::Error)]
#[error("shm: {shm}{refusals}. Let MPI_LITE_TRANSPORT include tcp on both, or unset it.")]
struct NoPath {
    shm: &'static str,
    refusals: String,
}

/// How far the choice for one peer has come.
enum Route {
    /// With the refusals so far, one for each transport in order.
    Trying(Addresses, Vec<String>),
    Chosen(usize, Batch),
}

/// The open network transports, best first.
pub struct Networks {
    pub open: Vec<Box<dyn Network>>,
    pub coalescer: Coalescer,
    routes: PeerMap<Route>,
    /// A fallback to TCP has been reported.
    has_warned: bool,
    bootstrap: Arc<dyn Bootstrap>,
    job: Job,
}

impl Networks {
    pub fn none(job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Self {
        let (open, coalescer, routes) = (Vec::new(), Coalescer::default(), PeerMap::new(0));
        Self { open, coalescer, routes, has_warned: false, bootstrap, job: job.clone() }
    }

    /// Tells the job how to reach what is open. Either every rank calls it, or none.
    pub fn publish(&mut self, Opened { networks, unused_port }: Opened) -> Result<()> {
        let entries =
            networks.iter().map(|network| (network.capabilities(self.job.me).name, network.address()));
        let note = unused_port.map(|reason| (UNUSED_PORT, reason.bytes().take(MAX_REASON).collect()));
        let addresses = Addresses::new(&self.job.host, entries.chain(note));
        addresses.publish(&*self.bootstrap)?;
        self.bootstrap.barrier("waiting for every rank to open its network endpoints")?;
        (self.open, self.routes) = (networks, PeerMap::new(self.job.size));
        fallback::at_start(&self.job, &*self.bootstrap, &addresses)
    }

    /// The index of the transport that serves `peer`, if that is settled.
    #[inline]
    pub fn chosen(&self, peer: Peer) -> Option<usize> {
        match self.routes.get(peer)? {
            Route::Chosen(index, _) => Some(*index),
            Route::Trying(..) => None,
        }
    }

    /// Takes the choice for `peer` as far as it goes without waiting.
    #[cold]
    pub fn choose(&mut self, peer: Peer) -> Result<()> {
        if self.routes.get(peer).is_none() {
            let addresses = Addresses::fetch(&*self.bootstrap, peer)?;
            self.routes.get_or_insert_with(peer, || Route::Trying(addresses, Vec::new()));
        }
        let Some(route) = self.routes.get_mut(peer) else { return Ok(()) };
        let Route::Trying(addresses, refusals) = route else { return Ok(()) };
        let (me, there) = (self.job.me, Location { rank: peer, host: addresses.host() });
        while let Some(network) = self.open.get_mut(refusals.len()) {
            let name = network.capabilities(me).name;
            match addresses.of(name).map(|address| network.connect(peer, address)) {
                None => refusals.push(format!("; {name}: {peer} does not have it")),
                Some(Connection::Pending) => return Ok(()),
                Some(Connection::Refused(reason)) => refusals.push(format!("; {name}: {reason}")),
                Some(Connection::Ready(why)) => {
                    log::info!("{me} reaches {there} by {name}: {why}{}", refusals.concat());
                    let fell_back = name == "tcp" && !refusals.is_empty() && fallback::has_rdma(addresses);
                    if fell_back && me.0 == 0 && !mem::replace(&mut self.has_warned, true) {
                        fallback::at_refusal(&self.job, &*self.bootstrap, &there, &refusals.concat())?;
                    }
                    *route = Route::Chosen(refusals.len(), Batch::new(network.capabilities(peer).coalesce));
                    return Ok(());
                }
            }
        }
        let shm = match self.job.settings.allows(TransportKind::Shm) {
            true => "they share no memory",
            false => "MPI_LITE_TRANSPORT excludes it",
        };
        let cause = Arc::new(NoPath { shm, refusals: refusals.concat() });
        Err(Error::Unreachable { here: self.job.location(), there, cause })
    }

    /// Sends to a peer whose transport has been chosen.
    #[inline]
    pub fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>, more: bool) -> Option<usize> {
        let Route::Chosen(index, batch) = self.routes.get_mut(to)? else { return None };
        self.coalescer.try_send((&mut *self.open[*index], batch), to, header, payload, more)
    }

    pub fn flush(&mut self) {
        for peer in self.coalescer.end_burst() {
            if let Some(Route::Chosen(index, batch)) = self.routes.get_mut(peer) {
                self.coalescer.release((&mut *self.open[*index], batch), peer);
            }
        }
    }

    #[inline]
    pub fn progress(&mut self, hint: Option<Peer>, sink: &mut impl Sink) -> Result<()> {
        let home = hint.and_then(|peer| self.chosen(peer));
        for (index, network) in self.open.iter_mut().enumerate() {
            network.progress(hint.filter(|_| home == Some(index)), &mut Unbatch(sink))?;
        }
        Ok(())
    }

    pub fn has_backlog(&self) -> bool {
        !self.coalescer.holding.is_empty() || self.open.iter().any(|network| network.has_backlog())
    }

    pub fn close(&mut self) {
        (self.routes, self.coalescer) = (PeerMap::new(0), Coalescer::default());
        self.open.clear();
    }
}
