//! The typed memory of a reduction, and how what arrives is combined with it.

use std::ops::Range;

use super::scratch::Scratch;
use super::tuning;
use crate::Result;
use crate::raw::{Buffer, Reduction};

/// A user operation may assign whole C structs, and so touch the padding around the data.
/// Scratch memory has an extent to spare on either side, up to this many bytes.
const MOST_PADDING: usize = 4096;

/// What one rank gives to a reduction, and where its result goes.
#[derive(Clone)]
pub struct Operands {
    reduction: Reduction,
    input: *mut u8,
    output: *mut u8,
    count: usize,
}

// SAFETY: the memory is lent to the library, whichever thread makes progress.
unsafe impl Send for Operands {}

impl Operands {
    /// `count` items at `input`. The call is in place if `output` is the same address.
    ///
    /// # Safety
    /// As for [`Buffer::new`]: `input` has `count` readable items, and `output` has room for all that
    /// the call gives this rank, which may be nothing. The two are equal or do not overlap.
    #[inline]
    pub unsafe fn new(reduction: Reduction, input: *const u8, output: *mut u8, count: usize) -> Result<Self> {
        reduction.datatype().size_of(count)?;
        if reduction.datatype().primitive().is_none() {
            reduction.datatype().span(count)?;
        }
        Ok(Self { reduction, input: input.cast_mut(), output, count })
    }

    /// The input, which is only read, and the output.
    #[inline]
    pub(super) fn items(&self) -> [Items<'_>; 2] {
        [self.input, self.output].map(|base| Items { reduction: &self.reduction, base, count: self.count })
    }
}

/// An array of operands, laid out as their datatype says. It is lent for the call, or is scratch memory.
#[derive(Clone, Copy)]
pub(super) struct Items<'a> {
    reduction: &'a Reduction,
    base: *mut u8,
    count: usize,
}

impl<'a> Items<'a> {
    #[inline]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.count * self.reduction.datatype().size()
    }

    #[inline]
    pub fn commutes(self) -> bool {
        self.reduction.commutes()
    }

    /// Whether the two begin at the same place.
    #[inline]
    pub fn is(self, other: Items) -> bool {
        self.base == other.base
    }

    #[inline]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.count);
        let offset = (range.start as isize).wrapping_mul(self.reduction.datatype().extent());
        Self { base: self.base.wrapping_offset(offset), count: range.len(), ..self }
    }

    /// Consecutive ranges of about `bytes` of data that cover the array.
    pub fn pieces(self, bytes: usize) -> impl Iterator<Item = Range<usize>> {
        let (step, count) = ((bytes / self.reduction.datatype().size().max(1)).max(1), self.count);
        (0..count).step_by(step).map(move |start| start..count.min(start + step))
    }

    #[inline]
    pub fn buffer(self) -> Buffer {
        // SAFETY: the items stay valid until the algorithm ends, and it waits for every transfer.
        unsafe { self.reduction.datatype().buffer(self.base, self.count) }
            .expect("checked by `Operands::new`")
    }

    /// Uninitialised items of the same number and type.
    #[inline]
    pub fn like(self, scratch: &'a mut Scratch) -> Self {
        self.several_like(1, scratch)(0)
    }

    /// So many arrays [`like`](Self::like) this one, by index. They are not parts of one longer array,
    /// whose items could overlap: the columns of a matrix do once there are more than it has.
    #[inline]
    pub fn several_like(self, arrays: usize, scratch: &'a mut Scratch) -> impl Fn(usize) -> Self + Copy {
        let datatype = self.reduction.datatype();
        let (low, len) = if self.reduction.kernel().is_some() {
            (0, self.bytes())
        } else {
            let span = datatype.span(self.count).expect("checked by `Operands::new`");
            let padding = datatype.extent().unsigned_abs().min(MOST_PADDING) as isize;
            // Rounded outwards, so that each displacement zero is as aligned as the room.
            let low = (span.start - padding) & -64;
            (low, ((span.end + padding - low) as usize).next_multiple_of(64))
        };
        let first = scratch.room(arrays * len).wrapping_offset(-low);
        move |index| Self { base: first.wrapping_add(index * len), ..self }
    }

    /// Copies the data of `source`, unless that is this array.
    #[inline]
    pub fn assign(self, source: Items) {
        if !self.is(source) {
            self.buffer().copy_from(&source.buffer());
        }
    }

    /// Sets these items to `left op right`. They may be either operand; if they are `left`, then
    /// `right` is overwritten too.
    #[inline]
    pub fn combine(self, left: Items, right: Items) {
        // SAFETY: all three have `count` items, and any two are the same or apart.
        unsafe {
            if let Some(kernel) = self.reduction.kernel() {
                kernel(left.base, right.base, self.base, self.bytes());
            } else if self.is(left) {
                self.reduction.apply(left.base, right.base, self.count);
                self.assign(right);
            } else {
                self.assign(right);
                self.reduction.apply(left.base, self.base, self.count);
            }
        }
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
        let direct = !out.is(mine) && (side == Side::Right || mine.reduction.kernel().is_some());
        Self { mine, out, side, landing: Some(if direct { out } else { mine.like(scratch) }) }
    }

    /// Combines long data straight out of the transport's memory, where the operation allows.
    #[inline]
    pub fn on_arrival(mine: Items<'a>, out: Items<'a>, side: Side, scratch: &'a mut Scratch) -> Self {
        if mine.bytes() > tuning::SHORT_BLOCK && mine.reduction.kernel().is_some() {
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
            None => unsafe { mine.reduction.folding(mine.base, out.base, mine.count, side == Side::Left) }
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
