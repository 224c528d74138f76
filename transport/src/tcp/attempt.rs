//! A connection in its handshake.

use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::time::Duration;

use mpi_lite_bootstrap::outlast_backoff;
use rustix::net::{SendFlags, send};
use socket2::Socket;

use super::handshake::{Handshake, MAX_MESSAGE, Step};
use super::socket::{FOREVER, receive};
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
    /// The dialler's greeting, until the socket is connected.
    pub(super) unsent: Option<Vec<u8>>,
    /// The beginning of the next message.
    pub(super) received: Vec<u8>,
}

impl Attempt {
    pub(super) fn is_dialling(&self, whom: Peer) -> bool {
        matches!(self.origin, Origin::Dialled { peer, .. } if peer == whom)
    }

    /// Goes as far as the socket allows. Gives the handshake's last step once it is reached.
    pub(super) fn advance(&mut self, job: &Job) -> io::Result<Option<Step>> {
        if let Some(greeting) = &self.unsent {
            match self.say(greeting) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                result => result?,
            }
            self.unsent = None;
            // The peer may soon count on this connection, so it must now outlive an outage.
            self.socket
                .set_tcp_user_timeout(Some(outlast_backoff(job.settings.silence_limit()).min(FOREVER)))?;
        }
        loop {
            // Never a byte more, for frames may follow.
            let missing = self.handshake.expects() - self.received.len();
            let mut room = [MaybeUninit::uninit(); MAX_MESSAGE];
            match receive(&self.socket, &mut room[..missing])? {
                [] => return Ok(None),
                bytes => self.received.extend(bytes),
            }
            match self.handshake.receive(job, &self.received).map_err(io::Error::other)? {
                None => {}
                Some(Step::Reply(reply)) => {
                    self.received.clear();
                    self.say(&reply)?;
                }
                last => return Ok(last),
            }
        }
    }

    /// A fresh socket has room for the whole handshake.
    pub(super) fn say(&self, message: &[u8]) -> io::Result<()> {
        let whole = send(&self.socket, message, SendFlags::NOSIGNAL)? == message.len();
        if whole { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }
}
