//! A sign of life that does not depend on the fabric, where a stopped peer and a cut cable look alike.
//!
//! Each rank listens on a socket that carries no data. The kernel accepts a connection for as long as
//! the process exists, and the process answers it only while it runs.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use socket2::{SockAddr, Socket, TcpKeepalive};

use super::DeviceError;
use crate::{Job, Scope, Wait, tcp};

/// How soon accepting is tried again after a failure, such as a lack of descriptors.
const RETRY: Duration = Duration::from_millis(50);
/// Callers answered at once, so that a flood of them starves nothing else.
const ANSWERS_PER_TURN: usize = 64;

/// What a peer's beacon shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Running,
    /// It runs, and is making connections to others, which with thousands of callers takes a long time.
    Busy,
    Stopped,
    /// Nothing accepts: the rank or its host is gone, or the network or a firewall is in the way.
    Unreachable,
    /// It was on this host, and is no more.
    Ended,
}

impl Sign {
    /// What a user is told. `has_beacon` says whether there was one to call.
    pub fn meaning(self, has_beacon: bool) -> &'static str {
        match self {
            Self::Running => "it runs, but the fabric carries no answer from it",
            Self::Busy => "one of the two is busy connecting to other ranks",
            Self::Stopped => "its process exists, and may be stopped",
            Self::Unreachable if has_beacon => "neither the fabric nor IP reaches it",
            Self::Unreachable => "it has no beacon port, which would show if it is only stopped",
            Self::Ended => "its process has ended",
        }
    }
}

/// Where a beacon is. It is small, since handshake packets carry it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    /// Random. It names the local socket, and is the answer. A busy rank inverts its bits.
    name: [u8; 8],
    /// Zero if only ranks of the same host can reach it.
    port: u16,
    /// The host's best addresses, in the form of IPv6, and then zeroes.
    ips: [[u8; 16]; 4],
}

impl Address {
    fn local(&self) -> SockAddr {
        let name = format!("\0mpi-lite-beacon-{:016x}", u64::from_ne_bytes(self.name));
        SockAddr::unix(name).expect("the name fits a socket address")
    }
}

/// This rank's beacon.
pub struct Beacon {
    pub address: Address,
    listeners: Vec<Socket>,
}

impl Beacon {
    /// Listens for the ranks of this host, on an abstract socket.
    pub fn new() -> io::Result<Self> {
        let address = Address { name: crate::job::random()?, ..Address::default() };
        let local = address.local();
        let listener = tcp::stream(&local)?;
        listener.bind(&local)?;
        listener.listen(i32::MAX)?;
        Ok(Self { address, listeners: vec![listener] })
    }

    /// Has the address of `other`, which answers for both.
    pub fn alias_of(other: &Self) -> Self {
        Self { address: other.address, listeners: Vec::new() }
    }

    /// Listens for other hosts too, on a TCP port.
    pub fn listen(&mut self, job: &Job) -> Result<(), Box<dyn std::error::Error>> {
        let interfaces = tcp::interfaces(&job.settings)?;
        let usable = interfaces.iter().filter(|interface| interface.kind.is_usable());
        for (place, interface) in self.address.ips.iter_mut().zip(usable) {
            *place = match interface.ip {
                IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                IpAddr::V6(ip) => ip.octets(),
            };
        }
        if self.address.ips[0] == [0; 16] {
            return Err(DeviceError::NoAddress.into());
        }
        // A call to each address of each peer, and a TCP connection besides.
        tcp::raise_file_limit_for((self.address.ips.len() as u64 + 1) * u64::from(job.size));
        let (listener, bound) = tcp::listen(job, Scope::Network)?;
        self.listeners.push(listener);
        self.address.port = bound.port();
        Ok(())
    }

    /// Shows those who have called that this rank runs, and reads nothing from them. The wait ends at the next call.
    pub fn answer(&self, is_busy: bool) -> Wait {
        let answer = if is_busy { self.address.name.map(|byte| !byte) } else { self.address.name };
        self.listeners.iter().map(|listener| Self::answer_at(listener, answer)).fold(Wait::FOREVER, Wait::or)
    }

    fn answer_at(listener: &Socket, answer: [u8; 8]) -> Wait {
        for _ in 0..ANSWERS_PER_TURN {
            match listener.accept() {
                Ok((caller, _)) => {
                    let _ = caller.send_with_flags(&answer, libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // The listener stays readable, so a sleep on it would spin.
                Err(_) => return Wait::at_most(RETRY),
            }
        }
        Wait::until_readable(listener)
    }
}

/// The ways to a peer's beacon.
#[derive(Clone, Default, PartialEq)]
pub struct Routes {
    name: [u8; 8],
    port: u16,
    is_local: bool,
    ips: Vec<IpAddr>,
}

impl Routes {
    /// Call it early: once the peer has ended, nothing shows that it was on this host.
    pub fn new(own: &Address, theirs: &Address) -> Self {
        let is_local =
            call(&theirs.local()).map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |_| true);
        // An address that both hosts have leads back to this one.
        let is_theirs =
            |ip: &&[u8; 16]| !is_local && theirs.port != 0 && **ip != [0; 16] && !own.ips.contains(ip);
        let ips = theirs.ips.iter().filter(is_theirs).map(|&ip| Ipv6Addr::from(ip).to_canonical()).collect();
        Self { name: theirs.name, port: theirs.port, is_local, ips }
    }

    pub fn exist(&self) -> bool {
        self.is_local || !self.ips.is_empty()
    }

    pub fn lead_to_host_of(&self, other: &Self) -> bool {
        self.exist() && (self.is_local, &self.ips) == (other.is_local, &other.ips)
    }
}

/// Starts to connect.
fn call(address: &SockAddr) -> io::Result<Socket> {
    let socket = tcp::stream(address)?;
    if !address.is_unix() {
        // The connection to a stopped rank is kept, and must end if its host goes silent.
        let second = Duration::from_secs(1);
        let keepalive = TcpKeepalive::new().with_time(second).with_interval(second).with_retries(2);
        socket.set_tcp_keepalive(&keepalive)?;
    }
    tcp::connect(socket, address)
}

/// The calls to one peer's beacon that have no answer yet.
#[derive(Default)]
pub struct Calls(Vec<Socket>);

impl Calls {
    /// What the last calls have shown. It makes new ones, unless the peer's kernel holds one for it.
    pub fn sign(&mut self, routes: &Routes) -> Sign {
        let mut sign = Sign::Unreachable;
        self.0.retain(|mut socket| {
            let mut answer = [0; 8];
            match socket.read(&mut answer) {
                Ok(_) if answer == routes.name => sign = Sign::Running,
                Ok(_) if answer == routes.name.map(|byte| !byte) => sign = Sign::Busy,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return socket.peer_addr().is_ok(),
                _ => {}
            }
            false
        });
        if sign == Sign::Unreachable && !self.0.is_empty() {
            return Sign::Stopped;
        }
        let remote = routes.ips.iter().map(|&ip| SocketAddr::new(ip, routes.port).into());
        self.0 = remote.filter_map(|address| call(&address).ok()).collect();
        if routes.is_local {
            match call(&Address { name: routes.name, ..Address::default() }.local()) {
                Ok(socket) => self.0.push(socket),
                // From another host, a refusal proves nothing: a firewall may have sent it.
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Sign::Ended,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Sign::Stopped,
                Err(_) => {}
            }
        }
        sign
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_beacon_tells_running_from_busy_from_stopped_from_ended() {
        let (beacon, mut calls) = (Beacon::new().unwrap(), Calls::default());
        let routes = Routes::new(&Address::default(), &beacon.address);
        calls.sign(&routes);
        assert_eq!([calls.sign(&routes), calls.sign(&routes)], [Sign::Stopped; 2]);
        for (is_busy, sign) in [(false, Sign::Running), (true, Sign::Busy)] {
            let _ = beacon.answer(is_busy);
            assert_eq!([calls.sign(&routes), calls.sign(&routes)], [sign, Sign::Stopped]);
        }
        // Shut down, since a child that another test is starting may hold a copy of the descriptor.
        beacon.listeners[0].shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(Calls::default().sign(&routes), Sign::Ended);
    }
}
