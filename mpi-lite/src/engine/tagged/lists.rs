//! Small numbers in first-in, first-out lists: the buckets of the matcher's hash tables.

#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
}

/// Lists that a hash picks from. An item is in at most one, and can leave from anywhere in it.
///
/// Items with equal keys stay in order, since they share a list. With no fewer lists than items,
/// a search meets on average less than one item with another key.
pub struct Lists {
    /// A power of two.
    count: u32,
    /// Each list is a ring through its head. The heads come first, then a link for each item.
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

    /// Makes at least as many lists as there will be `items`.
    #[inline(always)]
    pub fn reserve(&mut self, items: usize, hash: impl Fn(u32) -> u32) {
        if items > self.count as usize {
            self.regrow(items, &hash);
        }
    }

    #[cold]
    fn regrow(&mut self, items: usize, hash: &dyn Fn(u32) -> u32) {
        let old = std::mem::replace(self, Self::new((2 * items as u32).next_power_of_two()));
        (0..old.count).flat_map(|list| old.iter(list)).for_each(|item| self.push(hash(item), item));
    }

    /// Appends `item` to the list that `hash` picks.
    #[inline(always)]
    pub fn push(&mut self, hash: u32, item: u32) {
        let (head, place) = (hash & (self.count - 1), self.count + item);
        if self.links.len() <= place as usize {
            self.extend_to(place);
        }
        let links = self.links.as_mut_slice();
        let older = std::mem::replace(&mut links[head as usize].older, place);
        links[place as usize] = Link { older, newer: head };
        links[older as usize].newer = place;
    }

    /// As [`push`](Self::push), but at the start of the list.
    pub fn push_oldest(&mut self, hash: u32, item: u32) {
        let (head, place) = (hash & (self.count - 1), self.count + item);
        if self.links.len() <= place as usize {
            self.extend_to(place);
        }
        let newer = std::mem::replace(&mut self.links[head as usize].newer, place);
        self.links[place as usize] = Link { older: head, newer };
        self.links[newer as usize].older = place;
    }

    #[cold]
    fn extend_to(&mut self, place: u32) {
        self.links.resize(place as usize + 1, Link { older: place, newer: place });
    }

    /// Takes out an item that is in a list.
    #[inline(always)]
    pub fn remove(&mut self, item: u32) {
        let links = self.links.as_mut_slice();
        let Link { older, newer } = links[(self.count + item) as usize];
        links[older as usize].newer = newer;
        links[newer as usize].older = older;
    }

    /// The oldest item in the list that `hash` picks.
    #[inline(always)]
    pub fn first(&self, hash: u32) -> Option<u32> {
        self.newer_than(hash & (self.count - 1))
    }

    /// The `nth` item from the end of the list that `hash` picks, counting from 1.
    pub fn nth_newest(&self, hash: u32, nth: usize) -> Option<u32> {
        (0..nth)
            .fold(hash & (self.count - 1), |place, _| self.links[place as usize].older)
            .checked_sub(self.count)
    }

    /// The item after `item` in its list.
    #[inline(always)]
    pub fn next(&self, item: u32) -> Option<u32> {
        self.newer_than(self.count + item)
    }

    #[inline(always)]
    fn newer_than(&self, place: u32) -> Option<u32> {
        self.links[place as usize].newer.checked_sub(self.count)
    }

    /// The oldest item that is `wanted` in the list that `hash` picks.
    #[inline(always)]
    pub fn find(&self, hash: u32, wanted: impl Fn(u32) -> bool) -> Option<u32> {
        let mut item = self.first(hash)?;
        while !wanted(item) {
            item = self.next(item)?;
        }
        Some(item)
    }

    /// The list that `hash` picks, oldest first.
    pub fn iter(&self, hash: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.first(hash), |&item| self.next(item))
    }
}
