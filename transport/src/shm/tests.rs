//! A host of 128 ranks, of which one thread drives a few.

use std::ops::{ControlFlow, Range};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::Instant;
use std::{env, fs, mem};

use bytemuck::Zeroable;
use rustix::fs::{MemfdFlags, SealFlags};

use super::segment::{Member, Plan, Segment};
use super::timer::PERIOD;
use super::wake_up::WakeUpSocket;
use super::{Occasion, Placement, Shm};
use crate::{Fence, Header, Peer, Sink, Transport};

const RANKS: u32 = 128;
const OWN_SLOTS: u64 = 64;
const LARGE_SLOTS: u64 = 1024;

/// The memory of a host that has these `ranks` of a job.
fn host(ranks: impl Iterator<Item = u32>, job_size: u32) -> OwnedFd {
    let memory = rustix::fs::memfd_create("test", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).unwrap();
    rustix::fs::fcntl_add_seals(&memory, SealFlags::SHRINK).unwrap();
    ranks.for_each(|rank| drop(member(rank).enrol(&memory, job_size).unwrap()));
    memory
}

fn member(rank: u32) -> Member {
    Member { socket_name: 1, size_limit: u64::MAX, rank, ..Member::zeroed() }
}

fn open(memory: &OwnedFd, ranks: &[Peer], job_size: u32, index: usize) -> Shm {
    let segment = Segment::map(memory, Plan::new(job_size, ranks.len()), index).unwrap();
    let sockets = [(); 2].map(|()| WakeUpSocket::new().unwrap());
    // No rank blocks, so a wake-up may as well go to the sender.
    let names = Vec::from_iter(ranks.iter().map(|&peer| (peer, sockets[0].name)));
    Shm::new(ranks[index], "", &names, segment, sockets, Fence::register())
}

/// Counts frames, and checks their order and payload.
struct Inbox(u64);

impl Sink for Inbox {
    fn frame(&mut self, _: Peer, [number, len]: Header, payload: &[u8]) -> ControlFlow<()> {
        assert_eq!((number, payload), (self.0, &vec![number as u8; len as usize][..]));
        self.0 += 1;
        ControlFlow::Continue(())
    }
}

/// The first ranks of a host. Rank 0 sends to the others.
struct Ranks {
    ends: Vec<Shm>,
    sent: Vec<u64>,
    received: Vec<Inbox>,
    memory: OwnedFd,
}

impl Ranks {
    fn new(count: usize) -> Self {
        let (memory, ranks) = (host(0..RANKS, RANKS), Vec::from_iter((0..RANKS).map(Peer)));
        let ends = (0..count).map(|index| open(&memory, &ranks, RANKS, index)).collect();
        Self { ends, sent: vec![0; count], received: (0..count).map(|_| Inbox(0)).collect(), memory }
    }

    fn try_send(&mut self, to: usize, len: usize) -> bool {
        let number = self.sent[to];
        let is_sent =
            self.ends[0].try_send_whole(Peer(to as u32), [number, len as u64], &vec![number as u8; len]);
        self.sent[to] += u64::from(is_sent);
        is_sent
    }

    fn drain(&mut self, rank: usize) {
        // A move of the ring ends a turn.
        (0..3).for_each(|_| self.ends[rank].progress(None, &mut self.received[rank]).unwrap());
        assert_eq!(self.received[rank].0, self.sent[rank]);
    }

    /// Sends a frame to each of `peers` in each round. Some of the payloads need the bounce buffer.
    fn talk(&mut self, peers: Range<usize>, rounds: usize) {
        for (round, peer) in (0..rounds).flat_map(|round| peers.clone().map(move |peer| (round, peer))) {
            assert!(self.try_send(peer, round % 7 * 30));
            if round % 9 == 0 || round == rounds - 1 {
                self.drain(peer);
            }
        }
    }

    /// How many frames the ring to `peer` takes.
    fn capacity(&mut self, peer: usize) -> u64 {
        self.drain(peer);
        let count = (0..).take_while(|_| self.try_send(peer, 8)).count();
        self.drain(peer);
        count as u64
    }

    fn file_bytes(&self) -> u64 {
        rustix::fs::fstat(&self.memory).unwrap().st_blocks as u64 * 512
    }
}

#[test]
fn large_rings_go_to_the_peers_that_are_busy_now() {
    let mut ranks = Ranks::new(15);
    assert_eq!(ranks.capacity(1), OWN_SLOTS);
    ranks.talk(1..13, 300);
    assert!((1..13).all(|peer| ranks.capacity(peer) == LARGE_SLOTS));
    ranks.talk(1..15, 6000);
    assert_eq!([1, 12, 13].map(|peer| ranks.capacity(peer)), [LARGE_SLOTS, LARGE_SLOTS, OWN_SLOTS]);
    // Only the first keeps talking. The others learn of their moves when they next poll.
    for _ in 0..20 {
        ranks.talk(1..2, 100);
        ranks.talk(13..15, 300);
        (2..13).for_each(|peer| ranks.drain(peer));
    }
    assert_eq!([1, 13, 14].map(|peer| ranks.capacity(peer)), [LARGE_SLOTS; 3]);
    assert_eq!(ranks.capacity(2), OWN_SLOTS);
}

#[test]
fn all_to_all_traffic_takes_no_large_ring() {
    let mut ranks = Ranks::new(32);
    ranks.talk(1..32, 100);
    let before = ranks.file_bytes();
    ranks.talk(1..32, 1000);
    // Only the rest of each bounce buffer may be new.
    assert!(ranks.file_bytes() - before < 31 * (8 << 10));
    assert_eq!(ranks.capacity(1), OWN_SLOTS);
}

#[test]
fn one_heavy_fence_serves_all_sleepers() {
    let mut ranks = Ranks::new(32);
    ranks.talk(1..32, 1);
    let start = Instant::now();
    let naps = |shm: &mut Shm| {
        let timeout = shm.arm().timeout();
        shm.disarm();
        timeout.inspect(|&timeout| std::thread::sleep(timeout / 32)).is_some()
    };
    while ranks.ends.iter_mut().map(naps).filter(|&has_napped| has_napped).count() > 0 {}
    let head = super::segment::Mapping::new(&ranks.memory, Member::offset(0)).unwrap();
    // SAFETY: the count of fences begun is the first of the two, and no other thread runs one.
    let fences = unsafe { head.at::<u64>(super::segment::FENCES).read() };
    assert!(PERIOD * fences as u32 <= start.elapsed(), "{fences} fences");
    assert_eq!(fences > 0, Fence::register().is_asymmetric());
    ranks.talk(1..32, 1);
}

/// The KiB of data that this process has in memory, shared pages included.
fn resident() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let lines = status.lines().filter(|line| line.starts_with("RssAnon") || line.starts_with("RssShmem"));
    lines.map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()).sum()
}

/// What the job's last rank takes to enrol and to open shared memory.
fn tables(hosts: u32, is_round_robin: bool) -> u64 {
    let (size, gap) = (hosts * RANKS, if is_round_robin { hosts } else { 1 });
    let memory = host((1..RANKS).map(|index| size - 1 - index * gap), size);
    let before = resident();
    let head = member(size - 1).enrol(&memory, size).unwrap();
    let roster = Member::roster(&memory, &head, size).unwrap();
    let mut placement = Placement::new(head, &roster, Peer(size - 1));
    placement.update(Occasion::Woken);
    let ranks = Vec::from_iter(roster.iter().map(|(peer, _)| *peer));
    // What is freed would be used again, and hide the cost of the next call.
    mem::forget((open(&memory, &ranks, size, ranks.len() - 1), placement));
    resident() - before
}

#[test]
fn tables_stay_small_in_a_large_job() {
    // Other tests would add to the figures, so it runs in a process of its own.
    if env::var_os("ALONE").is_none() {
        let mut alone = Command::new(env::current_exe().unwrap());
        alone.args(["tables_stay_small_in_a_large_job", "--nocapture"]).env("ALONE", "1");
        return assert!(alone.status().unwrap().success());
    }
    rustix::thread::disable_transparent_huge_pages(true).unwrap();
    tables(1, false);
    for (is_round_robin, most) in [(false, 64), (true, 640)] {
        let kib = [10, 100, 1000].map(|hosts| tables(hosts, is_round_robin));
        println!("KiB on 10, 100 and 1,000 hosts, round-robin {is_round_robin}: {kib:?}");
        assert!(kib[2] < kib[0] + most);
    }
}
