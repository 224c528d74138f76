//! One rank's read or write.

use std::ops::Range;
use std::sync::Arc;

use mpi_lite::raw::Buffer;

use crate::view::View;

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file to memory.
    Read,
    /// From memory to the file.
    Write,
}

pub struct Transfer {
    pub direction: Direction,
    pub view: Arc<View>,
    /// Positions that the view has accepted.
    pub range: Range<usize>,
    /// The data for those positions, in the file's representation.
    pub buffer: Buffer,
}

impl Transfer {
    /// The memory for some of its positions.
    pub fn memory(&self, part: &Range<usize>) -> Buffer {
        self.buffer.slice(part.start - self.range.start..part.end - self.range.start)
    }
}
