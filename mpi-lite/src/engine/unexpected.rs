//! The messages that wait for a receive.

use std::collections::hash_map::Entry;
use std::iter;

use foldhash::HashMap;

use super::RequestId;
use super::envelope::{Envelope, SHAPES, Shape};

/// The index, after those of the shapes, of the list of all messages.
const ALL: usize = SHAPES;

#[derive(Clone, Copy, Default)]
struct Neighbours {
    older: Option<RequestId>,
    newer: Option<RequestId>,
}

#[derive(Clone, Copy)]
struct Node {
    envelope: Envelope,
    /// For each list that the message is in.
    links: [Neighbours; SHAPES + 1],
    hashed: [bool; SHAPES],
}

/// Finds the oldest message that a pattern accepts, in a time that does not grow with the queue.
///
/// Most receives are for the oldest message of all. Only when one is not are the messages hashed,
/// and only by the shape of that receive's pattern.
#[derive(Default)]
pub struct Unexpected {
    /// The oldest and the newest message.
    all: Option<(RequestId, RequestId)>,
    /// The oldest and the newest message that each pattern accepts.
    hashed: HashMap<Envelope, (RequestId, RequestId)>,
    /// For each shape, the oldest message that is not yet hashed by it.
    unhashed: [Option<RequestId>; SHAPES],
    /// By request.
    nodes: Vec<Node>,
}

impl Unexpected {
    /// Adds the newest message.
    pub fn push(&mut self, envelope: Envelope, id: RequestId) {
        let node = Node { envelope, links: Default::default(), hashed: [false; SHAPES] };
        if self.nodes.len() <= id.index() {
            self.nodes.resize(id.index() + 1, node);
        }
        self.nodes[id.index()] = node;
        match &mut self.all {
            Some((_, newest)) => append(&mut self.nodes, ALL, newest, id),
            empty => *empty = Some((id, id)),
        }
        for oldest in &mut self.unhashed {
            oldest.get_or_insert(id);
        }
    }

    /// The oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<RequestId> {
        let (oldest, _) = self.all?;
        self.search(oldest, pattern)
    }

    #[inline(never)]
    fn search(&mut self, oldest: RequestId, pattern: Envelope) -> Option<RequestId> {
        if pattern.accepts(self.nodes[oldest.index()].envelope) {
            return Some(oldest);
        }
        if self.unhashed[pattern.shape()].is_some() {
            self.hash_by(pattern.shape());
        }
        Some(self.hashed.get(&pattern)?.0)
    }

    fn hash_by(&mut self, shape: Shape) {
        while let Some(id) = self.unhashed[shape] {
            let node = &mut self.nodes[id.index()];
            node.hashed[shape] = true;
            self.unhashed[shape] = node.links[ALL].newer;
            match self.hashed.entry(node.envelope.widened(shape)) {
                Entry::Vacant(entry) => drop(entry.insert((id, id))),
                Entry::Occupied(mut entry) => append(&mut self.nodes, shape, &mut entry.get_mut().1, id),
            }
        }
    }

    /// Removes a message that is in the queue.
    pub fn remove(&mut self, id: RequestId) {
        let node = self.nodes[id.index()];
        for shape in 0..SHAPES {
            if node.hashed[shape] {
                let Entry::Occupied(mut entry) = self.hashed.entry(node.envelope.widened(shape)) else {
                    unreachable!("the message is hashed")
                };
                match unlink(&mut self.nodes, shape, *entry.get(), node.links[shape]) {
                    Some(ends) => *entry.get_mut() = ends,
                    None => drop(entry.remove()),
                }
            } else if self.unhashed[shape] == Some(id) {
                self.unhashed[shape] = node.links[ALL].newer;
            }
        }
        self.all = self.all.and_then(|ends| unlink(&mut self.nodes, ALL, ends, node.links[ALL]));
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.hashed.shrink_to_fit();
    }

    /// All messages, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = RequestId> {
        iter::successors(self.all.map(|(oldest, _)| oldest), |id| self.nodes[id.index()].links[ALL].newer)
    }
}

fn append(nodes: &mut [Node], list: usize, newest: &mut RequestId, id: RequestId) {
    nodes[newest.index()].links[list].newer = Some(id);
    nodes[id.index()].links[list].older = Some(*newest);
    *newest = id;
}

/// Joins the neighbours of a message, and gives the list's ends, unless that empties it.
fn unlink(
    nodes: &mut [Node],
    list: usize,
    (oldest, newest): (RequestId, RequestId),
    Neighbours { older, newer }: Neighbours,
) -> Option<(RequestId, RequestId)> {
    if let Some(older) = older {
        nodes[older.index()].links[list].newer = newer;
    }
    if let Some(newer) = newer {
        nodes[newer.index()].links[list].older = older;
    }
    Some((if older.is_some() { oldest } else { newer? }, if newer.is_some() { newest } else { older? }))
}
