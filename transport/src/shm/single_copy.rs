//! Memory that the program has from the library, and that the host's other ranks copy to and from directly.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};

use super::heap::{Block, Heap};

/// A shorter message is eager, and so never copied directly.
const SHORTEST: usize = 64 << 10;
/// Each block is a mapping, of which the kernel allows a process some 65,000.
const MOST_BLOCKS: usize = 4096;
/// So many freed blocks, of up to so many bytes, are kept. Fresh pages cost more than the copy that they save.
const SPARE: (usize, usize) = (4, 16 << 20);
/// The view grows by at most this much. Only a new view frees the page tables of blocks that are gone.
const VIEW_STEP: usize = 1 << 30;

/// This rank's blocks of the host's heap, and its view of the other ranks'.
pub struct SingleCopy {
    heap: Arc<Heap>,
    /// By address: the length, and the offset in the heap's file.
    own: BTreeMap<usize, (usize, u64)>,
    spare: VecDeque<Block>,
    /// The whole heap, as far as it had grown when it was last mapped.
    view: Option<Block>,
}

impl SingleCopy {
    /// `None` under `ulimit -v`, where a view of the other ranks' memory would use up the program's share.
    pub(crate) fn new(heap: Arc<Heap>) -> Option<Self> {
        let is_unlimited = getrlimit(Resource::As).current.is_none();
        is_unlimited.then(|| Self { heap, own: BTreeMap::new(), spare: VecDeque::new(), view: None })
    }

    /// At least `len` bytes of any content. `None` where the C library's memory does as well, or must do.
    pub fn allocate(&mut self, len: usize) -> Option<Block> {
        (len >= SHORTEST && self.own.len() < MOST_BLOCKS).then_some(())?;
        let spare = self.spare.iter().position(|block| (len..len.saturating_mul(2)).contains(&block.size()));
        let block = spare.and_then(|at| self.spare.remove(at)).or_else(|| self.heap.allocate(len).ok())?;
        self.own.insert(block.base().addr(), (block.size(), block.offset()));
        Some(block)
    }

    /// Takes back what [`allocate`](Self::allocate) gave.
    pub fn free(&mut self, block: Block) {
        self.own.remove(&block.base().addr());
        if block.size() <= SPARE.1 {
            self.spare.push_front(block);
            self.spare.truncate(SPARE.0);
        }
    }

    /// Where `memory` is in the heap's file, if it is within one of this rank's blocks.
    #[inline]
    pub fn locate(&self, memory: *const [u8]) -> Option<u64> {
        let (base, &(len, offset)) = self.own.range(..=memory.addr()).next_back()?;
        let start = memory.addr() - base;
        (start + memory.len() <= len).then_some(offset + start as u64)
    }

    /// The address of `len` bytes that another rank has [located](Self::locate). It is valid until the next call.
    pub fn map(&mut self, offset: u64, len: usize) -> Option<*mut u8> {
        let used = self.heap.used_range();
        let end = offset.checked_add(len as u64).filter(|&end| used.start <= offset && end <= used.end)?;
        let needed = usize::try_from(end - used.start).ok()?;
        if self.view.as_ref().is_none_or(|view| view.size() < needed) {
            self.view = None;
            // Doubling keeps it rare that the pages must be faulted in again.
            let len = needed.checked_next_power_of_two()?.min(needed.next_multiple_of(VIEW_STEP));
            self.view = Some(self.heap.map(used.start, len).ok()?.left_out_of_core());
        }
        Some(self.view.as_ref()?.base().wrapping_add((offset - used.start) as usize))
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::{MemfdFlags, memfd_create};

    use super::super::segment::grow;
    use super::*;

    #[test]
    fn the_view_is_renewed_as_the_heap_moves_on() {
        const BLOCK: usize = 64 << 20;
        let file = Arc::new(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
        grow(&file, BLOCK as u64).unwrap();
        let heap = Arc::new(Heap::new(file, BLOCK).unwrap());
        let mut own = SingleCopy { heap, own: BTreeMap::new(), spare: VecDeque::new(), view: None };
        let mut last = own.allocate(BLOCK).unwrap();
        for _ in 0..40 {
            // The older block is freed, so its place is never used again.
            let next = own.allocate(BLOCK).unwrap();
            own.free(std::mem::replace(&mut last, next));
            own.map(last.offset(), BLOCK).unwrap();
            assert!(own.view.as_ref().unwrap().size() < last.offset() as usize + VIEW_STEP);
        }
    }
}
