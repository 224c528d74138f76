//! A transport whose every delay, refusal and short reservation is drawn from the seed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ptr;
use std::rc::Rc;

use fastrand::Rng;
use foldhash::HashMap;
use mpi_lite::transport::{Bulk, Departure, Event, GRAIN, Header, Limits, Peer, Sleep, Transport};

/// What all paths of one job are like.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub limits: Limits,
    pub allowance: usize,
    /// What a rank may spend on unexpected messages.
    pub memory: usize,
    /// The most frames on their way from one rank to another.
    pub ring: usize,
    /// The most grains in a frame.
    pub grains: usize,
}

impl Shape {
    pub fn tiny(random: &mut Rng) -> Self {
        let eager = random.usize(1..=4);
        let limits =
            Limits { eager: eager * GRAIN, lead: random.usize(0..=2 * eager) * GRAIN, bulk: random.bool() };
        let allowance = [512, 700, 1200, 2500, 20_000][random.usize(..5)];
        let memory = [0, 1500, 4000, usize::MAX][random.usize(..4)];
        Self { limits, allowance, memory, ring: random.usize(1..=4), grains: random.usize(1..=6) }
    }
}

/// Something that may happen next.
#[derive(Clone, Copy)]
pub enum Step {
    /// A rank gets the processor.
    Run(usize),
    /// The oldest frame on its way on this path arrives.
    Deliver(usize),
    /// A bulk transfer moves its bytes.
    Copy { from: (usize, Bulk), into: (usize, Bulk) },
    /// One end learns that a bulk transfer is over.
    Complete { rank: usize, token: u32 },
}

struct Path {
    from: usize,
    to: usize,
    frames: VecDeque<(Header, Vec<u8>)>,
    /// The sender was refused room, and is woken when there is some.
    refused: bool,
}

#[derive(Clone, Copy)]
enum Arrival {
    Frame { path: usize },
    Coming { path: usize },
    BulkDone { token: u32 },
}

pub struct Network {
    pub random: Rng,
    pub shape: Shape,
    pub steps: Vec<Step>,
    pub asleep: Vec<bool>,
    paths: Vec<Path>,
    path_between: HashMap<(usize, usize), usize>,
    arrivals: Vec<Vec<Arrival>>,
    /// By receiver and id.
    bulk_receives: HashMap<(usize, u32), Bulk>,
}

impl Network {
    pub fn new(size: usize, shape: Shape, random: Rng) -> Self {
        Self {
            random,
            shape,
            steps: (0..size).map(Step::Run).collect(),
            asleep: vec![false; size],
            paths: Vec::new(),
            path_between: HashMap::default(),
            arrivals: vec![Vec::new(); size],
            bulk_receives: HashMap::default(),
        }
    }

    pub fn wake(&mut self, rank: usize) {
        if std::mem::take(&mut self.asleep[rank]) {
            self.steps.push(Step::Run(rank));
        }
    }

    /// Takes a step of the network's own.
    pub fn take(&mut self, step: Step) {
        let (rank, arrival) = match step {
            Step::Run(_) => unreachable!("ranks are run by their job"),
            Step::Deliver(path) => (self.paths[path].to, Arrival::Frame { path }),
            Step::Complete { rank, token } => (rank, Arrival::BulkDone { token }),
            Step::Copy { from, into } => {
                // SAFETY: both ends lend `len` bytes until they hear of the end.
                unsafe { ptr::copy_nonoverlapping(from.1.base, into.1.base, from.1.len) };
                let ends = [from, into].map(|(rank, bulk)| Step::Complete { rank, token: bulk.token });
                return self.steps.extend(ends);
            }
        };
        self.arrivals[rank].push(arrival);
        self.wake(rank);
    }

    fn path(&mut self, from: usize, to: usize) -> usize {
        *self.path_between.entry((from, to)).or_insert_with(|| {
            self.paths.push(Path { from, to, frames: VecDeque::new(), refused: false });
            self.paths.len() - 1
        })
    }
}

/// One rank's end of the network.
pub struct Endpoint {
    network: Rc<RefCell<Network>>,
    me: usize,
    /// In a large job, the ranks that this one has dealt with. The engine knows them by their places
    /// here, since a table of all ranks in every rank would take gigabytes.
    contacts: Option<(Vec<usize>, HashMap<usize, Peer>)>,
    reserved: Option<usize>,
    room: Vec<u8>,
    shown: Option<Arrival>,
    payload: Vec<u8>,
}

// SAFETY: the simulator has one thread.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn new(network: Rc<RefCell<Network>>, me: usize, renumber: bool) -> Self {
        let contacts = renumber.then(Default::default);
        Self { network, me, contacts, reserved: None, room: Vec::new(), shown: None, payload: Vec::new() }
    }

    pub fn peer(&mut self, rank: usize) -> Peer {
        let Some((ranks, peers)) = &mut self.contacts else { return Peer(rank as u32) };
        *peers.entry(rank).or_insert_with(|| {
            ranks.push(rank);
            Peer(ranks.len() as u32 - 1)
        })
    }

    pub fn rank(&self, peer: Peer) -> usize {
        self.contacts.as_ref().map_or(peer.index(), |(ranks, _)| ranks[peer.index()])
    }
}

impl Transport for Endpoint {
    fn name(&self, _: Peer) -> &'static str {
        "simulated"
    }

    fn limits(&self, _: Peer) -> Limits {
        self.network.borrow().shape.limits
    }

    fn reserve(&mut self, peer: Peer, want: usize) -> Option<&mut [u8]> {
        let network = &mut *self.network.borrow_mut();
        let path = network.path(self.me, self.rank(peer));
        self.reserved = Some(path).filter(|_| network.paths[path].frames.len() < network.shape.ring);
        network.paths[path].refused |= self.reserved.is_none();
        self.reserved?;
        self.room = vec![0xee; want.min(network.random.usize(1..=network.shape.grains) * GRAIN)];
        Some(&mut self.room)
    }

    fn commit(&mut self, peer: Peer, header: Header, _: Departure) {
        let (network, path) = (&mut *self.network.borrow_mut(), self.reserved.take().expect("a reservation"));
        assert_eq!(network.paths[path].to, self.rank(peer));
        network.paths[path].frames.push_back((header, std::mem::take(&mut self.room)));
        network.steps.push(Step::Deliver(path));
    }

    fn poll(&mut self, _: Option<Peer>) -> Option<Event<'_>> {
        let network = Rc::clone(&self.network);
        let Network { random, arrivals, paths, .. } = &mut *network.borrow_mut();
        let arrivals = &mut arrivals[self.me];
        if self.shown.is_none() && !arrivals.is_empty() && random.u8(..8) > 0 {
            self.shown = Some(arrivals.swap_remove(random.usize(..arrivals.len())));
            if let Some(Arrival::Frame { path }) = self.shown
                && !paths[path].frames[0].1.is_empty()
                && random.u8(..4) == 0
            {
                self.shown = Some(Arrival::Coming { path });
            }
        }
        Some(match self.shown? {
            Arrival::BulkDone { token } => Event::BulkDone { token },
            Arrival::Coming { path } => {
                let (header, payload) = &paths[path].frames[0];
                Event::Coming { peer: self.peer(paths[path].from), header: *header, len: payload.len() }
            }
            Arrival::Frame { path } => {
                let (header, payload) = &paths[path].frames[0];
                self.payload.clone_from(payload);
                Event::Frame { peer: self.peer(paths[path].from), header: *header, payload: &self.payload }
            }
        })
    }

    fn release(&mut self) {
        if let Some(Arrival::Coming { path }) = self.shown {
            self.shown = Some(Arrival::Frame { path });
        } else if let Arrival::Frame { path } = self.shown.take().expect("an event") {
            let network = &mut *self.network.borrow_mut();
            let Path { from, frames, refused, .. } = &mut network.paths[path];
            frames.pop_front();
            if let Some(sender) = std::mem::take(refused).then_some(*from) {
                network.wake(sender);
            }
        }
    }

    unsafe fn receive_bulk(&mut self, into: Bulk) {
        let network = &mut *self.network.borrow_mut();
        assert!(network.shape.limits.bulk && into.len > 0);
        assert!(network.bulk_receives.insert((self.me, into.id), into).is_none());
    }

    unsafe fn divert(&mut self, into: Bulk) {
        let Some(Arrival::Coming { path }) = self.shown else { panic!("no frame is coming") };
        let payload = std::mem::take(&mut self.network.borrow_mut().paths[path].frames[0].1);
        // SAFETY: the caller lends that much memory.
        unsafe { std::slice::from_raw_parts_mut(into.base, into.len) }.copy_from_slice(&payload);
        self.shown = Some(Arrival::Frame { path });
        self.release();
        self.network.borrow_mut().steps.push(Step::Complete { rank: self.me, token: into.token });
    }

    unsafe fn send_bulk(&mut self, from: Bulk) {
        let (network, to) = (&mut *self.network.borrow_mut(), self.rank(from.peer));
        let into = network.bulk_receives.remove(&(to, from.id)).expect("the receiver is ready");
        assert_eq!(from.len, into.len);
        network.steps.push(Step::Copy { from: (self.me, from), into: (to, into) });
    }

    fn begin_sleep(&mut self) -> Sleep {
        let network = self.network.borrow();
        if self.shown.is_some() || !network.arrivals[self.me].is_empty() { Sleep::No } else { Sleep::Forever }
    }
}
