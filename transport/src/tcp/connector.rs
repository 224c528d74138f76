//! Makes connections: accepts callers, races each peer's addresses, and settles on one connection for a pair.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::mem;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use mpi_lite_bootstrap::{Silence, say};
use socket2::Socket;

use super::address::{EndpointAddress, Route};
use super::attempt::{Attempt, Origin};
use super::dial::Dial;
use super::error::Failure;
use super::handshake::{Greeting, Stage, Step, TAKEN};
use super::socket;
use super::stream::Stream;
use crate::{Error, Job, Location, Peer, Result, Scope};

/// How often deadlines are checked, while there are any.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// The most that the time between two turns counts for. A rank that waits makes progress more often.
const LONGEST_GAP: Duration = Duration::from_millis(250);
/// How long a caller has to prove itself. A rank that misses it, because it was stopped or cut off, dials again.
pub(super) const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// How long the owner is asked to stay for a caller's offer: a round trip under load, yet short if none comes.
const OFFER_TIME: Duration = Duration::from_millis(100);
/// Unproven callers held beyond the job's size. The oldest makes way for the next.
pub(super) const MAX_STRANGERS: usize = 64;
/// Callers accepted in one turn, so that a flood of them starves nothing else.
const ACCEPTS_PER_TURN: usize = 32;
/// The other tokens are attempts.
const LISTENER: Token = Token(0);
/// An attempt becomes writable when it has connected. A listener never does.
const EVENTS: Interest = Interest::READABLE.add(Interest::WRITABLE);

pub(super) struct Connector {
    job: Job,
    pub(super) address: EndpointAddress,
    poll: Poll,
    listener: Socket,
    /// Since when accepting has failed.
    starved: Option<Duration>,
    dials: HashMap<Peer, Dial>,
    /// Oldest first.
    attempts: BTreeMap<Token, Attempt>,
    last_token: Token,
    /// The peers that have a connection, and the address at which each proved itself.
    connected: HashMap<Peer, IpAddr>,
    /// The connections that this turn has made.
    made: Vec<Stream>,
    /// It stands still while the rank computes or is stopped, which must not count against a peer.
    clock: Silence,
    now: Duration,
}

impl Connector {
    pub(super) fn listen(job: &Job, scope: Scope) -> Result<Self, Failure> {
        socket::make_room_for(2 * u64::from(job.size) + MAX_STRANGERS as u64);
        let (listener, bound) = socket::listen(job, scope)?;
        let poll = Poll::new().map_err(Failure::Poll)?;
        poll.registry()
            .register(&mut SourceFd(&listener.as_raw_fd()), LISTENER, EVENTS)
            .map_err(Failure::Poll)?;
        Ok(Self {
            job: job.clone(),
            address: EndpointAddress::of_listener(job, scope, bound)?,
            poll,
            listener,
            starved: None,
            dials: HashMap::new(),
            attempts: BTreeMap::new(),
            last_token: LISTENER,
            connected: HashMap::new(),
            made: Vec::new(),
            clock: Silence::new(LONGEST_GAP),
            now: Duration::ZERO,
        })
    }

    /// Readable when [`progress`](Self::progress) has work other than a deadline.
    pub(super) fn wake_up_descriptor(&self) -> impl AsFd {
        self.poll.registry()
    }

    /// Whether a deadline is pending.
    #[inline]
    pub(super) fn is_busy(&self) -> bool {
        !self.dials.is_empty() || !self.attempts.is_empty() || self.starved.is_some()
    }

    /// Whether a caller that has just been answered is about to need this end once more.
    pub(super) fn expects_offer(&self) -> bool {
        self.attempts.values().any(|attempt| {
            attempt.handshake.stage == Stage::Offer && attempt.caller_age(self.now) < Some(OFFER_TIME)
        })
    }

    /// Starts the race among the addresses of `peer`, unless it has called first.
    pub(super) fn dial(&mut self, peer: Peer, host: String, routes: Vec<Route>) {
        if !self.connected.contains_key(&peer) {
            let mut dial = Dial::new(Location { rank: peer, host }, routes, &self.job.settings);
            dial.recognize(&HashSet::from_iter(self.connected.values().copied()));
            self.dials.insert(peer, dial);
        }
    }

    /// Takes every handshake as far as it goes without waiting, and gives the connections that are made.
    pub(super) fn progress(&mut self) -> Result<Vec<Stream>> {
        self.now = self.clock.length(Instant::now());
        let mut events = Events::with_capacity(256);
        // With a timeout of zero it can fail only by a signal, and the next turn asks again.
        let _ = self.poll.poll(&mut events, Some(Duration::ZERO));
        events.iter().for_each(|event| self.advance(event.token()));
        if self.starved.is_some() || events.iter().any(|event| event.token() == LISTENER) {
            self.accept().map_err(|error| Failure::Accept(error).breaks(&self.job))?;
        }
        self.attempts.retain(|_, attempt| attempt.caller_age(self.now) < Some(HANDSHAKE_DEADLINE));
        while self.callers().count() > MAX_STRANGERS + self.job.size as usize && self.evict() {}
        Vec::from_iter(self.dials.keys().copied()).into_iter().try_for_each(|peer| self.race(peer))?;
        Ok(mem::take(&mut self.made))
    }

    fn accept(&mut self) -> io::Result<()> {
        for _ in 0..ACCEPTS_PER_TURN {
            match Attempt::accept(&self.listener, &self.job, self.now) {
                Ok(attempt) => {
                    self.starved = None;
                    // The greeting has usually arrived, and the rank may not be back soon.
                    self.begin(attempt).map(|token| self.advance(token))?;
                }
                // The kernel reports a lack of descriptors even when nobody calls.
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock || !socket::has_caller(&self.listener) =>
                {
                    self.starved = None;
                    return Ok(());
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted || self.evict() => {}
                Err(error) => {
                    let overdue =
                        self.now - *self.starved.get_or_insert(self.now) > self.job.settings.timeout;
                    return if overdue { Err(error) } else { Ok(()) };
                }
            }
        }
        // This makes the listener report the callers that are left.
        self.poll.registry().reregister(&mut SourceFd(&self.listener.as_raw_fd()), LISTENER, EVENTS)
    }

    fn callers(&self) -> impl Iterator<Item = (&Token, &Attempt)> {
        self.attempts.iter().filter(|(_, attempt)| matches!(attempt.origin, Origin::Accepted { .. }))
    }

    /// Drops the oldest unproven caller, a mute one if there is any.
    fn evict(&mut self) -> bool {
        let victim = self.callers().min_by_key(|(_, attempt)| attempt.handshake.stage != Stage::Greeting);
        victim.map(|(&token, _)| token).is_some_and(|token| self.attempts.remove(&token).is_some())
    }

    /// Dials the addresses of `peer` that are due, and gives up if it has none left.
    fn race(&mut self, peer: Peer) -> Result<()> {
        let Some(mut dial) = self.dials.remove(&peer) else { return Ok(()) };
        while let Some(route) = dial.start(self.now) {
            let attempt = Attempt::dial(&self.job, peer, route, dial.route(route).address);
            if let Err(error) = attempt.and_then(|attempt| self.begin(attempt)) {
                dial.failed(route, &error, self.now);
            }
        }
        if dial.is_lost() {
            let cause = Arc::new(Failure::NoAddressWorks { fates: dial.report() });
            return Err(Error::Unreachable { here: self.job.location(), there: dial.there, cause });
        }
        if dial.deserves_warning() {
            let (here, there, report) = (self.job.location(), &dial.there, dial.report());
            say(&format!("{here} still waits for {there}, which may be stopped or cut off: {report}"));
        }
        self.dials.insert(peer, dial);
        Ok(())
    }

    fn begin(&mut self, attempt: Attempt) -> io::Result<Token> {
        self.last_token.0 += 1;
        self.poll.registry().register(&mut SourceFd(&attempt.socket.as_raw_fd()), self.last_token, EVENTS)?;
        self.attempts.insert(self.last_token, attempt);
        Ok(self.last_token)
    }

    fn advance(&mut self, token: Token) {
        let Some(mut attempt) = self.attempts.remove(&token) else { return };
        let outcome = attempt.advance(&self.job);
        let dial = match attempt.origin {
            Origin::Dialled { peer, route } => self.dials.get_mut(&peer).map(|dial| (dial, route)),
            Origin::Accepted { .. } => None,
        };
        match (outcome, dial) {
            (Ok(Some(Step::Taken(theirs))), _) => self.install(attempt, theirs),
            (Ok(Some(Step::Offered(theirs))), _) => {
                if self.wants_offer_from(theirs.from) && attempt.say(&[TAKEN]).is_ok() {
                    self.install(attempt, theirs);
                }
            }
            (Ok(_), dial) => {
                if let (Some((dial, route)), None) = (dial, &attempt.unsent) {
                    dial.reached(route);
                }
                self.attempts.insert(token, attempt);
            }
            (Err(error), Some((dial, route))) => match (attempt.handshake.stage, error.kind()) {
                (Stage::Verdict, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => {
                    dial.declined(route, self.now);
                }
                _ => dial.failed(route, &error, self.now),
            },
            (Err(error), None) => log::debug!("dropped a caller from {}: {error}", attempt.address),
        }
    }

    /// When two offers cross, the lower rank's stands.
    fn wants_offer_from(&self, peer: Peer) -> bool {
        let offered =
            |attempt: &Attempt| attempt.is_dialling(peer) && attempt.handshake.stage == Stage::Verdict;
        !(self.connected.contains_key(&peer) || self.job.me < peer && self.attempts.values().any(offered))
    }

    fn install(&mut self, Attempt { socket, address, origin, .. }: Attempt, theirs: Greeting) {
        let (peer, there) = (theirs.from, Location { rank: theirs.from, host: theirs.host });
        let how = match (origin, self.dials.remove(&peer)) {
            (Origin::Dialled { route, .. }, Some(dial)) => format!("at {}", dial.route(route)),
            _ => format!("which called from {}", address.ip()),
        };
        log::info!("{} has a TCP connection to {there}, {how}", self.job.location());
        self.attempts.retain(|_, attempt| !attempt.is_dialling(peer));
        // If this fails, the socket's events name a token that is gone, and are ignored.
        let _ = self.poll.registry().deregister(&mut SourceFd(&socket.as_raw_fd()));
        self.connected.insert(peer, address.ip());
        self.made.push(Stream::new(socket, there, address.ip()));
    }
}
