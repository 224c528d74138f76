//! Requests in first-in, first-out lists: the buckets of the matcher's hash tables.

use super::RequestId;

#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
}

/// Lists that a hash picks from. A request is in at most one, and can leave from anywhere in it.
///
/// Requests with equal keys stay in order, since they share a list. With no fewer lists than
/// requests, a search meets on average less than one request with another key.
pub struct Lists {
    /// A power of two.
    count: u32,
    /// Each list is a ring through its head. The heads come first, then a link for each request id.
    links: Vec<Link>,
}

impl Default for Lists {
    fn default() -> Self {
        Self::new(1)
    }
}

impl Lists {
    fn new(count: u32) -> Self {
        Self { count, links: (0..count).map(|head| Link { older: head, newer: head }).collect() }
    }

    /// Makes at least as many lists as there will be `requests`.
    #[inline(always)]
    pub fn reserve(&mut self, requests: usize, hash: impl Fn(RequestId) -> u32) {
        if requests > self.count as usize {
            self.regrow(requests, &hash);
        }
    }

    #[cold]
    fn regrow(&mut self, requests: usize, hash: &dyn Fn(RequestId) -> u32) {
        let old = std::mem::replace(self, Self::new((2 * requests as u32).next_power_of_two()));
        (0..old.count).flat_map(|list| old.iter(list)).for_each(|id| self.push(hash(id), id));
    }

    /// Appends `id` to the list that `hash` picks.
    #[inline(always)]
    pub fn push(&mut self, hash: u32, id: RequestId) {
        let (head, place) = (hash & (self.count - 1), self.count + id.number());
        let link =
            Link { older: std::mem::replace(&mut self.links[head as usize].older, place), newer: head };
        if self.links.len() <= place as usize {
            self.links.resize(place as usize + 1, link);
        }
        self.links[place as usize] = link;
        self.links[link.older as usize].newer = place;
    }

    /// Takes out a request that is in a list.
    #[inline(always)]
    pub fn remove(&mut self, id: RequestId) {
        let Link { older, newer } = self.links[(self.count + id.number()) as usize];
        self.links[older as usize].newer = newer;
        self.links[newer as usize].older = older;
    }

    /// The oldest request in the list that `hash` picks.
    #[inline(always)]
    pub fn first(&self, hash: u32) -> Option<RequestId> {
        self.newer_than(hash & (self.count - 1))
    }

    /// The request after `id` in its list.
    #[inline(always)]
    pub fn next(&self, id: RequestId) -> Option<RequestId> {
        self.newer_than(self.count + id.number())
    }

    #[inline(always)]
    fn newer_than(&self, place: u32) -> Option<RequestId> {
        RequestId::from_number(self.links[place as usize].newer.saturating_sub(self.count))
    }

    /// The oldest request that is `wanted` in the list that `hash` picks.
    #[inline(always)]
    pub fn find(&self, hash: u32, wanted: impl Fn(RequestId) -> bool) -> Option<RequestId> {
        let mut id = self.first(hash)?;
        while !wanted(id) {
            id = self.next(id)?;
        }
        Some(id)
    }

    /// The list that `hash` picks, oldest first.
    pub fn iter(&self, hash: u32) -> impl Iterator<Item = RequestId> {
        std::iter::successors(self.first(hash), |&id| self.next(id))
    }
}
