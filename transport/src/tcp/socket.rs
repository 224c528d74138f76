//! The socket calls. All are non-blocking and close-on-exec.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::Scope;
use crate::{Error, Job, Result};

/// The longest time that the kernel takes for a keepalive setting, in seconds.
const MAX_KEEPALIVE: u64 = 32_767;

fn stream(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
}

/// Listens on the first free port of the user's range, for both IP versions where the host has both.
pub(super) fn listen(job: &Job, scope: Scope) -> Result<(Socket, SocketAddr)> {
    let [first, second]: [IpAddr; 2] = match scope {
        Scope::Loopback => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        Scope::Network => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
    };
    let taken =
        |error: &io::Error| matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied);
    let cannot = format!("{} on {} cannot listen for TCP", job.me, job.host);
    let ports = job.settings.ports.clone().unwrap_or(0..=0);
    let mut last = io::Error::from(ErrorKind::AddrInUse);
    // Twice, since two ranks that start to listen on one port at the same instant can both be refused.
    for port in ports.clone().chain(ports.clone()) {
        let bound = listen_at((first, port).into())
            .or_else(|error| if taken(&error) { Err(error) } else { listen_at((second, port).into()) });
        match bound {
            Ok(bound) => return Ok(bound),
            Err(error) if taken(&error) && port != 0 => last = error,
            Err(error) if scope == Scope::Loopback => {
                return Err(Error(format!(
                    "{cannot} on loopback: {error}. Bring `lo` up, or unset MPI_LITE_TRANSPORT."
                )));
            }
            Err(error) => return Err(Error(format!("{cannot}: {error}"))),
        }
    }
    Err(Error(format!(
        "{cannot}: none of the {} ports in MPI_LITE_PORTS={}-{} is free ({last}). Each rank on a host needs \
         a port of its own, so this job needs up to {} ports. Widen the range.",
        ports.len(),
        ports.start(),
        ports.end(),
        job.size
    )))
}

fn listen_at(address: SocketAddr) -> io::Result<(Socket, SocketAddr)> {
    let socket = stream(address)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    let bound = socket.local_addr()?.as_socket().ok_or(ErrorKind::Unsupported)?;
    Ok((socket, bound))
}

/// Starts to connect.
pub(super) fn dial(address: SocketAddr, timeout: Duration) -> io::Result<Socket> {
    let socket = stream(address)?;
    configure(&socket, timeout)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

/// Takes the next connection from a listener.
pub(super) fn accept(listener: &Socket, timeout: Duration) -> io::Result<(Socket, SocketAddr)> {
    let (socket, from) = listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
    configure(&socket, timeout)?;
    let from = from.as_socket().ok_or(ErrorKind::Unsupported)?;
    Ok((socket, SocketAddr::new(from.ip().to_canonical(), from.port())))
}

pub(super) fn has_caller(listener: &Socket) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}

fn configure(socket: &Socket, timeout: Duration) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    // Ranks close only once all are done. A reset leaves no TIME_WAIT to hold a port.
    socket.set_linger(Some(Duration::ZERO))?;
    // The peer's kernel answers keepalives even while the peer computes or is stopped.
    let seconds = timeout.as_secs();
    let [idle, interval] = [3, 9].map(|share| (seconds / share).clamp(1, MAX_KEEPALIVE));
    let probes = (seconds.saturating_sub(idle) / interval).clamp(2, 127);
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(idle))
        .with_interval(Duration::from_secs(interval))
        .with_retries(probes as u32);
    socket.set_tcp_keepalive(&keepalive)?;
    socket.set_tcp_user_timeout(Some(timeout.min(Duration::from_secs(MAX_KEEPALIVE))))
}

/// Readies a socket for frames once its handshake is over.
pub(super) fn establish(socket: &Socket) -> io::Result<()> {
    // Within a host nothing can be congested, and BBR, where it is the default, paces a sender all the same.
    if socket.local_addr()?.as_socket().map(|ours| ours.ip())
        == socket.peer_addr()?.as_socket().map(|theirs| theirs.ip())
    {
        // The kernel always has Reno, but a sandbox may refuse the choice.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    // From now on it would also fire when a live peer leaves its window full.
    socket.set_tcp_user_timeout(None)
}

/// Reads what has arrived, which may be nothing. The end of the stream is an error.
#[inline]
pub(super) fn receive<'a>(socket: &Socket, into: &'a mut [MaybeUninit<u8>]) -> io::Result<&'a [u8]> {
    match recv(socket, into, RecvFlags::empty()) {
        Ok((_, 0)) => Err(io::Error::new(ErrorKind::ConnectionReset, "closed the connection")),
        Ok(((filled, _), _)) => Ok(filled),
        Err(Errno::AGAIN | Errno::INTR) => Ok(&[]),
        Err(error) => Err(error.into()),
    }
}

/// How many segments have arrived, keepalives included. `None` if the kernel does not count them.
pub(super) fn segments_received(socket: &Socket) -> Option<u32> {
    // SAFETY: all zeroes are a valid `tcp_info`, and the kernel writes at most `len` bytes to it.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let mut len = size_of_val(&info) as libc::socklen_t;
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
        info
    };
    (info.tcpi_segs_in != 0).then_some(info.tcpi_segs_in)
}

/// Raises the soft limit on descriptors, if it leaves no room for `sockets` beside the program's files.
pub(super) fn make_room_for(sockets: u64) {
    /// What a program may expect to open itself.
    const PROGRAM_FILES: u64 = 512;
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = (sockets + PROGRAM_FILES).min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        // Few ranks talk to every other; one that does run out says so then.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
