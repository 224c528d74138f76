//! Waking a sleeping rank, and noticing a dead one, through its wake-up socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use crate::job::random;

/// An address outside the file system, which vanishes with its socket.
pub fn address(name: u64) -> SocketAddr {
    SocketAddr::from_abstract_name(format!("mpi-lite-{name:016x}")).expect("the name is short")
}

/// A socket on which this rank sleeps. A datagram means only "look again", whoever sent it.
pub struct WakeUpSocket {
    socket: UnixDatagram,
    /// Never zero.
    pub name: u64,
}

impl WakeUpSocket {
    pub fn new() -> io::Result<Self> {
        Self::named(u64::from_ne_bytes(random()?) | 1)
    }

    /// The name of the socket on which a rank's progress thread sleeps, given that of the rank's first
    /// socket.
    pub fn progress_name(name: u64) -> u64 {
        name ^ 2
    }

    pub fn named(name: u64) -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&address(name))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, name })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub fn clear(&self) {
        // Bounded, so that a stranger's flood cannot hold the rank here.
        (0..64).all(|_| self.socket.recv(&mut [0]).is_ok());
    }

    /// Wakes the rank whose socket has this name. If that fails, the rank sleeps until its timeout.
    pub fn wake(&self, name: u64) {
        let send = |socket: &UnixDatagram| socket.send_to_addr(&[0], &address(name));
        // Unread datagrams count against the sender's socket buffer, and hundreds of slow sleepers can
        // fill it.
        if send(&self.socket).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            let _ = UnixDatagram::unbound()
                .and_then(|fresh| fresh.set_nonblocking(true).and_then(|()| send(&fresh)));
        }
    }

    /// Whether the process that owned the socket of this name is certainly gone.
    pub fn is_gone(name: u64) -> bool {
        let attempt = UnixDatagram::unbound().and_then(|socket| socket.connect_addr(&address(name)));
        attempt.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    }
}
