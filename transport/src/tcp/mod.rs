//! TCP: one connection for each pair of ranks that talk, made on first use.
//!
//! The owner of a [`Tcp`] moves all data (`sending`, `receiving`). A sleeping `helper` thread makes
//! the connections, so that a rank which computes can still be reached.

mod attempt;
mod card;
mod dial;
mod frame;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handshake;
mod helper;
mod inbox;
mod interfaces;
mod liveness;
mod outbox;
mod receiving;
mod sending;
mod shared;
mod socket;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use rustix::event::epoll::{self, EventData, EventFlags};

use self::dial::Dial;
use self::frame::MAX_FRAME;
use self::helper::{Helper, MAX_STRANGERS};
use self::inbox::{Arrival, Inbox};
pub use self::interfaces::{Interface, Kind, interfaces};
use self::liveness::Liveness;
use self::shared::{Line, News, Order, Shared, lock};
pub(crate) use self::socket::{listen, make_room_for};
use crate::{
    Bulk, Connection, Departure, Error, Event, Header, Job, Limits, Network, Peer, Result, Sleep, Transport,
};

/// The lead of a long message takes about one round trip to write.
const LIMITS: Limits = Limits { eager: MAX_FRAME, lead: 64 << 10, bulk: true };
/// The epoll key of the helper's news. Other keys are ranks.
const NEWS: u64 = u64::MAX;

/// Who can reach the listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This host alone.
    Loopback,
    /// Other hosts too.
    Network,
}

/// The owner's state for one peer.
#[derive(Default)]
struct Channel {
    line: Arc<Line>,
    inbox: Inbox,
    /// What epoll watches the socket for, if anything.
    watched: Option<EventFlags>,
    /// The socket refused bytes that still wait.
    blocked: bool,
    /// A frame was refused, so room must end a sleep.
    refused: bool,
    /// It is in [`Tcp::unsent`].
    listed: bool,
    /// The burst that it last took part in, and with how many frames.
    burst: (u64, u32),
    liveness: Liveness,
}

/// The channels by rank, each made on first use.
struct Channels(Vec<Option<Box<Channel>>>);

impl Channels {
    #[inline]
    fn get(&mut self, peer: Peer, shared: &Shared) -> &mut Channel {
        self.0[peer.index()]
            .get_or_insert_with(|| Box::new(Channel { line: shared.line(peer), ..Channel::default() }))
    }
}

/// The TCP transport.
pub struct Tcp {
    shared: Arc<Shared>,
    helper: Option<JoinHandle<()>>,
    card: card::Card,
    epoll: OwnedFd,
    channels: Channels,
    /// The peers that have a connection.
    connected: Vec<Peer>,
    failure: Option<Error>,

    /// The last reservation is the first `reserved` bytes of this.
    staging: Vec<u8>,
    reserved: usize,
    spare_outbox: Vec<u8>,
    /// Counts flushes.
    burst: u64,
    /// Peers whose outbox may hold frames.
    unsent: VecDeque<Peer>,
    /// When the helper's alarm goes off, or went off.
    alarm: Instant,
    /// The tokens of bulk sends that are over.
    finished: VecDeque<u32>,
    /// How many channels are blocked.
    blocked: usize,
    /// Room came for a refused frame since the last sleep.
    room_came: bool,

    spare_inboxes: Vec<Vec<u8>>,
    /// The event that stays until it is released.
    shown: Option<(Peer, Arrival)>,
    /// The one peer whose inbox may hold something whole.
    draining: Option<Peer>,
    /// Sockets to read.
    readable: VecDeque<Peer>,
    /// Polls left before sockets other than the expected one get their turn.
    patience: u32,
    /// The peer that was read last, and how many times in a row.
    streak: (Peer, u32),
    /// The peer whose socket is read directly and kept out of epoll, which would slow each arrival.
    hot: Option<Peer>,
    sleepers: u32,
}

impl Tcp {
    /// Starts to listen, and starts the helper thread.
    pub fn open(job: &Job, scope: Scope) -> Result<Self> {
        socket::make_room_for(2 * u64::from(job.size) + MAX_STRANGERS as u64);
        let (listener, bound) = socket::listen(job, scope)?;
        let interfaces = match scope {
            Scope::Network => interfaces(&job.settings)?,
            Scope::Loopback => {
                vec![Interface {
                    name: "lo".to_owned(),
                    ip: bound.ip(),
                    prefix: 0,
                    kind: Kind::Loopback,
                    speed: 0,
                }]
            }
        };
        let card = card::Card {
            host: job.host.clone(),
            port: bound.port(),
            stack: card::network_stack(),
            interfaces,
        };
        Self::start(job, listener, card)
            .map_err(|error| Error(format!("{} on {} cannot set up TCP: {error}", job.me, job.host)))
    }

    fn start(job: &Job, listener: socket2::Socket, card: card::Card) -> io::Result<Self> {
        let shared = Arc::new(Shared::new(job)?);
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, &shared.news.bell, EventData::new_u64(NEWS), EventFlags::IN)?;
        let helper = Helper::new(Arc::clone(&shared), listener)?;
        Ok(Self {
            helper: Some(job.services.spawn("mpi-lite-tcp", || helper.run())?),
            shared,
            card,
            epoll,
            channels: Channels((0..job.size).map(|_| None).collect()),
            connected: Vec::new(),
            failure: None,
            staging: Vec::new(),
            reserved: 0,
            spare_outbox: Vec::new(),
            burst: 0,
            unsent: VecDeque::new(),
            alarm: Instant::now(),
            finished: VecDeque::new(),
            blocked: 0,
            room_came: false,
            spare_inboxes: Vec::new(),
            shown: None,
            draining: None,
            readable: VecDeque::new(),
            patience: 0,
            streak: (job.me, 0),
            hot: None,
            sleepers: 0,
        })
    }

    #[cold]
    fn take_news(&mut self) {
        for news in self.shared.news.take() {
            match news {
                News::Connected(peer) => {
                    self.connected.push(peer);
                    self.write(peer);
                    self.watch(peer);
                    self.patience = 0;
                }
                News::Progress => {}
                News::Failed(error) => _ = self.failure.get_or_insert(error),
            }
        }
    }

    /// Brings epoll in line with the state of the channel.
    fn watch(&mut self, peer: Peer) {
        let channel = self.channels.get(peer, &self.shared);
        let Some(wire) = channel.line.wire.get() else { return };
        let wanted = match channel.blocked {
            true => Some(EventFlags::IN | EventFlags::OUT),
            false => (self.hot != Some(peer)).then_some(EventFlags::IN),
        };
        let key = EventData::new_u64(peer.0.into());
        let result = match (std::mem::replace(&mut channel.watched, wanted), wanted) {
            (before, after) if before == after => Ok(()),
            (_, None) => epoll::delete(&self.epoll, &wire.socket),
            (None, Some(flags)) => epoll::add(&self.epoll, &wire.socket, key, flags),
            (Some(_), Some(flags)) => epoll::modify(&self.epoll, &wire.socket, key, flags),
        };
        if let Err(error) = result {
            self.fail(peer, &error.into());
        }
    }

    #[cold]
    fn fail(&mut self, peer: Peer, error: &io::Error) {
        if let (None, Some(wire)) = (&self.failure, self.channels.get(peer, &self.shared).line.wire.get()) {
            let error = self.shared.lost(peer, wire, error);
            // Through the mailbox too, since another thread may be asleep.
            self.shared.news.post(News::Failed(error.clone()));
            self.failure = Some(error);
        }
    }
}

impl Transport for Tcp {
    fn name(&self, _: Peer) -> &'static str {
        "tcp"
    }

    #[inline]
    fn limits(&self, _: Peer) -> Limits {
        LIMITS
    }

    fn reserve(&mut self, peer: Peer, want: usize) -> Option<&mut [u8]> {
        if !self.has_room(peer) {
            return None;
        }
        self.reserved = want.min(MAX_FRAME);
        if self.staging.len() < self.reserved {
            self.staging.resize(self.reserved, 0);
        }
        Some(&mut self.staging[..self.reserved])
    }

    fn commit(&mut self, peer: Peer, header: Header, departure: Departure) {
        let staging = std::mem::take(&mut self.staging);
        self.submit(peer, header, &staging[..self.reserved], departure, usize::MAX);
        self.staging = staging;
    }

    fn send(&mut self, peer: Peer, header: Header, payload: &[u8], departure: Departure) -> bool {
        payload.len() <= MAX_FRAME && self.try_submit(peer, header, payload, departure)
    }

    fn send_piece(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &[u8],
        departure: Departure,
    ) -> Option<usize> {
        let piece = &payload[..payload.len().min(MAX_FRAME)];
        self.try_submit(peer, header, piece, departure).then_some(piece.len())
    }

    #[inline]
    fn flush(&mut self) {
        self.burst += 1;
        if !self.unsent.is_empty() {
            self.write_unsent(|_, channel| !channel.blocked);
        }
    }

    fn poll(&mut self, expected: Option<Peer>) -> Option<Event<'_>> {
        if self.shown.is_none() {
            self.shown = self.next_arrival(expected);
        }
        match self.shown {
            Some((peer, Arrival::Frame { header, len })) => {
                let payload = self.channels.get(peer, &self.shared).inbox.payload(len);
                Some(Event::Frame { peer, header, payload })
            }
            Some((peer, Arrival::Coming { header, len })) => Some(Event::Coming { peer, header, len }),
            Some((_, Arrival::BulkDone { token })) => Some(Event::BulkDone { token }),
            None => self.failure.as_ref().map(Event::Failed),
        }
    }

    #[inline]
    fn release(&mut self) {
        if let Some((peer, Arrival::Frame { len, .. })) = self.shown.take() {
            self.channels.get(peer, &self.shared).inbox.consume(len);
        }
    }

    unsafe fn receive_bulk(&mut self, into: Bulk) {
        // SAFETY: the caller makes the same promise.
        unsafe { self.channels.get(into.peer, &self.shared).inbox.expect(into) };
    }

    unsafe fn divert(&mut self, into: Bulk) {
        assert!(
            matches!(self.shown.take(), Some((peer, Arrival::Coming { len, .. })) if (peer, len) == (into.peer, into.len))
        );
        // SAFETY: the caller makes the same promise.
        unsafe { self.channels.get(into.peer, &self.shared).inbox.divert(into) };
    }

    unsafe fn send_bulk(&mut self, from: Bulk) {
        // SAFETY: the caller makes the same promise, and the helper ends before the transport does.
        unsafe { lock(&self.channels.get(from.peer, &self.shared).line.outbox).push_bulk(from) };
        self.write(from.peer);
    }

    fn begin_sleep(&mut self) -> Sleep {
        self.sleepers += 1;
        self.flush();
        self.set_hot(None);
        self.shown = self.shown.or_else(|| self.buffered());
        if self.shown.is_some() || self.failure.is_some() || std::mem::take(&mut self.room_came) {
            return Sleep::No;
        }
        Sleep::UntilReadable(self.epoll.as_raw_fd())
    }

    fn end_sleep(&mut self) {
        self.sleepers = self.sleepers.saturating_sub(1);
        self.patience = 0;
    }

    fn check_peers(&mut self) {
        self.find_silent_hosts();
    }
}

impl Network for Tcp {
    fn address(&self) -> Vec<u8> {
        self.card.encode()
    }

    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        let Some(card) = card::Card::decode(address) else {
            return Connection::Refused(format!("{peer} published a TCP address that cannot be read"));
        };
        let routes = self.card.routes_to(&card, card::source_for);
        let describe = |route: &card::Route| match &route.skipped {
            Some(reason) => format!("not {} ({reason})", route.address),
            None => format!("{} ({})", route.address, route.label),
        };
        let ranking = routes.iter().map(describe).collect::<Vec<_>>().join("; ");
        let text = format!("best first: {ranking}");
        let dial = Dial::new(peer, card.host, routes, &self.shared.job.settings);
        self.shared.orders.post(Order::Dial(dial));
        Connection::Ready(text)
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.shared.orders.post(Order::Stop);
        if let Some(helper) = self.helper.take() {
            // A panic there has been printed already.
            let _ = helper.join();
        }
    }
}
