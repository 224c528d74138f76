//! The established connection to one peer.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use mpi_lite_bootstrap::{Verdict, say};
use rustix::event::epoll::EventFlags;
use socket2::Socket;

use super::error::Failure;
use super::inbox::Inbox;
use super::liveness::Liveness;
use super::outbox::Outbox;
use super::socket;
use crate::{Error, Job, Location, PeerMap, Result};

pub(super) struct Stream {
    pub(super) socket: Socket,
    pub(super) there: Location,
    ip: IpAddr,
    pub(super) inbox: Inbox,
    pub(super) outbox: Outbox,
    /// What epoll watches the socket for.
    pub(super) watched: EventFlags,
    liveness: Liveness,
}

impl Stream {
    pub(super) fn new(socket: Socket, there: Location, ip: IpAddr) -> Self {
        let (inbox, outbox, liveness) = Default::default();
        Self { socket, there, ip, inbox, outbox, watched: EventFlags::empty(), liveness }
    }

    #[cold]
    pub(super) fn lost(&self, job: &Job, error: io::Error) -> Error {
        let (path, cause) = (format!("tcp, {}", self.ip), Arc::new(Failure::of_connection(error, job)));
        Error::Lost { here: job.location(), there: self.there.clone(), path, cause }
    }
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
