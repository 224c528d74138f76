//! A device in memory that injects every fault which [`Device`] allows. A seed decides when.
//!
//! On a modelled fabric it injects none, has the sizes of verbs, and keeps virtual time.

mod costs;
mod fabric;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use self::costs::Work;
use self::fabric::{Done, Port, Registered, Request};
#[allow(unused_imports)] // The engine's tests include this file, and each crate uses a part.
pub use self::{costs::Clocks, costs::LINK_PER_BYTE, fabric::Fabric, fabric::Faults};
use mpi_lite_transport::rdma::*;
use mpi_lite_transport::{Peer, RemoteKey, Token, Wait};

pub const SHAPE: Shape = Shape { packet: HEAD + 2048, receives: 4, sends: 12 };
pub const SIZES: Sizes =
    Sizes { shortest_put: 1, break_even: 0, longest_put: 4096, fragments: 16, ..Sizes::HARDWARE };
const MODELLED_SHAPE: Shape = Shape { packet: (16 << 10) + 64, receives: 192, sends: 56 };
/// Requests in the queue to one peer. It is more than a peer's share of the send slots.
const DEPTH: usize = 10;
/// A packet up to this size may be sent with no completion.
const INLINE: usize = HEAD + 64;

/// Its requests move only when it is polled. Others can fill its posted slots at any time.
pub struct Fake {
    me: Peer,
    fabric: Arc<Mutex<Fabric>>,
    requests: Vec<(Peer, Mode, Request)>,
    is_modelled: bool,
    pool: Pool,
    registry: Registry<Arc<Registered>>,
}

impl Fake {
    pub fn open(me: Peer, fabric: &Arc<Mutex<Fabric>>) -> Self {
        fabric.lock().unwrap().ports.insert(me, Port::default());
        let is_modelled = fabric.lock().unwrap().costs.is_some();
        let (pool, registry) =
            (Pool::new(if is_modelled { MODELLED_SHAPE } else { SHAPE }).unwrap(), Registry::new(usize::MAX));
        let mut fake =
            Self { me, fabric: Arc::clone(fabric), requests: Vec::new(), is_modelled, pool, registry };
        fake.pool.receive_slots().for_each(|slot| fake.receive(slot).unwrap());
        fake
    }

    fn with_port<R>(&self, step: impl FnOnce(&mut Port) -> R) -> R {
        step(self.fabric.lock().unwrap().ports.get_mut(&self.me).unwrap())
    }

    fn queue(&mut self, peer: Peer, mode: Mode, request: Request, len: usize) {
        if !self.is_modelled {
            return self.requests.push((peer, mode, request));
        }
        let is_copied = matches!(request, Request::Inline(_) | Request::Send { .. });
        let mut fabric = self.fabric.lock().unwrap();
        fabric.spend(self.me, Work::Call(if is_copied { len } else { 0 }));
        fabric.carry_in_time(self.me, peer, &request, len);
    }

    fn post(&mut self, peer: Peer, request: Request, len: usize) -> Result<Posted> {
        if self.refuses(peer) {
            return Ok(Posted::Full);
        }
        self.queue(peer, Mode::Reliable, request, len);
        Ok(Posted::Started)
    }

    fn refuses(&self, peer: Peer) -> bool {
        let (mut fabric, queued) =
            (self.fabric.lock().unwrap(), self.requests.iter().filter(|(to, ..)| *to == peer));
        let is_full = queued.count() == DEPTH || fabric.is_flaky && fabric.random.u8(..8) == 0;
        fabric.faults.full_queues += u32::from(is_full);
        is_full
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.fabric.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).ports.remove(&self.me);
    }
}

// SAFETY: memory is forgotten when its completion is queued, and a device that is dropped leaves the fabric.
unsafe impl Device for Fake {
    const NAME: &'static str = "fake";
    type Region = Arc<Registered>;

    fn description(&self) -> &str {
        "fake0"
    }

    fn sizes(&self) -> Sizes {
        if self.is_modelled { Sizes::HARDWARE } else { SIZES }
    }

    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn address(&self) -> Vec<u8> {
        b"fake".to_vec()
    }

    fn compatible(&self, address: &[u8]) -> Result<()> {
        (address == self.address()).then_some(()).ok_or(DeviceError::GarbledAddress)
    }

    fn attach(&mut self, _: Peer, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn connections(&self) -> usize {
        self.fabric.lock().unwrap().connections
    }

    fn invite(&mut self, peer: Peer) -> Result<u32> {
        let Fabric { ports, connections, ends_made, .. } = &mut *self.fabric.lock().unwrap();
        let ends = &mut ports.get_mut(&self.me).unwrap().ends;
        let (number, _) = *ends.entry(peer).or_insert_with(|| {
            *ends_made += 1;
            (*ends_made, None)
        });
        assert!(ends.len() <= *connections, "too many connections");
        Ok(number)
    }

    fn join(&mut self, peer: Peer, invitation: u32) -> Result<()> {
        self.with_port(|port| _ = port.ends.get_mut(&peer).unwrap().1.get_or_insert(invitation));
        Ok(())
    }

    fn leave(&mut self, peer: Peer) {
        assert!(self.requests.iter().all(|(to, mode, _)| *to != peer || *mode == Mode::Handshake));
        self.with_port(|port| port.ends.remove(&peer)).expect("there is an end");
    }

    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted> {
        if self.refuses(peer) {
            return Ok(Posted::Full);
        }
        if mode == Mode::Handshake && self.fabric.lock().unwrap().loses_handshake_packet() {
            return Ok(Posted::Done);
        }
        if mode == Mode::Reliable && len <= INLINE {
            // SAFETY: the caller has given the slot up.
            let bytes = unsafe { self.pool.bytes(slot, 0..len) }.to_vec();
            self.queue(peer, mode, Request::Inline(bytes), len);
            return Ok(Posted::Done);
        }
        let address = self.pool.start(slot).expose_provenance();
        self.queue(peer, mode, Request::Send { slot, address, len }, len);
        Ok(Posted::Started)
    }

    fn receive(&mut self, slot: Slot) -> Result<()> {
        self.with_port(|port| {
            assert!(port.posted.iter().all(|(other, _)| *other != slot), "slot {slot} is posted twice");
            if let Some(packet) = port.buffered.pop_front() {
                // SAFETY: the caller has given the slot up.
                unsafe { self.pool.bytes(slot, 0..packet.len()) }.copy_from_slice(&packet);
                port.completions.push(Completion::Received(slot, 0..packet.len()));
            } else {
                port.posted.push_back((slot, self.pool.start(slot).expose_provenance()));
            }
        });
        Ok(())
    }

    fn registry(&mut self) -> &mut Registry<Self::Region> {
        &mut self.registry
    }

    unsafe fn register(&mut self, memory: *mut [u8], access: Access) -> Option<Self::Region> {
        self.fabric.lock().unwrap().spend(self.me, Work::Register(memory.len()));
        if self.fabric.lock().unwrap().registration_fails() {
            return None;
        }
        self.with_port(|port| {
            let addresses = memory.expose_provenance()..memory.addr() + memory.len();
            let region = Arc::new(Registered { addresses, access, key: port.regions.len() as u64 });
            port.regions.push(Arc::downgrade(&region));
            Some(region)
        })
    }

    unsafe fn expect_put(
        &mut self,
        memory: *mut [u8],
        region: &Self::Region,
        token: Token,
    ) -> Option<RemoteKey> {
        self.with_port(|port| {
            assert!(port.registered.len() < self.sizes().fragments, "the receive queue overflows");
            port.registered.insert(token, (region.check(memory, Access::Target).start, memory.len()));
        });
        Some([token.into(), 0])
    }

    fn forget_put(&mut self, token: Token) {
        self.with_port(|port| port.registered.remove(&token)).expect("the memory is registered");
    }

    unsafe fn put(
        &mut self,
        to: Peer,
        memory: *const [u8],
        region: &Self::Region,
        key: RemoteKey,
        token: Token,
    ) -> Result<Posted> {
        let address = region.check(memory, Access::Source).start;
        self.post(to, Request::Put { address, token, theirs: key[0] as Token }, memory.len())
    }

    fn key_of(&self, _: *mut [u8], region: &Self::Region) -> RemoteKey {
        [0, region.key]
    }

    unsafe fn access(
        &mut self,
        peer: Peer,
        direction: Direction,
        local: Local<'_, Self::Region>,
        theirs: (RemoteKey, usize),
    ) -> Result<Posted> {
        let access = if direction == Direction::Write { Access::Source } else { Access::Target };
        let (ours, done) = match local {
            Local::Slot(slot, len) => {
                let start = self.pool.start(slot).expose_provenance();
                (start..start + len, Done::Slot(slot))
            }
            Local::Lent(memory, region, token) => (region.check(memory, access), Done::Token(token)),
        };
        let len = ours.len();
        self.post(peer, Request::Access { direction, ours, theirs, done }, len)
    }

    fn poll(&mut self, found: &mut VecDeque<Completion>) -> Result<()> {
        let fabric = &mut *self.fabric.lock().unwrap();
        fabric.take_due(self.me, found);
        for _ in 0..self.requests.len().min(fabric.random.usize(1..8)) {
            let index = fabric.random.usize(..self.requests.len());
            let (to, mode, ref request) = self.requests[index];
            assert!(mode == Mode::Handshake || fabric.are_joined(self.me, to), "no connection to {to}");
            let overtakes = self.requests[..index].iter().any(|earlier| earlier.0 == to);
            if !(overtakes && mode == Mode::Last) && fabric.carry(self.me, to, request) {
                fabric.faults.overtakes += u32::from(overtakes);
                self.requests.remove(index);
            }
        }
        let completions = &mut fabric.ports.get_mut(&self.me).unwrap().completions;
        fabric.random.shuffle(completions);
        found.extend(completions.drain(..));
        Ok(())
    }

    fn has_backlog(&self) -> bool {
        self.requests.iter().any(|(_, mode, _)| *mode == Mode::Reliable)
    }

    fn confirms_delivery(&self) -> bool {
        true
    }

    fn arm(&mut self) -> Option<Wait> {
        None
    }
}
