//! The typed memory of a reduction, and how what arrives is combined with it.

use std::ops::Range;
use std::sync::Arc;

use super::scratch::{SPARE_BYTES, Scratch};
use super::sparse::SparseArea;
use super::tuning;
use crate::Result;
use crate::raw::op::combine_streams;
use crate::raw::{Buffer, Datatype, Reduction};
use crate::signature::Signature;

/// A user operation may assign whole C structs, and so touch the padding around the data.
/// Its scratch memory has an extent to spare on either side, up to this many bytes.
const MOST_PADDING: usize = 4096;
/// Operands are sparse if they span this many times their data, and more than scratch memory keeps.
const SPARSE_RATIO: usize = 4;

/// What one rank gives to a reduction, and where its result goes.
#[derive(Clone)]
pub struct Operands {
    reduction: Reduction,
    input: *mut u8,
    output: *mut u8,
    count: usize,
    /// If the operands of a user operation are sparse: space for one left and one right item.
    sparse_areas: Option<Arc<[SparseArea; 2]>>,
}

// SAFETY: the memory is lent to the library or is its own, whichever thread makes progress.
unsafe impl Send for Operands {}

impl Operands {
    /// `count` items at `input`. The call is in place if `output` is the same address.
    ///
    /// # Safety
    /// As for [`Buffer::new`]: `input` has `count` readable items, and `output` has space for all that
    /// the call gives this rank, which may be nothing. The two are equal or do not overlap.
    /// Of the result and its clones, only one is in a call at a time.
    #[inline]
    pub unsafe fn new(reduction: Reduction, input: *const u8, output: *mut u8, count: usize) -> Result<Self> {
        reduction.datatype().size_of(count)?;
        let is_derived = reduction.datatype().primitive().is_none();
        let sparse_areas = if is_derived { areas_if_sparse(&reduction, count)? } else { None };
        Ok(Self { reduction, input: input.cast_mut(), output, count, sparse_areas })
    }

    /// With no data, the operation and the type do not matter.
    #[inline(always)]
    pub(super) fn signature(&self) -> Signature {
        let bytes = self.items()[0].bytes();
        if bytes == 0 { Signature::of_length(0) } else { self.reduction.sign(Signature::of_length(bytes)) }
    }

    /// Whether the operation is the program's own.
    pub(super) fn has_callback(&self) -> bool {
        self.reduction.stream_kernel().is_none()
    }

    /// The input, which is only read, and the output.
    #[inline]
    pub(super) fn items(&self) -> [Items<'_>; 2] {
        [self.input, self.output].map(|base| Items { operands: self, base, count: self.count, packed: false })
    }
}

/// Also checks that `count` items fit in the address space.
fn areas_if_sparse(reduction: &Reduction, count: usize) -> Result<Option<Arc<[SparseArea; 2]>>> {
    let datatype = reduction.datatype();
    let most = SPARE_BYTES.max(datatype.size_of(count)?.saturating_mul(SPARSE_RATIO));
    if datatype.span(count)?.len() <= most || reduction.stream_kernel().is_some() {
        return Ok(None);
    }
    let area = || SparseArea::reserve(padded(datatype.span(1)?, datatype));
    Ok(Some(Arc::new([area()?, area()?])))
}

/// Adds the padding, and rounds outwards, so that displacement zero is as aligned as the memory.
fn padded(span: Range<isize>, datatype: &Datatype) -> Range<isize> {
    let padding = datatype.extent().unsigned_abs().min(MOST_PADDING) as isize;
    span.start.saturating_sub(padding) & -64..span.end.saturating_add(padding + 63) & -64
}

/// An array of operands. It is lent for the call, or is scratch memory.
#[derive(Clone, Copy)]
pub(super) struct Items<'a> {
    operands: &'a Operands,
    base: *mut u8,
    count: usize,
    /// The data lies as in a message, and not as the datatype says.
    packed: bool,
}

impl<'a> Items<'a> {
    #[inline]
    fn reduction(self) -> &'a Reduction {
        &self.operands.reduction
    }

    #[inline]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.count * self.reduction().datatype().size()
    }

    #[inline]
    pub fn commutes(self) -> bool {
        self.reduction().commutes()
    }

    /// Whether [`combine`](Self::combine) leaves its right operand alone even if the result replaces the left one.
    pub fn spares_operands(self) -> bool {
        self.reduction().stream_kernel().is_some()
    }

    /// Whether the two begin at the same place.
    #[inline]
    pub fn is(self, other: Items) -> bool {
        self.base == other.base && self.packed == other.packed
    }

    #[inline]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.count);
        let datatype = self.reduction().datatype();
        let stride = if self.packed { datatype.size() as isize } else { datatype.extent() };
        let base = self.base.wrapping_offset((range.start as isize).wrapping_mul(stride));
        Self { base, count: range.len(), ..self }
    }

    /// Consecutive ranges of about `bytes` of data that cover the array.
    pub fn segments(self, bytes: usize) -> impl Iterator<Item = Range<usize>> {
        let (step, count) = ((bytes / self.reduction().datatype().size().max(1)).max(1), self.count);
        (0..count).step_by(step).map(move |start| start..count.min(start + step))
    }

    #[inline]
    pub fn buffer(self) -> Buffer {
        // SAFETY: the items stay valid until the algorithm ends, and it waits for every transfer.
        unsafe {
            if self.packed {
                return Buffer::new(self.base, self.bytes());
            }
            self.reduction().datatype().buffer(self.base, self.count).expect("checked by `Operands::new`")
        }
    }

    /// As many items of the same type, with any content.
    #[inline]
    pub fn like(self, scratch: &'a mut Scratch) -> Self {
        self.several_like(1, scratch)(0)
    }

    /// So many arrays [`like`](Self::like) this one, by index. They are not parts of one longer array,
    /// whose items could overlap: the columns of a matrix do once there are more than it has.
    #[inline]
    pub fn several_like(self, arrays: usize, scratch: &'a mut Scratch) -> impl Fn(usize) -> Self + Copy {
        let packed = self.reduction().stream_kernel().is_some() || self.operands.sparse_areas.is_some();
        let (low, len) = if packed {
            (0, self.bytes())
        } else {
            let datatype = self.reduction().datatype();
            let span = padded(datatype.span(self.count).expect("checked by `Operands::new`"), datatype);
            (span.start, span.len())
        };
        let first = scratch.area(arrays * len).wrapping_offset(low.wrapping_neg());
        move |index| Self { base: first.wrapping_add(index * len), packed, ..self }
    }

    /// Copies the data of `source`, unless that is this array.
    #[inline]
    pub fn assign(self, source: Items) {
        if !self.is(source) {
            self.buffer().copy_from(&source.buffer());
        }
    }

    /// Sets these items to `left op right`. They may be either operand; if they are `left`, then
    /// `right` may be overwritten too.
    #[inline]
    pub fn combine(self, left: Items, right: Items) {
        match self.reduction().kernel() {
            // SAFETY: all three have `count` items without gaps, and any two are the same or apart.
            Some(kernel) => unsafe { kernel(left.base, right.base, self.base, self.bytes()) },
            None => self.combine_in_general(left, right),
        }
    }

    fn combine_in_general(self, left: Items, right: Items) {
        if let Some(kernel) = self.reduction().stream_kernel() {
            // SAFETY: all three have `count` items, and any two are the same or apart.
            unsafe { combine_streams(kernel, &left.buffer(), &right.buffer(), &self.buffer()) };
        } else if let Some(areas) = &self.operands.sparse_areas {
            let [one_left, one_right] =
                areas.each_ref().map(|area| Self { base: area.base(), count: 1, packed: false, ..self });
            for item in (0..self.count).map(|index| index..index + 1) {
                one_left.assign(left.part(item.clone()));
                one_right.assign(right.part(item.clone()));
                one_right.apply(one_left);
                self.part(item).assign(one_right);
            }
        } else if self.is(left) {
            right.apply(left);
            self.assign(right);
        } else {
            self.assign(right);
            self.apply(left);
        }
    }

    /// Replaces these items by `left op these`.
    fn apply(self, left: Items) {
        assert!(!self.packed && !left.packed);
        // SAFETY: both have `count` items, laid out as the datatype says, and lie apart.
        unsafe { self.reduction().apply(left.base, self.base, self.count) }
    }
}

/// Which operand another rank's data is: the left one if it comes from lower ranks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Left,
    Right,
}

impl Side {
    #[inline]
    pub fn of(other: usize, rank: usize) -> Self {
        if other < rank { Self::Left } else { Self::Right }
    }
}

/// A receive whose data is combined with `mine` to give `out`, which may be the same array.
pub(super) struct Merge<'a> {
    mine: Items<'a>,
    out: Items<'a>,
    side: Side,
    /// Where the data waits for `finish`, unless it is combined as it arrives.
    landing: Option<Items<'a>>,
}

impl<'a> Merge<'a> {
    /// Leaves `mine` alone until [`finish`](Self::finish), so that it can be sent meanwhile.
    #[inline]
    pub fn afterwards(mine: Items<'a>, out: Items<'a>, side: Side, scratch: &'a mut Scratch) -> Self {
        let direct = !out.is(mine) && (side == Side::Right || mine.reduction().kernel().is_some());
        Self { mine, out, side, landing: Some(if direct { out } else { mine.like(scratch) }) }
    }

    /// Combines long data straight out of the transport's memory, where the operation allows.
    #[inline]
    pub fn on_arrival(mine: Items<'a>, out: Items<'a>, side: Side, scratch: &'a mut Scratch) -> Self {
        if mine.bytes() > tuning::SHORT_BLOCK && mine.reduction().kernel().is_some() {
            return Self { mine, out, side, landing: None };
        }
        Self::afterwards(mine, out, side, scratch)
    }

    /// What to receive into.
    #[inline]
    pub fn buffer(&self) -> Buffer {
        let Self { mine, out, side, landing } = *self;
        match landing {
            Some(landing) => landing.buffer(),
            // SAFETY: both arrays stay valid until the algorithm ends, and are the same or apart.
            None => unsafe { mine.reduction().folding(mine.base, out.base, mine.count, side == Side::Left) }
                .expect("the operation has a kernel"),
        }
    }

    /// Follows the receive.
    #[inline]
    pub fn finish(self) {
        match (self.landing, self.side) {
            (Some(theirs), Side::Left) => self.out.combine(theirs, self.mine),
            (Some(theirs), Side::Right) => self.out.combine(self.mine, theirs),
            (None, _) => {}
        }
    }
}
