//! Views. The data that a view shows is a stream: a *position* counts its bytes, and an *offset* those of the file.

use std::iter;
use std::ops::Range;

use mpi_lite::raw::{Datatype, Run};
use mpi_lite::{Error, ErrorClass, Result};

use crate::external::external_layout;

/// How a file holds numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// As memory does.
    Native,
    /// The same as [`Native`](Self::Native).
    Internal,
    /// Big-endian, with the sizes that the standard fixes.
    External32,
}

impl Representation {
    /// The one that MPI calls `name`.
    pub fn named(name: &str) -> Result<Self> {
        let all = [Self::Native, Self::Internal, Self::External32];
        all.into_iter().find(|known| known.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let message = format!("the data representation {name:?} is not native, internal or external32");
            Error::new(ErrorClass::UnsupportedDatarep, message)
        })
    }

    /// What MPI calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
        }
    }

    /// How `datatype` lies in such a file.
    pub fn layout(self, datatype: &Datatype) -> Result<Datatype> {
        if self == Self::External32 { external_layout(datatype) } else { Ok(datatype.clone()) }
    }
}

/// Which bytes of a file a rank sees.
#[derive(Clone, Debug)]
pub struct View {
    /// The offset at which the first copy of the file type lies.
    pub displacement: u64,
    /// The unit of the file pointers.
    pub etype: Datatype,
    /// Its copies tile the file.
    pub filetype: Datatype,
    /// How the file holds numbers.
    pub representation: Representation,
    /// The file type in that representation.
    tile: Datatype,
    survey: Survey,
    /// The bytes of an etype in the file, and at least one.
    unit: usize,
}

/// What one pass over a type finds.
#[derive(Clone, Copy, Debug)]
struct Survey {
    blocks: usize,
    overlaps: bool,
}

impl Survey {
    /// Refuses what the standard does, with ROMIO's class.
    fn of(datatype: &Datatype, role: &str, is_writable: bool) -> Result<Self> {
        let refusal = |fault| Error::new(ErrorClass::Io, format!("the {role} {fault}"));
        let (mut survey, mut last) = (Self { blocks: 0, overlaps: false }, 0..0);
        for Run { start, len, count, stride } in datatype.runs(0..datatype.size()) {
            if start < last.start || (count > 1 && stride < 0) {
                return Err(refusal("has a displacement that is negative, or below the one before it"));
            }
            survey.overlaps |= start < last.end || (count > 1 && stride < len as isize);
            survey.blocks += count - usize::from(start == last.end && !last.is_empty());
            let start = start + (count - 1) as isize * stride;
            last = start..start + len as isize;
        }
        if survey.overlaps && is_writable {
            return Err(refusal(
                "covers some bytes twice, which only a file that is opened read-only allows",
            ));
        }
        Ok(survey)
    }
}

impl View {
    /// All of the file, as bytes.
    pub(crate) fn whole() -> Self {
        Self::new(0, Datatype::BYTE, Datatype::BYTE, Representation::Native, true).expect("bytes make a view")
    }

    pub(crate) fn new(
        displacement: u64,
        etype: Datatype,
        filetype: Datatype,
        representation: Representation,
        is_writable: bool,
    ) -> Result<Self> {
        let (element, tile) = (representation.layout(&etype)?, representation.layout(&filetype)?);
        Survey::of(&element, "etype", is_writable)?;
        let (survey, unit) = (Survey::of(&tile, "file type", is_writable)?, element.size().max(1));
        if !tile.size().is_multiple_of(unit) {
            let message = format!("the file type's {} bytes are not whole etypes of {unit}", tile.size());
            return Err(Error::new(ErrorClass::Arg, message));
        }
        Ok(Self { displacement, etype, filetype, representation, tile, survey, unit })
    }

    /// The position that lies so many `etypes` after `origin`.
    pub(crate) fn position(&self, origin: usize, etypes: i64) -> Result<usize> {
        let position =
            etypes.checked_mul(self.unit as i64).and_then(|bytes| bytes.checked_add(origin as i64));
        position.and_then(|position| usize::try_from(position).ok()).ok_or_else(|| {
            let side = if etypes < 0 { "before the start of the view" } else { "beyond the largest file" };
            Error::new(ErrorClass::Arg, format!("offset {etypes} lies {side}"))
        })
    }

    /// How many etypes lie before `position`.
    pub(crate) fn etypes(&self, position: usize) -> i64 {
        (position / self.unit) as i64
    }

    /// How many of a call's `len` bytes the view can take: all, or none if it is empty.
    pub(crate) fn accept(&self, len: usize) -> Result<usize> {
        if !len.is_multiple_of(self.unit) {
            let message = format!("{len} bytes of data are not whole etypes of {}", self.unit);
            return Err(Error::new(ErrorClass::Type, message));
        }
        Ok(if self.tile.size() == 0 { 0 } else { len })
    }

    /// The `len` positions from `start` on, if all their offsets are valid. The methods below need that.
    pub(crate) fn range(&self, start: usize, len: usize) -> Result<Range<usize>> {
        let fits = |end: &usize| {
            let base = self.displacement as isize;
            let span = self.tile.span(end.div_ceil(self.tile.size().max(1)));
            len == 0 || span.is_ok_and(|span| span.start >= -base && span.end.checked_add(base).is_some())
        };
        let end = start.checked_add(len).filter(|&end| end <= isize::MAX as usize).filter(fits);
        let refusal = || format!("{len} bytes from byte {start} of the view on lie outside any file");
        Ok(start..end.ok_or_else(|| Error::new(ErrorClass::Arg, refusal()))?)
    }

    /// Where a range of positions lies, by offset.
    pub(crate) fn runs(&self, range: Range<usize>) -> impl Iterator<Item = Run> + use<> {
        let displacement = self.displacement as isize;
        self.tile.runs(range).map(move |run| Run { start: run.start.wrapping_add(displacement), ..run })
    }

    /// The same block by block, with neighbours joined.
    pub(crate) fn blocks(&self, range: Range<usize>) -> impl Iterator<Item = Range<u64>> + use<> {
        let blocks = |Run { start, len, count, stride }| {
            (0..count as isize).map(move |at| (start + at * stride) as u64).map(move |at| at..at + len as u64)
        };
        let mut blocks = self.runs(range).flat_map(blocks).peekable();
        iter::from_fn(move || {
            let mut block = blocks.next()?;
            while let Some(next) = blocks.next_if(|next| next.start == block.end) {
                block.end = next.end;
            }
            Some(block)
        })
    }

    pub(crate) fn offset(&self, position: usize) -> u64 {
        self.runs(position..position + 1).next().map_or(self.displacement, |run| run.start as u64)
    }

    /// Whether each position of the range has a higher offset than the one before it.
    pub(crate) fn ascends(&self, range: &Range<usize>) -> bool {
        let is_in_one_tile = || range.start / self.tile.size() == (range.end - 1) / self.tile.size();
        range.is_empty()
            || !self.survey.overlaps && (self.tile.extent() >= self.tile.true_extent() || is_in_one_tile())
    }

    /// The mean length of the file type's blocks.
    pub(crate) fn mean_block(&self) -> usize {
        self.tile.size() / self.survey.blocks.max(1)
    }

    /// The same if the view has gaps, and zero if not. An empty view has no short block.
    pub(crate) fn block_between_gaps(&self) -> usize {
        match self.tile.size() as isize {
            0 => isize::MAX as usize,
            size if size < self.tile.extent() => self.mean_block(),
            _ => 0,
        }
    }

    /// Cuts the tile into `size` equal slices, of which slice `rank` starts at this view's data. Gives the offset of
    /// slice 0 and the tile's extent, or `None` if the data overruns its slice. Ranks that give the same two numbers
    /// see no byte in common.
    pub(crate) fn slicing(&self, rank: usize, size: usize) -> Option<[i64; 2]> {
        let (data, extent) = (self.tile.span(1).ok()?, self.tile.extent());
        let width = usize::try_from(extent).ok()? / size;
        let start = i64::try_from(self.displacement).ok()?.checked_add(data.start as i64)?;
        (data.len() <= width).then_some([start.checked_sub((rank * width) as i64)?, extent as i64])
    }

    /// The first position of an ascending range that lies at `offset` or beyond, or else the range's end.
    pub(crate) fn first_at_or_after(&self, offset: u64, mut range: Range<usize>) -> usize {
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            if self.offset(middle) < offset { range.start = middle + 1 } else { range.end = middle }
        }
        range.start
    }

    /// The position of the first etype that begins beyond a file of `size` bytes.
    pub(crate) fn end_of_file(&self, size: u64) -> usize {
        let extent = u64::try_from(self.tile.extent()).unwrap_or(0);
        let tiles = size.saturating_sub(self.displacement).checked_div(extent).unwrap_or(0) as usize + 1;
        let most = tiles.saturating_mul(self.tile.size()).min(isize::MAX as usize);
        self.first_at_or_after(size, 0..most).next_multiple_of(self.unit)
    }
}
