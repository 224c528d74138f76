//! The messages that wait for a receive.

use super::RequestId;
use super::envelope::{Envelope, SHAPES, Shape};
use super::lists::Lists;

/// Finds the oldest message that a pattern accepts, in a time that does not grow with the queue.
///
/// Most receives are for the oldest message of all. Only when one is not are the messages hashed,
/// and only by the shape of that receive's pattern.
#[derive(Default)]
pub struct Unexpected {
    len: usize,
    /// One list of all messages.
    all: Lists,
    /// By request: the envelope, and a bit for each shape that the message is hashed by.
    entries: Vec<(Envelope, u8)>,
    hashed: [Lists; SHAPES],
    /// For each shape, the oldest message that is not yet hashed by it.
    unhashed: [Option<RequestId>; SHAPES],
}

impl Unexpected {
    /// Adds the newest message.
    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, id: RequestId) {
        if self.entries.len() <= id.index() {
            self.entries.resize(id.index() + 1, (envelope, 0));
        }
        self.entries[id.index()] = (envelope, 0);
        self.all.push(0, id);
        self.len += 1;
        self.unhashed = self.unhashed.map(|oldest| oldest.or(Some(id)));
    }

    /// Whether no message waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<RequestId> {
        if self.is_empty() { None } else { self.search(pattern) }
    }

    #[inline(never)]
    fn search(&mut self, pattern: Envelope) -> Option<RequestId> {
        let shape = pattern.shape();
        let accepted = |entries: &[(Envelope, u8)], id: RequestId| match entries[id.index()].0 {
            envelope if shape == 0 => envelope == pattern,
            envelope => envelope.widened(shape) == pattern,
        };
        if self.unhashed[shape].is_some() {
            if let Some(oldest) = self.all.first(0).filter(|&id| accepted(&self.entries, id)) {
                return Some(oldest);
            }
            self.hash_by(shape);
        }
        self.hashed[shape].find(pattern.hash(), |id| accepted(&self.entries, id))
    }

    #[inline(never)]
    fn hash_by(&mut self, shape: Shape) {
        let lists = &mut self.hashed[shape];
        lists.reserve(self.len, |id| self.entries[id.index()].0.widened(shape).hash());
        let mut next = self.unhashed[shape].take();
        while let Some(id) = next {
            let (envelope, shapes) = &mut self.entries[id.index()];
            *shapes |= 1 << shape;
            lists.push(envelope.widened(shape).hash(), id);
            next = self.all.next(id);
        }
    }

    /// Removes a message that is in the queue.
    #[inline(always)]
    pub fn remove(&mut self, id: RequestId) {
        let mut shapes = self.entries[id.index()].1;
        while shapes != 0 {
            self.hashed[shapes.trailing_zeros() as usize % SHAPES].remove(id);
            shapes &= shapes - 1;
        }
        let next = self.all.next(id);
        self.unhashed = self.unhashed.map(|oldest| if oldest == Some(id) { next } else { oldest });
        self.all.remove(id);
        self.len -= 1;
    }

    /// All messages, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = RequestId> {
        self.all.iter(0)
    }
}
