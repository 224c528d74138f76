//! A fabric whose every delay, refusal and cut is drawn from the seed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ptr;
use std::rc::Rc;

use fastrand::Rng;
use foldhash::HashMap;
use mpi_lite_transport::shm::Take;
use mpi_lite_transport::{
    Capabilities, GRAIN, Header, Payload, Peer, Put, RemoteKey, RemoteMemory, Result, Sink, Token,
};

use crate::internals::Fabric;

/// The lengths of puts.
const ZERO_COPY: std::ops::RangeInclusive<usize> = 50..=300;

/// What all paths of one job are like.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub eager_limit: usize,
    pub rts_payload: usize,
    pub zero_copy: bool,
    pub credit_limit: usize,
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
        let (eager_limit, rts_payload, zero_copy) =
            (eager * GRAIN, random.usize(0..=2 * eager) * GRAIN, random.bool());
        let credit_limit = [512, 700, 1200, 2500, 20_000][random.usize(..5)];
        let memory = [0, 1500, 4000, usize::MAX][random.usize(..4)];
        Self {
            eager_limit,
            rts_payload,
            zero_copy,
            credit_limit,
            memory,
            ring: random.usize(1..=4),
            grains: random.usize(1..=6),
        }
    }
}

/// Something that may happen next.
#[derive(Clone, Copy)]
pub enum Step {
    /// A rank gets the processor.
    Run(usize),
    /// The oldest frame on its way on this path arrives.
    Deliver(usize),
    /// A put moves its bytes.
    Copy { from: Lent, into: Lent },
    /// A write or a read moves its bytes. Only its origin hears of it.
    Access { local: Lent, remote: *mut u8, is_write: bool },
    /// A rank learns that the network has let go of some memory.
    Complete { rank: usize, token: Token },
}

#[derive(Clone, Copy)]
pub struct Lent {
    rank: usize,
    token: Token,
    memory: *mut [u8],
}

struct Path {
    from: usize,
    to: usize,
    frames: VecDeque<(Header, Vec<u8>)>,
    /// The sender was refused buffer space, and is woken when there is some.
    refused: bool,
}

#[derive(Clone, Copy)]
enum Arrival {
    Frame { path: usize },
    Completed { token: Token },
}

pub struct Network {
    pub random: Rng,
    pub shape: Shape,
    pub steps: Vec<Step>,
    pub asleep: Vec<bool>,
    paths: Vec<Path>,
    path_between: HashMap<(usize, usize), usize>,
    arrivals: Vec<Vec<Arrival>>,
    /// By receiver and token.
    registered: HashMap<(usize, Token), Lent>,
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
            registered: HashMap::default(),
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
            Step::Complete { rank, token } => (rank, Arrival::Completed { token }),
            Step::Access { local: Lent { rank, token, memory }, remote, is_write } => {
                let (from, to) = if is_write { (memory.cast(), remote) } else { (remote, memory.cast()) };
                // SAFETY: the origin lends that many bytes until it hears of the end, and the target has exposed them.
                unsafe { ptr::copy_nonoverlapping(from, to, memory.len()) };
                return self.steps.push(Step::Complete { rank, token });
            }
            Step::Copy { from, into } => {
                // SAFETY: both ends lend that many bytes until they hear of the end.
                unsafe {
                    ptr::copy_nonoverlapping(from.memory.cast::<u8>(), into.memory.cast(), from.memory.len())
                };
                let ends = [from, into].map(|Lent { rank, token, .. }| Step::Complete { rank, token });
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
}

impl Endpoint {
    pub fn new(network: Rc<RefCell<Network>>, me: usize, renumber: bool) -> Self {
        let contacts = renumber.then(Default::default);
        Self { network, me, contacts }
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

    /// Whether nothing has arrived.
    pub fn is_idle(&self) -> bool {
        self.network.borrow().arrivals[self.me].is_empty()
    }
}

impl Endpoint {
    /// A key is the address and the length of the exposed memory.
    fn access(
        &mut self,
        memory: *mut [u8],
        [base, len]: RemoteKey,
        offset: usize,
        token: Token,
        is_write: bool,
    ) -> Put {
        let network = &mut *self.network.borrow_mut();
        assert!((1..=*ZERO_COPY.end()).contains(&memory.len()) && offset + memory.len() <= len as usize);
        if network.random.u8(..6) == 0 {
            return Put::Declined;
        }
        let remote = ptr::with_exposed_provenance_mut(base as usize + offset);
        network.steps.push(Step::Access { local: Lent { rank: self.me, token, memory }, remote, is_write });
        Put::Started
    }
}

impl Network {
    fn consume(&mut self, path: usize) -> (Header, Vec<u8>) {
        let Path { from, frames, refused, .. } = &mut self.paths[path];
        let frame = frames.pop_front().expect("a frame has arrived");
        if let Some(sender) = std::mem::take(refused).then_some(*from) {
            self.wake(sender);
        }
        frame
    }
}

impl Fabric for Endpoint {
    /// All ranks share one address space here, so chance decides what can be mapped.
    fn locate_shared(&mut self, _: Peer, memory: *const [u8]) -> Option<u64> {
        let network = &mut *self.network.borrow_mut();
        (network.shape.zero_copy && network.random.bool()).then(|| memory.expose_provenance() as u64)
    }

    fn map_shared(&mut self, _: Peer, place: u64, _: usize) -> Option<*mut u8> {
        (self.network.borrow_mut().random.u8(..8) > 0)
            .then(|| std::ptr::with_exposed_provenance_mut(place as usize))
    }

    fn connect(&mut self, _: Peer) -> Option<Capabilities> {
        let Shape { eager_limit, rts_payload, zero_copy, .. } = self.network.borrow().shape;
        Some(Capabilities {
            name: "simulated",
            eager_limit,
            rts_payload,
            coalesce: 0,
            lend_from: zero_copy.then_some(eager_limit / 2),
            zero_copy: zero_copy.then_some(ZERO_COPY),
        })
    }

    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>, _: bool) -> Option<usize> {
        let network = &mut *self.network.borrow_mut();
        let path = network.path(self.me, self.rank(to));
        if network.paths[path].frames.len() == network.shape.ring {
            network.paths[path].refused = true;
            return None;
        }
        let mut bytes = Vec::new();
        payload.append_to(&mut bytes, payload.fit(network.random.usize(1..=network.shape.grains) * GRAIN)?);
        let len = bytes.len();
        network.paths[path].frames.push_back((header, bytes));
        network.steps.push(Step::Deliver(path));
        network.steps.extend(payload.token().map(|token| Step::Complete { rank: self.me, token }));
        Some(len)
    }

    fn flush(&mut self) {}

    fn progress(&mut self, _: Option<Peer>, sink: &mut impl Sink) -> Result<()> {
        let network = Rc::clone(&self.network);
        let network = &mut *network.borrow_mut();
        while !network.arrivals[self.me].is_empty() && network.random.u8(..8) > 0 {
            let place = network.random.usize(..network.arrivals[self.me].len());
            let flow = match network.arrivals[self.me].swap_remove(place) {
                Arrival::Completed { token } => sink.completed(token),
                Arrival::Frame { path } => {
                    let (from, (header, payload)) =
                        (self.peer(network.paths[path].from), network.consume(path));
                    let is_offered = !payload.is_empty() && network.random.u8(..4) == 0;
                    if let Some(into) =
                        is_offered.then(|| sink.direct_receive(from, header, payload.len())).flatten()
                    {
                        // SAFETY: the sink lends that memory.
                        unsafe { &mut *into.memory() }.copy_from_slice(&payload);
                        network.steps.push(Step::Complete { rank: self.me, token: into.token() });
                        continue;
                    }
                    sink.frame(from, header, &payload)
                }
            };
            // A transport may go on although the sink has had enough.
            if flow.is_break() && network.random.bool() {
                break;
            }
        }
        Ok(())
    }

    fn remote_memory(&mut self, _: Peer) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }

    fn try_send_local(&mut self, to: Peer, header: Header, bytes: &[u8]) -> bool {
        self.try_send(to, header, bytes.into(), false).is_some()
    }

    fn take_local(&mut self, from: Peer, _: u32, mut take: impl FnMut(Header, &[u8]) -> Take) {
        let network = &mut *self.network.borrow_mut();
        let path = network.path(self.rank(from), self.me);
        let is_next = |arrival: &Arrival| matches!(arrival, Arrival::Frame { path: other } if *other == path);
        if let Some(place) = network.arrivals[self.me].iter().position(is_next)
            && let (header, payload) = &network.paths[path].frames[0]
            && take(*header, payload) != Take::No
        {
            network.arrivals[self.me].swap_remove(place);
            network.consume(path);
        }
    }
}

// SAFETY: the bytes move in one step, which comes before either end's completion.
unsafe impl RemoteMemory for Endpoint {
    unsafe fn register(&mut self, _: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey> {
        let network = &mut *self.network.borrow_mut();
        assert!(network.shape.zero_copy && ZERO_COPY.contains(&memory.len()));
        (network.random.u8(..6) > 0).then_some(())?;
        assert!(network.registered.insert((self.me, token), Lent { rank: self.me, token, memory }).is_none());
        Some([token.into(), 0])
    }

    fn expose(&mut self, _: Peer, memory: *mut [u8]) -> Option<RemoteKey> {
        (self.network.borrow_mut().random.u8(..6) > 0)
            .then(|| [memory.expose_provenance() as u64, memory.len() as u64])
    }

    unsafe fn write(
        &mut self,
        _: Peer,
        source: *const [u8],
        key: RemoteKey,
        offset: usize,
        token: Token,
    ) -> Put {
        self.access(source.cast_mut(), key, offset, token, true)
    }

    unsafe fn read(&mut self, _: Peer, into: *mut [u8], key: RemoteKey, offset: usize, token: Token) -> Put {
        self.access(into, key, offset, token, false)
    }

    fn deregister(&mut self, token: Token) {
        assert!(self.network.borrow_mut().registered.remove(&(self.me, token)).is_some());
    }

    unsafe fn put(&mut self, to: Peer, memory: *const [u8], [key, _]: RemoteKey, token: Token) -> Put {
        let (network, to) = (&mut *self.network.borrow_mut(), self.rank(to));
        if network.random.u8(..6) == 0 {
            return Put::Declined;
        }
        let into = network.registered.remove(&(to, key as Token)).expect("the receiver is ready");
        assert_eq!(memory.len(), into.memory.len());
        network
            .steps
            .push(Step::Copy { from: Lent { rank: self.me, token, memory: memory.cast_mut() }, into });
        Put::Started
    }
}
