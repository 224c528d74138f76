//! The receives that wait for a message.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::RequestId;
use super::envelope::{Envelope, SHAPES};

/// Finds the oldest receive that accepts a message, in a time that does not grow with the queue.
///
/// Most messages are for the oldest receive of all, so receives are hashed only after one is not.
#[derive(Default)]
pub struct Posted {
    /// In order, and all newer than the hashed ones.
    fresh: VecDeque<(Envelope, RequestId)>,
    /// The first and last receive with each pattern.
    hashed: HashMap<Envelope, (RequestId, RequestId)>,
    /// By request: its age, and the next with the same pattern.
    chain: Vec<(u64, RequestId)>,
    hashed_ever: u64,
    /// How many hashed receives have each shape, so that absent shapes cost no lookup.
    shapes: [usize; SHAPES],
}

impl Posted {
    /// Whether no receive waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.hashed.is_empty()
    }

    /// Adds the newest receive.
    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, id: RequestId) {
        self.fresh.push_back((pattern, id));
    }

    /// Removes the oldest receive that accepts `message`.
    #[inline(always)]
    pub fn take(&mut self, message: Envelope) -> Option<RequestId> {
        if self.hashed.is_empty() {
            let &(pattern, id) = self.fresh.front()?;
            if pattern.accepts(message) {
                self.fresh.pop_front();
                return Some(id);
            }
        }
        self.take_hashed(message)
    }

    #[inline(never)]
    fn take_hashed(&mut self, message: Envelope) -> Option<RequestId> {
        self.hash_fresh();
        let pattern = if self.shapes[1..] == [0; SHAPES - 1] {
            message
        } else {
            let patterns =
                (0..SHAPES).filter(|&shape| self.shapes[shape] > 0).map(|shape| message.widened(shape));
            let age = |pattern| Some((self.chain[self.hashed.get(&pattern)?.0.index()].0, pattern));
            patterns.filter_map(age).min_by_key(|&(age, _)| age)?.1
        };
        let (first, last) = self.hashed.remove(&pattern)?;
        if first != last {
            self.hashed.insert(pattern, (self.chain[first.index()].1, last));
        }
        self.shapes[pattern.shape()] -= 1;
        Some(first)
    }

    fn hash_fresh(&mut self) {
        while let Some((pattern, id)) = self.fresh.pop_front() {
            if self.chain.len() <= id.index() {
                self.chain.resize(id.index() + 1, (0, id));
            }
            self.hashed_ever += 1;
            self.chain[id.index()].0 = self.hashed_ever;
            self.shapes[pattern.shape()] += 1;
            match self.hashed.entry(pattern) {
                Entry::Vacant(entry) => drop(entry.insert((id, id))),
                Entry::Occupied(mut entry) => {
                    self.chain[entry.get().1.index()].1 = id;
                    entry.get_mut().1 = id;
                }
            }
        }
    }

    /// Removes a receive that was pushed with `pattern` and has not been taken.
    pub fn remove(&mut self, pattern: Envelope, id: RequestId) {
        self.hash_fresh();
        let (first, last) = self.hashed.remove(&pattern).expect("the receive is posted");
        self.shapes[pattern.shape()] -= 1;
        let after = self.chain[id.index()].1;
        if id != first {
            let mut before = first;
            while self.chain[before.index()].1 != id {
                before = self.chain[before.index()].1;
            }
            self.chain[before.index()].1 = after;
            self.hashed.insert(pattern, (first, if id == last { before } else { last }));
        } else if id != last {
            self.hashed.insert(pattern, (after, last));
        }
    }
}
