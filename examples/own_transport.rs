//! MPI over a transport of one's own: Unix packet sockets, one for each direction between two ranks.
//!
//!     cargo build --example own_transport && mpi-lite run -n 3 target/debug/examples/own_transport
//!
//! `cargo test --example own_transport` holds it to the checks that the built-in transports pass.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use mpi_lite::Op;
use mpi_lite::bytemuck::{bytes_of, pod_read_unaligned};
use mpi_lite::transport::bootstrap::{self, Bootstrap, Settings};
use mpi_lite::transport::{
    Connection, Departure, Error, Event, Header, Job, Limits, Links, Network, Peer, Sleep, Transport,
};
use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

/// Each packet begins with a proof that it is from the job, the sender's rank, and the frame's header.
const PROOF: usize = 32;
const PREFIX: usize = PROOF + size_of::<u32>() + size_of::<Header>();
/// A socket that polls as writable has room for a packet with this much payload.
const PAYLOAD: usize = 16 << 10;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

struct Packets {
    me: Peer,
    proof: [u8; PROOF],
    listener: OwnedFd,
    address: Vec<u8>,
    /// Readable when the listener or an incoming socket is.
    readiness: OwnedFd,
    /// Each with its sender, once a packet has shown who that is.
    incoming: VecDeque<(OwnedFd, Option<Peer>)>,
    outgoing: HashMap<Peer, OwnedFd>,
    reserved: Vec<u8>,
    /// The packet that `poll` shows, and its sender.
    arrived: Vec<u8>,
    shown: Option<Peer>,
    wants_room: bool,
    failure: Option<Error>,
}

fn socket() -> Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
}

impl Packets {
    fn open(job: &Job) -> Result<Self> {
        let (listener, readiness) = (socket()?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
        // The kernel picks a free abstract name.
        net::bind(&listener, &SocketAddrUnix::new_unnamed())?;
        net::listen(&listener, job.size as i32)?;
        epoll::add(&readiness, &listener, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        let name = SocketAddrUnix::try_from(net::getsockname(&listener)?)?;
        Ok(Self {
            me: job.me,
            proof: job.secret.sign(b"packets"),
            address: name.abstract_name().ok_or(Errno::INVAL)?.to_vec(),
            listener,
            readiness,
            incoming: VecDeque::new(),
            outgoing: HashMap::new(),
            reserved: Vec::new(),
            arrived: Vec::with_capacity(PREFIX + PAYLOAD),
            shown: None,
            wants_room: false,
            failure: None,
        })
    }

    /// Reads a packet from the first socket that has one, and gives its sender. The sockets take turns.
    fn read(&mut self) -> Result<Option<Peer>> {
        match net::accept_with(&self.listener, FLAGS) {
            Ok(socket) => {
                epoll::add(&self.readiness, &socket, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
                self.incoming.push_back((socket, None));
            }
            Err(Errno::AGAIN) => {}
            Err(error) => return Err(error),
        }
        for _ in 0..self.incoming.len() {
            let Some((socket, sender)) = self.incoming.pop_front() else { break };
            self.arrived.clear();
            match net::recv(&socket, rustix::buffer::spare_capacity(&mut self.arrived), RecvFlags::empty()) {
                Err(Errno::AGAIN) => self.incoming.push_back((socket, sender)),
                Ok((PREFIX.., _)) if self.arrived.starts_with(&self.proof) => {
                    let sender = Some(Peer(pod_read_unaligned(&self.arrived[PROOF..][..size_of::<u32>()])));
                    self.incoming.push_back((socket, sender));
                    return Ok(sender);
                }
                _ if sender.is_some() => return Err(Errno::CONNRESET),
                // A stranger's socket is dropped.
                _ => {}
            }
        }
        Ok(None)
    }

    fn fail(&mut self, error: Errno) {
        self.failure.get_or_insert(Error(format!("{} lost a peer's packet socket: {error}", self.me)));
    }
}

impl Transport for Packets {
    fn name(&self, _: Peer) -> &'static str {
        "packets"
    }

    fn limits(&self, _: Peer) -> Limits {
        Limits { eager: PAYLOAD, lead: 0, bulk: false }
    }

    fn reserve(&mut self, peer: Peer, want: usize) -> Option<&mut [u8]> {
        let mut socket = [PollFd::new(&self.outgoing[&peer], PollFlags::OUT)];
        if rustix::event::poll(&mut socket, Some(&Timespec::default())) != Ok(1) {
            self.wants_room = true;
            return None;
        }
        self.reserved.resize(PREFIX + want.min(PAYLOAD), 0);
        Some(&mut self.reserved[PREFIX..])
    }

    fn commit(&mut self, peer: Peer, header: Header, _: Departure) {
        self.reserved[..PREFIX]
            .copy_from_slice(&[&self.proof, bytes_of(&self.me.0), bytes_of(&header)].concat());
        if let Err(error) = net::send(&self.outgoing[&peer], &self.reserved, SendFlags::NOSIGNAL) {
            self.fail(error);
        }
    }

    fn poll(&mut self, _: Option<Peer>) -> Option<Event<'_>> {
        if self.shown.is_none() {
            self.shown = self.read().map_err(|error| self.fail(error)).ok().flatten();
        }
        if let Some(error) = &self.failure {
            return Some(Event::Failed(error));
        }
        let (peer, (prefix, payload)) = (self.shown?, self.arrived.split_at(PREFIX));
        Some(Event::Frame {
            peer,
            header: pod_read_unaligned(&prefix[PREFIX - size_of::<Header>()..]),
            payload,
        })
    }

    fn release(&mut self) {
        self.shown = None;
    }

    fn begin_sleep(&mut self) -> Sleep {
        if self.shown.is_some() || self.failure.is_some() {
            Sleep::No
        } else if std::mem::take(&mut self.wants_room) {
            // Simpler than adding the full sockets to `readiness`, and slower.
            Sleep::For(Duration::from_millis(1))
        } else {
            Sleep::UntilReadable(self.readiness.as_raw_fd())
        }
    }
}

impl Network for Packets {
    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        let connect =
            |socket| net::connect(&socket, &SocketAddrUnix::new_abstract_name(address)?).map(|()| socket);
        match socket().and_then(connect) {
            Ok(socket) => {
                self.outgoing.insert(peer, socket);
                Connection::Ready("both are on one host".to_owned())
            }
            Err(error) => Connection::Refused(error.to_string()),
        }
    }
}

fn open(job: &Job, launcher: Arc<dyn Bootstrap>) -> mpi_lite::transport::Result<Links> {
    let packets =
        Packets::open(job).map_err(|error| Error(format!("cannot open a packet socket: {error}")))?;
    Links::over(Box::new(packets), job, launcher)
}

fn main() -> mpi_lite::Result<()> {
    let settings = Settings::from_env()?;
    mpi_lite::run_with(bootstrap::join(&settings)?, settings, open, |world| {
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
                let job = Job::join(&*launcher, Settings::default()).unwrap();
                let links = open(&job, Arc::clone(&launcher)).unwrap();
                mpi_lite::transport::conformance::check(links, &*launcher, "packets");
                launcher.finalize().unwrap();
            });
        }
    });
}
