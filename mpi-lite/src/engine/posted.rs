//! The receives that wait for a message.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::RequestId;
use super::envelope::{Envelope, SHAPES};

/// A hashed receive. Its neighbours have the same pattern, and mean nothing at the ends.
#[derive(Clone, Copy)]
struct Node {
    age: u64,
    older: RequestId,
    newer: RequestId,
}

/// Finds the oldest receive that accepts a message, in a time that does not grow with the queue.
///
/// Most messages are for the oldest receive of all, so receives are hashed only after one is not.
#[derive(Default)]
pub struct Posted {
    /// In order, and all newer than the hashed ones.
    fresh: VecDeque<(Envelope, RequestId)>,
    /// The first and last receive with each pattern.
    hashed: HashMap<Envelope, (RequestId, RequestId)>,
    /// By request.
    chain: Vec<Node>,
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
        // One receive that does not match, as a blocked rank has, is not worth hashing.
        if self.hashed.is_empty() && self.fresh.len() == 1 {
            return None;
        }
        if !self.fresh.is_empty() {
            self.hash_fresh();
        }
        let pattern = if self.shapes[1..] == [0; SHAPES - 1] {
            message
        } else {
            let patterns =
                (0..SHAPES).filter(|&shape| self.shapes[shape] > 0).map(|shape| message.widened(shape));
            let age = |pattern| Some((self.chain[self.hashed.get(&pattern)?.0.index()].age, pattern));
            patterns.filter_map(age).min_by_key(|&(age, _)| age)?.1
        };
        let (first, last) = self.hashed.remove(&pattern)?;
        if first != last {
            self.hashed.insert(pattern, (self.chain[first.index()].newer, last));
        }
        self.shapes[pattern.shape()] -= 1;
        Some(first)
    }

    fn hash_fresh(&mut self) {
        while let Some((pattern, id)) = self.fresh.pop_front() {
            if self.chain.len() <= id.index() {
                self.chain.resize(id.index() + 1, Node { age: 0, older: id, newer: id });
            }
            self.hashed_ever += 1;
            self.chain[id.index()].age = self.hashed_ever;
            self.shapes[pattern.shape()] += 1;
            match self.hashed.entry(pattern) {
                Entry::Vacant(entry) => drop(entry.insert((id, id))),
                Entry::Occupied(mut entry) => {
                    let last = std::mem::replace(&mut entry.get_mut().1, id);
                    (self.chain[last.index()].newer, self.chain[id.index()].older) = (id, last);
                }
            }
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.hashed.shrink_to_fit();
    }

    /// Removes a receive that was pushed with `pattern` and has not been taken.
    pub fn remove(&mut self, pattern: Envelope, id: RequestId) {
        self.hash_fresh();
        let (first, last) = self.hashed.remove(&pattern).expect("the receive is posted");
        self.shapes[pattern.shape()] -= 1;
        let Node { older, newer, .. } = self.chain[id.index()];
        let ends = match (id == first, id == last) {
            (true, true) => return,
            (true, false) => (newer, last),
            (false, true) => (first, older),
            (false, false) => {
                (self.chain[older.index()].newer, self.chain[newer.index()].older) = (newer, older);
                (first, last)
            }
        };
        self.hashed.insert(pattern, ends);
    }
}
