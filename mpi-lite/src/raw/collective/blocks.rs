//! The side of a collective that has a part for each rank.

use super::port::Port;
use super::tuning;
use crate::buffer::Buffer;
use crate::raw::placement::Placement;

/// One stretch of memory for each rank. Every rank of a call uses the same variant.
#[derive(Clone)]
pub enum Blocks {
    /// Consecutive parts of one stream, whose length every rank knows.
    Even {
        /// All the blocks, in order of rank.
        whole: Buffer,
        /// The bytes in each.
        len: usize,
    },
    /// Blocks of any length and at any place, as in the `v` and `w` calls.
    Uneven(Vec<Buffer>),
}

impl Blocks {
    /// The block that belongs to `rank`.
    #[inline]
    pub fn block(&self, rank: usize) -> Buffer {
        match self {
            Self::Even { whole, len } => whole.slice(rank * len..(rank + 1) * len),
            Self::Uneven(blocks) => blocks[rank].clone(),
        }
    }

    /// The bytes in all the blocks.
    pub(super) fn total_len(&self) -> usize {
        match self {
            Self::Even { whole, .. } => whole.len(),
            Self::Uneven(blocks) => blocks.iter().map(Buffer::len).sum(),
        }
    }
}

/// Where part `index` begins when `total` things are shared evenly among `parts`.
#[inline]
pub(super) fn even_cut(total: usize, parts: usize) -> impl Fn(usize) -> usize + Copy {
    let (each, extra) = (total / parts, total % parts);
    move |index| index * each + index.min(extra)
}

/// Where each of `lengths` begins when they are laid end to end, and then where the last ends.
pub(super) fn cuts_of(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

/// One rank's part in a gather or a scatter.
#[derive(Clone)]
pub enum Rooted {
    /// The root.
    Root {
        /// A block for each rank.
        all: Blocks,
        /// The root's own data, unless that is in place in `all`.
        own: Option<Buffer>,
    },
    /// The data of another rank, where the root has [`Blocks::Even`].
    Even(Buffer),
    /// The data of another rank, where the root has [`Blocks::Uneven`].
    Uneven(Buffer),
}

impl Rooted {
    /// The length of every block, if all ranks know it.
    fn even_len(&self) -> Option<usize> {
        match self {
            Self::Root { all: Blocks::Even { len, .. }, .. } => Some(*len),
            Self::Even(own) => Some(own.len()),
            Self::Root { .. } | Self::Uneven(_) => None,
        }
    }

    /// The hosts, if each host's blocks are to travel in one bundle. That pays where some host has several
    /// ranks, unless all know that the blocks are long.
    pub(super) fn bundling_hosts<'a>(&self, port: &'a impl Port) -> Option<&'a Placement> {
        let may_be_short = || self.even_len().is_none_or(|len| len <= tuning::RELAYED_BLOCK);
        port.placement(true).filter(|placement| placement.hosts() < port.size() && may_be_short())
    }

    /// The length of every block, if they go along a tree of `size` ranks: all know it, and it is short.
    pub(super) fn len_along_tree(&self, size: usize) -> Option<usize> {
        self.even_len().filter(|&len| size > tuning::FLAT_RANKS && len <= tuning::SHORT_BLOCK)
    }
}
