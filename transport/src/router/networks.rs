//! The transports between hosts, and the choice of one for each peer.

use std::ops::ControlFlow;
use std::sync::Arc;

use mpi_lite_bootstrap::{Bootstrap, TransportKind};

use super::address::Addresses;
use super::coalesce::{Batch, Coalescer, Unbatch};
use super::fallback::{MAX_REASON, PairWarning, UNUSED_PORT};
use super::select::Opened;
use crate::{
    Connection, Destination, Error, Header, Job, Locality, Location, Network, Payload, Peer, PeerMap, Result,
    Sink, Token,
};

/// No transport serves a pair.
#[derive(Debug, thiserror::Error)]
#[error("shm: {shm}{refusals}.{advice}")]
struct NoPath {
    shm: &'static str,
    refusals: String,
    advice: &'static str,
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
    pub locality: Arc<Locality>,
    /// The first transport is the program's own.
    has_own: bool,
    warning: PairWarning,
    bootstrap: Arc<dyn Bootstrap>,
    job: Job,
}

impl Networks {
    pub fn none(job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Self {
        Self {
            open: Vec::new(),
            coalescer: Coalescer::default(),
            routes: PeerMap::new(0),
            locality: Locality::on_one_host(vec![job.me]),
            has_own: false,
            warning: PairWarning::default(),
            bootstrap,
            job: job.clone(),
        }
    }

    /// Takes what is open, and tells the job how to reach it. A barrier must follow.
    pub fn publish(&mut self, own: Option<Box<dyn Network>>, mut opened: Opened) -> Result<Addresses> {
        let note =
            opened.unused_port.take().map(|reason| (UNUSED_PORT, reason.bytes().take(MAX_REASON).collect()));
        self.has_own = own.is_some();
        self.open = own.into_iter().chain(opened.into_networks()).collect();
        self.routes = PeerMap::new(self.job.size);
        let entries =
            self.open.iter().map(|network| (network.capabilities(self.job.me).name, network.address()));
        let addresses = Addresses::new(&self.job.host, entries.chain(note));
        addresses.publish(&*self.bootstrap)?;
        Ok(addresses)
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
                    let (index, refusals) = (refusals.len(), refusals.concat());
                    log::info!("{me} reaches {there} by {name}: {why}{refusals}");
                    self.warning.note(&self.job, &*self.bootstrap, &there, addresses, name, &refusals)?;
                    *route = Route::Chosen(index, Batch::new(network.capabilities(peer).coalesce));
                    return Ok(());
                }
            }
        }
        let (refusals, peer_has_tcp) = (refusals.concat(), addresses.of("tcp").is_some());
        Err(self.unreachable(there, refusals, peer_has_tcp))
    }

    /// The error for a peer that every transport has refused.
    fn unreachable(&self, there: Location, refusals: String, peer_has_tcp: bool) -> Error {
        let settings = &self.job.settings;
        let shm = match (settings.allows(TransportKind::Shm), self.locality.neighbours.contains(&there.rank))
        {
            (false, _) => "MPI_LITE_TRANSPORT leaves it out",
            (true, true) => "`ulimit -f` or `-v` leaves too little for it",
            (true, false) => "they share no memory",
        };
        // A program that brings its own transport may well have left TCP out itself.
        let advice = match settings.allows(TransportKind::Tcp) && peer_has_tcp || self.has_own {
            true => "",
            false => " Let MPI_LITE_TRANSPORT include tcp on both, or unset it.",
        };
        Error::Unreachable {
            here: self.job.location(),
            there,
            cause: Arc::new(NoPath { shm, refusals, advice }),
        }
    }

    /// Sends to a peer whose transport has been chosen.
    #[inline]
    pub fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>, more: bool) -> Option<usize> {
        let Route::Chosen(index, batch) = self.routes.get_mut(to)? else { return None };
        self.coalescer.try_send(&mut *self.open[*index], batch, to, header, payload, more)
    }

    pub fn flush(&mut self) {
        for peer in self.coalescer.end_burst() {
            if let Some(Route::Chosen(index, batch)) = self.routes.get_mut(peer) {
                self.coalescer.release(&mut *self.open[*index], batch, peer);
            }
        }
    }

    #[inline]
    pub fn progress(&mut self, hint: Option<Peer>, sink: &mut impl Sink) -> Result<()> {
        let hinted = hint.and_then(|peer| self.chosen(peer));
        for index in 0..self.open.len() {
            let (better, rest) = self.open.split_at_mut(index);
            let mut sink = PassOver { better, sink: Unbatch(&mut *sink) };
            rest[0].progress(hint.filter(|_| hinted == Some(index)), &mut sink)?;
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

/// Tells the better transports of each frame that comes by a worse one, on its way to `sink`.
struct PassOver<'a, S> {
    better: &'a mut [Box<dyn Network>],
    sink: S,
}

impl<S: Sink> Sink for PassOver<'_, S> {
    fn frame(&mut self, from: Peer, header: Header, payload: &[u8]) -> ControlFlow<()> {
        self.better.iter_mut().for_each(|network| network.passed_over_by(from));
        self.sink.frame(from, header, payload)
    }

    fn direct_receive(&mut self, from: Peer, header: Header, len: usize) -> Option<Destination> {
        self.better.iter_mut().for_each(|network| network.passed_over_by(from));
        self.sink.direct_receive(from, header, len)
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        self.sink.completed(token)
    }
}
