//! A connection in its handshake.

use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::Socket;

use super::handshake::{Handshake, MAX_MESSAGE, Step};
use super::socket;
use crate::{Job, Peer};

/// Who opened a connection.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// This rank, by one of the peer's routes.
    Dialled { peer: Peer, route: usize },
    /// Someone else, at this time.
    Accepted { at: Duration },
}

pub(super) struct Attempt {
    pub(super) socket: Socket,
    pub(super) address: SocketAddr,
    pub(super) origin: Origin,
    pub(super) handshake: Handshake,
    /// The dialler's hello, until the socket is connected.
    pub(super) unsent: Option<Vec<u8>>,
    /// The beginning of the next message.
    received: Vec<u8>,
}

impl Attempt {
    /// Starts to connect to `peer` at `address`, which is its route with that index.
    pub(super) fn dial(job: &Job, peer: Peer, route: usize, address: SocketAddr) -> io::Result<Self> {
        let (handshake, hello) = Handshake::dialling(job, peer)?;
        let socket = socket::dial(address, job.settings.silence_limit())?;
        let origin = Origin::Dialled { peer, route };
        Ok(Self { socket, address, origin, handshake, unsent: Some(hello), received: Vec::new() })
    }

    /// Takes the next caller from `listener`.
    pub(super) fn accept(listener: &Socket, job: &Job, now: Duration) -> io::Result<Self> {
        let (socket, address) = socket::accept(listener, job.settings.silence_limit())?;
        let (origin, handshake) = (Origin::Accepted { at: now }, Handshake::accepting());
        Ok(Self { socket, address, origin, handshake, unsent: None, received: Vec::new() })
    }

    /// Whether the other end called, at least `age` ago.
    pub(super) fn is_caller_older_than(&self, age: Duration, now: Duration) -> bool {
        matches!(self.origin, Origin::Accepted { at } if now - at >= age)
    }

    pub(super) fn is_dialling(&self, whom: Peer) -> bool {
        matches!(self.origin, Origin::Dialled { peer, .. } if peer == whom)
    }

    /// Goes as far as the socket allows. Gives the handshake's last step once it is reached.
    pub(super) fn advance(&mut self, job: &Job) -> io::Result<Option<Step>> {
        if let Some(hello) = &self.unsent {
            if socket::send(&self.socket, hello, &[])? == 0 {
                return Ok(None);
            }
            self.unsent = None;
            // The peer may soon count on this connection, so it must now outlive an outage.
            socket::outlast_outage(&self.socket, job.settings.silence_limit())?;
        }
        loop {
            // Reads no further than this message, since frames may follow it.
            let missing = self.handshake.expects() - self.received.len();
            let mut space = [MaybeUninit::uninit(); MAX_MESSAGE];
            match socket::receive(&self.socket, &mut space[..missing])? {
                [] => return Ok(None),
                bytes => self.received.extend(bytes),
            }
            match self.handshake.receive(job, &self.received)? {
                None => {}
                Some(Step::Reply(reply)) => {
                    self.received.clear();
                    self.say(&reply)?;
                }
                last => return socket::establish(&self.socket).map(|()| last),
            }
        }
    }

    /// A fresh socket has buffer space for the whole handshake.
    pub(super) fn say(&self, message: &[u8]) -> io::Result<()> {
        let whole = socket::send(&self.socket, message, &[])? == message.len();
        if whole { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }
}
