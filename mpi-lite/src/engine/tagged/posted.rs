//! The receives that wait for a message.

use super::lists::Lists;
use crate::engine::envelope::{Envelope, SHAPES};
use crate::engine::request::RequestId;
use mpi_lite_transport::cold_path;

/// Space for this many receives at a time stays in the first-level cache.
const LEAST_SPACE: usize = 128;

/// Finds the oldest receive that accepts a message, in a time that does not grow with the queue.
///
/// Most messages are for the oldest receive of all, so receives are hashed only after one is not.
#[derive(Default)]
pub struct Posted {
    /// In order, and all newer than the hashed ones. The first `taken` are gone. A `VecDeque` would
    /// cost every receive more instructions.
    fresh: Vec<(Envelope, RequestId)>,
    taken: usize,
    hashed: Lists,
    hashed_now: usize,
    hashed_ever: u64,
    /// By request: the pattern and the age of a hashed receive.
    entries: Vec<(Envelope, u64)>,
    /// How many hashed receives have a wildcard, in all and by shape, so that absent shapes cost no lookup.
    wild: usize,
    shapes: [usize; SHAPES],
}

impl Posted {
    /// Whether no receive waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.taken == self.fresh.len() && self.hashed_now == 0
    }

    /// Adds the newest receive.
    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, id: RequestId) {
        if self.fresh.len() == self.fresh.capacity() {
            self.make_space();
        }
        self.fresh.push((pattern.unsigned(), id));
    }

    /// Leaves at least as much space as is in use, so that the cost for each receive is constant.
    #[cold]
    fn make_space(&mut self) {
        self.fresh.drain(..std::mem::take(&mut self.taken));
        self.fresh.reserve(self.fresh.len().max(LEAST_SPACE));
    }

    /// The receive that [`take`](Self::take) would give.
    pub fn peek(&mut self, message: Envelope) -> Option<RequestId> {
        let message = message.unsigned();
        match self.fresh.get(self.taken) {
            Some(&(pattern, id)) if self.hashed_now == 0 && pattern.accepts(message) => Some(id),
            _ => {
                self.hash_fresh();
                self.find_by_any_shape(message)
            }
        }
    }

    /// Removes the oldest receive that accepts `message`.
    #[inline(always)]
    pub fn take(&mut self, message: Envelope) -> Option<RequestId> {
        let message = message.unsigned();
        if self.hashed_now == 0 {
            let &(pattern, id) = self.fresh.get(self.taken)?;
            if pattern.accepts(message) {
                self.taken += 1;
                return Some(id);
            }
            // One receive that does not match, as a blocked rank has, is not worth hashing.
            if self.fresh.len() == self.taken + 1 {
                return None;
            }
        }
        self.take_hashed(message)
    }

    #[inline(always)]
    fn take_hashed(&mut self, message: Envelope) -> Option<RequestId> {
        if self.taken < self.fresh.len() {
            cold_path();
            self.hash_fresh();
        }
        if self.wild > 0 {
            return self.find_by_any_shape(message).inspect(|&id| self.unhash(id));
        }
        let id = self.find(message)?;
        self.hashed.remove(id.number());
        self.hashed_now -= 1;
        Some(id)
    }

    #[inline(always)]
    fn find(&self, pattern: Envelope) -> Option<RequestId> {
        RequestId::from_number(self.hashed.find(pattern.hash(), |id| self.entries[id as usize].0 == pattern)?)
    }

    #[cold]
    fn find_by_any_shape(&self, message: Envelope) -> Option<RequestId> {
        let shapes = (0..SHAPES).filter(|&shape| shape == 0 || self.shapes[shape] > 0);
        shapes
            .filter_map(|shape| self.find(message.widened(shape)))
            .min_by_key(|id| self.entries[id.index()].1)
    }

    #[inline(never)]
    fn hash_fresh(&mut self) {
        self.hashed_now += self.fresh.len() - self.taken;
        self.hashed.reserve(self.hashed_now, |id| self.entries[id as usize].0.hash());
        let (entries, mut age) = (&mut self.entries, self.hashed_ever);
        for &(pattern, id) in &self.fresh[self.taken..] {
            age += 1;
            if entries.len() <= id.index() {
                cold_path();
                entries.resize(id.index() + 1, (pattern, 0));
            }
            entries[id.index()] = (pattern, age);
            if pattern.has_wildcard() {
                self.shapes[pattern.shape()] += 1;
                self.wild += 1;
            }
            self.hashed.push(pattern.hash(), id.number());
        }
        self.hashed_ever = age;
        self.fresh.clear();
        self.taken = 0;
    }

    fn unhash(&mut self, id: RequestId) {
        self.hashed.remove(id.number());
        self.hashed_now -= 1;
        let pattern = self.entries[id.index()].0;
        if pattern.has_wildcard() {
            self.shapes[pattern.shape()] -= 1;
            self.wild -= 1;
        }
    }

    /// Removes a receive that has not been taken.
    pub fn remove(&mut self, id: RequestId) {
        self.hash_fresh();
        self.unhash(id);
    }
}
