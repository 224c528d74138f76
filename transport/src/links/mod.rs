//! All of a rank's transports as one: each peer is served by the best that reaches it.

mod fallback;
mod loopback;
pub(crate) mod networks;
mod select;

use std::hint::cold_path;
use std::sync::Arc;

pub use loopback::Loopback;
use mpi_lite_bootstrap::{Bootstrap, TransportKind};
use networks::Networks;

use crate::shm::{Host, Occasion, Seats, Shm};
use crate::{
    Bulk, Departure, Error, Event, Header, Job, Limits, Network, Peer, Result, Sleep, Take, Transport,
};

/// Every so many polls ignore the expected peer, so that a busy one starves no other. Between
/// them, a rank that expects a local peer spares itself the networks' system calls.
const POLLS_PER_FAIR_TURN: u32 = 128;

/// Who showed the last event.
#[derive(Clone, Copy)]
enum Source {
    Shm,
    Loopback,
    Network(usize),
}

/// A transport to every rank of the job, this one included.
pub struct Links {
    shm: Option<Shm>,
    shown: Source,
    polls: u32,
    me: Peer,
    loopback: Loopback,
    networks: Networks,
    neighbours: Vec<Peer>,
    seats: Option<Seats>,
    failure: Option<Error>,
}

impl Links {
    /// Opens the built-in transports that the job needs. Every rank calls it.
    pub fn open(job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Result<Self> {
        let mut links = Self::alone(job, Arc::clone(&bootstrap));
        if job.size == 1 {
            return Ok(links);
        }
        if let Some(host) = Host::meet(job, &*bootstrap)? {
            links.neighbours = host.ranks();
            links.seats = Some(host.seats(job)?);
            if links.neighbours.len() > 1 && job.settings.allows(TransportKind::Shm) {
                links.shm = Shm::open(job, host)?;
            }
        }
        let one_host = links.neighbours.len() == job.size as usize;
        if !one_host || links.shm.is_none() {
            links.networks.publish(select::open_networks(job, &*bootstrap, one_host)?)?;
        }
        Ok(links)
    }

    /// Uses a transport of the caller's own for all other ranks. Every rank calls it.
    pub fn over(network: Box<dyn Network>, job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Result<Self> {
        let mut links = Self::alone(job, bootstrap);
        links.networks.is_built_in = false;
        links.networks.publish(select::Opened { networks: vec![network], unused_port: None })?;
        Ok(links)
    }

    fn alone(job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Self {
        Self {
            shm: None,
            shown: Source::Shm,
            polls: 0,
            me: job.me,
            loopback: Loopback::new(job.me),
            networks: Networks::none(job, bootstrap),
            neighbours: vec![job.me],
            seats: None,
            failure: None,
        }
    }

    /// The ranks that could share memory with this one, itself included, in order.
    pub fn neighbours(&self) -> &[Peer] {
        &self.neighbours
    }

    /// The name of the transport to `peer`, once it has been chosen.
    pub fn chosen_name(&self, peer: Peer) -> Option<&'static str> {
        self.settled(peer).map(|transport| transport.name(peer))
    }

    /// Takes note of where this rank runs, and moves to a free core if another rank needs this one.
    pub fn take_seat(&mut self, occasion: Occasion) {
        self.seats.iter_mut().for_each(|seats| seats.take(occasion));
    }

    /// Tells the host's other ranks that this one gives up its core, or has it back.
    pub fn set_yielding(&self, yielding: bool) {
        self.shm.iter().for_each(|shm| shm.set_yielding(yielding));
    }

    /// Whether `peer` is known to be on a core of this host.
    pub fn is_running(&mut self, peer: Peer) -> bool {
        self.local(peer).is_some_and(|shm| shm.is_running(peer))
    }

    /// Drops every transport. From here on, a poll fails with `reason`.
    pub fn close(&mut self, reason: Error) {
        (self.shm, self.seats) = (None, None);
        self.loopback = Loopback::new(self.me);
        self.networks.close();
        self.failure = Some(reason);
    }

    #[inline(always)]
    fn local(&mut self, peer: Peer) -> Option<&mut Shm> {
        self.shm.as_mut().filter(|shm| shm.reaches(peer))
    }

    /// The transport to `peer`, if one has been chosen.
    fn settled(&self, peer: Peer) -> Option<&dyn Transport> {
        match &self.shm {
            Some(shm) if shm.reaches(peer) => Some(shm),
            _ if peer == self.me => Some(&self.loopback),
            _ => Some(&*self.networks.open[self.networks.chosen(peer)?]),
        }
    }

    /// The transport to a peer that is not local, which the first use chooses.
    #[inline(never)]
    fn other(&mut self, peer: Peer) -> Option<&mut dyn Transport> {
        if self.failure.is_some() {
            return None;
        }
        if peer == self.me {
            return Some(&mut self.loopback);
        }
        let index = self.networks.chosen(peer).or_else(|| {
            self.networks.choose(peer, &self.neighbours).unwrap_or_else(|error| {
                self.failure = Some(error);
                None
            })
        })?;
        Some(&mut *self.networks.open[index])
    }

    /// The header comes as two words, so that the local path need not store it for this one.
    #[inline(never)]
    fn send_afar(
        &mut self,
        peer: Peer,
        first: u64,
        second: u64,
        payload: &[u8],
        departure: Departure,
    ) -> bool {
        self.other(peer).is_some_and(|transport| transport.send(peer, [first, second], payload, departure))
    }

    #[cold]
    fn flush_networks(&mut self) {
        self.networks.open.iter_mut().for_each(|network| network.flush());
    }

    #[inline(never)]
    fn poll_all(&mut self, expected: Option<Peer>) -> Option<Event<'_>> {
        if let Some(error) = &self.failure {
            return Some(Event::Failed(error));
        }
        if let Some(event) = self.loopback.poll(None) {
            self.shown = Source::Loopback;
            return Some(event);
        }
        // Each source goes first in its turn, so that a busy one starves no other.
        let home = expected.and_then(|peer| self.networks.chosen(peer));
        let first =
            home.unwrap_or((self.polls / POLLS_PER_FAIR_TURN) as usize % (self.networks.open.len() + 1));
        let Networks { open, arrivals, .. } = &mut self.networks;
        let (before, after) = open.split_at_mut(first);
        for (index, network) in (first..).zip(after) {
            if let Some(event) = network.poll(expected.filter(|_| home == Some(index))) {
                self.shown = Source::Network(index);
                return Some(arrivals.note(index, event));
            }
        }
        if let Some(event) = self.shm.as_mut().and_then(|shm| shm.poll(None)) {
            self.shown = Source::Shm;
            return Some(event);
        }
        before.iter_mut().enumerate().find_map(|(index, network)| {
            self.shown = Source::Network(index);
            network.poll(None).map(|event| arrivals.note(index, event))
        })
    }
}

impl Transport for Links {
    fn name(&self, peer: Peer) -> &'static str {
        self.chosen_name(peer).unwrap_or("none yet")
    }

    /// Known once a reservation for `peer` has succeeded.
    fn limits(&self, peer: Peer) -> Limits {
        self.settled(peer)
            .map_or(Limits { eager: 0, lead: 0, bulk: false }, |transport| transport.limits(peer))
    }

    #[inline]
    fn reserve(&mut self, peer: Peer, want: usize) -> Option<&mut [u8]> {
        if self.local(peer).is_some() {
            return self.shm.as_mut()?.reserve(peer, want);
        }
        self.other(peer)?.reserve(peer, want)
    }

    #[inline]
    fn commit(&mut self, peer: Peer, header: Header, departure: Departure) {
        match self.local(peer) {
            Some(shm) => shm.commit(peer, header, departure),
            None => self.other(peer).expect("commit follows reserve").commit(peer, header, departure),
        }
    }

    #[inline(always)]
    fn send(&mut self, peer: Peer, header: Header, payload: &[u8], departure: Departure) -> bool {
        match self.local(peer) {
            Some(shm) => shm.send(peer, header, payload, departure),
            None => {
                cold_path();
                self.send_afar(peer, header[0], header[1], payload, departure)
            }
        }
    }

    #[inline]
    fn send_piece(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &[u8],
        departure: Departure,
    ) -> Option<usize> {
        match self.local(peer) {
            Some(shm) => shm.send_piece(peer, header, payload, departure),
            None => self.other(peer)?.send_piece(peer, header, payload, departure),
        }
    }

    /// Only shared memory is quick enough for the shortcut to matter.
    #[inline(always)]
    fn take_frames(&mut self, peer: Peer, polls: u32, take: impl FnMut(Header, &[u8]) -> Take) {
        // The fair turn is left to the poll that follows.
        if !self.polls.wrapping_add(1).is_multiple_of(POLLS_PER_FAIR_TURN)
            && let Some(shm) = self.shm.as_mut().filter(|shm| shm.reaches(peer))
        {
            self.polls = self.polls.wrapping_add(1);
            shm.take_frames(peer, polls, take);
        }
    }

    #[inline(always)]
    fn flush(&mut self) {
        if !self.networks.open.is_empty() {
            self.flush_networks();
        }
    }

    #[inline(always)]
    fn poll(&mut self, expected: Option<Peer>) -> Option<Event<'_>> {
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(POLLS_PER_FAIR_TURN) {
            return self.poll_all(None);
        }
        if expected.is_none_or(|peer| self.local(peer).is_none()) {
            return self.poll_all(expected);
        }
        self.shown = Source::Shm;
        self.shm.as_mut()?.poll(expected)
    }

    #[inline(always)]
    fn release(&mut self) {
        match (self.shown, &mut self.shm) {
            (Source::Shm, Some(shm)) => shm.release(),
            (Source::Shm, None) => {}
            (Source::Loopback, _) => self.loopback.release(),
            (Source::Network(index), _) => self.networks.open[index].release(),
        }
    }

    unsafe fn receive_bulk(&mut self, into: Bulk) {
        if let Some(transport) = self.other(into.peer) {
            // SAFETY: the caller's promise.
            unsafe { transport.receive_bulk(into) }
        }
    }

    unsafe fn send_bulk(&mut self, from: Bulk) {
        if let Some(transport) = self.other(from.peer) {
            // SAFETY: the caller's promise.
            unsafe { transport.send_bulk(from) }
        }
    }

    unsafe fn divert(&mut self, into: Bulk) {
        let Source::Network(index) = self.shown else { unreachable!("only a network shows a frame early") };
        // SAFETY: the caller's promise.
        unsafe { self.networks.open[index].divert(into) }
    }

    fn begin_sleep(&mut self) -> Sleep {
        self.seats.iter().for_each(Seats::leave);
        let local = self.shm.as_mut().map_or(Sleep::Forever, Shm::begin_sleep);
        let sleep = self.networks.begin_sleep(local);
        if self.failure.is_none() && self.loopback.is_empty() { sleep } else { Sleep::No }
    }

    fn end_sleep(&mut self) {
        self.shm.iter_mut().for_each(Shm::end_sleep);
        self.networks.open.iter_mut().for_each(|network| network.end_sleep());
    }

    fn check_peers(&mut self) {
        self.shm.iter_mut().for_each(Shm::check_peers);
        self.networks.open.iter_mut().for_each(|network| network.check_peers());
    }
}
