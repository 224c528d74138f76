//! The socket calls. All are non-blocking and close-on-exec.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mpi_lite_bootstrap::outlast_backoff;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, recv, sendmsg};
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{MaybeUninitSlice, SockAddr, Socket, TcpKeepalive, Type};

use super::budget::PROGRAM_FILES;
use super::error::Failure;
use crate::{Job, Scope};

/// A connect is given up after this, and begun afresh, so that the pauses between SYNs stay short.
const CONNECT_TIME: Duration = Duration::from_secs(3);
/// The longest `TCP_USER_TIMEOUT`, about 24 days.
const FOREVER: Duration = Duration::from_millis(i32::MAX as u64);

pub(crate) fn stream(address: &SockAddr) -> io::Result<Socket> {
    Socket::new(address.domain(), Type::STREAM.nonblocking(), None)
}

/// Starts to connect.
pub(crate) fn connect(socket: Socket, address: &SockAddr) -> io::Result<Socket> {
    match socket.connect(address) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

/// Listens on the first free port of the user's range, for both IP versions where the host has both.
pub(crate) fn listen(job: &Job, scope: Scope) -> Result<(Socket, SocketAddr), Failure> {
    let [first, second]: [IpAddr; 2] = match scope {
        Scope::Loopback => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        Scope::Network => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
    };
    let taken =
        |error: &io::Error| matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied);
    let ports = job.settings.ports.clone().unwrap_or(0..=0);
    let mut last = io::Error::from(ErrorKind::AddrInUse);
    // Twice, since two ranks that start to listen on one port at the same instant can both be refused.
    for port in ports.clone().chain(ports.clone()) {
        let bound = listen_at((first, port).into())
            .or_else(|error| if taken(&error) { Err(error) } else { listen_at((second, port).into()) });
        match bound {
            Ok(bound) => return Ok(bound),
            Err(error) if taken(&error) && port != 0 => last = error,
            Err(error) if scope == Scope::Loopback => return Err(Failure::ListenOnLoopback(error)),
            Err(error) => return Err(Failure::Listen(error)),
        }
    }
    Err(Failure::NoFreePort { ports, ranks: job.size, last })
}

fn listen_at(address: SocketAddr) -> io::Result<(Socket, SocketAddr)> {
    let socket = stream(&address.into())?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    let bound = socket.local_addr()?.as_socket().ok_or(ErrorKind::Unsupported)?;
    Ok((socket, bound))
}

/// Starts to connect to a peer.
pub(super) fn dial(address: SocketAddr, silence_limit: Duration) -> io::Result<Socket> {
    let socket = stream(&address.into())?;
    configure(&socket, silence_limit)?;
    socket.set_tcp_user_timeout(Some(CONNECT_TIME))?;
    connect(socket, &address.into())
}

/// Takes the next connection from a listener.
pub(super) fn accept(listener: &Socket, silence_limit: Duration) -> io::Result<(Socket, SocketAddr)> {
    let (socket, from) = listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
    configure(&socket, silence_limit)?;
    let from = from.as_socket().ok_or(ErrorKind::Unsupported)?;
    Ok((socket, SocketAddr::new(from.ip().to_canonical(), from.port())))
}

pub(super) fn has_caller(listener: &Socket) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}

fn configure(socket: &Socket, silence_limit: Duration) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    // Ranks close only once every frame has arrived. A reset leaves no TIME_WAIT to hold a port.
    socket.set_linger(Some(Duration::ZERO))?;
    // The peer's kernel answers keepalives even while the peer computes or is stopped.
    // They are sparse, because with no route the kernel ends a connection at 15 unanswered probes of any kind.
    let seconds = silence_limit.as_secs();
    let interval = seconds.div_ceil(8).clamp(1, 60);
    let keepalive = TcpKeepalive::new()
        .with_time(keepalive_idle(silence_limit))
        .with_interval(Duration::from_secs(interval))
        .with_retries((seconds / interval + 3).min(127) as u32);
    socket.set_tcp_keepalive(&keepalive)
}

/// The silence before the first keepalive. The kernel then keeps to the longer interval, even if they are answered.
pub(super) fn keepalive_idle(silence_limit: Duration) -> Duration {
    Duration::from_secs((silence_limit.as_secs() / 3).clamp(1, 10))
}

/// Lifts the limit on the time to connect.
pub(super) fn outlast_outage(socket: &Socket, silence_limit: Duration) -> io::Result<()> {
    socket.set_tcp_user_timeout(Some(outlast_backoff(silence_limit).min(FOREVER)))
}

/// Readies a socket for frames once its handshake is over.
pub(super) fn establish(socket: &Socket) -> io::Result<()> {
    // `liveness` decides from now on. This overrides the kernel's limits on keepalives and retransmissions.
    // A shorter one would also fire when a live peer leaves its window full.
    socket.set_tcp_user_timeout(counters(socket).map(|_| FOREVER))
}

/// Offers the socket both parts in one call, and tells how many bytes it took, which may be none.
#[inline]
pub(super) fn send(socket: &Socket, first: &[u8], second: &[u8]) -> io::Result<usize> {
    let (parts, flags) = ([first, second].map(IoSlice::new), SendFlags::NOSIGNAL);
    let result = match second {
        [] => rustix::net::send(socket, first, flags),
        _ => sendmsg(socket, &parts, &mut SendAncillaryBuffer::default(), flags),
    };
    if let Err(Errno::AGAIN | Errno::INTR) = result { Ok(0) } else { Ok(result?) }
}

/// Reads what has arrived, which may be nothing. The end of the stream is an error.
#[inline]
pub(super) fn receive<'a>(socket: &Socket, into: &'a mut [MaybeUninit<u8>]) -> io::Result<&'a [u8]> {
    match recv(socket, into, RecvFlags::empty()) {
        Ok((_, 0)) => Err(end_of_stream()),
        Ok(((filled, _), _)) => Ok(filled),
        Err(Errno::AGAIN | Errno::INTR) => Ok(&[]),
        Err(error) => Err(error.into()),
    }
}

/// As [`receive`], filling `first` and then `second`. Tells how many bytes each got.
pub(super) fn receive_both(
    socket: &Socket,
    first: &mut [MaybeUninit<u8>],
    second: &mut [MaybeUninit<u8>],
) -> io::Result<(usize, usize)> {
    match socket.recv_vectored(&mut [MaybeUninitSlice::new(first), MaybeUninitSlice::new(second)]) {
        Ok((0, _)) => Err(end_of_stream()),
        Ok((count, _)) => Ok((count.min(first.len()), count.saturating_sub(first.len()))),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok((0, 0)),
        Err(error) => Err(error),
    }
}

fn end_of_stream() -> io::Error {
    io::Error::new(ErrorKind::ConnectionReset, "closed the connection")
}

/// What the kernel has counted on a connection. Only a change means anything.
#[derive(Clone, Copy, Default)]
pub(super) struct Counters {
    /// Segments that arrived, keepalives included.
    pub(super) received: u32,
    /// Segments that were sent, and retransmissions that were due but may have found no route.
    pub(super) tries: u32,
}

/// `None` if the kernel does not count segments.
pub(super) fn counters(socket: &Socket) -> Option<Counters> {
    // SAFETY: all zeroes are a valid `tcp_info`, and the kernel writes at most `len` bytes to it.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let mut len = size_of_val(&info) as libc::socklen_t;
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
        info
    };
    let tries = info.tcpi_segs_out.wrapping_add(info.tcpi_retransmits.into());
    (info.tcpi_segs_in != 0).then_some(Counters { received: info.tcpi_segs_in, tries })
}

/// Resets a connection. Closing its descriptor would not, while a forked child has a copy.
pub(super) fn reset(socket: Socket) {
    let _ = rustix::net::connect_unspec(socket);
}

/// Whether the process or the system is out of descriptors.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// The soft limit on descriptors.
pub(super) fn file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the soft limit on descriptors, if it is too low for `sockets` beside the program's files. Tells whether it did.
pub(crate) fn raise_file_limit_for(sockets: u64) -> bool {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = (sockets + PROGRAM_FILES).min(limit.maximum.unwrap_or(u64::MAX));
    // A rank that does run short closes idle connections.
    limit.current.replace(wanted).is_some_and(|current| current < wanted)
        && setrlimit(Resource::Nofile, limit).is_ok()
}
