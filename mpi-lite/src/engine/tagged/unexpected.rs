//! The messages that wait for a receive.

use super::lists::Lists;
use crate::engine::envelope::{Envelope, SHAPES, Shape};

/// Where a message is in the queue, for as long as it is there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket(pub u32);

#[repr(align(64))]
struct Entry<M> {
    envelope: Envelope,
    /// A bit for each shape that the message is hashed by.
    hashed_by: u8,
    /// The low bytes of [`Unexpected::arrival`]. An eighth would not fit in the cache line.
    arrival: [u8; 7],
    message: M,
}

impl<M> Entry<M> {
    /// The pattern of `shape` that finds it.
    #[inline(always)]
    fn key(&self, shape: Shape) -> Envelope {
        self.envelope.unsigned().widened(shape)
    }
}

/// Finds the oldest message that a pattern accepts, in a time that does not grow with the queue.
///
/// Most receives are for the oldest message of all. Only when one is not are the messages hashed,
/// and only by the shape of that receive's pattern.
#[derive(Default)]
pub struct Unexpected<M> {
    len: usize,
    /// By ticket.
    entries: Vec<Entry<M>>,
    free: Vec<u32>,
    /// One list of all messages.
    all: Lists,
    hashed: [Lists; SHAPES],
    /// How many messages are hashed by each shape. They are the oldest.
    hashed_count: [usize; SHAPES],
}

impl<M: Default> Unexpected<M> {
    /// Adds the newest message, for the caller to fill in. It is as [`remove`](Self::remove)'s caller left it.
    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, arrival: u64) -> (Ticket, &mut M) {
        let number = self.free.pop().unwrap_or_else(|| self.grow(envelope));
        self.all.push(0, number);
        self.len += 1;
        let entry = &mut self.entries[number as usize];
        let [arrival @ .., _] = arrival.to_le_bytes();
        (entry.envelope, entry.hashed_by, entry.arrival) = (envelope, 0, arrival);
        (Ticket(number), &mut entry.message)
    }

    /// As [`push`](Self::push), but the message goes ahead of all others.
    pub fn push_oldest(&mut self, envelope: Envelope, arrival: u64) -> (Ticket, &mut M) {
        let (Ticket(number), _) = self.push(envelope, arrival);
        self.all.remove(number);
        self.all.push_oldest(0, number);
        // The hashed messages must remain the oldest.
        for (shape, (lists, count)) in self.hashed.iter_mut().zip(&mut self.hashed_count).enumerate() {
            if *count > 0 {
                *count += 1;
                lists.reserve(*count, |number| self.entries[number as usize].key(shape).hash());
                let entry = &mut self.entries[number as usize];
                entry.hashed_by |= 1 << shape;
                lists.push_oldest(entry.key(shape).hash(), number);
            }
        }
        (Ticket(number), &mut self.entries[number as usize].message)
    }

    #[cold]
    fn grow(&mut self, envelope: Envelope) -> u32 {
        self.entries.push(Entry { envelope, hashed_by: 0, arrival: [0; 7], message: M::default() });
        u32::try_from(self.entries.len() - 1).expect("memory runs out first")
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no message waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<Ticket> {
        if self.is_empty() {
            return None;
        }
        mpi_lite_transport::cold_path();
        self.find_any(pattern)
    }

    /// [`find`](Self::find) for a pattern with no wildcard.
    #[inline(always)]
    pub fn find_exact(&mut self, pattern: Envelope) -> Option<Ticket> {
        self.search(0, pattern).map(Ticket)
    }

    #[inline(never)]
    fn find_any(&mut self, pattern: Envelope) -> Option<Ticket> {
        self.search(pattern.shape(), pattern).map(Ticket)
    }

    #[inline(always)]
    fn search(&mut self, shape: Shape, pattern: Envelope) -> Option<u32> {
        let pattern = pattern.unsigned();
        let accepted = |entries: &[Entry<M>], number: u32| entries[number as usize].key(shape) == pattern;
        if self.hashed_count[shape] < self.len {
            if let Some(oldest) = self.all.first(0).filter(|&number| accepted(&self.entries, number)) {
                return Some(oldest);
            }
            if shape == 0 { self.hash_exactly() } else { self.hash_by(shape) }
        }
        self.hashed[shape].find(pattern.hash(), |number| accepted(&self.entries, number))
    }

    #[inline(never)]
    fn hash_exactly(&mut self) {
        self.hash_by(0);
    }

    /// Hashes the newest messages, which are not yet hashed by `shape`.
    #[inline(always)]
    fn hash_by(&mut self, shape: Shape) {
        let lists = &mut self.hashed[shape];
        lists.reserve(self.len, |number| self.entries[number as usize].key(shape).hash());
        let unhashed = self.len - std::mem::replace(&mut self.hashed_count[shape], self.len);
        let mut next =
            if unhashed == self.len { self.all.first(0) } else { self.all.nth_newest(0, unhashed) };
        while let Some(number) = next {
            let entry = &mut self.entries[number as usize];
            entry.hashed_by |= 1 << shape;
            lists.push(entry.key(shape).hash(), number);
            next = self.all.next(number);
        }
    }

    /// A message that is in the queue.
    #[inline(always)]
    pub fn get(&self, Ticket(number): Ticket) -> (Envelope, &M) {
        let entry = &self.entries[number as usize];
        (entry.envelope, &entry.message)
    }

    /// How many frames the rank had consumed when the message came.
    pub fn arrival(&self, Ticket(number): Ticket) -> u64 {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(&self.entries[number as usize].arrival);
        u64::from_le_bytes(bytes)
    }

    /// Takes a message out of the queue, and lends it for the caller to empty.
    #[inline(always)]
    pub fn remove(&mut self, Ticket(number): Ticket) -> &mut M {
        let entry = &mut self.entries[number as usize];
        let mut shapes = entry.hashed_by;
        while shapes != 0 {
            let shape = shapes.trailing_zeros() as usize % SHAPES;
            self.hashed[shape].remove(number);
            self.hashed_count[shape] -= 1;
            shapes &= shapes - 1;
        }
        self.all.remove(number);
        self.len -= 1;
        self.free.push(number);
        &mut entry.message
    }

    /// All messages, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Envelope, &M)> {
        self.all.iter(0).map(|number| self.get(Ticket(number)))
    }
}
