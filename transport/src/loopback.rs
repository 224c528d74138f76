//! Frames from a rank to itself, so that the protocols above need no special case.

use std::collections::VecDeque;
use std::{mem, ptr};

use crate::{
    Capabilities, Header, Payload, Peer, Put, RemoteKey, RemoteMemory, Result, Sink, Token, Transport, Wait,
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
}

impl Loopback {
    pub fn new(me: Peer) -> Self {
        Self { me, queue: VecDeque::new(), spare: Vec::new() }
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
        Some([memory.expose_provenance() as u64, token.into()])
    }

    fn deregister(&mut self, _: Token) {}

    unsafe fn put(
        &mut self,
        _: Peer,
        memory: *const [u8],
        [address, theirs]: RemoteKey,
        token: Token,
    ) -> Put {
        // SAFETY: both stretches are lent to this transport, and have the same length.
        unsafe {
            ptr::copy(memory.cast::<u8>(), ptr::with_exposed_provenance_mut(address as usize), memory.len())
        };
        self.queue.extend([token, theirs as Token].map(Queued::Completed));
        Put::Started
    }
}
