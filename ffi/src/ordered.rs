//! A map that remembers the order of insertion. Attributes and info objects need both.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// Finding by key, finding by position, inserting and removing all take logarithmic time.
///
/// It has no hash table, since valgrind takes a live one for a possible leak.
#[derive(Clone)]
pub struct OrderedMap<K, V> {
    /// Oldest first. A removed entry leaves a gap, so that the others keep their slots.
    slots: Vec<Option<(K, V)>>,
    slot_of: BTreeMap<K, usize>,
    /// A Fenwick tree: element `slot` counts the entries in the `span(slot)` slots that end with `slot`.
    counts: Vec<usize>,
}

fn span(slot: usize) -> usize {
    1 << slot.trailing_ones()
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self { slots: Vec::new(), slot_of: BTreeMap::new(), counts: Vec::new() }
    }
}

impl<K: Ord + Clone, V> OrderedMap<K, V> {
    pub fn len(&self) -> usize {
        self.slot_of.len()
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.slots[*self.slot_of.get(key)?].as_ref().map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.slots[*self.slot_of.get(key)?].as_mut().map(|(_, value)| value)
    }

    /// The entry that has `position` older ones.
    pub fn nth(&self, mut position: usize) -> Option<&(K, V)> {
        let mut slot = 0;
        for step in (0..=self.slots.len().checked_ilog2()?).rev().map(|power| 1 << power) {
            if let Some(count) = self.counts.get(slot + step - 1).filter(|&&count| count <= position) {
                (slot, position) = (slot + step, position - count);
            }
        }
        self.slots.get(slot)?.as_ref()
    }

    /// Oldest first.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.slots.iter().flatten().map(|(_, value)| value)
    }

    /// A key that is there already keeps its position.
    pub fn insert(&mut self, key: K, value: V) {
        if let Some(stored) = self.get_mut(&key) {
            *stored = value;
            return;
        }
        let slot = self.slots.len();
        let older: usize = (0..slot.trailing_ones()).map(|power| self.counts[slot - (1 << power)]).sum();
        self.counts.push(older + 1);
        self.slot_of.insert(key.clone(), slot);
        self.slots.push(Some((key, value)));
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let mut slot = self.slot_of.remove(key)?;
        let (_, value) = self.slots[slot].take()?;
        while let Some(count) = self.counts.get_mut(slot) {
            *count -= 1;
            slot += span(slot);
        }
        // Close the gaps once they are the majority, so that memory follows the number of entries.
        if self.slots.len() > 2 * self.len() {
            for (key, value) in std::mem::take(self).slots.into_iter().flatten() {
                self.insert(key, value);
            }
        }
        Some(value)
    }
}
