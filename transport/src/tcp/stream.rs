//! The established connection to one peer, and how a pair closes it without losing a frame.
//!
//! 1. Either end says [`Record::Close`] after its last frame. Both may do so at once.
//! 2. An end that reads it answers [`Record::Closed`], after its own last frame.
//! 3. An end that reads the answer knows that every frame has arrived, both ways. It resets the connection.
//!
//! So a reset or an end of file is a failure, except for an end that has answered.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::{Verdict, say};
use rustix::event::epoll::EventFlags;
use socket2::Socket;

use super::error::Failure;
use super::frame::Record;
use super::inbox::Inbox;
use super::liveness::Liveness;
use super::outbox::Outbox;
use super::socket;
use crate::{Error, Job, Location, Peer, PeerMap, Result};

/// How long a rank counts on a connection that is closing. The peer may be stopped, so then it closes another.
const CLOSING_TIME: Duration = Duration::from_millis(250);

pub(super) struct Stream {
    pub(super) socket: Socket,
    /// The rank at the other end, or its lane.
    pub(super) peer: Peer,
    pub(super) there: Location,
    ip: IpAddr,
    pub(super) inbox: Inbox,
    pub(super) outbox: Outbox,
    /// What epoll watches the socket for.
    pub(super) watched: EventFlags,
    /// The transport's count of sends and reads at this stream's last one.
    pub(super) last_use: u64,
    /// The last record that this end has said, and when. With one, the stream takes no more frames.
    pub(super) said: Option<(Record, Instant)>,
    liveness: Liveness,
}

impl Stream {
    pub(super) fn new(socket: Socket, peer: Peer, there: Location, ip: IpAddr) -> Self {
        let (inbox, outbox, liveness) = Default::default();
        Self {
            socket,
            peer,
            there,
            ip,
            inbox,
            outbox,
            watched: EventFlags::empty(),
            last_use: 0,
            said: None,
            liveness,
        }
    }

    /// Puts `record` behind the frames in the outbox.
    pub(super) fn say(&mut self, record: Record) {
        self.outbox.extend_from_slice(&record.encode());
        self.said = Some((record, Instant::now()));
    }

    /// Takes the next step of closing, after the inbox has stopped with `error`.
    /// Tells whether that was the last. The error stands if it is no part of closing.
    pub(super) fn follow_closing(&mut self, error: io::Error) -> io::Result<bool> {
        match (self.said.map(|(record, _)| record), self.inbox.take_record()) {
            (None | Some(Record::Close), Some(Record::Close)) => {
                self.say(Record::Closed);
                Ok(false)
            }
            (Some(_), Some(Record::Closed)) => Ok(true),
            (Some(Record::Closed), None)
                if self.outbox.is_empty() && error.kind() == ErrorKind::ConnectionReset =>
            {
                Ok(true)
            }
            _ => Err(error),
        }
    }

    #[cold]
    pub(super) fn lost(&self, job: &Job, error: io::Error) -> Error {
        let (path, cause) = (format!("tcp, {}", self.ip), Arc::new(Failure::of_connection(error, job)));
        Error::Lost { here: job.location(), there: self.there.clone(), path, cause }
    }
}

/// The streams to close so that `wanted` descriptors come free: the least recently used.
/// Those with a backlog come last, since their peers are slow to read.
pub(super) fn idlest(streams: &PeerMap<Stream>, wanted: usize) -> Vec<Peer> {
    let now = Instant::now();
    let closing =
        streams.iter().filter(|(_, stream)| stream.said.is_some_and(|(_, at)| now - at < CLOSING_TIME));
    let count = wanted.saturating_sub(closing.count());
    if count == 0 {
        return Vec::new();
    }
    let mut open = Vec::from_iter(streams.iter().filter(|(_, stream)| stream.said.is_none()));
    open.sort_by_key(|(_, stream)| (!stream.outbox.is_empty(), stream.last_use));
    open.into_iter().take(count).map(|(peer, _)| peer).collect()
}

/// Warns of a host that has long been silent, and fails for one that counts as lost.
pub(super) fn check_liveness(streams: &mut PeerMap<Stream>, job: &Job) -> Result<()> {
    let (now, limit) = (Instant::now(), job.settings.silence_limit());
    // An outage silences many connections, and gets one line.
    let mut has_warned = streams.iter().any(|(_, stream)| stream.liveness.is_suspect);
    for peer in Vec::from_iter(streams.iter().map(|(peer, _)| peer)) {
        let Some(stream) = streams.get_mut(peer) else { continue };
        match socket::counters(&stream.socket).map(|counters| stream.liveness.check(counters, now, limit)) {
            Some(Verdict::Lost) => return Err(stream.lost(job, ErrorKind::TimedOut.into())),
            Some(Verdict::Warn) if !std::mem::replace(&mut has_warned, true) => {
                let (here, there, ip, seconds) =
                    (job.location(), &stream.there, stream.ip, limit.as_secs_f64());
                say(&format!(
                    "{here} has heard nothing from {there} (tcp, {ip}) for 30 s, and waits out an outage of \
                     up to {seconds} s (MPI_LITE_TIMEOUT)"
                ));
            }
            _ => {}
        }
    }
    Ok(())
}
