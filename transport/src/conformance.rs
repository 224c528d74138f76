//! The checks that every [`Transport`](crate::Transport) must pass, the built-in ones and a user's own alike.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use mpi_lite_bootstrap::Bootstrap;

use crate::{
    Destination, GRAIN, Header, Payload, Peer, Put, RemoteKey, RemoteMemory, Result, Router, Sink, Token,
    Wait,
};

/// A sleep that lasts this long has missed its wake-up, however loaded the machine is.
pub(crate) const NEVER: Duration = Duration::from_secs(120);
/// A transport that takes this much for a peer which does not poll has no back-pressure.
const UNBOUNDED: usize = 256 << 20;
/// A header's second word: the last frame of a run whose length the receiver does not know.
const LAST: u64 = u64::MAX;
/// The same for a frame that holds a remote key, and for one of any length. Otherwise it is the length.
const KEY: u64 = u64::MAX - 1;
const FRAGMENT: u64 = u64::MAX - 2;
const NO_KEY: RemoteKey = [u64::MAX; 2];
/// The longest put, write or read that is tried.
const LONGEST: usize = 5_000_003;
/// The token of each write and read.
const ONE_SIDED: Token = 6;
/// Fills memory that has not been written.
const BLANK: u8 = 0xee;

/// Runs every check, and panics at the first that fails. All ranks of a job of three or more call
/// it. `name` is the transport that must carry the frames.
pub fn check(router: Router, bootstrap: &dyn Bootstrap, name: &str) {
    assert!(bootstrap.size() >= 3, "the checks need three ranks");
    let (me, sent) = (Peer(bootstrap.rank()), vec![0; bootstrap.size() as usize]);
    let inbox = Inbox { received: sent.clone(), ..Inbox::default() };
    let mut rank = Rank { router, inbox, bootstrap, me, sent, steps: 0 };
    rank.frames_arrive_whole_and_in_order();
    for peer in rank.others() {
        assert_eq!(rank.router.capabilities(peer).map(|path| path.name), Some(name));
    }
    rank.a_full_peer_holds_up_only_its_own_frames();
    rank.puts_cross();
    rank.exposed_memory_is_written_and_read();
    rank.a_lost_peer_is_reported();
}

/// It is cut from a table, since a debug build would take longer to compute the bytes than to send them.
fn content(frame: u64, len: usize) -> Vec<u8> {
    const PERIOD: usize = 251 * 256;
    static TABLE: LazyLock<Vec<u8>> =
        LazyLock::new(|| (0..PERIOD).map(|index| (index + index / 251) as u8).collect());
    let (mut bytes, mut start) = (Vec::with_capacity(len), frame as usize * 31 % PERIOD);
    while bytes.len() < len {
        bytes.extend_from_slice(&TABLE[start..PERIOD.min(start + len - bytes.len())]);
        start = 0;
    }
    bytes
}

/// Checks what arrives.
#[derive(Default)]
struct Inbox {
    /// By peer: how many frames.
    received: Vec<u64>,
    events: u32,
    lasts: usize,
    keys: Vec<RemoteKey>,
    completed: Vec<Token>,
    /// By token: the number and the memory of each direct receive that is under way.
    direct: HashMap<Token, (u64, Vec<u8>)>,
}

impl Inbox {
    fn count(&mut self, from: Peer, number: u64) {
        assert_eq!(number, self.received[from.index()], "order of the frames from {from}");
        self.received[from.index()] += 1;
    }

    /// Every so often it has had enough. What the transport leaves must come later.
    fn flow(&mut self) -> ControlFlow<()> {
        self.events += 1;
        if self.events.is_multiple_of(7) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Sink for Inbox {
    fn frame(&mut self, from: Peer, [number, mark]: Header, payload: &[u8]) -> ControlFlow<()> {
        self.count(from, number);
        if mark == KEY {
            self.keys.push(bytemuck::pod_read_unaligned(payload));
        } else {
            assert!(mark >= FRAGMENT || mark == payload.len() as u64, "length of frame {number}");
            assert!(payload == content(number, payload.len()), "payload of frame {number}");
            self.lasts += usize::from(mark == LAST);
        }
        self.flow()
    }

    fn direct_receive(&mut self, from: Peer, [number, mark]: Header, len: usize) -> Option<Destination> {
        (number % 2 == 0 && ![LAST, KEY].contains(&mark)).then_some(())?;
        self.count(from, number);
        self.events += 1;
        let token = Token::MAX - self.events;
        let (_, memory) = self.direct.entry(token).or_insert((number, vec![BLANK; len]));
        // SAFETY: the vector is left alone until its token comes back, and outlives the router.
        Some(unsafe { Destination::new(&raw mut memory[..], token) })
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        match self.direct.remove(&token) {
            Some((number, payload)) => assert!(payload == content(number, payload.len()), "frame {number}"),
            None => self.completed.push(token),
        }
        self.flow()
    }
}

struct Rank<'a> {
    router: Router,
    inbox: Inbox,
    bootstrap: &'a dyn Bootstrap,
    me: Peer,
    sent: Vec<u64>,
    steps: u32,
}

impl Rank<'_> {
    fn others(&self) -> Vec<Peer> {
        (0..self.bootstrap.size()).map(Peer).filter(|&peer| peer != self.me).collect()
    }

    /// A transport with no backlog must deliver with no further call.
    fn meet(&mut self) {
        self.router.flush();
        while self.router.has_backlog() {
            self.step();
        }
        self.bootstrap.barrier("checking a transport").unwrap();
    }

    /// Sends the next frame, of up to `want` bytes, in one of the ways that there are. Gives its length.
    fn try_send(&mut self, to: Peer, want: usize, last: bool, more: bool) -> Option<usize> {
        let number = self.sent[to.index()];
        let bytes = content(number, want);
        let pack = |frame: &mut [u8]| frame.copy_from_slice(&bytes[..frame.len()]);
        let payload = if number.is_multiple_of(3) { Payload::packed(want, &pack) } else { bytes[..].into() };
        let header = |mark| [number, if last { LAST } else { mark }];
        let whole = (number % 5 < 3).then(|| self.router.try_send(to, header(want as u64), payload, more));
        assert!(whole.flatten().is_none_or(|len| len == want), "a payload was cut that may not be");
        let len = whole
            .flatten()
            .or_else(|| self.router.try_send(to, header(FRAGMENT), payload.divisible(), more))?;
        assert!(len == want || 0 < len && len < want && len.is_multiple_of(GRAIN), "{len} of {want} bytes");
        self.sent[to.index()] += 1;
        Some(len)
    }

    fn send(&mut self, to: Peer, want: usize, last: bool, more: bool) {
        while self.try_send(to, want, last, more).is_none() {
            self.step();
        }
    }

    fn progress(&mut self) -> Result<()> {
        self.steps += 1;
        let hint = Some(Peer(self.steps % self.bootstrap.size())).filter(|&peer| peer != self.me);
        self.router.progress(hint, &mut self.inbox)
    }

    /// Sleeps until there is work, and does some.
    fn step(&mut self) {
        let had_backlog = self.router.has_backlog();
        self.router.flush();
        if had_backlog && !self.router.has_backlog() {
            return;
        }
        let began = Instant::now();
        self.router.arm().or(Wait::at_most(NEVER)).sleep();
        self.router.disarm();
        assert!(began.elapsed() < NEVER, "{} slept through its wake-up", self.me);
        self.progress().unwrap_or_else(|error| panic!("{error}"));
    }

    fn await_lasts(&mut self, count: usize) {
        while self.inbox.lasts < count || !self.inbox.direct.is_empty() {
            self.step();
        }
        self.inbox.lasts -= count;
    }

    fn frames_arrive_whole_and_in_order(&mut self) {
        let powers = (0..=18).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for (turn, want) in (0..1500).map(|turn| turn % 130).chain(powers).enumerate() {
            for peer in self.others() {
                self.send(peer, want, false, turn % 11 != 0);
            }
        }
        for peer in self.others() {
            self.send(peer, 0, true, false);
        }
        self.await_lasts(self.others().len());
        self.meet();
    }

    fn a_full_peer_holds_up_only_its_own_frames(&mut self) {
        if self.me.0 == 0 {
            let mut taken = 0;
            while let Some(len) = self.try_send(Peer(1), 16 << 10, false, false) {
                taken += len;
                assert!(taken < UNBOUNDED, "no back-pressure");
            }
            (0..300).for_each(|turn| self.send(Peer(2), 16 << 10, turn == 299, false));
            self.await_lasts(1);
        } else if self.me.0 == 2 {
            self.await_lasts(1);
            self.send(Peer(0), 0, true, false);
        }
        if self.me.0 == 0 {
            self.bootstrap.barrier("checking a transport").unwrap();
            // Nothing arrives here, so only the return of buffer space can end these sleeps.
            (0..300).for_each(|turn| self.send(Peer(1), 16 << 10, turn == 299, false));
        } else {
            self.meet();
        }
        if self.me.0 == 1 {
            thread::sleep(Duration::from_millis(20));
            self.await_lasts(1);
        }
        self.meet();
    }

    fn puts_cross(&mut self) {
        let peer = Peer(self.me.0 ^ 1);
        let lengths =
            self.router.capabilities(peer).and_then(|path| path.zero_copy).filter(|_| self.me.0 < 2);
        if let Some((shortest, longest)) = lengths.map(|lengths| lengths.into_inner()) {
            self.exchange_by_puts(peer, shortest, 0, false);
            self.exchange_by_puts(peer, longest.min(LONGEST), 2, false);
            self.exchange_by_puts(peer, shortest, 4, true);
        }
        self.meet();
    }

    /// Tells `peer` two words, and gives those that it tells in return.
    fn swap(&mut self, peer: Peer, words: RemoteKey) -> RemoteKey {
        let header = [self.sent[peer.index()], KEY];
        while self.router.try_send(peer, header, bytemuck::bytes_of(&words).into(), false).is_none() {
            self.step();
        }
        self.sent[peer.index()] += 1;
        while self.inbox.keys.is_empty() {
            self.step();
        }
        self.inbox.keys.remove(0)
    }

    fn exchange_by_puts(&mut self, peer: Peer, len: usize, token: Token, retains: bool) {
        // A failed check unwinds while the memory is lent, so it is never freed.
        let (source, target) = (content(7, len + 2).leak(), vec![BLANK; len + 2].leak());
        let retained = if retains { vec![&raw mut *source, &raw mut *target] } else { Vec::new() };
        // SAFETY: the memory is never freed.
        retained.iter().for_each(|&memory| unsafe { self.router.retain(memory) });
        // One spare byte at each end makes the address odd, and shows a write out of bounds.
        let (from, into) = (&raw const source[1..=len], &raw mut target[1..=len]);
        // SAFETY: the memory is left alone until its token comes back.
        let key = unsafe { self.router.remote_memory(peer).unwrap().register(peer, into, token) };
        // A limit on locked memory may refuse it.
        let key = key.unwrap_or(NO_KEY);
        let theirs = self.swap(peer, key);
        let mut put = if theirs == NO_KEY { Put::Declined } else { Put::Busy };
        while put == Put::Busy {
            // SAFETY: the peer has registered as many bytes, and the source never changes.
            put = unsafe { self.router.remote_memory(peer).unwrap().put(peer, from, theirs, token + 1) };
            self.progress().unwrap();
        }
        let is_filled = self.swap(peer, [u64::from(put == Put::Started); 2])[0] == 1;
        let tokens = [is_filled.then_some(token), (put == Put::Started).then_some(token + 1)];
        while !tokens.iter().flatten().all(|token| self.inbox.completed.contains(token)) {
            self.step();
        }
        if is_filled {
            assert!(*target == [&[BLANK], &source[1..=len], &[BLANK]].concat(), "put of {len} bytes");
        } else if key != NO_KEY {
            self.router.remote_memory(peer).unwrap().deregister(token);
        }
        retained.into_iter().for_each(|memory| self.router.release(memory));
    }

    /// Rank 0 writes rank 1's memory, and reads it back. A transport may decline any step.
    fn exposed_memory_is_written_and_read(&mut self) {
        let peer = Peer(self.me.0 ^ 1);
        let lengths = self.router.capabilities(peer).and_then(|path| path.zero_copy);
        if let Some(longest) = lengths.filter(|_| self.me.0 < 2).map(|lengths| LONGEST.min(*lengths.end())) {
            for len in [1, 100, 3000, 70_000, longest].map(|len| len.min(longest)) {
                if self.me.0 == 0 { self.write_and_read(peer, len) } else { self.be_written(peer, len) }
            }
        }
        self.meet();
    }

    fn be_written(&mut self, origin: Peer, len: usize) {
        // The exposed range lies within another that is retained, and is itself retained twice.
        let whole: *mut [u8] = vec![BLANK; len + 5].leak();
        let part = std::ptr::slice_from_raw_parts_mut(whole.cast::<u8>().wrapping_add(1), len + 3);
        // SAFETY: the memory is never freed.
        [whole, part, part].into_iter().for_each(|memory| unsafe { self.router.retain(memory) });
        let key = self.router.remote_memory(origin).unwrap().expose(origin, part);
        self.router.release(part);
        self.swap(origin, key.unwrap_or(NO_KEY));
        let is_written = self.swap(origin, NO_KEY)[0] == 1;
        let middle = if is_written { content(9, len) } else { vec![BLANK; len] };
        // SAFETY: the origin has seen its write complete, and only reads from now on.
        let found = unsafe { &*whole };
        assert!(found == [&[BLANK; 3], &middle[..], &[BLANK; 2]].concat(), "write of {len} bytes");
        self.swap(origin, NO_KEY);
        [whole, part].into_iter().for_each(|memory| self.router.release(memory));
    }

    fn write_and_read(&mut self, target: Peer, len: usize) {
        let (source, copy) = (content(9, len).leak(), vec![!BLANK; len + 2].leak());
        let (key, into) = (self.swap(target, NO_KEY), &raw mut copy[1..=len]);
        let write = |remote: &mut dyn RemoteMemory| {
            // SAFETY: the source never changes.
            unsafe { remote.write(target, source, key, 2, ONE_SIDED) }
        };
        let is_written = key != NO_KEY && self.complete(target, write);
        self.swap(target, [is_written.into(); 2]);
        // SAFETY: the copy is left alone until its token comes back.
        let read = |remote: &mut dyn RemoteMemory| unsafe { remote.read(target, into, key, 2, ONE_SIDED) };
        if is_written && self.complete(target, read) {
            assert!(*copy == [&[!BLANK], &source[..], &[!BLANK]].concat(), "read of {len} bytes");
        }
        self.swap(target, NO_KEY);
    }

    /// Starts a write or a read, and waits for it. Says whether the transport took it.
    fn complete(&mut self, peer: Peer, start: impl Fn(&mut dyn RemoteMemory) -> Put) -> bool {
        loop {
            match start(self.router.remote_memory(peer).unwrap()) {
                Put::Started => break,
                Put::Busy => self.step(),
                Put::Declined => return false,
            }
        }
        while self.inbox.completed.pop_if(|token| *token == ONE_SIDED).is_none() {
            self.step();
        }
        true
    }

    fn a_lost_peer_is_reported(mut self) {
        if self.me.0 == 1 {
            drop(self.router);
            return self.bootstrap.barrier("checking a transport").unwrap();
        }
        let began = Instant::now();
        while self.me.0 == 0 && self.progress().is_ok() {
            assert!(began.elapsed() < NEVER, "the loss of rank 1 went unnoticed");
            thread::sleep(Duration::from_millis(20));
            self.router.shm().into_iter().for_each(|shm| shm.check_peers());
        }
        self.bootstrap.barrier("checking a transport").unwrap();
    }
}
