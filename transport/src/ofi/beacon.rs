//! A sign of life for libfabric's `shm` provider, which takes messages for the dead without a word.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use crate::{Error, Result};

/// An abstract socket, which the kernel removes with its owner. Nothing is sent to it.
pub struct Beacon {
    pub name: u64,
    _socket: UnixDatagram,
}

fn address(name: u64) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("mpi-lite-beacon-{name:016x}"))
}

impl Beacon {
    pub fn new() -> Result<Self> {
        let name = u64::from_ne_bytes(crate::job::random()?);
        let socket = address(name).and_then(|address| UnixDatagram::bind_addr(&address));
        Ok(Self {
            name,
            _socket: socket.map_err(|error| Error(format!("binding a socket failed: {error}")))?,
        })
    }

    /// Whether the beacon of that name is gone, or in another network namespace.
    pub fn misses(name: u64) -> bool {
        let reached = UnixDatagram::unbound().and_then(|probe| probe.connect_addr(&address(name)?));
        reached.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
    }
}
