//! MPI over a transport of one's own: Unix datagrams, which Linux delivers reliably and in order.
//!
//!     cargo build --example own_transport && mpi-lite run -n 3 target/debug/examples/own_transport
//!
//! `cargo test --example own_transport` holds it to the checks that the built-in transports pass.

use std::collections::HashMap;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mpi_lite::Op;
use mpi_lite::bytemuck::{bytes_of, pod_read_unaligned};
use mpi_lite::transport::bootstrap::{self, Bootstrap, Settings};
use mpi_lite::transport::{
    Capabilities, Connection, Error, Header, Job, Network, Payload, Peer, Result, Router, Sink, Transport,
    Wait,
};

/// Each datagram begins with a proof that it is from the job, the sender's rank, and the frame's header.
const PREFIX: usize = 32 + size_of::<u32>() + size_of::<Header>();
const FRAME: usize = 16 << 10;

struct Datagrams {
    job: Job,
    proof: [u8; 32],
    name: Vec<u8>,
    incoming: UnixDatagram,
    /// A socket for each peer, so that a full one holds up no other.
    outgoing: HashMap<Peer, (UnixDatagram, SocketAddr)>,
    buffer: Vec<u8>,
    was_refused: bool,
    last_check: Instant,
}

// SAFETY: it is never lent any memory, since it offers no direct receive and has no remote memory.
unsafe impl Transport for Datagrams {
    fn capabilities(&self, _: Peer) -> Capabilities {
        Capabilities::new("packets", FRAME)
    }

    fn try_send(&mut self, to: Peer, header: Header, payload: Payload) -> Option<usize> {
        let len = payload.fit(FRAME)?;
        let mut datagram = [&self.proof, bytes_of(&self.job.me.0), bytes_of(&header)].concat();
        payload.append_to(&mut datagram, len);
        let sent = self.outgoing[&to].0.send(&datagram);
        self.was_refused |= sent.is_err();
        sent.ok().map(|_| len)
    }

    fn progress(&mut self, _: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        while let Ok(len) = self.incoming.recv(&mut self.buffer) {
            // A stranger's datagram is dropped.
            let Some(frame) = self.buffer[..len].strip_prefix(&self.proof).filter(|_| len >= PREFIX) else {
                continue;
            };
            let (from, header) = (Peer(pod_read_unaligned(&frame[..4])), pod_read_unaligned(&frame[4..20]));
            if sink.frame(from, header, &frame[20..]).is_break() {
                return Ok(());
            }
        }
        if self.last_check.elapsed() > Duration::from_millis(100) {
            self.last_check = Instant::now();
            // Connecting again fails once the peer has gone.
            let checked =
                self.outgoing.values().try_for_each(|(socket, address)| socket.connect_addr(address));
            checked.map_err(|error| failure(&self.job, error))?;
        }
        Ok(())
    }

    fn arm(&mut self) -> Wait {
        let wait = Wait::until_readable(&self.incoming);
        // Nothing signals that a peer has space again, so look soon.
        if std::mem::take(&mut self.was_refused) {
            wait.or(Wait::at_most(Duration::from_millis(1)))
        } else {
            wait
        }
    }
}

impl Network for Datagrams {
    fn address(&self) -> Vec<u8> {
        self.name.clone()
    }

    fn connect(&mut self, peer: Peer, name: &[u8]) -> Connection {
        let connected = SocketAddr::from_abstract_name(name).and_then(|address| {
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true)?;
            socket.connect_addr(&address).map(|()| self.outgoing.insert(peer, (socket, address)))
        });
        connected.map_or_else(
            |error| Connection::Refused(Arc::new(error)),
            |_| Connection::Ready("on one host".into()),
        )
    }
}

fn failure(job: &Job, error: io::Error) -> Error {
    Error::Broken { here: job.location(), transport: "packets", cause: Arc::new(error) }
}

fn open(job: &Job, launcher: Arc<dyn Bootstrap>) -> Result<Router> {
    let (name, proof) = (job.secret.sign(bytes_of(&job.me.0)).to_vec(), job.secret.sign(b"packets"));
    let bound = SocketAddr::from_abstract_name(&name).and_then(|address| UnixDatagram::bind_addr(&address));
    let incoming = bound.and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
    let (incoming, buffer) = (incoming.map_err(|error| failure(job, error))?, vec![0; PREFIX + FRAME]);
    let (outgoing, last_check) = (HashMap::new(), Instant::now());
    let own = Datagrams {
        job: job.clone(),
        proof,
        name,
        incoming,
        outgoing,
        buffer,
        was_refused: false,
        last_check,
    };
    Router::over(Box::new(own), job, launcher)
}

/// Shared memory would serve all ranks of this host, so this allows none of the built-in transports.
fn settings() -> Settings {
    Settings { transports: Some(Vec::new()), ..Settings::default() }
}

fn main() -> mpi_lite::Result<()> {
    mpi_lite::run_with(bootstrap::join(&settings())?, settings(), open, |world| {
        let mut counts = vec![1; 100_000];
        world.allreduce_in_place(&mut counts, Op::SUM)?;
        if let (0, Some(transport)) = (world.rank(), world.transport_to(1)) {
            println!("counted {} ranks over {transport}", counts[99_999]);
        }
        Ok(())
    })
}

#[test]
fn conforms() {
    std::thread::scope(|threads| {
        for launcher in bootstrap::in_process(3) {
            threads.spawn(move || {
                let router =
                    open(&Job::join(&*launcher, settings()).unwrap(), Arc::clone(&launcher)).unwrap();
                mpi_lite::transport::conformance::check(router, &*launcher, "packets");
                launcher.finalize().unwrap();
            });
        }
    });
}
