//! The job's processes, and state that is kept for each of them.

use std::fmt;

use rustix::mm::{Advice, madvise};

/// A process, by its rank in the whole job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u32);

impl Peer {
    /// The rank, for indexing a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.0)
    }
}

/// State for each peer, made on first use, since most pairs of a large job never talk.
pub struct PeerMap<T> {
    /// By rank. It starts as untouched zero pages, which take no memory.
    slots: Box<[Option<Box<T>>]>,
    known: Vec<Peer>,
}

/// Where transparent huge pages are always on, one touch would fill all of a large table.
fn avoid_huge_pages<T>(table: &mut [T]) {
    /// The largest page size in use.
    const PAGE: usize = 64 << 10;
    let (len, start) = (size_of_val(table), table.as_mut_ptr().cast::<u8>());
    let skipped = start.align_offset(PAGE);
    if let whole @ 1.. = len.saturating_sub(skipped) / PAGE * PAGE {
        // SAFETY: the pages lie within the table, and the advice changes no content.
        let _ = unsafe { madvise(start.add(skipped).cast(), whole, Advice::LinuxNoHugepage) };
    }
}

impl<T> PeerMap<T> {
    /// For a job of `size` ranks.
    pub fn new(size: u32) -> Self {
        let mut slots = bytemuck::zeroed_slice_box(size as usize);
        avoid_huge_pages(&mut slots);
        Self { slots, known: Vec::new() }
    }

    /// The state of `peer`, if it has been made.
    #[inline(always)]
    pub fn get(&self, peer: Peer) -> Option<&T> {
        self.slots.get(peer.index())?.as_deref()
    }

    /// The state of `peer`, if it has been made.
    #[inline(always)]
    pub fn get_mut(&mut self, peer: Peer) -> Option<&mut T> {
        self.slots.get_mut(peer.index())?.as_deref_mut()
    }

    /// The state of `peer`, which `make` gives on first use.
    ///
    /// # Panics
    /// If `peer` is not in the job.
    #[inline(always)]
    pub fn get_or_insert_with(&mut self, peer: Peer, make: impl FnOnce() -> T) -> &mut T {
        #[cold]
        #[inline(never)]
        fn first_use<T>(known: &mut Vec<Peer>, peer: Peer, make: impl FnOnce() -> T) -> Box<T> {
            known.push(peer);
            Box::new(make())
        }
        self.slots[peer.index()].get_or_insert_with(|| first_use(&mut self.known, peer, make))
    }

    /// Takes the state of `peer` out.
    pub fn remove(&mut self, peer: Peer) -> Option<T> {
        let state = self.slots.get_mut(peer.index())?.take()?;
        self.known.retain(|&known| known != peer);
        Some(*state)
    }

    /// The peers that have state, in order of first use.
    pub fn iter(&self) -> impl Iterator<Item = (Peer, &T)> {
        self.known.iter().filter_map(|&peer| Some((peer, self.get(peer)?)))
    }
}
