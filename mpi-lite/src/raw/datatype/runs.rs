//! A datatype's data as runs of bytes, for memory that is not this rank's: a window or a file.

use std::ops::Range;

use super::Datatype;
use super::layout::{Layout, Shape, Shortcut};

/// `count` blocks of `len` bytes, the first at `start` and each `stride` bytes after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The displacement of the first block.
    pub start: isize,
    /// The bytes in each block.
    pub len: usize,
    /// The number of blocks.
    pub count: usize,
    /// It may be negative, and means nothing if there is one block.
    pub stride: isize,
}

impl Run {
    /// One block.
    #[inline]
    pub const fn block(start: isize, len: usize) -> Self {
        Self { start, len, count: 1, stride: 0 }
    }

    /// The bytes in all blocks.
    #[inline]
    pub const fn size(&self) -> usize {
        self.len * self.count
    }

    /// As many whole blocks as fit in `most` bytes, or else a part of the first.
    fn limited_to(self, most: usize) -> Self {
        match most / self.len {
            0 => Self::block(self.start, most),
            count => Self { count: count.min(self.count), ..self },
        }
    }
}

impl Datatype {
    /// Where the bytes in `range` of the packed stream of an array of items lie, in the stream's order.
    /// No run is empty. It takes no memory, and displacements wrap unless [`span`](Self::span) accepts the array.
    pub fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = Run> + use<> {
        let (item, extent) = (self.typemap().layout.clone(), self.extent());
        std::iter::from_fn(move || {
            (!range.is_empty() && item.size > 0).then(|| {
                let run = match item.is_run() && extent == item.size as isize {
                    true => Run::block(item.start.wrapping_add_unsigned(range.start), range.len()),
                    false => run_at(&item, extent, range.start).limited_to(range.len()),
                };
                range.start += run.size();
                run
            })
        })
    }
}

/// The longest run that begins at `position` in the stream of endless copies of `item`.
fn run_at(item: &Layout, extent: isize, position: usize) -> Run {
    let (mut layout, index, mut position) = (item, position / item.size, position % item.size);
    // The copies of `layout` from the current one on, and their distance.
    let (mut base, mut copies, mut distance) = (extent.wrapping_mul(index as isize), usize::MAX, extent);
    loop {
        base = base.wrapping_add(layout.start);
        (copies, distance) = match layout.shape.as_deref() {
            None if position == 0 => {
                return Run { start: base, len: layout.size, count: copies, stride: distance };
            }
            None => return Run::block(base.wrapping_add_unsigned(position), layout.size - position),
            Some(Shape::Strided { part, stride }) => {
                let (index, all) = (position / part.size, layout.size / part.size);
                base = base.wrapping_add(stride.wrapping_mul(index as isize));
                (layout, position) = (part, position % part.size);
                (all - index, *stride)
            }
            Some(Shape::Scattered { part, displacements }) => {
                base = base.wrapping_add(displacements[position / part.size]);
                (layout, position) = (part, position % part.size);
                (1, 0)
            }
            Some(Shape::Mixed { shortcut: Some(Shortcut { offset, target, .. }), .. })
                if (*offset..offset + target.size).contains(&position) =>
            {
                (layout, position) = (target, position - offset);
                (1, 0)
            }
            Some(Shape::Mixed { parts, .. }) => {
                let (end, part) = &parts[parts.partition_point(|&(end, _)| end <= position)];
                (layout, position) = (part, position - (end - part.size));
                (1, 0)
            }
        };
    }
}
