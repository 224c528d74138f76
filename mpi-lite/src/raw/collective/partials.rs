//! The order of operands that is the same on any number of hosts: a balanced tree over the positions.
//!
//! A rank that has the input of a range of positions can combine only the complete subtrees within it.
//! So a partial result is a short list, and adjacent lists merge into one.

use std::ops::Range;

use smallvec::SmallVec;
use typed_arena::Arena;

use super::operands::Items;
use super::port::Port;
use super::scratch::Scratch;
use crate::buffer::Buffer;

/// Temporary arrays that last until a call's end.
pub(super) type Areas = Arena<Scratch>;

/// `width` positions from `first`, a multiple of that power of two, as far as there are any.
#[derive(Clone, Copy)]
struct Subtree {
    first: usize,
    width: usize,
}

/// The largest subtrees that make up `range`, out of `size` positions.
fn subtrees(range: Range<usize>, size: usize) -> impl Iterator<Item = Subtree> {
    let largest_at = move |first: usize| {
        let aligned = (first | size.next_power_of_two()).trailing_zeros();
        let fits = |width: &usize| size.min(first + width) <= range.end;
        let width = (0..=aligned).rev().map(|level| 1 << level).find(fits).filter(|_| first < range.end)?;
        Some(Subtree { first, width })
    };
    std::iter::successors(largest_at(range.start), move |last| largest_at(last.first + last.width))
}

/// The input of a range of positions, combined as far as the order allows. Its arrays are temporary.
#[derive(Clone)]
pub(super) struct Partials<'a> {
    size: usize,
    list: SmallVec<[(Subtree, Items<'a>); 4]>,
}

impl<'a> Partials<'a> {
    /// Of no position, out of `size`.
    pub fn none(size: usize) -> Self {
        Self { size, list: SmallVec::new() }
    }

    /// Space for the partials of `range`, each `like` that array.
    pub fn blank(range: Range<usize>, size: usize, like: Items<'a>, areas: &'a Areas) -> Self {
        let slot = like.several_like(subtrees(range.clone(), size).count(), areas.alloc(Scratch::new()));
        Self {
            size,
            list: subtrees(range, size).enumerate().map(|(index, subtree)| (subtree, slot(index))).collect(),
        }
    }

    /// Of one position, whose input is in `items`. That may be overwritten.
    pub fn of(position: usize, size: usize, items: Items<'a>) -> Self {
        Self { size, list: subtrees(position..position + 1, size).map(|subtree| (subtree, items)).collect() }
    }

    /// The same in other memory.
    pub fn copy(&self, areas: &'a Areas) -> Self {
        let mut copy = self.clone();
        if let Some((_, like)) = self.list.first() {
            let slot = like.several_like(self.list.len(), areas.alloc(Scratch::new()));
            for (index, (_, items)) in copy.list.iter_mut().enumerate() {
                slot(index).assign(std::mem::replace(items, slot(index)));
            }
        }
        copy
    }

    /// Adds the partials of the positions that follow. Their arrays are overwritten, and these are only read.
    pub fn append(&mut self, next: Self) {
        for (mut subtree, items) in next.list {
            let is_sibling =
                |left: Subtree, right: Subtree| left.width == right.width && left.first & left.width == 0;
            while let Some(&(left, left_items)) =
                self.list.last().filter(|(left, _)| is_sibling(*left, subtree))
            {
                items.combine(left_items, items);
                self.list.pop();
                // At the end, a subtree with no right sibling stands for its parent.
                let range = left.first..self.size.min(left.first + 2 * left.width);
                subtree = subtrees(range, self.size).next().expect("the range is a subtree");
            }
            self.list.push((subtree, items));
        }
    }

    /// The same for a range of each array's items.
    pub fn part(&self, items: Range<usize>) -> Self {
        Self {
            size: self.size,
            list: self.list.iter().map(|&(subtree, all)| (subtree, all.part(items.clone()))).collect(),
        }
    }

    /// Sets `out` to all of them, combined from the right. There is at least one.
    pub fn fold_into(&self, out: Items<'_>) {
        let mut from_right = self.list.iter().rev().map(|&(_, items)| items);
        out.assign(from_right.next().expect("there is a partial"));
        from_right.for_each(|left| out.combine(left, out));
    }

    pub fn buffers(&self) -> impl ExactSizeIterator<Item = Buffer> {
        self.list.iter().map(|(_, items)| items.buffer())
    }

    /// Starts to send all of them as one message. There is at least one.
    pub fn start_send<P: Port>(&self, port: &P, to: usize, areas: &'a Areas) -> P::Pending {
        let Some(stage) = self.stage(areas) else { return port.start_send(to, self.list[0].1.buffer()) };
        self.each_staged(&stage, |partial, staged| staged.copy_from(partial));
        port.start_send(to, stage)
    }

    /// Fills them from such a message.
    pub async fn receive(&self, port: &impl Port, from: usize, areas: &'a Areas) {
        let Some(stage) = self.stage(areas) else { return port.receive(from, self.list[0].1.buffer()).await };
        port.receive(from, stage.clone()).await;
        self.each_staged(&stage, |partial, staged| partial.copy_from(staged));
    }

    /// Space to pack them side by side, if there are several.
    fn stage(&self, areas: &'a Areas) -> Option<Buffer> {
        let bytes = self.list.len() * self.list[0].1.bytes();
        // SAFETY: the areas outlive every transfer of the call.
        (self.list.len() > 1).then(|| unsafe { areas.alloc(Scratch::new()).buffer(bytes) })
    }

    fn each_staged(&self, stage: &Buffer, step: impl Fn(&Buffer, &Buffer)) {
        for (index, partial) in self.buffers().enumerate() {
            step(&partial, &stage.slice(index * partial.len()..(index + 1) * partial.len()));
        }
    }
}
