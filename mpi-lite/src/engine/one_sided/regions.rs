//! The memory that a window exposes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::footprint::Footprint;

/// Ranges that do not overlap: one for most windows, and what is attached for a dynamic one.
#[derive(Default)]
pub struct Regions {
    /// The end of each, by its start.
    ends: BTreeMap<usize, usize>,
    /// How many empty ones are attached.
    empty: usize,
    /// Counts removals, after which an earlier check no longer holds.
    pub(super) generation: u64,
}

impl Regions {
    /// Adds a range, or else gives one that it overlaps.
    pub fn attach(&mut self, range: Range<usize>) -> Result<(), Range<usize>> {
        match self.ends.range(..range.end).next_back() {
            _ if range.is_empty() => self.empty += 1,
            Some((&start, &end)) if end > range.start => return Err(start..end),
            _ => _ = self.ends.insert(range.start, range.end),
        }
        Ok(())
    }

    /// Removes the range that begins at `start`, if there is one.
    pub fn detach(&mut self, start: usize) -> Option<()> {
        self.generation += 1;
        if self.ends.remove(&start).is_none() {
            self.empty = self.empty.checked_sub(1)?;
        }
        Some(())
    }

    /// Whether every byte is exposed.
    pub(super) fn cover(&self, footprint: Footprint) -> bool {
        footprint.hull().is_some_and(|hull| {
            self.cover_range(hull)
                || footprint.blocks().all(|(start, len)| self.cover_range(start..start + len))
        })
    }

    /// A range may pass from one region into the next.
    fn cover_range(&self, mut range: Range<usize>) -> bool {
        while !range.is_empty() {
            match self.ends.range(..=range.start).next_back() {
                Some((_, &end)) if end > range.start => range.start = end,
                _ => return false,
            }
        }
        true
    }
}
