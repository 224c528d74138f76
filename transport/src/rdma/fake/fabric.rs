//! What lies between the fake devices of a job.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::{ptr, slice};

use fastrand::Rng;
use mpi_lite_transport::rdma::{Access, Completion, Direction, Slot};
use mpi_lite_transport::{Peer, RemoteKey, Token};

use super::costs::{Clocks, Costs, Work};

/// Memory is read only when its request moves, so that an early reuse shows. Addresses are exposed ones.
pub enum Request {
    Inline(Vec<u8>),
    Send { slot: Slot, address: usize, len: usize },
    Put { address: usize, token: Token, theirs: Token },
    Access { direction: Direction, ours: Range<usize>, theirs: (RemoteKey, usize), done: Done },
}

#[derive(Clone, Copy)]
pub enum Done {
    Slot(Slot),
    Token(Token),
}

pub struct Registered {
    pub addresses: Range<usize>,
    pub access: Access,
    pub key: u64,
}

impl Registered {
    /// The addresses of `memory`, which the region must cover.
    pub fn check(&self, memory: *const [u8], access: Access) -> Range<usize> {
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
pub struct Port {
    /// The receive slots that are posted, with their addresses.
    pub posted: VecDeque<(Slot, usize)>,
    pub registered: HashMap<Token, (usize, usize)>,
    /// By key: all that were ever made.
    pub regions: Vec<Weak<Registered>>,
    pub completions: Vec<Completion>,
    /// On a modelled fabric, completions wait here for their time.
    pub timed: Vec<(f64, Completion)>,
    pub buffered: VecDeque<Vec<u8>>,
    /// By peer: the number of this end, and that of the end which it has joined.
    pub ends: HashMap<Peer, (u32, Option<u32>)>,
}

/// How often the devices have injected each fault.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub full_queues: u32,
    pub overtakes: u32,
    pub receiver_not_ready: u32,
    pub failed_registrations: u32,
}

/// What the devices of one job share.
pub struct Fabric {
    pub random: Rng,
    pub ports: HashMap<Peer, Port>,
    /// Whether requests are also refused, and registrations fail, for no reason.
    pub is_flaky: bool,
    /// Whether it loses every handshake packet.
    pub is_cut: bool,
    /// Whether a packet that finds no receive slot is buffered, without limit, instead of being retried.
    pub buffers: bool,
    /// How many ends of pairs a device has. With a limit, a flaky fabric also loses handshake packets.
    pub connections: usize,
    /// How many ends have been made.
    pub ends_made: u32,
    pub faults: Faults,
    pub costs: Option<Costs>,
}

impl Fabric {
    pub fn new(seed: u64, is_flaky: bool) -> Arc<Mutex<Self>> {
        let (random, ports) = (Rng::with_seed(seed), HashMap::new());
        Arc::new(Mutex::new(Self {
            random,
            ports,
            is_flaky,
            is_cut: false,
            buffers: false,
            connections: usize::MAX,
            ends_made: 0,
            faults: Faults::default(),
            costs: None,
        }))
    }

    pub fn modelled(clocks: &Clocks) -> Arc<Mutex<Self>> {
        let fabric = Self::new(0, false);
        fabric.lock().unwrap().costs = Some(Costs::new(clocks));
        fabric
    }

    pub fn spend(&self, rank: Peer, work: Work) {
        if let Some(costs) = &self.costs {
            costs.clocks.spend(rank, work);
        }
    }

    /// On a modelled fabric: carries out a request of `len` bytes at once, and holds its completions until they are due.
    pub fn carry_in_time(&mut self, from: Peer, to: Peer, request: &Request, len: usize) {
        assert!(self.carry(from, to, request), "the model has no resends");
        let times = self.costs.as_mut().expect("it is modelled").transmit(from, len);
        for (rank, time) in [to, from].into_iter().zip(times) {
            let Port { completions, timed, .. } = self.ports.get_mut(&rank).unwrap();
            timed.extend(completions.drain(..).map(|completion| (time, completion)));
        }
    }

    /// On a modelled fabric: the completions that are due.
    pub fn take_due(&mut self, rank: Peer, found: &mut VecDeque<Completion>) {
        let Some(Costs { clocks, .. }) = &self.costs else { return };
        clocks.spend(rank, Work::Call(0));
        let (now, timed) = (clocks.now(rank), &mut self.ports.get_mut(&rank).unwrap().timed);
        for (_, completion) in timed.extract_if(.., |(time, _)| *time <= now) {
            let copied = if let Completion::Received(_, bytes) = &completion { bytes.len() } else { 0 };
            clocks.spend(rank, Work::Call(copied));
            found.push_back(completion);
        }
    }

    /// How many regions a rank has made, and how many of them are left.
    pub fn regions(&self, rank: Peer) -> (usize, usize) {
        let regions = &self.ports[&rank].regions;
        (regions.len(), regions.iter().filter_map(Weak::upgrade).count())
    }

    pub fn loses_handshake_packet(&mut self) -> bool {
        self.is_cut || self.is_flaky && self.connections < usize::MAX && self.random.u8(..4) == 0
    }

    pub fn registration_fails(&mut self) -> bool {
        let fails = self.is_flaky && self.random.u8(..4) == 0;
        self.faults.failed_registrations += u32::from(fails);
        fails
    }

    /// Whether the two ends exist and have joined each other. A device that is gone is not judged.
    pub fn are_joined(&self, from: Peer, to: Peer) -> bool {
        let Some(theirs) = self.ports.get(&to) else { return true };
        let (ours, theirs) = (self.ports[&from].ends.get(&to), theirs.ends.get(&from));
        ours.zip(theirs).is_some_and(|(ours, theirs)| ours.1 == Some(theirs.0) && theirs.1 == Some(ours.0))
    }

    /// Carries out a request, unless its receiver has no slot posted.
    pub fn carry(&mut self, from: Peer, to: Peer, request: &Request) -> bool {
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
            self.faults.receiver_not_ready += 1;
            return false;
        };
        // SAFETY: both stretches are lent to open devices, and hold `len` bytes.
        unsafe { copy(source, target, len) };
        port.completions.push(arrived);
        self.ports.get_mut(&from).unwrap().completions.extend(done);
        true
    }
}
