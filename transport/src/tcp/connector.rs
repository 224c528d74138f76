//! Makes connections: accepts callers, races each peer's addresses, and settles on one connection for a pair.
//! It keeps within the `budget`, and tells how many descriptors it lacks.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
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
use super::budget::Budget;
use super::dial::Dial;
use super::error::Failure;
use super::handshake::{Hello, Stage, Step, TAKEN};
use super::stream::Stream;
use super::{lane, socket};
use crate::{Error, Job, Location, Peer, Result, Scope};

/// How often deadlines are checked, while there are any.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// The time between two turns counts for this much at most. A rank that waits takes turns more often than that.
const LONGEST_GAP: Duration = Duration::from_millis(250);
/// How long a caller has to prove itself. A rank that misses it, because it was stopped or cut off, dials again.
pub(super) const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// How long an expected offer counts as backlog: a round trip under load, yet short if no offer comes.
const OFFER_TIME: Duration = Duration::from_millis(100);
/// Unproven callers held beyond the job's size. The oldest makes way for the next.
pub(super) const MAX_STRANGERS: usize = 64;
/// How long a caller that says nothing keeps a descriptor that the next caller needs.
const MUTE_TIME: Duration = Duration::from_secs(1);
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
    pub(super) budget: Budget,
    /// The listener may have a caller that has not been accepted.
    has_caller: bool,
    /// Since when accepting has failed, or the kernel has granted too few descriptors to go on.
    failing_since: Option<Duration>,
    /// How many dials found no descriptor in the last turn.
    postponed: usize,
    /// The host and the addresses of each peer that this rank sends to.
    routes: HashMap<Peer, (String, Vec<Route>)>,
    dials: HashMap<Peer, Dial>,
    /// The dials that wait for their turn.
    queued: VecDeque<Dial>,
    /// Oldest first.
    attempts: BTreeMap<Token, Attempt>,
    last_token: Token,
    /// The peers that have a connection, which may be closing.
    connected: HashSet<Peer>,
    /// The address at which each peer last proved itself.
    proven: HashMap<Peer, IpAddr>,
    /// All addresses at which some peer has.
    answered: HashSet<IpAddr>,
    /// The connections that this turn has made.
    made: Vec<Stream>,
    /// It stands still while the rank computes or is stopped, which must not count against a peer.
    clock: Silence,
    now: Duration,
}

impl Connector {
    pub(super) fn listen(job: &Job, scope: Scope) -> Result<Self, Failure> {
        socket::raise_file_limit_for(2 * u64::from(job.size) + MAX_STRANGERS as u64);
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
            budget: Budget::within(socket::file_limit()),
            has_caller: false,
            failing_since: None,
            postponed: 0,
            routes: HashMap::new(),
            dials: HashMap::new(),
            queued: VecDeque::new(),
            attempts: BTreeMap::new(),
            last_token: LISTENER,
            connected: HashSet::new(),
            proven: HashMap::new(),
            answered: HashSet::new(),
            made: Vec::new(),
            clock: Silence::new(LONGEST_GAP),
            now: Duration::ZERO,
        })
    }

    /// Raises the limit on descriptors, and with it the budget, for a job whose pairs have lanes.
    pub(super) fn raise_file_limit_for_lanes(&mut self) {
        if socket::raise_file_limit_for(
            u64::from(self.job.size + lane::count(&self.job)) + MAX_STRANGERS as u64,
        ) {
            self.budget = Budget::within(socket::file_limit());
        }
    }

    /// Readable when [`progress`](Self::progress) has work other than a deadline.
    pub(super) fn wake_up_descriptor(&self) -> impl AsFd {
        self.poll.registry()
    }

    /// Whether a deadline is pending.
    #[inline]
    pub(super) fn is_busy(&self) -> bool {
        !self.dials.is_empty() || !self.attempts.is_empty() || self.has_caller || !self.queued.is_empty()
    }

    /// Whether a caller that has just been answered is about to need this end once more.
    pub(super) fn expects_offer(&self) -> bool {
        self.attempts.values().any(|attempt| {
            attempt.handshake.stage == Stage::Offer && !attempt.is_caller_older_than(OFFER_TIME, self.now)
        })
    }

    /// Learns where `peer` is, for every dial from now on.
    pub(super) fn introduce(&mut self, peer: Peer, host: String, routes: Vec<Route>) {
        self.routes.insert(peer, (host, routes));
    }

    /// Asks for a race among the addresses of `peer`, unless there is one or a connection.
    pub(super) fn dial(&mut self, peer: Peer) {
        let is_dialling = self.dials.contains_key(&peer) || self.queued.iter().any(|dial| dial.peer == peer);
        if !is_dialling
            && !self.connected.contains(&peer)
            && let Some((host, routes)) = self.routes.get(&peer).cloned()
        {
            let there = Location { rank: lane::rank_of(&self.job, peer), host };
            let mut dial = Dial::new(peer, there, routes, &self.job.settings);
            match self.proven.get(&peer) {
                Some(&ip) => dial.resume_at(ip),
                None => dial.recognize(&self.answered),
            }
            self.queued.push_back(dial);
        }
    }

    /// Learns that the connection to `peer` is closed, so that either end may dial again.
    pub(super) fn disconnected(&mut self, peer: Peer) {
        self.connected.remove(&peer);
    }

    /// How many connections must close for the dials and callers that the last turn left waiting.
    pub(super) fn shortfall(&self) -> usize {
        let callers = if self.has_caller && !self.has_descriptor() { self.budget.callers() } else { 0 };
        let wanted = self.postponed + callers;
        if wanted == 0 { 0 } else { (self.held() + wanted).saturating_sub(self.budget.cap()) }
    }

    /// How many sockets there are beside the listener.
    pub(super) fn held(&self) -> usize {
        self.connected.len() + self.attempts.len()
    }

    fn has_descriptor(&self) -> bool {
        self.held() < self.budget.cap()
    }

    /// Takes every handshake as far as it goes without waiting, and gives the connections that are made.
    pub(super) fn progress(&mut self) -> Result<Vec<Stream>> {
        self.now = self.clock.length(Instant::now());
        let mut events = Events::with_capacity(256);
        // With a timeout of zero it can fail only by a signal, and the next turn asks again.
        let _ = self.poll.poll(&mut events, Some(Duration::ZERO));
        events.iter().for_each(|event| self.advance(event.token()));
        self.has_caller |= events.iter().any(|event| event.token() == LISTENER);
        self.attempts.retain(|_, attempt| !attempt.is_caller_older_than(HANDSHAKE_DEADLINE, self.now));
        self.budget.recover(self.now);
        self.take_turns();
        // The dials go first, since the budget leaves the callers a part.
        self.postponed = 0;
        Vec::from_iter(self.dials.keys().copied()).into_iter().try_for_each(|peer| self.race(peer))?;
        if self.has_caller {
            self.accept().map_err(|failure| failure.breaks(&self.job))?;
        }
        while self.callers().count() > MAX_STRANGERS + self.job.size as usize && self.evict() {}
        if !self.is_busy() {
            self.failing_since = None;
        }
        Ok(mem::take(&mut self.made))
    }

    /// Starts the dials that the budget allows. One that is slow gives way, since its peer may be stopped.
    fn take_turns(&mut self) {
        let others_wait = self.dials.len() + self.queued.len() > self.budget.dials()
            || self.has_caller && self.connected.is_empty() && !self.has_descriptor();
        for peer in Vec::from_iter(self.dials.keys().copied().filter(|_| others_wait)) {
            let is_due = self.dials.len() > self.budget.dials() || self.dials[&peer].has_had_its_turn();
            // A dial that has made its offer must stay, since the peer may have taken it.
            if is_due
                && !self.has_offered(peer)
                && let Some(mut dial) = self.dials.remove(&peer)
            {
                self.attempts.retain(|_, attempt| !attempt.is_dialling(peer));
                dial.give_way();
                self.queued.push_back(dial);
            }
        }
        while self.dials.len() < self.budget.dials()
            && let Some(dial) = self.queued.pop_front()
        {
            self.dials.insert(dial.peer, dial);
        }
    }

    fn accept(&mut self) -> Result<(), Failure> {
        for _ in 0..ACCEPTS_PER_TURN {
            if !self.has_descriptor() {
                self.has_caller = socket::has_caller(&self.listener);
                if !(self.has_caller && self.evict_mute()) {
                    return Ok(());
                }
                continue;
            }
            match Attempt::accept(&self.listener, &self.job, self.now) {
                // The hello has usually arrived, and the rank may not be back soon.
                Ok(attempt) => {
                    self.begin(attempt).map(|token| self.advance(token)).map_err(Failure::Accept)?
                }
                // The kernel reports a lack of descriptors even when nobody calls.
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock || !socket::has_caller(&self.listener) =>
                {
                    self.has_caller = false;
                    return Ok(());
                }
                Err(error) if socket::is_shortage(&error) => self.run_short(error)?,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted || self.evict() => {}
                Err(error) => return self.tolerate(Failure::Accept(error)),
            }
        }
        // This makes the listener report the callers that are left.
        let mut listener = SourceFd(&self.listener.as_raw_fd());
        self.poll.registry().reregister(&mut listener, LISTENER, EVENTS).map_err(Failure::Accept)
    }

    /// Makes do with the descriptors that it holds, since the kernel has refused another.
    fn run_short(&mut self, error: io::Error) -> Result<(), Failure> {
        if !self.budget.lower_to(self.held(), self.now) {
            return self.tolerate(Failure::NoDescriptors(error));
        }
        self.failing_since = None;
        Ok(())
    }

    /// Ignores a failure that may pass, until it has lasted for the timeout with no connection made.
    fn tolerate(&mut self, failure: Failure) -> Result<(), Failure> {
        let overdue = self.now - *self.failing_since.get_or_insert(self.now) > self.job.settings.timeout;
        if overdue { Err(failure) } else { Ok(()) }
    }

    fn callers(&self) -> impl Iterator<Item = (&Token, &Attempt)> {
        self.attempts.iter().filter(|(_, attempt)| matches!(attempt.origin, Origin::Accepted { .. }))
    }

    /// Drops the oldest unproven caller, a mute one if there is any.
    fn evict(&mut self) -> bool {
        let victim = self.callers().min_by_key(|(_, attempt)| attempt.handshake.stage != Stage::Hello);
        victim.map(|(&token, _)| token).is_some_and(|token| self.attempts.remove(&token).is_some())
    }

    /// Drops a caller that has long said nothing. A rank in mid-handshake would only call again.
    fn evict_mute(&mut self) -> bool {
        let is_mute = |attempt: &Attempt| {
            attempt.handshake.stage == Stage::Hello && attempt.is_caller_older_than(MUTE_TIME, self.now)
        };
        self.attempts.values().any(is_mute) && self.evict()
    }

    /// Dials the addresses of `peer` that are due, and gives up if it has none left.
    fn race(&mut self, peer: Peer) -> Result<()> {
        let Some(mut dial) = self.dials.remove(&peer) else { return Ok(()) };
        while let Some(route) = dial.start(self.now) {
            if self.has_descriptor() {
                let attempt = Attempt::dial(&self.job, peer, route, dial.route(route).address);
                let Err(error) = attempt.and_then(|attempt| self.begin(attempt)) else { continue };
                if !socket::is_shortage(&error) {
                    dial.failed(route, &error, self.now);
                    continue;
                }
                self.run_short(error).map_err(|failure| failure.breaks(&self.job))?;
            }
            dial.postpone(route, self.now);
            self.postponed += 1;
            break;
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
        !(self.connected.contains(&peer) || lane::own_end(&self.job, peer) < peer && self.has_offered(peer))
    }

    fn has_offered(&self, peer: Peer) -> bool {
        self.attempts
            .values()
            .any(|attempt| attempt.is_dialling(peer) && attempt.handshake.stage == Stage::Verdict)
    }

    fn install(&mut self, Attempt { socket, address, origin, .. }: Attempt, theirs: Hello) {
        let peer = theirs.from;
        let there = Location { rank: lane::rank_of(&self.job, peer), host: theirs.host };
        let how = match (origin, self.dials.remove(&peer)) {
            (Origin::Dialled { route, .. }, Some(dial)) => format!("at {}", dial.route(route)),
            _ => format!("which called from {}", address.ip()),
        };
        let is_first = self.proven.insert(peer, address.ip()).is_none();
        let level = if is_first { log::Level::Info } else { log::Level::Debug };
        let kind = if lane::is_lane(&self.job, peer) { "lane" } else { "connection" };
        log::log!(level, "{} has a TCP {kind} to {there}, {how}", self.job.location());
        self.queued.retain(|dial| dial.peer != peer);
        // The peer's other calls go too, or a late offer could pass for a redial.
        self.attempts.retain(|_, attempt| !attempt.is_dialling(peer) && !attempt.handshake.is_with(peer));
        // If this fails, the socket's events name a token that is gone, and are ignored.
        let _ = self.poll.registry().deregister(&mut SourceFd(&socket.as_raw_fd()));
        self.connected.insert(peer);
        self.answered.insert(address.ip());
        self.failing_since = None;
        self.made.push(Stream::new(socket, peer, there, address.ip()));
    }
}
