//! TCP: one connection for each pair of ranks that talk, made on first use.
//!
//! The `connector` makes connections, each of which becomes a `stream`. Frames leave by `outbox` and arrive
//! by `inbox`, and the `poller` says which socket is next. All of it happens within the owner's calls.
//!
//! When the `budget` of descriptors is spent, the idlest streams are closed. The next frame dials again.
//!
//! Between hosts with several equal links, `links` picks one for a pair. It may also give the pair a `lane` on each,
//! over which long messages go in a `stripe`.

mod address;
mod attempt;
mod budget;
mod connector;
mod dial;
mod error;
mod frame;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handshake;
mod inbox;
mod interfaces;
mod lane;
mod links;
mod liveness;
mod outbox;
mod poller;
mod socket;
mod stream;
mod stripe;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;
use std::{io, mem};

use bytes::BytesMut;

use self::address::EndpointAddress;
use self::connector::Connector;
pub use self::error::Failure;
use self::frame::{MAX_PAYLOAD, Record};
pub use self::interfaces::{Interface, Kind, interfaces};
use self::outbox::Sender;
use self::poller::{Event, Poller};
pub(crate) use self::socket::{connect, listen, raise_file_limit_for, stream};
use self::stream::Stream;
use self::stripe::Stripes;
use crate::{
    Capabilities, Connection, Destination, Error, Header, Job, Link, Network, Payload, Peer, PeerMap, Put,
    RemoteKey, RemoteMemory, Result, Scope, Sink, Token, Transport, Wait,
};

/// A frame with this much payload fits in one of the kernel's packets, which hold a little under 64 KiB.
/// Writes that each spill a few bytes into one more packet slow a long message down.
const PACKET_PAYLOAD: usize = 63 << 10;
/// A payload above [`MAX_PAYLOAD`] is cut into fragments of this size, until the rest fits in a frame.
const FRAGMENT: usize = 4 * PACKET_PAYLOAD;

const CAPABILITIES: Capabilities = Capabilities {
    name: "tcp",
    eager_limit: MAX_PAYLOAD,
    // Writing this much takes about one round trip.
    rts_payload: PACKET_PAYLOAD,
    coalesce: PACKET_PAYLOAD,
    lend_from: None,
    zero_copy: None,
};
/// Reads in one turn for the rest of a frame, which has most likely arrived too.
const READS_PER_TURN: u32 = 8;

/// The TCP transport.
pub struct Tcp {
    job: Job,
    connector: Connector,
    streams: PeerMap<Stream>,
    poller: Poller,
    sender: Sender,
    stripes: Stripes,
    spare_inboxes: Vec<BytesMut>,
    /// Counts sends and reads, to tell which stream was used least recently.
    uses: u64,
    /// An outbox has drained since the last sleep, so a refused frame is worth another try.
    has_new_space: bool,
    next_liveness_check: Instant,
    failure: Option<Error>,
}

impl Tcp {
    /// Starts to listen.
    pub fn open(job: &Job, scope: Scope) -> Result<Self> {
        let failed = |cause| Error::Open { here: job.location(), transport: "TCP", cause: Arc::new(cause) };
        let connector = Connector::listen(job, scope).map_err(failed)?;
        Ok(Self {
            job: job.clone(),
            poller: Poller::new(connector.wake_up_descriptor()).map_err(Failure::Poll).map_err(failed)?,
            connector,
            streams: PeerMap::new(lane::count(job)),
            sender: Sender::default(),
            stripes: Stripes::new(job),
            spare_inboxes: Vec::new(),
            uses: 0,
            has_new_space: false,
            next_liveness_check: Instant::now(),
            failure: None,
        })
    }

    /// Spreads this host's ranks, its `neighbours` and this one, over its equal links. Call it before `address`.
    pub(crate) fn share_links_among(&mut self, neighbours: &[Peer]) {
        let index = neighbours.partition_point(|&rank| rank < self.job.me);
        self.connector.address.sharing =
            address::Sharing { index: index as u32, ranks: neighbours.len() as u32 };
    }

    /// Learns where `peer` is, and which links the pair takes. A lane is dialled by its first put.
    fn introduce(&mut self, peer: Peer, host: &str, plan: links::Plan) {
        if !plan.lanes.is_empty() {
            self.stripes.add_pair(peer, plan.lanes.len() as u32);
            self.connector.raise_file_limit_for_lanes();
        }
        for (index, routes) in (0..).zip(plan.lanes) {
            self.connector.introduce(lane::to(&self.job, peer, index), host.to_owned(), routes);
        }
        self.connector.introduce(peer, host.to_owned(), plan.routes);
    }

    /// Keeps the first failure for `progress` to report.
    #[inline]
    fn or_fail<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        step(self).map_err(|error| _ = self.failure.get_or_insert(error)).ok()
    }

    /// Handles what the poller has found, until the sink has had enough.
    #[inline]
    fn handle_events(&mut self, sink: &mut dyn Sink) -> Result<ControlFlow<()>> {
        let mut flow = ControlFlow::Continue(());
        while flow.is_continue()
            && let Some(event) = self.poller.events.pop_front()
        {
            match event {
                Event::Buffered(peer) => flow = self.receive(peer, 0, sink)?,
                // While a write waits too, it gets its turn after every read.
                Event::Readable(peer) if self.poller.blocked > 0 => flow = self.receive(peer, 1, sink)?,
                Event::Readable(peer) => flow = self.receive(peer, READS_PER_TURN, sink)?,
                Event::Writable(peer) => self.drain(peer)?,
                Event::Connector => self.make_connections()?,
                Event::Tick => self.check_deadlines()?,
            }
        }
        Ok(flow)
    }

    /// Delivers what has come from `peer`, reading at most `max_reads` times.
    #[inline]
    fn receive(&mut self, peer: Peer, max_reads: u32, sink: &mut dyn Sink) -> Result<ControlFlow<()>> {
        let Some(stream) = self.streams.get_mut(peer) else { return Ok(ControlFlow::Continue(())) };
        let mut reads = 0;
        let flow = loop {
            let delivered = match lane::is_lane(&self.job, peer) {
                false => stream.inbox.deliver(peer, sink),
                true => self.stripes.deliver(stream, sink),
            };
            let flow = match delivered {
                Ok(flow) => flow,
                Err(error) => return self.close_or_fail(peer, error),
            };
            if flow.is_break() || reads == max_reads || reads > 0 && stream.inbox.is_between_frames() {
                break flow;
            }
            match stream.inbox.read(&stream.socket, &mut self.spare_inboxes) {
                Ok(true) => reads += 1,
                Ok(false) => break flow,
                Err(error) => return self.close_or_fail(peer, error),
            }
        };
        stream.inbox.release_buffer(&mut self.spare_inboxes);
        if stream.inbox.holds_frame() {
            self.poller.events.push_front(Event::Buffered(peer));
        }
        if reads > 0 {
            self.uses += 1;
            stream.last_use = self.uses;
            let noted = self.poller.note_read(peer, &mut self.streams);
            noted.map_err(|error| Failure::Poll(error).breaks(&self.job))?;
        }
        Ok(flow)
    }

    /// Handles whatever has come from `peer` instead of a frame.
    #[cold]
    fn close_or_fail(&mut self, peer: Peer, error: io::Error) -> Result<ControlFlow<()>> {
        let Some(stream) = self.streams.get_mut(peer) else { return Ok(ControlFlow::Continue(())) };
        let is_closed = stream.follow_closing(error).map_err(|error| stream.lost(&self.job, error))?;
        stream.inbox.release_buffer(&mut self.spare_inboxes);
        if is_closed {
            self.remove(peer)?;
        } else {
            self.poller.events.push_front(Event::Buffered(peer));
            self.drain(peer)?;
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Gives up a stream that both ends have closed, and dials again if frames wait.
    fn remove(&mut self, peer: Peer) -> Result<()> {
        let Some(stream) = self.streams.remove(peer) else { return Ok(()) };
        log::debug!("{} has closed its TCP connection to {}", self.job.location(), stream.there);
        self.poller.remove(&stream).map_err(|error| Failure::Poll(error).breaks(&self.job))?;
        socket::reset(stream.socket);
        self.connector.disconnected(peer);
        if self.sender.unconnected.contains_key(&peer) {
            self.connector.dial(peer);
        }
        self.make_connections()
    }

    /// Keeps a frame for the next connection to `to`. So each connection carries one, however soon it is closed.
    #[cold]
    fn hold(&mut self, to: Peer, header: Header, payload: Payload<'_>, len: usize) -> Result<Option<usize>> {
        let is_first = !self.sender.unconnected.contains_key(&to);
        let held = self.sender.hold(to, header, payload, len);
        if is_first {
            self.connector.dial(to);
            self.make_connections()?;
        }
        Ok(held)
    }

    /// Writes what waits for `peer`, and watches for buffer space as long as any is left.
    fn drain(&mut self, peer: Peer) -> Result<()> {
        let Some(stream) = self.streams.get_mut(peer) else { return Ok(()) };
        let written = self.sender.drain(&stream.socket, &mut stream.outbox);
        self.has_new_space |= stream.outbox.is_empty();
        written.and_then(|()| self.poller.watch(stream)).map_err(|error| stream.lost(&self.job, error))
    }

    #[cold]
    fn make_connections(&mut self) -> Result<()> {
        for mut stream in self.connector.progress()? {
            let peer = stream.peer;
            stream.outbox = self.sender.unconnected.remove(&peer).unwrap_or_default();
            stream.last_use = self.uses;
            self.streams.get_or_insert_with(peer, || stream);
            self.poller.streams += 1;
            self.drain(peer)?;
        }
        match self.connector.shortfall() {
            0 => Ok(()),
            wanted => stream::idlest(&self.streams, wanted).into_iter().try_for_each(|peer| self.close(peer)),
        }
    }

    /// Begins to close the stream to `peer`.
    fn close(&mut self, peer: Peer) -> Result<()> {
        self.streams.get_mut(peer).into_iter().for_each(|stream| stream.say(Record::Close));
        self.drain(peer)
    }

    #[cold]
    fn check_deadlines(&mut self) -> Result<()> {
        if self.connector.is_busy() {
            self.make_connections()?;
        }
        if Instant::now() >= self.next_liveness_check {
            self.next_liveness_check = Instant::now() + liveness::CHECK_PERIOD;
            stream::check_liveness(&mut self.streams, &self.job)?;
        }
        Ok(())
    }
}

// SAFETY: lent memory is that of a direct receive or a put. An inbox writes within its bounds, only
// during `progress`, and forgets it when it reports the token.
unsafe impl Transport for Tcp {
    fn capabilities(&self, peer: Peer) -> Capabilities {
        Capabilities { zero_copy: self.stripes.put_lengths(peer), ..CAPABILITIES }
    }

    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        let len = payload.fit(if payload.size() > MAX_PAYLOAD { FRAGMENT } else { MAX_PAYLOAD })?;
        self.or_fail(|tcp| match tcp.streams.get_mut(to) {
            None | Some(Stream { said: Some(_), .. }) => tcp.hold(to, header, payload, len),
            Some(stream) if !stream.outbox.is_empty() => Ok(None),
            Some(stream) => {
                tcp.uses += 1;
                stream.last_use = tcp.uses;
                let written = tcp.sender.write(&stream.socket, &mut stream.outbox, header, payload, len);
                written
                    .and_then(|()| tcp.poller.watch(stream))
                    .map_err(|error| stream.lost(&tcp.job, error))?;
                Ok(Some(len))
            }
        })?
    }

    fn progress(&mut self, hint: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        self.or_fail(|tcp| {
            if tcp.stripes.has_sent() && tcp.stripes.report_sent(sink).is_break()
                || tcp.handle_events(sink)?.is_break()
            {
                return Ok(());
            }
            tcp.poller.poll(hint.filter(|&peer| tcp.streams.get(peer).is_some()), tcp.connector.is_busy());
            tcp.handle_events(sink).map(drop)
        });
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn has_backlog(&self) -> bool {
        self.poller.blocked > 0 || !self.sender.unconnected.is_empty() || self.connector.expects_offer()
    }

    fn arm(&mut self) -> Wait {
        let armed = self.poller.arm(&mut self.streams);
        match self.or_fail(|tcp| armed.map_err(|error| Failure::Poll(error).breaks(&tcp.job))) {
            _ if mem::take(&mut self.has_new_space) || self.stripes.has_sent() || self.failure.is_some() => {
                Wait::NOT_AT_ALL
            }
            Some(wait) if self.connector.is_busy() => wait.or(Wait::at_most(connector::TICK)),
            wait => wait.unwrap_or(Wait::NOT_AT_ALL),
        }
    }

    fn disarm(&mut self) {
        self.poller.clock.note_sleep();
    }
}

impl Network for Tcp {
    fn address(&self) -> Vec<u8> {
        self.connector.address.encode()
    }

    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        let Some(theirs) = EndpointAddress::decode(address) else {
            return Connection::Refused(Arc::new(Failure::UnreadableAddress(peer)));
        };
        let routes = self.connector.address.routes_to(&theirs, address::source_for);
        let plan =
            links::Plan::new((self.job.me, self.connector.address.sharing), (peer, theirs.sharing), routes);
        let description = plan.to_string();
        self.introduce(peer, &theirs.host, plan);
        self.connector.dial(peer);
        self.or_fail(Self::make_connections);
        Connection::Ready(description)
    }

    fn links(&self, peer: Peer) -> Vec<Link> {
        let ends = (0..lane::MAX_LANES).map(|index| lane::to(&self.job, peer, index)).chain([peer]);
        let local =
            |end| Some(self.streams.get(end)?.socket.local_addr().ok()?.as_socket()?.ip().to_canonical());
        let used = Vec::from_iter(ends.filter_map(local));
        let interfaces = self.connector.address.interfaces.iter();
        interfaces.filter(|interface| used.contains(&interface.ip)).map(Interface::link).collect()
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}

// SAFETY: a put's source is read within the call. Registered memory is written as for a direct receive.
unsafe impl RemoteMemory for Tcp {
    unsafe fn register(&mut self, from: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey> {
        // SAFETY: the caller's promise. Only a frame of its length is let into the memory.
        Some(self.stripes.register(from, unsafe { Destination::new(memory, token) }))
    }

    fn deregister(&mut self, token: Token) {
        // The peer has both begun the put and declined it. Dropping the streams stops the inbox that fills the memory.
        if !self.stripes.deregister(token) {
            self.streams = PeerMap::new(lane::count(&self.job));
            self.failure.get_or_insert(Failure::Malformed.breaks(&self.job));
        }
    }

    unsafe fn put(&mut self, to: Peer, memory: *const [u8], key: RemoteKey, token: Token) -> Put {
        // SAFETY: the caller's promise.
        let payload = Payload::from(unsafe { &*memory });
        if self.stripes.put_lengths(to).is_none() || payload.size() > MAX_PAYLOAD {
            return Put::Declined;
        }
        for index in self.stripes.turns(to) {
            if self.try_send(lane::to(&self.job, to, index), key, payload).is_some() {
                self.stripes.note_put(to, index, token);
                return Put::Started;
            }
        }
        Put::Busy
    }
}
