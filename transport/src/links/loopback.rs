//! Frames from a rank to itself, so that the protocols above need no special case.

use std::collections::{HashMap, VecDeque};
use std::{mem, ptr};

use crate::{Bulk, Departure, Event, Header, Limits, Peer, Sleep, Transport};

const LIMITS: Limits = Limits { eager: 64 << 10, lead: 0, bulk: true };
/// Bounds the memory that a long message in frames takes.
const QUEUED_FRAMES: usize = 64;

enum Queued {
    Frame(Header, Vec<u8>),
    BulkDone(u32),
}

/// The transport whose only peer is the rank itself.
pub struct Loopback {
    me: Peer,
    queue: VecDeque<Queued>,
    reserved: Vec<u8>,
    targets: HashMap<u32, Bulk>,
}

impl Loopback {
    /// For the rank `me`.
    pub fn new(me: Peer) -> Self {
        Self { me, queue: VecDeque::new(), reserved: Vec::new(), targets: HashMap::new() }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

impl Transport for Loopback {
    fn name(&self, _: Peer) -> &'static str {
        "self"
    }

    fn limits(&self, _: Peer) -> Limits {
        LIMITS
    }

    fn reserve(&mut self, _: Peer, want: usize) -> Option<&mut [u8]> {
        (self.queue.len() < QUEUED_FRAMES).then(|| {
            self.reserved.resize(want.min(LIMITS.eager), 0);
            &mut self.reserved[..]
        })
    }

    fn commit(&mut self, _: Peer, header: Header, _: Departure) {
        self.queue.push_back(Queued::Frame(header, mem::take(&mut self.reserved)));
    }

    fn poll(&mut self, _: Option<Peer>) -> Option<Event<'_>> {
        Some(match self.queue.front()? {
            Queued::Frame(header, payload) => Event::Frame { peer: self.me, header: *header, payload },
            &Queued::BulkDone(token) => Event::BulkDone { token },
        })
    }

    fn release(&mut self) {
        if let Some(Queued::Frame(_, payload)) = self.queue.pop_front() {
            self.reserved = payload;
        }
    }

    unsafe fn receive_bulk(&mut self, into: Bulk) {
        self.targets.insert(into.id, into);
    }

    unsafe fn send_bulk(&mut self, from: Bulk) {
        let into = self.targets.remove(&from.id).expect("the receiver is ready first");
        // SAFETY: both stretches are lent to this transport, and have the same length.
        unsafe { ptr::copy(from.base, into.base, into.len) };
        self.queue.extend([Queued::BulkDone(from.token), Queued::BulkDone(into.token)]);
    }

    fn begin_sleep(&mut self) -> Sleep {
        if self.is_empty() { Sleep::Forever } else { Sleep::No }
    }
}
