//! Several adapters as one transport. The first carries the frames, and puts are striped over all of them.
//!
//! Each rail is an endpoint with a handshake of its own, and leads to the rail with the same number at the peer.
//! A receiver picks the rail for each fragment, and names it in the key.

use super::{Device, Endpoint};
use crate::{
    Capabilities, Connection, Header, Network, Payload, Peer, PeerMap, Put, RemoteKey, RemoteMemory, Result,
    Sink, Token, Transport, Wait,
};

/// A key's first word is an address or a smaller number, so its top byte is free to name the rail.
const RAIL_SHIFT: u32 = 56;
/// A further rail that has no fragment is polled only this often, so that short messages hardly pay for it.
const POLLS_PER_IDLE_TURN: u32 = 32;

/// How a further rail has fared.
#[derive(Clone, Copy, PartialEq)]
enum Trial {
    Untried,
    /// Only this peer is asked until it answers, since a rail that leads nowhere is slow to say so.
    Asking(Peer),
    Works,
    /// It has reached no one, and is not tried again.
    Failed,
}

pub struct Rails<D> {
    rails: Vec<Endpoint<D>>,
    /// By rail.
    trials: Vec<Trial>,
    /// The addresses of all rails, for each peer that has several.
    addresses: PeerMap<Vec<Vec<u8>>>,
    polls: u32,
}

impl<D: Device> Rails<D> {
    /// Takes at least one rail, for a job of `size` ranks.
    pub fn new(mut rails: Vec<Endpoint<D>>, size: u32) -> Self {
        let (first, further) = rails.split_first_mut().expect("there is a rail");
        further.iter_mut().for_each(|rail| rail.follow(first));
        Self { trials: vec![Trial::Untried; rails.len()], addresses: PeerMap::new(size), polls: 0, rails }
    }

    /// Whether a further rail can carry puts from `peer`. If that is not known, it starts to find out.
    fn reaches(&mut self, rail: usize, peer: Peer) -> bool {
        let mut ask = |peer| Some(self.rails[rail].connect(peer, self.addresses.get(peer)?.get(rail)?));
        let asked = match self.trials[rail] {
            Trial::Works => return matches!(ask(peer), Some(Connection::Ready(_))),
            Trial::Failed => return false,
            Trial::Untried => peer,
            Trial::Asking(other) => other,
        };
        self.trials[rail] = match ask(asked) {
            None => Trial::Untried,
            Some(Connection::Pending) => Trial::Asking(asked),
            Some(Connection::Ready(_)) => Trial::Works,
            Some(Connection::Refused(reason)) => {
                log::info!("no long message is striped over {}: {reason}", self.rails[rail].description());
                Trial::Failed
            }
        };
        self.trials[rail] == Trial::Works && asked == peer
    }

    /// The least busy rail that reaches `peer`, and how many of those have no fragment.
    fn pick(&mut self, peer: Peer) -> (usize, usize) {
        let (mut best, mut idle) = (0, 0);
        for rail in 0..self.rails.len() {
            if rail == 0 || self.reaches(rail, peer) {
                let load = self.rails[rail].fragments_expected();
                idle += usize::from(load == 0);
                best = if load < self.rails[best].fragments_expected() { rail } else { best };
            }
        }
        (best, idle)
    }
}

// SAFETY: only the rails touch lent memory, and they make the same promise.
unsafe impl<D: Device> Transport for Rails<D> {
    fn capabilities(&self, peer: Peer) -> Capabilities {
        self.rails[0].capabilities(peer)
    }

    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        self.rails[0].try_send(to, header, payload)
    }

    fn progress(&mut self, hint: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        self.polls = self.polls.wrapping_add(1);
        self.rails[0].progress(hint, sink)?;
        let is_due = |rail: &&mut Endpoint<D>| rail.has_fragments() || self.polls % POLLS_PER_IDLE_TURN == 1;
        self.rails[1..].iter_mut().filter(is_due).try_for_each(|rail| rail.progress(None, sink))
    }

    fn has_backlog(&self) -> bool {
        self.rails.iter().any(Endpoint::has_backlog)
    }

    fn arm(&mut self) -> Wait {
        // Any rail may be what ends the sleep.
        self.polls = 0;
        self.rails.iter_mut().map(Endpoint::arm).fold(Wait::FOREVER, Wait::or)
    }
}

impl<D: Device> Network for Rails<D> {
    fn address(&self) -> Vec<u8> {
        postcard::to_stdvec(&Vec::from_iter(self.rails.iter().map(Endpoint::address)))
            .expect("bytes can be encoded")
    }

    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        let addresses: Vec<Vec<u8>> = postcard::from_bytes(address).unwrap_or_default();
        let connection = self.rails[0].connect(peer, addresses.first().map_or(&[], |first| first));
        let shared = addresses.len().min(self.rails.len());
        let Connection::Ready(mut path) = connection else { return connection };
        if shared > 1 {
            self.addresses.get_or_insert_with(peer, || addresses);
            self.rails[1..shared].iter().for_each(|rail| path += &format!(", and {}", rail.description()));
        }
        Connection::Ready(path)
    }

    fn passed_over_by(&mut self, peer: Peer) {
        self.rails[0].passed_over_by(peer);
    }

    fn links(&self, peer: Peer) -> Vec<crate::Link> {
        let shared = self.addresses.get(peer).map_or(1, Vec::len).min(self.rails.len());
        let used = (0..shared).filter(|&rail| rail == 0 || self.trials[rail] == Trial::Works);
        used.flat_map(|rail| self.rails[rail].links(peer)).collect()
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}

// SAFETY: as for `Transport`.
unsafe impl<D: Device> RemoteMemory for Rails<D> {
    fn fragment_len(&mut self, from: Peer, rest: *const [u8], is_alone: bool) -> usize {
        let (rail, idle) = self.pick(from);
        // Each idle rail gets a stripe, if that is long enough to pay for its registration.
        let stripes = idle.min(rest.len() / self.rails[rail].break_even().max(1));
        self.rails[rail].fragment_len(from, rest, is_alone).min(rest.len() / stripes.max(1))
    }

    unsafe fn register(&mut self, from: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey> {
        let (best, _) = self.pick(from);
        let rail = if memory.len() <= self.rails[best].longest_put(from) { best } else { 0 };
        if memory.addr() as u64 >> RAIL_SHIFT != 0 {
            return None;
        }
        // SAFETY: the caller's promise.
        let [first, second] = unsafe { self.rails[rail].register(from, memory, token) }?;
        Some([first | (rail as u64) << RAIL_SHIFT, second])
    }

    fn deregister(&mut self, token: Token) {
        self.rails.iter_mut().for_each(|rail| rail.deregister(token));
    }

    unsafe fn put(&mut self, to: Peer, memory: *const [u8], [first, second]: RemoteKey, token: Token) -> Put {
        let Some(rail) = self.rails.get_mut((first >> RAIL_SHIFT) as usize) else { return Put::Declined };
        // SAFETY: the caller's promise.
        unsafe { rail.put(to, memory, [first & !(u64::MAX << RAIL_SHIFT), second], token) }
    }

    unsafe fn retain(&mut self, memory: *mut [u8]) {
        // SAFETY: the caller's promise.
        self.rails.iter_mut().for_each(|rail| unsafe { rail.retain(memory) });
    }

    fn release(&mut self, memory: *mut [u8]) {
        self.rails.iter_mut().for_each(|rail| rail.release(memory));
    }

    fn expose(&mut self, to: Peer, memory: *mut [u8]) -> Option<RemoteKey> {
        self.rails[0].expose(to, memory)
    }

    unsafe fn write(
        &mut self,
        to: Peer,
        source: *const [u8],
        key: RemoteKey,
        offset: usize,
        token: Token,
    ) -> Put {
        // SAFETY: the caller's promise.
        unsafe { self.rails[0].write(to, source, key, offset, token) }
    }

    unsafe fn read(
        &mut self,
        from: Peer,
        into: *mut [u8],
        key: RemoteKey,
        offset: usize,
        token: Token,
    ) -> Put {
        // SAFETY: the caller's promise.
        unsafe { self.rails[0].read(from, into, key, offset, token) }
    }
}
