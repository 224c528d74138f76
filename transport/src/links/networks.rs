//! The transports between hosts, and the choice of one for each peer.

use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use mpi_lite_bootstrap::{Bootstrap, TransportKind};
use rustix::event::epoll;

use super::fallback::{self, MAX_REASON, UNUSED_PORT};
use super::select::Opened;
use crate::{Connection, Error, Event, Job, Network, Peer, Result, Sleep};

/// The launcher's key for a rank's [`Card`].
const CARD: &str = "card";

/// What a rank publishes: its host's name, then a name and an address for each of its transports.
#[derive(Debug, PartialEq)]
pub struct Card(Vec<Vec<u8>>);

impl Card {
    /// Each field follows its length in two bytes, which is also the limit on its size.
    fn encode(&self) -> Vec<u8> {
        self.0.iter().flat_map(|field| [&(field.len() as u16).to_le_bytes()[..], field].concat()).collect()
    }

    /// Reads a card, which the launcher limits to 16 KiB.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while let Some((len, rest)) = bytes.split_first_chunk() {
            let (field, rest) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
            fields.push(field.to_vec());
            bytes = rest;
        }
        (bytes.is_empty() && fields.len() % 2 == 1).then_some(Self(fields))
    }

    pub fn fetch(bootstrap: &dyn Bootstrap, peer: Peer) -> Result<Self> {
        let card = Self::decode(&bootstrap.get(peer.0, CARD)?);
        card.ok_or_else(|| Error(format!("the launcher garbled the address of {peer}")))
    }

    pub fn host(&self) -> String {
        String::from_utf8_lossy(&self.0[0]).into_owned()
    }

    pub fn address(&self, transport: &str) -> Option<&[u8]> {
        self.0[1..].chunks(2).find(|entry| entry[0] == transport.as_bytes()).map(|entry| &entry[1][..])
    }
}

/// How far the choice for one peer has come.
enum Route {
    Unknown,
    /// The refusals so far, one for each transport in order.
    Trying(Box<(Card, Vec<String>)>),
    Chosen(usize),
}

/// For each peer, the transport by which its frames come. It has refused all better ones.
pub struct Arrivals(Vec<u8>);

impl Arrivals {
    /// Passes on an event of the transport with that index.
    #[inline]
    pub fn note<'a>(&mut self, index: usize, event: Event<'a>) -> Event<'a> {
        if let (1.., Event::Frame { peer, .. } | Event::Coming { peer, .. }) = (index, &event) {
            self.0[peer.index()] = index as u8;
        }
        event
    }
}

/// The open network transports, best first.
pub struct Networks {
    pub open: Vec<Box<dyn Network>>,
    pub arrivals: Arrivals,
    /// False if the caller's own transport stands in for all others.
    pub is_built_in: bool,
    routes: Vec<Route>,
    /// Made when a sleep first has to cover several descriptors.
    sleep_set: Option<OwnedFd>,
    /// A fallback to TCP has been reported.
    has_warned: bool,
    bootstrap: Arc<dyn Bootstrap>,
    job: Job,
}

impl Networks {
    pub fn none(job: &Job, bootstrap: Arc<dyn Bootstrap>) -> Self {
        Self {
            open: Vec::new(),
            arrivals: Arrivals(Vec::new()),
            is_built_in: true,
            routes: Vec::new(),
            sleep_set: None,
            has_warned: false,
            bootstrap,
            job: job.clone(),
        }
    }

    /// Tells the job how to reach what is open. Either every rank calls it, or none.
    pub fn publish(&mut self, Opened { networks: open, unused_port }: Opened) -> Result<()> {
        let entries = open.iter().flat_map(|network| [network.name(self.job.me).into(), network.address()]);
        let note = |reason: String| [UNUSED_PORT.into(), reason.bytes().take(MAX_REASON).collect()];
        let entries = entries.chain(unused_port.into_iter().flat_map(note));
        let card = Card([self.job.host.clone().into_bytes()].into_iter().chain(entries).collect());
        self.bootstrap.put(CARD, &card.encode())?;
        self.bootstrap.barrier("waiting for every rank to open its network endpoints")?;
        self.routes = (0..self.job.size).map(|_| Route::Unknown).collect();
        self.arrivals = Arrivals(vec![0; self.job.size as usize]);
        self.open = open;
        fallback::at_start(&self.job, &*self.bootstrap, &card)
    }

    /// The index of the transport that serves `peer`, if that is settled.
    #[inline]
    pub fn chosen(&self, peer: Peer) -> Option<usize> {
        match self.routes.get(peer.index()) {
            Some(&Route::Chosen(index)) => Some(index),
            _ => None,
        }
    }

    /// Takes the choice for `peer` as far as it goes without waiting. `neighbours` could share memory with this rank.
    #[cold]
    pub fn choose(&mut self, peer: Peer, neighbours: &[Peer]) -> Result<Option<usize>> {
        let Job { me, host, .. } = &self.job;
        let route =
            self.routes.get_mut(peer.index()).ok_or_else(|| Error(format!("{me} has no path to {peer}")))?;
        if let Route::Unknown = route {
            *route = Route::Trying(Box::new((Card::fetch(&*self.bootstrap, peer)?, Vec::new())));
        }
        let Route::Trying(attempt) = route else { return Ok(self.chosen(peer)) };
        let (card, refusals) = &mut **attempt;
        let their_host = card.host();
        while let Some(network) = self.open.get_mut(refusals.len()) {
            let name = network.name(peer);
            if refusals.len() < self.arrivals.0[peer.index()].into() {
                network.passed_over_by(peer);
            }
            let absent = || Connection::Refused(format!("{peer} does not have it"));
            match card.address(name).map_or_else(absent, |address| network.connect(peer, address)) {
                Connection::Pending => return Ok(None),
                Connection::Refused(reason) => refusals.push(format!("; {name}: {reason}")),
                Connection::Ready(why) => {
                    log::info!("{me} reaches {peer} on {their_host} by {name}: {why}{}", refusals.concat());
                    let fell_back = name == "tcp" && !refusals.is_empty() && fallback::has_rdma(card);
                    if fell_back && me.0 == 0 && !mem::replace(&mut self.has_warned, true) {
                        let peer = format!("{peer} on {their_host}");
                        fallback::at_refusal(&self.job, &*self.bootstrap, &peer, &refusals.concat())?;
                    }
                    *route = Route::Chosen(refusals.len());
                    return Ok(self.chosen(peer));
                }
            }
        }
        let (failed, refusals) =
            (format!("{me} on {host} cannot reach {peer} on {their_host}"), refusals.concat());
        if !self.is_built_in {
            return Err(Error(format!("{failed}{refusals}")));
        }
        let shm = match (self.job.settings.allows(TransportKind::Shm), neighbours.contains(&peer)) {
            (false, _) => "MPI_LITE_TRANSPORT leaves it out",
            (true, true) => "`ulimit -f` or `-v` leaves too little for it",
            (true, false) => "they share no memory",
        };
        Err(Error(format!(
            "{failed}: shm: {shm}{refusals}. Let MPI_LITE_TRANSPORT include tcp on both, or unset it."
        )))
    }

    /// One sleep that ends when `local`, or that of any network, would.
    pub fn begin_sleep(&mut self, local: Sleep) -> Sleep {
        let mut sleep = local;
        for index in 0..self.open.len() {
            let other = self.open[index].begin_sleep();
            sleep = self.earlier(sleep, other).unwrap_or(Sleep::No);
        }
        sleep
    }

    fn earlier(&mut self, one: Sleep, other: Sleep) -> Option<Sleep> {
        let ((first, first_nap), (second, second_nap)) = (one.parts()?, other.parts()?);
        let descriptor = match first.zip(second).map(|pair| self.either(pair.into())) {
            None => first.or(second),
            Some(Ok(set)) => Some(set),
            Some(Err(_)) => return Some(Sleep::For(Duration::from_millis(1))),
        };
        Some(Sleep::from_parts(descriptor, first_nap.into_iter().chain(second_nap).min()))
    }

    fn either(&mut self, descriptors: [i32; 2]) -> rustix::io::Result<i32> {
        let set = match &mut self.sleep_set {
            Some(set) => set,
            empty => empty.insert(epoll::create(epoll::CreateFlags::CLOEXEC)?),
        };
        for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor != set.as_raw_fd()) {
            // SAFETY: the descriptor of a sleep lives as long as its transport.
            let source = unsafe { BorrowedFd::borrow_raw(descriptor) };
            match epoll::add(&*set, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(set.as_raw_fd())
    }

    pub fn close(&mut self) {
        self.routes.clear();
        self.open.clear();
    }
}

#[cfg(test)]
mod tests {
    use mpi_lite_bootstrap::{Settings, in_process};

    use super::*;

    #[test]
    fn a_transport_that_naps_does_not_silence_one_that_signals() {
        let bootstrap: Arc<dyn Bootstrap> = in_process(1).remove(0);
        let mut networks = Networks::none(&Job::join(&*bootstrap, Settings::default()).unwrap(), bootstrap);
        let nap = Duration::from_millis(4);
        let sleep = networks.earlier(Sleep::UntilReadable(7), Sleep::For(nap));
        assert_eq!(sleep.and_then(Sleep::parts), Some((Some(7), Some(nap))));
    }
}
