//! The wire: a reliable queue pair for each peer in use, and one for datagrams that sets them up.

use std::collections::{HashMap, VecDeque};
use std::mem::{self, MaybeUninit};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Silence;

use super::adapter::{Adapter, Address, Owned, Region};
use super::queue_pair::{QueuePair, Queues};
use super::sys::*;
use crate::rdma::ports::Port;
use crate::rdma::*;
use crate::{Error, Job, Peer, Result};

/// Under 4 MiB, so that the common limit of 8 MiB of locked memory leaves room for pieces.
const POOL: Shape = Shape { packet: (16 << 10) + 64, receives: 192, sends: 56 };
/// Requests in one peer's send queue.
const DEPTH: u32 = 64;
/// Sizes to try for data inside a request. Devices reveal their limit only by refusing.
const INLINE: [u32; 4] = [188, 64, 32, 0];
/// Completions taken at once.
const BATCH: usize = 16;
/// A received datagram follows room for a global routing header.
const ROUTING_HEADER: usize = 40;

/// A request's id is one of these, a slot from bit 32, and a peer in the low half.
const RECEIVE: u64 = 0;
const RELIABLE: u64 = 1 << 62;
const DATAGRAM: u64 = 2 << 62;

/// What a signalled request holds until it completes.
enum Held {
    Slot(Slot),
    Piece(Piece, #[expect(dead_code, reason = "kept for its drop")] Region),
}

pub struct Route {
    handle: Owned<ibv_ah>,
    address: Address,
}

struct Connection {
    pair: QueuePair,
    joined: bool,
    /// Requests in the send queue, and how many of them follow the last signalled one.
    queued: u32,
    unsignalled: u32,
    /// In order of completion, each with the number of requests that it retires.
    signalled: VecDeque<(Held, u32)>,
}

/// The fields are in the order in which they must be destroyed.
pub struct Connections {
    connections: Vec<Option<Box<Connection>>>,
    greeter: QueuePair,
    routes: HashMap<Peer, Route>,
    exposed: HashMap<Piece, Region>,
    queues: Queues,
    region: Region,
    pool: Arc<Pool>,
    adapter: Arc<Adapter>,
    sizes: Sizes,
    depth: u32,
    inline: u32,
    /// Follows from the job's secret: the key of datagrams, and the first packet number of connections.
    key: u32,
    silence_limit: Duration,
}

impl Connections {
    pub fn open(port: &Port, job: &Job) -> Result<Self> {
        let adapter = Arc::new(Adapter::open(port, job)?);
        let limits = &adapter.limits;
        // Receives, sends and pieces share the completion queue, with a quarter to spare.
        let (quarter, requests) = (limits.max_cqe as u32 / 4, limits.max_qp_wr as u32);
        let best = Shape {
            packet: POOL.packet.min(adapter.longest_message),
            receives: POOL.receives.min(quarter).min(limits.max_srq_wr as u32),
            sends: POOL.sends.min(quarter).min(requests),
        };
        if best.receives < 2 || best.sends < 2 {
            return Err(Error("it has no shared receive queue".to_owned()));
        }
        // SAFETY: the pool outlives its region.
        let (pool, region) =
            with_pool(best, |pool| unsafe { adapter.register(pool.memory, IBV_ACCESS_LOCAL_WRITE) })?;
        let mut sizes = Sizes::with_registration(adapter.longest_message);
        sizes.pieces = sizes.pieces.min(quarter as usize).min(pool.shape.receives as usize);
        let Shape { receives, sends, .. } = pool.shape;
        let queues = Queues::new(&adapter, receives, (receives + sends + sizes.pieces as u32) / 3 * 4)?;
        // A key with its top bit set is for the kernel alone.
        let key = secret_number(job, b"verbs key") as u32 >> 1;
        let mut wire = Self {
            connections: (0..job.size).map(|_| None).collect(),
            greeter: QueuePair::for_datagrams(&adapter, &queues, sends, key)?,
            routes: HashMap::new(),
            exposed: HashMap::new(),
            depth: DEPTH.min(requests),
            inline: 0,
            silence_limit: job.settings.silence_limit(),
            queues,
            region,
            pool,
            adapter,
            sizes,
            key,
        };
        wire.pool.receive_slots().try_for_each(|slot| wire.receive(slot))?;
        wire.test_loopback(job.me, job.settings.timeout.max(Duration::from_secs(1)))?;
        Ok(wire)
    }

    /// Connects to this very rank, and sends a message. A listed device may still be unable to.
    fn test_loopback(&mut self, me: Peer, timeout: Duration) -> Result<()> {
        let mut invitation = Ok(0);
        for inline in INLINE {
            self.inline = inline;
            invitation = self.invite(me);
            if invitation.is_ok() {
                break;
            }
        }
        let route = self.resolver()(&self.address())?;
        self.attach(me, route)?;
        self.join(me, invitation?)?;
        self.send(me, self.pool.send_slots().start, self.pool.shape.packet, Mode::Probe)?;
        let (mut silence, mut found) = (Silence::new(timeout / 8), Vec::new());
        while found.len() < 2 {
            self.poll(&mut found)?;
            if let Some(Completion::Lost(_, cause)) = found.last() {
                return Err(Error(format!("a message to itself failed: {cause}")));
            } else if silence.length(Instant::now()) > timeout {
                return Err(Error("a message to itself did not arrive".to_owned()));
            }
            thread::sleep(Duration::from_micros(50));
        }
        self.connections[me.index()] = None;
        found.into_iter().try_for_each(|completion| match completion {
            Completion::Received(slot, _) => self.receive(slot),
            _ => Ok(()),
        })
    }

    #[inline]
    fn buffer(&self, slot: Slot, len: usize) -> ibv_sge {
        ibv_sge { addr: self.pool.start(slot) as u64, length: len as u32, lkey: self.region.local_key }
    }

    #[inline]
    fn connection(&mut self, peer: Peer) -> &mut Connection {
        self.connections[peer.index()].as_mut().expect("a pair has joined before it sends")
    }

    /// Posts a request, which is signalled if it holds something.
    ///
    /// # Safety
    /// The buffer is inline, or is what `held` keeps registered.
    #[inline]
    unsafe fn post(
        &mut self,
        peer: Peer,
        mut request: ibv_send_wr,
        buffer: ibv_sge,
        held: Option<Held>,
    ) -> Result<Posted> {
        let connection = self.connections[peer.index()].as_mut().expect("a pair has joined before it sends");
        request.wr_id = RELIABLE | u64::from(peer.0);
        request.send_flags |= if held.is_some() { IBV_SEND_SIGNALED } else { 0 };
        // SAFETY: the caller's promise, and `held` is kept until the completion.
        unsafe { self.queues.post_send(&connection.pair, request, buffer) }?;
        connection.queued += 1;
        connection.unsignalled += 1;
        let Some(held) = held else { return Ok(Posted::Done) };
        connection.signalled.push_back((held, mem::take(&mut connection.unsignalled)));
        Ok(Posted::Started)
    }

    fn greet(&mut self, peer: Peer, slot: Slot, len: usize) -> Result<Posted> {
        let Route { handle, address } = &self.routes[&peer];
        let wr_id = DATAGRAM | u64::from(slot) << 32 | u64::from(peer.0);
        let mut request = zeroed!(ibv_send_wr { wr_id, opcode: IBV_WR_SEND, send_flags: IBV_SEND_SIGNALED });
        request.wr.ud.ah = handle.raw();
        request.wr.ud.remote_qpn = address.greeter;
        request.wr.ud.remote_qkey = self.key;
        // SAFETY: the slot is registered, and the wire's until the completion. The queue has room for all slots.
        unsafe { self.queues.post_send(&self.greeter, request, self.buffer(slot, len)) }?;
        Ok(Posted::Started)
    }

    fn completed(&mut self, work: &ibv_wc) -> Result<Completion> {
        let (kind, slot, peer) =
            (work.wr_id & 3 << 62, Slot::from((work.wr_id >> 32) as u16), Peer(work.wr_id as u32));
        if work.status != IBV_WC_SUCCESS {
            // SAFETY: the library has a constant string for every status.
            let cause = unsafe { text((self.adapter.library.ibv_wc_status_str)(work.status)) };
            return match kind {
                RELIABLE => Ok(Completion::Lost(peer, cause)),
                DATAGRAM => Ok(Completion::Sent(peer, slot)),
                _ => Err(Error(format!("a receive ended with: {cause}"))),
            };
        }
        Ok(match kind {
            RECEIVE if work.opcode == IBV_WC_RECV_RDMA_WITH_IMM => {
                // SAFETY: both members of the union are plain numbers.
                let piece = unsafe { work.__bindgen_anon_1.imm_data };
                self.exposed.remove(&piece);
                self.receive(slot)?;
                Completion::Moved(piece)
            }
            RECEIVE => {
                let start = if work.qp_num == self.greeter.number { ROUTING_HEADER } else { 0 };
                Completion::Received(slot, start..start.max(work.byte_len as usize))
            }
            DATAGRAM => Completion::Sent(peer, slot),
            _ => {
                let connection = self.connection(peer);
                let (held, count) =
                    connection.signalled.pop_front().expect("only what is signalled completes");
                connection.queued -= count;
                match held {
                    Held::Slot(slot) => Completion::Sent(peer, slot),
                    Held::Piece(piece, _) => Completion::Moved(piece),
                }
            }
        })
    }
}

impl Wire for Connections {
    const NAME: &'static str = "verbs";
    type Route = Route;

    fn description(&self) -> String {
        self.adapter.description.clone()
    }

    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    fn address(&self) -> Vec<u8> {
        let mut address = self.adapter.address;
        address.greeter = self.greeter.number;
        bytemuck::bytes_of(&address).to_vec()
    }

    fn resolver(&self) -> Resolver<Route> {
        let adapter = Arc::clone(&self.adapter);
        Box::new(move |address| {
            let address = Address::parse(address)?;
            Ok(Route { handle: adapter.handle_for(&address)?, address })
        })
    }

    fn compatible(&self, address: &[u8]) -> Result<()> {
        self.adapter.address.compatible(&Address::parse(address)?)
    }

    fn attach(&mut self, peer: Peer, route: Route) -> Result<()> {
        self.routes.entry(peer).or_insert(route);
        Ok(())
    }

    fn invite(&mut self, peer: Peer) -> Result<u32> {
        if self.connections[peer.index()].is_none() {
            let pair = QueuePair::reliable(&self.adapter, &self.queues, self.depth, self.inline)?;
            let connection =
                Connection { pair, joined: false, queued: 0, unsignalled: 0, signalled: VecDeque::new() };
            self.connections[peer.index()] = Some(Box::new(connection));
        }
        Ok(self.connection(peer).pair.number)
    }

    fn join(&mut self, peer: Peer, invitation: u32) -> Result<()> {
        if let Some(connection) =
            self.connections[peer.index()].as_mut().filter(|connection| !connection.joined)
        {
            let address = &self.routes[&peer].address;
            connection.pair.connect(
                &self.adapter,
                address,
                invitation,
                self.silence_limit,
                self.key & 0xff_ffff,
            )?;
            connection.joined = true;
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted> {
        if mode == Mode::Greeting {
            return self.greet(peer, slot, len);
        }
        let (depth, inline) = (self.depth, len <= self.inline as usize);
        let connection = self.connection(peer);
        if connection.queued == depth {
            return Ok(Posted::Full);
        }
        // The queue drains only at a signalled request, so there is one in every quarter of it.
        let signalled = !inline || mode == Mode::Probe || connection.unsignalled >= depth / 4;
        let send_flags = if inline { IBV_SEND_INLINE } else { 0 };
        let request = zeroed!(ibv_send_wr { opcode: IBV_WR_SEND, send_flags });
        // SAFETY: the pool is registered, and the slot is held unless it is inline.
        unsafe { self.post(peer, request, self.buffer(slot, len), signalled.then_some(Held::Slot(slot))) }
    }

    #[inline]
    fn receive(&mut self, slot: Slot) -> Result<()> {
        // SAFETY: the pool is registered, and the caller gives the slot up.
        unsafe {
            self.queues
                .post_receive(RECEIVE | u64::from(slot) << 32, self.buffer(slot, self.pool.shape.packet))
        }
    }

    unsafe fn expose(&mut self, piece: Piece, memory: *mut [u8]) -> Option<Target> {
        // SAFETY: the caller's promise, which lasts for as long as the region is in `exposed`.
        let region =
            unsafe { self.adapter.register(memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE) }
                .ok()?;
        // The piece comes back as the write's immediate data.
        let target = [memory.cast::<u8>() as u64, u64::from(piece) << 32 | u64::from(region.remote_key)];
        self.exposed.insert(piece, region);
        Some(target)
    }

    fn withdraw(&mut self, piece: Piece) {
        self.exposed.remove(&piece);
    }

    unsafe fn put(
        &mut self,
        peer: Peer,
        piece: Piece,
        memory: *mut [u8],
        to: Target,
    ) -> Result<Option<Posted>> {
        if self.connection(peer).queued == self.depth {
            return Ok(Some(Posted::Full));
        }
        // SAFETY: no access flag means that the device only reads, which the caller allows.
        let Ok(region) = (unsafe { self.adapter.register(memory, 0) }) else { return Ok(None) };
        let buffer =
            ibv_sge { addr: memory.cast::<u8>() as u64, length: memory.len() as u32, lkey: region.local_key };
        let mut request = zeroed!(ibv_send_wr { opcode: IBV_WR_RDMA_WRITE_WITH_IMM });
        request.wr.rdma.remote_addr = to[0];
        request.wr.rdma.rkey = to[1] as u32;
        request.__bindgen_anon_1.imm_data = (to[1] >> 32) as Piece;
        // SAFETY: the region is held.
        unsafe { self.post(peer, request, buffer, Some(Held::Piece(piece, region))) }.map(Some)
    }

    #[inline]
    fn poll(&mut self, found: &mut Vec<Completion>) -> Result<()> {
        for work in self.queues.poll(&mut [MaybeUninit::uninit(); BATCH])? {
            found.push(self.completed(work)?);
        }
        Ok(())
    }

    fn confirms_delivery(&self) -> bool {
        true
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.queues.descriptor())
    }

    fn arm(&mut self) -> bool {
        self.queues.arm()
    }
}
