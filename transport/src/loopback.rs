//! Frames from a rank to itself, so that the protocols above need no special case.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::{mem, ptr};

use crate::{
    Capabilities, Destination, Header, Payload, Peer, Put, RemoteKey, RemoteMemory, Result, Sink, Token,
    Transport, Wait,
};

const MAX_FRAME: usize = 64 << 10;
/// Bounds the memory that a long message in frames takes.
const QUEUED_FRAMES: usize = 64;

enum Queued {
    Frame(Header, Vec<u8>),
    Completed(Token),
}

/// The transport whose only peer is the rank itself.
pub struct Loopback {
    me: Peer,
    queue: VecDeque<Queued>,
    spare: Vec<u8>,
    registered: BTreeMap<u64, Destination>,
}

impl Loopback {
    pub fn new(me: Peer) -> Self {
        Self { me, queue: VecDeque::new(), spare: Vec::new(), registered: BTreeMap::new() }
    }
}

// SAFETY: a put is over before its tokens are queued.
unsafe impl Transport for Loopback {
    fn capabilities(&self, _: Peer) -> Capabilities {
        Capabilities { zero_copy: Some(1..=usize::MAX), ..Capabilities::new("self", 0) }
    }

    fn try_send(&mut self, _: Peer, header: Header, payload: Payload<'_>) -> Option<usize> {
        let len = payload.fit(MAX_FRAME).filter(|_| self.queue.len() < QUEUED_FRAMES)?;
        let mut bytes = mem::take(&mut self.spare);
        bytes.clear();
        payload.append_to(&mut bytes, len);
        self.queue.push_back(Queued::Frame(header, bytes));
        Some(len)
    }

    fn progress(&mut self, _: Option<Peer>, sink: &mut dyn Sink) -> Result<()> {
        while let Some(queued) = self.queue.pop_front() {
            let flow = match queued {
                Queued::Frame(header, bytes) => {
                    self.spare = bytes;
                    sink.frame(self.me, header, &self.spare)
                }
                Queued::Completed(token) => sink.completed(token),
            };
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn has_backlog(&self) -> bool {
        !self.queue.is_empty()
    }

    fn arm(&mut self) -> Wait {
        if self.has_backlog() { Wait::NOT_AT_ALL } else { Wait::FOREVER }
    }
}

// SAFETY: as above.
unsafe impl RemoteMemory for Loopback {
    unsafe fn register(&mut self, _: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        self.registered.insert(token.into(), unsafe { Destination::new(memory, token) });
        Some([token.into(), 0])
    }

    fn deregister(&mut self, token: Token) {
        self.registered.remove(&token.into());
    }

    unsafe fn put(&mut self, _: Peer, memory: *const [u8], [key, _]: RemoteKey, token: Token) -> Put {
        let into = match self.registered.entry(key) {
            Entry::Occupied(entry) if entry.get().memory().len() == memory.len() => entry.remove(),
            _ => return Put::Declined,
        };
        // SAFETY: both stretches are lent to this transport, and have the same length.
        unsafe { ptr::copy(memory.cast::<u8>(), into.memory().cast(), memory.len()) };
        self.queue.extend([token, into.token()].map(Queued::Completed));
        Put::Started
    }
}
