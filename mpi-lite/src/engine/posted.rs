//! The receives that wait for a message.

use std::collections::VecDeque;

use super::RequestId;
use super::envelope::{Envelope, SHAPES};
use super::lists::Lists;

/// Finds the oldest receive that accepts a message, in a time that does not grow with the queue.
///
/// Most messages are for the oldest receive of all, so receives are hashed only after one is not.
#[derive(Default)]
pub struct Posted {
    /// In order, and all newer than the hashed ones.
    fresh: VecDeque<(Envelope, RequestId)>,
    hashed: Lists,
    hashed_now: usize,
    hashed_ever: u64,
    /// By request: the pattern and the age of a hashed receive.
    entries: Vec<(Envelope, u64)>,
    /// How many hashed receives have each shape, so that absent shapes cost no lookup.
    shapes: [usize; SHAPES],
}

impl Posted {
    /// Whether no receive waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.hashed_now == 0
    }

    /// Adds the newest receive.
    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, id: RequestId) {
        self.fresh.push_back((pattern, id));
    }

    /// Removes the oldest receive that accepts `message`.
    #[inline(always)]
    pub fn take(&mut self, message: Envelope) -> Option<RequestId> {
        if self.hashed_now == 0 {
            let &(pattern, id) = self.fresh.front()?;
            if pattern.accepts(message) {
                self.fresh.pop_front();
                return Some(id);
            }
            // One receive that does not match, as a blocked rank has, is not worth hashing.
            if self.fresh.len() == 1 {
                return None;
            }
        }
        self.take_hashed(message)
    }

    #[inline(never)]
    fn take_hashed(&mut self, message: Envelope) -> Option<RequestId> {
        if !self.fresh.is_empty() {
            self.hash_fresh();
        }
        let id = if self.shapes[0] == self.hashed_now {
            self.find(message)
        } else {
            self.find_by_any_shape(message)
        }?;
        self.unhash(id);
        Some(id)
    }

    #[inline(always)]
    fn find(&self, pattern: Envelope) -> Option<RequestId> {
        self.hashed.find(pattern.hash(), |id| self.entries[id.index()].0 == pattern)
    }

    #[inline(never)]
    fn find_by_any_shape(&self, message: Envelope) -> Option<RequestId> {
        let shapes = (0..SHAPES).filter(|&shape| self.shapes[shape] > 0);
        shapes
            .filter_map(|shape| self.find(message.widened(shape)))
            .min_by_key(|id| self.entries[id.index()].1)
    }

    #[inline(never)]
    fn hash_fresh(&mut self) {
        self.hashed_now += self.fresh.len();
        self.hashed.reserve(self.hashed_now, |id| self.entries[id.index()].0.hash());
        for (pattern, id) in self.fresh.drain(..) {
            self.hashed_ever += 1;
            if self.entries.len() <= id.index() {
                self.entries.resize(id.index() + 1, (pattern, 0));
            }
            self.entries[id.index()] = (pattern, self.hashed_ever);
            self.shapes[pattern.shape()] += 1;
            self.hashed.push(pattern.hash(), id);
        }
    }

    #[inline(always)]
    fn unhash(&mut self, id: RequestId) {
        self.hashed.remove(id);
        self.hashed_now -= 1;
        self.shapes[self.entries[id.index()].0.shape()] -= 1;
    }

    /// Removes a receive that has not been taken.
    pub fn remove(&mut self, id: RequestId) {
        self.hash_fresh();
        self.unhash(id);
    }
}
