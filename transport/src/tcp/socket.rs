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

/// A connect is given up after this, and begun afresh, so that the pauses between SYNs stay short.
const CONNECT_TIME: Duration = Duration::from_secs(3);
/// The longest `TCP_USER_TIMEOUT`, about 24 days.
pub(super) const FOREVER: Duration = Duration::from_millis(i32::MAX as u64);

fn stream(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
}

/// Listens on the first free port of the user's range, for both IP versions where the host has both.
pub(crate) fn listen(job: &Job, scope: Scope) -> Result<(Socket, SocketAddr)> {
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
pub(super) fn dial(address: SocketAddr, silence_limit: Duration) -> io::Result<Socket> {
    let socket = stream(address)?;
    configure(&socket, silence_limit)?;
    socket.set_tcp_user_timeout(Some(CONNECT_TIME))?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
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
    // Ranks close only once all are done. A reset leaves no TIME_WAIT to hold a port.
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

/// The longest silence on a healthy connection. It stays well below the 30 s that get a warning.
pub(super) fn keepalive_idle(silence_limit: Duration) -> Duration {
    Duration::from_secs((silence_limit.as_secs() / 3).clamp(1, 10))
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
    // `liveness` decides from now on. This overrides the kernel's limits on keepalives and retransmissions.
    // A shorter one would also fire when a live peer leaves its window full.
    socket.set_tcp_user_timeout(counters(socket).map(|_| FOREVER))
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

/// Raises the soft limit on descriptors, if it leaves no room for `sockets` beside the program's files.
pub(crate) fn make_room_for(sockets: u64) {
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
