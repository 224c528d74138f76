//! A cost model: when a message arrives, in virtual nanoseconds.
//!
//! A rank pays an overhead for each message that it sends or receives, and copies what it receives. The ranks of a
//! host share one full-duplex link, and the switch between the links is never the limit.

/// What a message costs on one kind of path.
#[derive(Clone, Copy)]
pub struct Path {
    pub latency: u64,
    /// The time that each end spends on a message.
    pub overhead: u64,
    pub bytes_per_microsecond: u64,
}

impl Path {
    const SHARED_MEMORY: Self = Self { latency: 100, overhead: 30, bytes_per_microsecond: 10_000 };
    /// 100 Gb/s.
    pub const RDMA: Self = Self { latency: 1_500, overhead: 200, bytes_per_microsecond: 12_500 };
    /// 10 Gb/s.
    pub const TCP: Self = Self { latency: 15_000, overhead: 3_000, bytes_per_microsecond: 1_250 };

    fn duration(self, bytes: usize) -> u64 {
        bytes as u64 * 1000 / self.bytes_per_microsecond
    }
}

pub const NETWORKS: [(&str, Path); 2] = [("rdma", Path::RDMA), ("tcp", Path::TCP)];

/// A longer message waits for its receive, and for the round trip of the RTS and the CTS.
const EAGER_LIMIT: usize = 64 << 10;
/// What a link carries for each message besides its payload.
const HEADERS: usize = 64;

/// The time of each rank, and until when each link is busy.
pub struct Clocks {
    network: Path,
    hosts: Vec<u32>,
    pub ranks: Vec<u64>,
    /// By host: outwards and inwards.
    links: Vec<[u64; 2]>,
}

impl Clocks {
    pub fn new(network: Path, hosts: &[u32]) -> Self {
        let links = vec![[0; 2]; hosts.iter().max().map_or(0, |&last| last as usize + 1)];
        Self { network, hosts: hosts.to_vec(), ranks: vec![0; hosts.len()], links }
    }

    fn path(&self, from: usize, to: usize) -> Path {
        if self.hosts[from] == self.hosts[to] { Path::SHARED_MEMORY } else { self.network }
    }

    /// Charges a rank for starting a send, and gives the time afterwards.
    pub fn start_send(&mut self, from: usize, to: usize) -> u64 {
        self.ranks[from] += self.path(from, to).overhead;
        self.ranks[from]
    }

    /// When a send is complete and when its message has arrived, given when the send and the receive began.
    pub fn transfer(&mut self, from: usize, to: usize, bytes: usize, [sent, posted]: [u64; 2]) -> [u64; 2] {
        let (path, is_eager) = (self.path(from, to), bytes <= EAGER_LIMIT);
        let mut left = if is_eager { sent } else { posted.max(sent + path.latency) + path.latency };
        let (source, target) = (self.hosts[from] as usize, self.hosts[to] as usize);
        let mut arrived = left;
        if source != target {
            let duration = path.duration(bytes + HEADERS);
            left = left.max(self.links[source][0]) + duration;
            arrived = left.max(self.links[target][1] + duration);
            (self.links[source][0], self.links[target][1]) = (left, arrived);
        }
        [if is_eager { sent } else { left }, arrived + path.latency]
    }

    /// What a rank spends on a message that has arrived.
    pub fn receiving(&self, from: usize, to: usize, bytes: usize) -> u64 {
        self.path(from, to).overhead + Path::SHARED_MEMORY.duration(bytes)
    }
}
