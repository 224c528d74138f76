//! A device in memory that takes every liberty which [`Device`] allows. A seed decides when.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::{ptr, slice};

use fastrand::Rng;

use super::packet::HEAD;
use super::*;
use crate::{Peer, RemoteKey, Token, Wait};

pub const SHAPE: Shape = Shape { packet: HEAD + 2048, receives: 4, sends: 12 };
pub const SIZES: Sizes = Sizes { shortest_put: 1, longest_put: 4096, fragments: 16, ..Sizes::HARDWARE };
/// Requests in the queue to one peer. It is more than a peer's share of the send slots.
const DEPTH: usize = 10;
/// A packet up to this size may be sent with no completion.
const INLINE: usize = HEAD + 64;

/// Memory is read only when its request moves, so that an early reuse shows. Addresses are exposed ones.
enum Request {
    Inline(Vec<u8>),
    Send { slot: Slot, address: usize, len: usize },
    Put { address: usize, token: Token, theirs: Token },
    Access { direction: Direction, ours: Range<usize>, theirs: (RemoteKey, usize), done: Done },
}

#[derive(Clone, Copy)]
enum Done {
    Slot(Slot),
    Token(Token),
}

pub struct Registered {
    addresses: Range<usize>,
    access: Access,
    key: u64,
}

impl Registered {
    /// The addresses of `memory`, which the region must cover.
    fn check(&self, memory: *const [u8], access: Access) -> Range<usize> {
        let (start, end) = (memory.expose_provenance(), memory.addr() + memory.len());
        assert!(self.addresses.start <= start && end <= self.addresses.end && access <= self.access);
        start..end
    }
}

/// # Safety
/// Both stretches are lent to open devices, and hold `len` bytes.
unsafe fn copy(source: usize, target: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        ptr::copy::<u8>(ptr::with_exposed_provenance(source), ptr::with_exposed_provenance_mut(target), len)
    };
}

#[derive(Default)]
struct Port {
    /// The receive slots that are posted, with their addresses.
    posted: VecDeque<(Slot, usize)>,
    registered: HashMap<Token, (usize, usize)>,
    /// By key: all that were ever made.
    regions: Vec<Weak<Registered>>,
    completions: Vec<Completion>,
    buffered: VecDeque<Vec<u8>>,
    /// By peer: the number of this end, and that of the end which it has joined.
    ends: HashMap<Peer, (u32, Option<u32>)>,
}

/// How often the devices have taken each liberty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Liberties {
    pub full_queues: u32,
    pub overtakes: u32,
    pub receiver_not_ready: u32,
    pub failed_registrations: u32,
}

/// What the devices of one job share.
pub struct Fabric {
    random: Rng,
    ports: HashMap<Peer, Port>,
    /// Whether requests are also refused, and registrations fail, for no reason.
    pub is_moody: bool,
    /// Whether a packet that finds no receive slot is buffered, without limit, instead of being retried.
    pub buffers: bool,
    /// How many ends of pairs a device has. With a limit, a moody fabric also loses greetings.
    pub connections: usize,
    /// How many ends have been made.
    pub ends_made: u32,
    pub liberties: Liberties,
}

impl Fabric {
    pub fn new(seed: u64, is_moody: bool) -> Arc<Mutex<Self>> {
        let (random, ports) = (Rng::with_seed(seed), HashMap::new());
        Arc::new(Mutex::new(Self {
            random,
            ports,
            is_moody,
            buffers: false,
            connections: usize::MAX,
            ends_made: 0,
            liberties: Liberties::default(),
        }))
    }

    /// How many regions a rank has made, and how many of them are left.
    pub fn regions(&self, rank: Peer) -> (usize, usize) {
        let regions = &self.ports[&rank].regions;
        (regions.len(), regions.iter().filter_map(Weak::upgrade).count())
    }

    fn loses_greeting(&mut self) -> bool {
        self.is_moody && self.connections < usize::MAX && self.random.u8(..4) == 0
    }

    fn registration_fails(&mut self) -> bool {
        let fails = self.is_moody && self.random.u8(..4) == 0;
        self.liberties.failed_registrations += u32::from(fails);
        fails
    }

    /// Whether the two ends exist and have joined each other. A device that is gone is not judged.
    fn are_joined(&self, from: Peer, to: Peer) -> bool {
        let Some(theirs) = self.ports.get(&to) else { return true };
        let (ours, theirs) = (self.ports[&from].ends.get(&to), theirs.ends.get(&from));
        ours.zip(theirs).is_some_and(|(ours, theirs)| ours.1 == Some(theirs.0) && theirs.1 == Some(ours.0))
    }

    /// Carries out a request, unless its receiver has no slot posted.
    fn carry(&mut self, from: Peer, to: Peer, request: &Request) -> bool {
        let Some(port) = self.ports.get_mut(&to) else { return false };
        let (source, len, done) = match *request {
            Request::Inline(ref bytes) => (bytes.as_ptr().expose_provenance(), bytes.len(), None),
            Request::Send { slot, address, len } => (address, len, Some(Completion::Sent(to, slot))),
            Request::Put { address, token, theirs } => {
                (address, port.registered[&theirs].1, Some(Completion::PutDone(to, token)))
            }
            Request::Access { direction, ref ours, theirs: (key, offset), done } => {
                let region = port.regions[key[1] as usize].upgrade().expect("the memory is still exposed");
                let theirs = region.addresses.start + offset;
                assert!(region.access == Access::Exposed && theirs + ours.len() <= region.addresses.end);
                let (source, target) =
                    if direction == Direction::Write { (ours.start, theirs) } else { (theirs, ours.start) };
                // SAFETY: one stretch is lent and the other exposed.
                unsafe { copy(source, target, ours.len()) };
                self.ports.get_mut(&from).unwrap().completions.push(match done {
                    Done::Slot(slot) => Completion::Sent(to, slot),
                    Done::Token(token) => Completion::PutDone(to, token),
                });
                return true;
            }
        };
        let (target, arrived) = if let Request::Put { theirs, .. } = *request {
            (port.registered.remove(&theirs).unwrap().0, Completion::Filled(theirs))
        } else if let Some((slot, address)) = port.posted.pop_front() {
            (address, Completion::Received(slot, 0..len))
        } else if self.buffers {
            // SAFETY: the source is lent to an open device, and holds `len` bytes.
            port.buffered.push_back(
                unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(source), len) }.to_vec(),
            );
            self.ports.get_mut(&from).unwrap().completions.extend(done);
            return true;
        } else {
            self.liberties.receiver_not_ready += 1;
            return false;
        };
        // SAFETY: both stretches are lent to open devices, and hold `len` bytes.
        unsafe { copy(source, target, len) };
        port.completions.push(arrived);
        self.ports.get_mut(&from).unwrap().completions.extend(done);
        true
    }
}

/// Its requests move only when it is polled. Others can fill its posted slots at any time.
pub struct Fake {
    me: Peer,
    fabric: Arc<Mutex<Fabric>>,
    requests: Vec<(Peer, Mode, Request)>,
    pool: Pool,
    registry: Registry<Arc<Registered>>,
}

impl Fake {
    pub fn open(me: Peer, fabric: &Arc<Mutex<Fabric>>) -> Self {
        fabric.lock().unwrap().ports.insert(me, Port::default());
        let (pool, registry) = (Pool::new(SHAPE).unwrap(), Registry::new(usize::MAX));
        let mut fake = Self { me, fabric: Arc::clone(fabric), requests: Vec::new(), pool, registry };
        fake.pool.receive_slots().for_each(|slot| fake.receive(slot).unwrap());
        fake
    }

    fn with_port<R>(&self, step: impl FnOnce(&mut Port) -> R) -> R {
        step(self.fabric.lock().unwrap().ports.get_mut(&self.me).unwrap())
    }

    fn post(&mut self, peer: Peer, request: Request) -> Result<Posted> {
        if self.refuses(peer) {
            return Ok(Posted::Full);
        }
        self.requests.push((peer, Mode::Reliable, request));
        Ok(Posted::Started)
    }

    fn refuses(&self, peer: Peer) -> bool {
        let (mut fabric, queued) =
            (self.fabric.lock().unwrap(), self.requests.iter().filter(|(to, ..)| *to == peer));
        let is_full = queued.count() == DEPTH || fabric.is_moody && fabric.random.u8(..8) == 0;
        fabric.liberties.full_queues += u32::from(is_full);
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
        SIZES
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
        assert!(self.requests.iter().all(|(to, mode, _)| *to != peer || *mode == Mode::Greeting));
        self.with_port(|port| port.ends.remove(&peer)).expect("there is an end");
    }

    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted> {
        if self.refuses(peer) {
            return Ok(Posted::Full);
        }
        if mode == Mode::Greeting && self.fabric.lock().unwrap().loses_greeting() {
            return Ok(Posted::Done);
        }
        if mode == Mode::Reliable && len <= INLINE {
            // SAFETY: the caller has given the slot up.
            let bytes = unsafe { self.pool.bytes(slot, 0..len) }.to_vec();
            self.requests.push((peer, mode, Request::Inline(bytes)));
            return Ok(Posted::Done);
        }
        let address = self.pool.start(slot).expose_provenance();
        self.requests.push((peer, mode, Request::Send { slot, address, len }));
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
            assert!(port.registered.len() < SIZES.fragments, "the receive queue overflows");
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
        self.post(to, Request::Put { address, token, theirs: key[0] as Token })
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
        self.post(peer, Request::Access { direction, ours, theirs, done })
    }

    fn poll(&mut self, found: &mut VecDeque<Completion>) -> Result<()> {
        let fabric = &mut *self.fabric.lock().unwrap();
        for _ in 0..self.requests.len().min(fabric.random.usize(1..8)) {
            let index = fabric.random.usize(..self.requests.len());
            let (to, mode, ref request) = self.requests[index];
            assert!(mode == Mode::Greeting || fabric.are_joined(self.me, to), "no connection to {to}");
            let overtakes = self.requests[..index].iter().any(|earlier| earlier.0 == to);
            if !(overtakes && mode == Mode::Last) && fabric.carry(self.me, to, request) {
                fabric.liberties.overtakes += u32::from(overtakes);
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
