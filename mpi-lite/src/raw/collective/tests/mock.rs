//! Ranks as futures on one thread. Every send waits for its receiver, so an algorithm that counts on
//! buffering deadlocks here. The rank with the earliest virtual time runs next.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, VecDeque};
use std::future;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::clock::{Clocks, Path};
use crate::raw::Buffer;
use crate::raw::collective::Port;
use crate::raw::placement::Placement;

/// What one rank did.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// Messages sent and received.
    pub messages: usize,
    /// Bytes sent.
    pub sent: usize,
    /// Bytes received.
    pub received: usize,
    /// The most transfers that were started and not yet waited for.
    pub most_pending: usize,
    /// Messages and bytes sent to other hosts.
    pub remote: (usize, usize),
    /// The ranks on other hosts that it exchanged messages with.
    pub connections: usize,
    /// The virtual time at which it finished.
    pub nanoseconds: u64,
    pending: usize,
}

/// Once a transfer is matched: when it is complete, and what its rank then spends on it.
type Completion = Rc<Cell<Option<(u64, u64)>>>;
/// With the time at which each began.
type Unmatched = VecDeque<(Buffer, Completion, u64)>;

struct Network {
    /// Sends and receives, by sender and receiver.
    channels: RefCell<HashMap<(usize, usize), [Unmatched; 2]>>,
    runnable: RefCell<BinaryHeap<Reverse<(u64, usize)>>>,
    clocks: RefCell<Clocks>,
    /// The time for which the running rank was scheduled.
    now: Cell<u64>,
    /// By rank.
    hosts: Vec<u32>,
    /// In rank order, and by host.
    placements: Vec<Placement>,
}

impl Network {
    fn schedule(&self, rank: usize) {
        self.runnable.borrow_mut().push(Reverse((self.clocks.borrow().ranks[rank], rank)));
    }
}

pub struct MockPort<'a> {
    rank: usize,
    size: usize,
    network: &'a Network,
    traffic: RefCell<Traffic>,
    remote_peers: RefCell<BTreeSet<usize>>,
}

impl MockPort<'_> {
    pub fn traffic(&self) -> Traffic {
        Traffic {
            connections: self.remote_peers.borrow().len(),
            nanoseconds: self.network.clocks.borrow().ranks[self.rank],
            ..*self.traffic.borrow()
        }
    }

    fn start(&self, from: usize, to: usize, buffer: Buffer, receiving: bool) -> Completion {
        assert!(from != to && from.max(to) < self.size, "a message from {from} to {to}");
        let traffic = &mut *self.traffic.borrow_mut();
        traffic.messages += 1;
        *(if receiving { &mut traffic.received } else { &mut traffic.sent }) += buffer.len();
        if !receiving && self.network.hosts[from] != self.network.hosts[to] {
            traffic.remote = (traffic.remote.0 + 1, traffic.remote.1 + buffer.len());
        }
        if self.network.hosts[from] != self.network.hosts[to] {
            self.remote_peers.borrow_mut().insert(if receiving { from } else { to });
        }
        traffic.pending += 1;
        traffic.most_pending = traffic.most_pending.max(traffic.pending);

        let (done, mut channels) = (Completion::default(), self.network.channels.borrow_mut());
        let channel = channels.entry((from, to)).or_default();
        let mut clocks = self.network.clocks.borrow_mut();
        let now = if receiving { clocks.ranks[to] } else { clocks.start_send(from, to) };
        channel[usize::from(receiving)].push_back((buffer, Rc::clone(&done), now));
        if channel.iter().all(|unmatched| !unmatched.is_empty()) {
            let [(data, send, sent), (into, receive, posted)] =
                channel.each_mut().map(|queue| queue.pop_front().unwrap());
            self.copy(&data, &into);
            let [left, arrived] = clocks.transfer(from, to, data.len(), [sent, posted]);
            send.set(Some((left, 0)));
            receive.set(Some((arrived, clocks.receiving(from, to, data.len()))));
            if channel.iter().all(VecDeque::is_empty) {
                channels.remove(&(from, to));
            }
        }
        drop(clocks);
        self.network.schedule(if receiving { from } else { to });
        done
    }
}

impl Port for MockPort<'_> {
    type Pending = Completion;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn start_send(&self, to: usize, data: Buffer) -> Self::Pending {
        self.start(self.rank, to, data, false)
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Self::Pending {
        self.start(from, self.rank, into, true)
    }

    async fn wait(&self, done: Self::Pending) {
        let (complete, work) = future::poll_fn(|_| done.get().map_or(Poll::Pending, Poll::Ready)).await;
        let now = complete.max(self.traffic().nanoseconds) + work;
        self.network.clocks.borrow_mut().ranks[self.rank] = now;
        // Earlier ranks go first, so that links are taken in the order of time.
        self.network.schedule(self.rank);
        future::poll_fn(|_| if self.network.now.get() < now { Poll::Pending } else { Poll::Ready(()) }).await;
        self.traffic.borrow_mut().pending -= 1;
    }

    fn placement(&self, may_renumber: bool) -> Option<&Placement> {
        Some(&self.network.placements[usize::from(may_renumber)]).filter(|placement| placement.hosts() > 1)
    }

    async fn probe(&self, from: usize) -> usize {
        let next = || Some(self.network.channels.borrow().get(&(from, self.rank))?[0].front()?.0.len());
        future::poll_fn(|_| next().map_or(Poll::Pending, Poll::Ready)).await
    }

    fn deliver(&self, _: usize, data: &Buffer, into: &Buffer) {
        assert_eq!(data.len(), into.len());
        into.copy_from(data);
    }
}

/// Runs `program` on `size` ranks to its end: on one host, and then on hosts of each kind.
pub fn run(size: usize, program: impl AsyncFn(&MockPort)) {
    run_on(&vec![0; size], &program);
    let ranks = 0..size as u32;
    let (each, hosts) = (1 + super::below(4, size) as u32, 2 + super::below(3, size) as u32);
    run_on(&Vec::from_iter(ranks.clone().map(|rank| rank / each)), &program);
    run_on(&Vec::from_iter(ranks.clone().map(|rank| rank % hosts)), &program);
    run_on(&Vec::from_iter(ranks.map(|rank| rank.isqrt() ^ super::below(2, (size, rank)) as u32)), &program);
}

/// Runs `program` to its end, on ranks that are on these hosts.
pub fn run_on(hosts: &[u32], program: impl AsyncFn(&MockPort)) -> Vec<Traffic> {
    run_over(Path::RDMA, hosts, program)
}

/// The same, with this kind of path between the hosts.
pub fn run_over(path: Path, hosts: &[u32], program: impl AsyncFn(&MockPort)) -> Vec<Traffic> {
    let size = hosts.len();
    let placements = vec![
        Placement::in_rank_order(size, |rank| hosts[rank]),
        Placement::by_host(size, |rank| hosts[rank]),
    ];
    let network = Network {
        runnable: RefCell::new((0..size).map(|rank| Reverse((0, rank))).collect()),
        clocks: RefCell::new(Clocks::new(path, hosts)),
        now: Cell::new(0),
        hosts: hosts.to_vec(),
        placements,
        channels: RefCell::default(),
    };
    let port = |rank| MockPort {
        rank,
        size,
        network: &network,
        traffic: RefCell::default(),
        remote_peers: RefCell::default(),
    };
    let ports: Vec<_> = (0..size).map(port).collect();
    let mut ranks: Vec<_> = ports.iter().map(|port| Some(Box::pin(program(port)))).collect();
    let next = || network.runnable.borrow_mut().pop();
    while let Some(Reverse((now, rank))) = next() {
        network.now.set(now);
        ranks[rank].take_if(|task| task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
    let stuck: Vec<_> = (0..size).filter(|&rank| ranks[rank].is_some()).collect();
    assert!(stuck.is_empty(), "ranks {stuck:?} of {size} are deadlocked");
    assert!(ports.iter().all(|port| port.traffic.borrow().pending == 0), "a transfer was not waited for");
    ports.iter().map(MockPort::traffic).collect()
}
