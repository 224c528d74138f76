//! The helper thread: accepts, dials, shakes hands, and writes frames that the owner left behind.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use mpi_lite_bootstrap::Silence;
use socket2::Socket;

use super::attempt::{Attempt, Origin};
use super::dial::Dial;
use super::handshake::{Greeting, Handshake, Stage, Step, TAKEN};
use super::shared::{Line, News, Order, Shared, Wire, lock};
use super::socket;
use crate::Peer;

/// How often deadlines are checked, while there are any.
const TICK: Duration = Duration::from_millis(50);
/// How long a caller has to prove itself. A rank that misses it, because it was stopped or cut off, dials again.
pub(super) const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// Unproven callers held beyond the job's size. The oldest makes way for the next.
pub(super) const MAX_STRANGERS: usize = 64;
/// Callers accepted in one turn, so that a flood of them starves nothing else.
const ACCEPTS_PER_TURN: usize = 32;

/// Tokens below these are peers with a full socket; tokens above are attempts.
const LISTENER: Token = Token(1 << 32);
const ORDERS: Token = Token(LISTENER.0 + 1);
const ALARM: Token = Token(LISTENER.0 + 2);

pub(super) struct Helper {
    shared: Arc<Shared>,
    poll: Poll,
    listener: Socket,
    /// Whether the listener may have more callers.
    callers: bool,
    /// Since when accepting has failed.
    starved: Option<Duration>,
    dials: HashMap<Peer, Dial>,
    /// Oldest first.
    attempts: BTreeMap<Token, Attempt>,
    last_token: Token,
    lines: HashMap<Peer, Arc<Line>>,
    /// The addresses at which some rank has proved itself.
    answered: HashSet<IpAddr>,
    /// Time that the thread has run. It stands still while a debugger stops the process.
    now: Duration,
}

impl Helper {
    pub(super) fn new(shared: Arc<Shared>, listener: Socket) -> io::Result<Self> {
        let poll = Poll::new()?;
        let sources = [listener.as_raw_fd(), shared.orders.bell.as_raw_fd(), shared.alarm.as_raw_fd()];
        for (fd, token) in sources.iter().zip([LISTENER, ORDERS, ALARM]) {
            poll.registry().register(&mut SourceFd(fd), token, Interest::READABLE)?;
        }
        Ok(Self {
            shared,
            poll,
            listener,
            callers: false,
            starved: None,
            dials: HashMap::new(),
            attempts: BTreeMap::new(),
            last_token: ALARM,
            lines: HashMap::new(),
            answered: HashSet::new(),
            now: Duration::ZERO,
        })
    }

    pub(super) fn run(mut self) {
        shorten_time_slice();
        if let Err(error) = self.serve() {
            let hint = if error.raw_os_error() == Some(libc::EMFILE) { ". Raise `ulimit -n`." } else { "" };
            let error = self.shared.error(format_args!("cannot accept TCP connections: {error}{hint}"));
            self.shared.news.post(News::Failed(error));
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(256);
        let mut clock = Silence::new(4 * TICK);
        loop {
            let patience = match (self.callers, self.starved) {
                (true, None) => Some(Duration::ZERO),
                (false, _) if self.dials.is_empty() && self.attempts.is_empty() => None,
                _ => Some(TICK),
            };
            match self.poll.poll(&mut events, patience) {
                Err(error) if error.kind() == ErrorKind::Interrupted => events.clear(),
                result => result?,
            }
            self.now = clock.length(Instant::now());
            for event in &events {
                match event.token() {
                    LISTENER => self.callers = true,
                    ORDERS => {
                        for order in self.shared.orders.take() {
                            let Order::Dial(mut dial) = order else { return Ok(()) };
                            if !self.lines.contains_key(&dial.peer) {
                                dial.recognize(&self.answered);
                                self.dials.insert(dial.peer, dial);
                            }
                        }
                    }
                    ALARM => {
                        // It is empty if the owner has set it again since.
                        let _ = rustix::io::read(&self.shared.alarm, &mut [0; 8]);
                        self.lines.keys().for_each(|&peer| self.flush(peer));
                    }
                    token if token > ALARM => self.advance(token),
                    Token(peer) => self.flush(Peer(peer as u32)),
                }
            }
            self.accept()?;
            self.race();
        }
    }

    /// Writes the frames that wait for `peer`, and watches for room as long as any are left.
    fn flush(&self, peer: Peer) {
        let line = &self.lines[&peer];
        let (Some(wire), mut outbox) = (line.wire.get(), lock(&line.outbox)) else { return };
        let mut source = SourceFd(&wire.socket.as_raw_fd());
        while outbox.backlog() > 0 {
            let result = match outbox.write(&wire.socket, &[], &mut Vec::new()) {
                Ok(true) => continue,
                Ok(false) => {
                    self.poll.registry().register(&mut source, Token(peer.index()), Interest::WRITABLE)
                }
                Err(error) => Err(error),
            };
            match result {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    self.shared.news.post(News::Failed(self.shared.lost(peer, wire, &error)));
                    break;
                }
                _ => return outbox.watched = true,
            }
        }
        if std::mem::take(&mut outbox.watched) {
            let _ = self.poll.registry().deregister(&mut source);
        }
    }

    fn accept(&mut self) -> io::Result<()> {
        let (timeout, silence_limit) =
            (self.shared.job.settings.timeout, self.shared.job.settings.silence_limit());
        for _ in 0..ACCEPTS_PER_TURN {
            if !self.callers {
                break;
            }
            let error = match socket::accept(&self.listener, silence_limit) {
                Ok((socket, address)) => {
                    self.starved = None;
                    let origin = Origin::Accepted { at: self.now };
                    self.begin(socket, address, origin, Handshake::accepting(), None)?;
                    continue;
                }
                Err(error) => error,
            };
            // The kernel reports a lack of descriptors even when nobody calls.
            if error.kind() == ErrorKind::WouldBlock || !socket::has_caller(&self.listener) {
                (self.callers, self.starved) = (false, None);
            } else if error.kind() != ErrorKind::ConnectionAborted && !self.evict() {
                let overdue = self.now - *self.starved.get_or_insert(self.now) > timeout;
                return if overdue { Err(error) } else { Ok(()) };
            }
        }
        let now = self.now;
        self.attempts.retain(|_, attempt| match attempt.origin {
            Origin::Accepted { at } => now - at < HANDSHAKE_DEADLINE,
            Origin::Dialled { .. } => true,
        });
        let room = MAX_STRANGERS + self.shared.job.size as usize;
        while self.unproven().count() > room && self.evict() {}
        Ok(())
    }

    fn unproven(&self) -> impl Iterator<Item = (&Token, &Attempt)> {
        self.attempts.iter().filter(|(_, attempt)| matches!(attempt.origin, Origin::Accepted { .. }))
    }

    /// Drops the oldest unproven caller, a mute one if there is any.
    fn evict(&mut self) -> bool {
        let victim = self.unproven().min_by_key(|(_, attempt)| attempt.handshake.stage != Stage::Greeting);
        victim.map(|(&token, _)| token).is_some_and(|token| self.attempts.remove(&token).is_some())
    }

    /// Dials the addresses that are due, and gives up on peers that have none left.
    fn race(&mut self) {
        for peer in self.dials.keys().copied().collect::<Vec<_>>() {
            let Some(mut dial) = self.dials.remove(&peer) else { continue };
            while let Some(route) = dial.start(self.now) {
                if let Err(error) = self.dial(peer, route, dial.route(route).address) {
                    dial.failed(route, &error, self.now);
                }
            }
            if dial.is_lost() {
                self.shared.news.post(News::Failed(self.shared.error(format_args!(
                    "cannot reach {peer} on {}: {}. Check that the rank still runs and that no firewall is in \
                     the way, or set MPI_LITE_PORTS or MPI_LITE_INTERFACES.",
                    dial.host,
                    dial.report()
                ))));
                self.end_race(peer);
                continue;
            }
            if dial.deserves_warning() {
                let (host, report) = (&dial.host, dial.report());
                let waits = format_args!(
                    "still waits for {peer} on {host}, which may be stopped or cut off: {report}"
                );
                mpi_lite_bootstrap::say(&self.shared.error(waits).0);
            }
            self.dials.insert(peer, dial);
        }
    }

    fn dial(&mut self, peer: Peer, route: usize, address: SocketAddr) -> io::Result<()> {
        let (handshake, greeting) = Handshake::dialling(&self.shared.job, peer).map_err(io::Error::other)?;
        let socket = socket::dial(address, self.shared.job.settings.silence_limit())?;
        self.begin(socket, address, Origin::Dialled { peer, route }, handshake, Some(greeting))
    }

    fn begin(
        &mut self,
        socket: Socket,
        address: SocketAddr,
        origin: Origin,
        handshake: Handshake,
        unsent: Option<Vec<u8>>,
    ) -> io::Result<()> {
        self.last_token.0 += 1;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), self.last_token, interest)?;
        let attempt = Attempt { socket, address, origin, handshake, unsent, received: Vec::new() };
        self.attempts.insert(self.last_token, attempt);
        Ok(())
    }

    fn advance(&mut self, token: Token) {
        let Some(mut attempt) = self.attempts.remove(&token) else { return };
        let outcome = attempt.advance(&self.shared.job);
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
        !(self.lines.contains_key(&peer) || self.shared.job.me < peer && self.attempts.values().any(offered))
    }

    fn end_race(&mut self, peer: Peer) {
        self.dials.remove(&peer);
        self.attempts.retain(|_, attempt| !attempt.is_dialling(peer));
    }

    fn install(&mut self, attempt: Attempt, Greeting { from: peer, host, .. }: Greeting) {
        let Attempt { socket, address, origin, .. } = attempt;
        let how = match (origin, self.dials.get(&peer)) {
            (Origin::Dialled { route, .. }, Some(dial)) => {
                format!("at {address} ({})", dial.route(route).label)
            }
            _ => format!("which called from {}", address.ip()),
        };
        log::info!("{}", self.shared.error(format_args!("has a TCP connection to {peer} on {host}, {how}")));
        self.end_race(peer);
        self.answered.insert(address.ip());
        let wire = Wire { socket, host, address };
        let released = self.poll.registry().deregister(&mut SourceFd(&wire.socket.as_raw_fd()));
        if let Err(error) = released.and_then(|()| socket::establish(&wire.socket)) {
            return self.shared.news.post(News::Failed(self.shared.lost(peer, &wire, &error)));
        }
        let line = self.shared.line(peer);
        line.wire.get_or_init(|| wire);
        self.lines.insert(peer, line);
        self.shared.news.post(News::Connected(peer));
        self.flush(peer);
    }
}

/// Lets this thread preempt a rank that computes on the same core, instead of waiting some
/// milliseconds for the end of its slice. Linux before 6.12 ignores it.
fn shorten_time_slice() {
    /// The shortest that the kernel grants, in nanoseconds.
    const SLICE: u64 = 100_000;
    // SAFETY: all zeroes are a valid `sched_attr`, and the calls touch only it and this thread's scheduling.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = SLICE;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
