//! The device: a reliable queue pair for each peer in use, and one for datagrams that sets them up.

use std::collections::{HashSet, VecDeque};
use std::mem::{self, MaybeUninit};
use std::thread;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Silence;

use super::adapter::{Adapter, Address, Owned, Region};
use super::events;
use super::queue_pair::{QueuePair, Queues};
use super::sys::*;
use crate::rdma::ports::Port;
use crate::rdma::*;
use crate::{Job, Peer, PeerMap, RemoteKey, Token, Wait};

/// Under 4 MiB, so that the common limit of 8 MiB of locked memory leaves some for fragments.
const POOL: Shape = Shape { packet: (16 << 10) + 64, receives: 192, sends: 56 };
/// For a further rail, which carries only handshake packets and puts.
const RAIL_POOL: Shape = Shape { packet: 2 << 10, receives: 64, sends: 16 };
/// Requests in one peer's send queue.
const DEPTH: u32 = 64;
/// Sizes to try for data inside a request. Devices reveal their limit only by refusing.
const INLINE: [u32; 4] = [188, 64, 32, 0];
/// Completions taken at once.
const BATCH: usize = 16;
/// A received datagram follows space for a global routing header.
const ROUTING_HEADER: usize = 40;

/// A request's id is one of these, a slot from bit 32, and a peer in the low half.
const RECEIVE: u64 = 0;
const RELIABLE: u64 = 1 << 62;
const DATAGRAM: u64 = 2 << 62;

/// What a signalled request holds until it completes.
enum Held {
    Slot(Slot),
    Lent(Token),
}

/// The way to a peer, and the connection to it once that is made.
struct Route {
    connection: Option<Connection>,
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
pub struct Verbs {
    datagram_pair: QueuePair,
    routes: PeerMap<Route>,
    expected: HashSet<Token>,
    registry: Registry<Region>,
    queues: Queues,
    region: Region,
    pool: Pool,
    adapter: Adapter,
    link: crate::Link,
    sizes: Sizes,
    depth: u32,
    inline: u32,
    /// The flag that lets the device's writes to memory overtake each other, which some CPUs need for full speed.
    ordering: ibv_access_flags,
    /// Follows from the job's secret: the key of datagrams, and the first packet number of connections.
    key: u32,
    silence_limit: Duration,
}

#[inline]
fn route(routes: &mut PeerMap<Route>, peer: Peer) -> &mut Route {
    routes.get_mut(peer).expect("a peer is attached before any other use")
}

#[inline]
fn connection(routes: &mut PeerMap<Route>, peer: Peer) -> &mut Connection {
    route(routes, peer).connection.as_mut().expect("a pair has joined before it sends")
}

fn buffer_in(region: &Region, memory: *const [u8]) -> ibv_sge {
    ibv_sge { addr: memory.cast::<u8>() as u64, length: memory.len() as u32, lkey: region.local_key }
}

/// A request for the memory at `offset` from `key`.
fn remote_request(opcode: ibv_wr_opcode, key: RemoteKey, offset: usize) -> ibv_send_wr {
    let mut request = zeroed!(ibv_send_wr { opcode });
    request.wr.rdma.remote_addr = key[0].wrapping_add(offset as u64);
    request.wr.rdma.rkey = key[1] as u32;
    request
}

impl Verbs {
    pub fn open(port: &Port, job: &Job, carries_frames: bool) -> Result<Self> {
        let adapter = Adapter::open(port, job)?;
        let limits = &adapter.limits;
        // Receives, sends and puts share the completion queue, with a quarter to spare.
        let (quarter, requests) = (limits.max_cqe as u32 / 4, limits.max_qp_wr as u32);
        let wanted = if carries_frames { POOL } else { RAIL_POOL };
        let best = Shape {
            packet: wanted.packet.min(adapter.longest_message),
            receives: wanted.receives.min(quarter).min(limits.max_srq_wr as u32),
            sends: wanted.sends.min(quarter).min(requests),
        };
        if limits.max_srq == 0 || best.receives < 2 || best.sends < 2 {
            return Err(DeviceError::NoSharedQueue);
        }
        let (pool, (region, ordering)) = with_pool(best, |pool| {
            let with = |ordering| {
                // SAFETY: the pool outlives its region.
                let region = unsafe { adapter.register(pool.memory(), IBV_ACCESS_LOCAL_WRITE | ordering) }?;
                Ok((region, ordering))
            };
            // An older kernel or library refuses the flag.
            with(IBV_ACCESS_RELAXED_ORDERING).or_else(|_: DeviceError| with(0))
        })?;
        let Shape { receives, sends, .. } = pool.shape;
        let sizes = Sizes {
            longest_put: Sizes::pinning().longest_put.min(adapter.longest_message),
            fragments: Sizes::HARDWARE.fragments.min(receives as usize),
            ..Sizes::HARDWARE
        };
        let queues = Queues::new(&adapter, receives, (receives + sends + sizes.fragments as u32) / 3 * 4)?;
        // A key with its top bit set is for the kernel alone.
        let key = job.secret.number(b"verbs key") as u32 >> 1;
        let mut device = Self {
            datagram_pair: QueuePair::for_datagrams(&adapter, &queues, sends, key)?,
            routes: PeerMap::new(job.size),
            expected: HashSet::new(),
            // Each rail's registration counts against the limit anew.
            registry: Registry::new(lock_limit() / if carries_frames { 4 } else { 4 * MOST_RAILS }),
            depth: DEPTH.min(requests),
            inline: 0,
            link: port.link(),
            ordering,
            silence_limit: job.settings.silence_limit(),
            queues,
            region,
            pool,
            adapter,
            sizes,
            key,
        };
        device.pool.receive_slots().try_for_each(|slot| device.receive(slot))?;
        device.test_loopback(job.me, job.settings.timeout.max(Duration::from_secs(1)))?;
        Ok(device)
    }

    /// Connects to this very rank, and sends a message. A listed device may still be unable to.
    fn test_loopback(&mut self, me: Peer, timeout: Duration) -> Result<()> {
        self.attach(me, &self.address())?;
        let mut invitation = Ok(0);
        for inline in INLINE {
            self.inline = inline;
            invitation = self.invite(me);
            if invitation.is_ok() {
                break;
            }
        }
        self.join(me, invitation?)?;
        self.send(me, self.pool.send_slots().start, self.pool.shape.packet, Mode::Probe)?;
        let (mut silence, mut found) = (Silence::new(timeout / 8), VecDeque::new());
        // One completion for the send, and one for the receive.
        for _ in 0..2 {
            while found.is_empty() {
                if silence.length(Instant::now()) > timeout {
                    return Err(DeviceError::LoopbackSilent);
                }
                thread::sleep(Duration::from_micros(50));
                self.poll(&mut found)?;
            }
            match found.pop_front() {
                Some(Completion::Lost(_, cause)) => return Err(DeviceError::LoopbackFailed(cause.into())),
                Some(Completion::Received(slot, _)) => self.receive(slot)?,
                _ => {}
            }
        }
        self.leave(me);
        Ok(())
    }

    #[inline]
    fn buffer(&self, slot: Slot, len: usize) -> ibv_sge {
        ibv_sge { addr: self.pool.start(slot) as u64, length: len as u32, lkey: self.region.local_key }
    }

    /// Posts a request, which is signalled if it holds something.
    ///
    /// # Safety
    /// The buffer is inline, or is registered until what is `held` is reported.
    #[inline]
    unsafe fn post(
        &mut self,
        peer: Peer,
        mut request: ibv_send_wr,
        buffer: ibv_sge,
        held: Option<Held>,
    ) -> Result<Posted> {
        let connection = connection(&mut self.routes, peer);
        if connection.queued == self.depth {
            return Ok(Posted::Full);
        }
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

    fn send_handshake(&mut self, peer: Peer, slot: Slot, len: usize) -> Result<Posted> {
        let Route { handle, address, .. } = route(&mut self.routes, peer);
        let wr_id = DATAGRAM | u64::from(slot) << 32 | u64::from(peer.0);
        let mut request = zeroed!(ibv_send_wr { wr_id, opcode: IBV_WR_SEND, send_flags: IBV_SEND_SIGNALED });
        request.wr.ud.ah = handle.raw();
        request.wr.ud.remote_qpn = address.datagram_pair;
        request.wr.ud.remote_qkey = self.key;
        // SAFETY: the slot is registered, and the device's until the completion. The queue holds all slots.
        unsafe { self.queues.post_send(&self.datagram_pair, request, self.buffer(slot, len)) }?;
        Ok(Posted::Started)
    }

    fn completed(&mut self, work: &ibv_wc) -> Result<Option<Completion>> {
        let (kind, slot, peer) =
            (work.wr_id & 3 << 62, Slot::from((work.wr_id >> 32) as u16), Peer(work.wr_id as u32));
        if work.status != IBV_WC_SUCCESS {
            // SAFETY: the library has a constant string for every status.
            let cause = unsafe { text((self.adapter.library.ibv_wc_status_str)(work.status)) };
            return match kind {
                RELIABLE => Ok(Some(Completion::Lost(peer, DeviceError::Send(cause)))),
                DATAGRAM => Ok(Some(Completion::Sent(peer, slot))),
                _ => Err(DeviceError::Request { request: "a receive", cause }),
            };
        }
        Ok(Some(match kind {
            RECEIVE if work.opcode == IBV_WC_RECV_RDMA_WITH_IMM => {
                // SAFETY: both members of the union are plain numbers.
                let token = unsafe { work.__bindgen_anon_1.imm_data };
                self.receive(slot)?;
                return Ok(self.expected.remove(&token).then_some(Completion::Filled(token)));
            }
            RECEIVE => {
                let start = if work.qp_num == self.datagram_pair.number { ROUTING_HEADER } else { 0 };
                Completion::Received(slot, start..start.max(work.byte_len as usize))
            }
            DATAGRAM => Completion::Sent(peer, slot),
            _ => {
                let connection = connection(&mut self.routes, peer);
                let (held, count) =
                    connection.signalled.pop_front().expect("only what is signalled completes");
                connection.queued -= count;
                match held {
                    Held::Slot(slot) => Completion::Sent(peer, slot),
                    Held::Lent(token) => Completion::PutDone(peer, token),
                }
            }
        }))
    }
}

// SAFETY: a slot or a token is held until its completion, and the queue pairs are destroyed before any region.
unsafe impl Device for Verbs {
    const NAME: &'static str = "verbs";
    type Region = Region;

    fn description(&self) -> &str {
        &self.adapter.description
    }

    fn link(&self) -> Option<crate::Link> {
        Some(self.link.clone())
    }

    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn address(&self) -> Vec<u8> {
        let mut address = self.adapter.address;
        address.datagram_pair = self.datagram_pair.number;
        bytemuck::bytes_of(&address).to_vec()
    }

    fn compatible(&self, address: &[u8]) -> Result<()> {
        self.adapter.address.compatible(&Address::parse(address)?)
    }

    fn attach(&mut self, peer: Peer, address: &[u8]) -> Result<()> {
        let address = Address::parse(address)?;
        let handle = self.adapter.handle_for(&address)?;
        self.routes.get_or_insert_with(peer, || Route { connection: None, handle, address });
        Ok(())
    }

    fn connections(&self) -> usize {
        // The rest is for each rank's datagrams, the kernel, and the program's other libraries.
        self.adapter.limits.max_qp as usize / 4 * 3
    }

    fn invite(&mut self, peer: Peer) -> Result<u32> {
        if let unmade @ None = &mut route(&mut self.routes, peer).connection {
            let pair = QueuePair::reliable(&self.adapter, &self.queues, self.depth, self.inline)?;
            *unmade = Some(Connection {
                pair,
                joined: false,
                queued: 0,
                unsignalled: 0,
                signalled: VecDeque::new(),
            });
        }
        Ok(connection(&mut self.routes, peer).pair.number)
    }

    fn join(&mut self, peer: Peer, invitation: u32) -> Result<()> {
        let Route { connection, address, .. } = route(&mut self.routes, peer);
        if let Some(Connection { pair, joined: joined @ false, .. }) = connection {
            pair.connect(&self.adapter, address, invitation, self.silence_limit, self.key & 0xff_ffff)?;
            *joined = true;
        }
        Ok(())
    }

    fn leave(&mut self, peer: Peer) {
        route(&mut self.routes, peer).connection = None;
    }

    #[inline]
    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted> {
        if mode == Mode::Handshake {
            return self.send_handshake(peer, slot, len);
        }
        let (depth, inline) = (self.depth, len <= self.inline as usize);
        let connection = connection(&mut self.routes, peer);
        // The queue drains only at a signalled request, so there is one in every quarter of it.
        let signalled = !inline || mode != Mode::Reliable || connection.unsignalled >= depth / 4;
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

    fn registry(&mut self) -> &mut Registry<Region> {
        &mut self.registry
    }

    unsafe fn register(&mut self, memory: *mut [u8], access: Access) -> Option<Region> {
        let flags = match access {
            Access::Source => self.ordering,
            Access::Target => IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | self.ordering,
            // No completion at this end orders these writes before the program's reads.
            Access::Exposed => IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
        };
        // SAFETY: the caller's promise.
        unsafe { self.adapter.register(memory, flags) }.ok()
    }

    unsafe fn expect_put(&mut self, memory: *mut [u8], region: &Region, token: Token) -> Option<RemoteKey> {
        self.expected.insert(token);
        // The token comes back as the write's immediate data.
        let [address, key] = self.key_of(memory, region);
        Some([address, u64::from(token) << 32 | key])
    }

    fn forget_put(&mut self, token: Token) {
        self.expected.remove(&token);
    }

    fn is_full(&self, peer: Peer) -> bool {
        let connection = self.routes.get(peer).and_then(|route| route.connection.as_ref());
        connection.is_some_and(|connection| connection.queued == self.depth)
    }

    unsafe fn put(
        &mut self,
        to: Peer,
        memory: *const [u8],
        region: &Region,
        key: RemoteKey,
        token: Token,
    ) -> Result<Posted> {
        let mut request = remote_request(IBV_WR_RDMA_WRITE_WITH_IMM, key, 0);
        request.__bindgen_anon_1.imm_data = (key[1] >> 32) as Token;
        // SAFETY: the caller's promise.
        unsafe { self.post(to, request, buffer_in(region, memory), Some(Held::Lent(token))) }
    }

    fn key_of(&self, memory: *mut [u8], region: &Region) -> RemoteKey {
        [memory.cast::<u8>() as u64, region.remote_key.into()]
    }

    unsafe fn access(
        &mut self,
        peer: Peer,
        direction: Direction,
        local: Local<'_, Region>,
        (key, offset): (RemoteKey, usize),
    ) -> Result<Posted> {
        let (buffer, held) = match local {
            Local::Slot(slot, len) => (self.buffer(slot, len), Held::Slot(slot)),
            Local::Lent(memory, region, token) => (buffer_in(region, memory), Held::Lent(token)),
        };
        let is_write = direction == Direction::Write;
        let mut request =
            remote_request(if is_write { IBV_WR_RDMA_WRITE } else { IBV_WR_RDMA_READ }, key, offset);
        request.send_flags = if is_write && buffer.length <= self.inline { IBV_SEND_INLINE } else { 0 };
        // SAFETY: the caller's promise.
        unsafe { self.post(peer, request, buffer, Some(held)) }
    }

    #[inline]
    fn poll(&mut self, found: &mut VecDeque<Completion>) -> Result<()> {
        for work in self.queues.poll(&mut [MaybeUninit::uninit(); BATCH])? {
            found.extend(self.completed(work)?);
        }
        Ok(())
    }

    fn has_backlog(&self) -> bool {
        false
    }

    fn confirms_delivery(&self) -> bool {
        true
    }

    fn read_events(&mut self) -> Result<()> {
        events::read(&mut self.adapter)
    }

    fn arm(&mut self) -> Option<Wait> {
        self.queues.arm()
    }
}
