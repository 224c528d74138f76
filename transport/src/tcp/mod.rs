//! TCP: one connection for each pair of ranks that talk, made on first use.
//!
//! The `connector` makes connections, each of which becomes a `stream`. Frames leave by `outbox` and arrive
//! by `inbox`, and the `poller` says which socket is next. All of it happens within the owner's calls.
//!
//! When the `budget` of descriptors is spent, the idlest streams are closed. The next frame dials again.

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
mod liveness;
mod outbox;
mod poller;
mod socket;
mod stream;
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
pub(crate) use self::socket::{connect, listen, make_room_for, stream};
use self::stream::Stream;
use crate::{
    Capabilities, Connection, Error, Header, Job, Network, Payload, Peer, PeerMap, Result, Scope, Sink,
    Transport, Wait,
};

const CAPABILITIES: Capabilities = Capabilities {
    name: "tcp",
    eager_limit: MAX_PAYLOAD,
    // Writing this much takes about one round trip.
    rts_payload: 64 << 10,
    // One full segment.
    coalesce: 63 << 10,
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
            streams: PeerMap::new(job.size),
            sender: Sender::default(),
            spare_inboxes: Vec::new(),
            uses: 0,
            has_new_space: false,
            next_liveness_check: Instant::now(),
            failure: None,
        })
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
            let flow = match stream.inbox.deliver(peer, sink) {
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
            let peer = stream.there.rank;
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

// SAFETY: the only memory that is lent to it is that of a direct receive. An inbox writes within its
// bounds, only during `progress`, and forgets it when it reports the token.
unsafe impl Transport for Tcp {
    fn capabilities(&self, _: Peer) -> Capabilities {
        CAPABILITIES
    }

    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        let len = payload.fit(MAX_PAYLOAD)?;
        self.or_fail(|tcp| match tcp.streams.get_mut(to) {
            None | Some(Stream { said: Some(_), .. }) => tcp.hold(to, header, payload, len),
            Some(stream) if !stream.outbox.is_empty() => Ok(None),
            Some(stream) => {
                tcp.uses += 1;
                stream.last_use = tcp.uses;
                let written = tcp.sender.write((&stream.socket, &mut stream.outbox), header, payload, len);
                written
                    .and_then(|()| tcp.poller.watch(stream))
                    .map_err(|error| stream.lost(&tcp.job, error))?;
                Ok(Some(len))
            }
        })?
    }

    fn progress(&mut self, hint: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        self.or_fail(|tcp| {
            if tcp.handle_events(sink)?.is_break() {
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
            _ if mem::take(&mut self.has_new_space) || self.failure.is_some() => Wait::NOT_AT_ALL,
            Some(wait) if self.connector.is_busy() => wait.or(Wait::at_most(connector::TICK)),
            wait => wait.unwrap_or(Wait::NOT_AT_ALL),
        }
    }

    fn disarm(&mut self) {
        self.poller.tick = None;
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
        let ranking = Vec::from_iter(routes.iter().map(ToString::to_string)).join("; ");
        self.connector.introduce(peer, theirs.host, routes);
        self.connector.dial(peer);
        self.or_fail(Self::make_connections);
        Connection::Ready(format!("best first: {ranking}"))
    }
}
