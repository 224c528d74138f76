//! Puts, gets and atomic updates. Each is complete at the next flush, unlock, fence or `MPI_Win_complete`.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use mpi_lite_transport::copy_bytes;

use super::epoch::{Mode, sync_error};
use super::part::Part;
use super::state::{Flavour, Window};
use super::update::Update;
use crate::engine::{ADDRESS_BITS, Access, Completion, Footprint, PUT_OR_GET};
use crate::raw::{Buffer, Datatype, Operator, Plain, Primitive, Run};
use crate::{Error, ErrorClass, Result};

/// `count` items in a rank's part of the window.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// A rank of the window's group, or `PROC_NULL`.
    pub rank: i32,
    /// Where the first item is, in that rank's units.
    pub displacement: isize,
    /// The number of items.
    pub count: usize,
    /// Their layout there.
    pub datatype: &'a Datatype,
}

/// A [`Target`] that lies within the window and within an epoch.
struct Place<'a> {
    rank: usize,
    /// In bytes.
    offset: isize,
    len: usize,
    part: Option<&'a Part>,
    target: Target<'a>,
}

impl Place<'_> {
    /// The memory itself, if it is mapped.
    fn buffer(&self) -> Result<Option<Buffer>> {
        let Target { count, datatype, .. } = self.target;
        // SAFETY: all of the data lies within the part.
        self.part
            .map(|part| unsafe { datatype.buffer(part.base.wrapping_offset(self.offset), count) })
            .transpose()
    }
}

impl Window {
    /// Stores `data` at the target.
    pub fn put(&self, data: Buffer, target: Target<'_>) -> Result<()> {
        let _span = self.runtime().span("MPI_Put");
        let Some(place) = self.locate(target)? else { return Ok(()) };
        require_space("the origin", data.len(), "the target", place.len)?;
        match place.buffer()? {
            Some(memory) => memory.copy_from(&data),
            None => self.issue(&place, None, 0..data.len(), data, None)?,
        }
        Ok(())
    }

    /// Fills `into` from the target.
    pub fn get(&self, into: Buffer, target: Target<'_>) -> Result<()> {
        let _span = self.runtime().span("MPI_Get");
        let Some(place) = self.locate(target)? else { return Ok(()) };
        require_space("the target", place.len, "the origin", into.len())?;
        match place.buffer()? {
            Some(memory) => into.copy_from(&memory),
            None => self.issue(&place, None, 0..place.len, Buffer::EMPTY, Some(into))?,
        }
        Ok(())
    }

    /// Combines `operands` into the target, each element atomically, and stores what it held before in `result`.
    /// One rank's updates of an element take effect in the order of its calls.
    pub fn accumulate(
        &self,
        operator: Operator,
        operands: Buffer,
        result: Option<Buffer>,
        target: Target<'_>,
    ) -> Result<()> {
        let _span = self.runtime().span("MPI_Accumulate");
        let Some(place) = self.locate(target)?.filter(|place| place.len > 0 || !operands.is_empty()) else {
            return Ok(());
        };
        let operands = if operator == Operator::NoOp { Buffer::EMPTY } else { operands };
        let (len, update) = (operands.len(), Update::new(operator, target.datatype)?);
        require_space("the origin", len, "the target", place.len)?;
        if !len.is_multiple_of(update.primitive.size()) {
            let message =
                format!("the origin's {len} bytes are not a whole number of {}", update.primitive.name());
            return Err(Error::new(ErrorClass::Type, message));
        }
        let Some(result) = result else { return self.update(&place, update, 0..len, operands, None) };
        require_space("the target", place.len, "the result buffer", result.len())?;
        self.update(&place, update, 0..len, operands, Some(result.clone()))?;
        if len == place.len {
            return Ok(());
        }
        let fetch = Update::new(Operator::NoOp, target.datatype)?;
        self.update(&place, fetch, len..place.len, Buffer::EMPTY, Some(result.slice(len..place.len)))
    }

    /// Replaces one element by `new` if it equals `expected`, and stores what it held before in `result`.
    pub fn compare_and_swap(&self, [expected, new, result]: [Buffer; 3], target: Target<'_>) -> Result<()> {
        let _span = self.runtime().span("MPI_Compare_and_swap");
        let Target { datatype, count, .. } = target;
        let update = datatype.primitive().and_then(Update::compare_and_swap).filter(|_| count == 1);
        let update = update.ok_or_else(|| {
            Error::new(ErrorClass::Type, format!("{datatype:?} is not an integer, logical or byte type"))
        })?;
        let Some(place) = self.locate(target)? else { return Ok(()) };
        require_space("the target", place.len, "the result buffer", result.len())?;
        let ([mut operands, mut old], len) = ([[0; 32]; 2], place.len);
        expected.read(0, &mut operands[..len]);
        new.read(0, &mut operands[len..2 * len]);
        // SAFETY: operands this short are not used after the call, nor is a result from mapped memory.
        let (operands, staged) =
            unsafe { (Buffer::new(operands.as_ptr(), 2 * len), Buffer::new(old.as_mut_ptr(), len)) };
        if place.part.is_none() {
            return self.update(&place, update, 0..len, operands, Some(result));
        }
        self.update(&place, update, 0..len, operands, Some(staged))?;
        result.write(0, &old[..len]);
        Ok(())
    }

    /// Applies `update` to a `range` of the target's packed stream.
    fn update(
        &self,
        place: &Place<'_>,
        update: Update,
        range: Range<usize>,
        operands: Buffer,
        result: Option<Buffer>,
    ) -> Result<()> {
        let Some((part, memory)) = place.part.zip(place.buffer()?) else {
            return self.issue(place, Some(update), range, operands, result);
        };
        // SAFETY: the callers have made the lengths fit.
        unsafe {
            update.apply(part.control(), &memory.slice(range), &operands, &result.unwrap_or(Buffer::EMPTY))
        };
        Ok(())
    }

    /// Hands an access to the engine.
    fn issue(
        &self,
        place: &Place<'_>,
        update: Option<Update>,
        range: Range<usize>,
        operands: Buffer,
        result: Option<Buffer>,
    ) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let (context, code) = (self.comm.context(), update.map_or((PUT_OR_GET, 1), Update::encode));
        let (access, offset) = (Access::new(context, code, range.len(), operands, result), place.offset);
        let datatype = place.target.datatype;
        let access = match datatype.run_start(place.target.count) {
            Some(start) => access.at((offset + start) as usize + range.start),
            None if update.is_some_and(|update| update.primitive == Primitive::ShortInt) => {
                access.over(split_pairs(datatype.clone(), offset, range))
            }
            None => access.over(datatype.runs(range).map(move |run| footprint(run, offset))),
        };
        let (mut locked, peer) = (self.runtime().lock(), self.group().peer(place.rank));
        if locked.engine().start_access(peer, access) {
            let id = locked.engine().start_flush(peer, context, Completion::Local);
            locked.finish("a one-sided call", id).into_result()?;
        }
        Ok(())
    }

    /// Checks the rank, the bounds and the epoch. `None` for `PROC_NULL`.
    fn locate<'a>(&'a self, target: Target<'a>) -> Result<Option<Place<'a>>> {
        let Some(rank) = self.check_rank(target.rank)? else { return Ok(None) };
        let (len, span) = (target.datatype.size_of(target.count)?, target.datatype.span(target.count)?);
        let ((size, unit), is_dynamic) = (self.extent(rank), self.flavour == Flavour::Dynamic);
        let offset = target.displacement as i128 * unit as i128;
        let (start, end) = (offset + span.start as i128, offset + span.end as i128);
        let access = || format!("an access of {} bytes at offset {start} of rank {rank}", span.len());
        let limit = if is_dynamic { 1 << ADDRESS_BITS } else { size as i128 };
        if len > 0 && (start < 0 || end > limit) {
            let class =
                if target.displacement < 0 && !is_dynamic { ErrorClass::Disp } else { ErrorClass::RmaRange };
            let bounds = if is_dynamic {
                "the address space".to_owned()
            } else {
                format!("its window of {size} bytes")
            };
            return Err(Error::new(class, format!("{} is outside {bounds}", access())));
        }
        let (part, epochs) = (self.mapped(rank), &self.local.epochs);
        let is_open = epochs.are_all_open()
            || match part {
                Some(part) => part.is_open.load(Relaxed),
                None => epochs.open().targets.contains_key(&rank),
            };
        if epochs.mode() == Mode::LockOnDemand {
            self.lock_on_demand(rank);
        } else if !is_open {
            let advice =
                "call MPI_Win_lock for that rank, MPI_Win_lock_all, MPI_Win_fence or MPI_Win_start first";
            return Err(sync_error(format!("{} is outside an epoch; {advice}", access())));
        }
        self.runtime().count_sent(self.group().peer(rank), len);
        Ok(Some(Place { rank, offset: offset as isize, len, part, target }))
    }
}

/// The same calls for contiguous data and a mapped target, with no error to build on the way.
/// Each gives `None`, having done nothing, if an argument is anything else.
impl Window {
    #[inline(always)]
    fn locate_plain(&self, rank: i32, displacement: isize, len: usize) -> Option<(&Part, *mut u8)> {
        let part = self.mapped(rank as usize)?;
        let offset = (displacement as usize).checked_mul(part.unit)?;
        let is_open = self.local.epochs.are_all_open() || part.is_open.load(Relaxed);
        (is_open && offset.checked_add(len)? <= part.size).then(|| (part, part.base.wrapping_add(offset)))
    }

    /// [`put`](Self::put).
    #[inline(always)]
    pub fn put_plain(&self, data: Plain, rank: i32, displacement: isize) -> Option<()> {
        let (_, memory) = self.locate_plain(rank, displacement, data.len())?;
        // SAFETY: both hold that many bytes.
        unsafe { copy_plain(data.base(), memory, data.len()) };
        Some(())
    }

    /// [`get`](Self::get).
    #[inline(always)]
    pub fn get_plain(&self, into: Plain, rank: i32, displacement: isize) -> Option<()> {
        let (_, memory) = self.locate_plain(rank, displacement, into.len())?;
        // SAFETY: both hold that many bytes.
        unsafe { copy_plain(memory, into.base(), into.len()) };
        Some(())
    }

    /// [`accumulate`](Self::accumulate), for one element.
    #[inline(always)]
    pub fn accumulate_plain(
        &self,
        (operator, primitive): (Operator, Primitive),
        operand: Plain,
        result: Option<Plain>,
        rank: i32,
        displacement: isize,
    ) -> Option<()> {
        let len = primitive.size();
        (operand.len() == len && result.is_none_or(|result| result.len() == len)).then_some(())?;
        let ((part, memory), update) =
            (self.locate_plain(rank, displacement, len)?, Update::of(operator, primitive)?);
        // SAFETY: each holds one element.
        unsafe { update.apply_plain(part.control(), memory, operand.base(), result.map(Plain::base), len) };
        Some(())
    }
}

/// The origin's buffer may lie in the window, and so overlap the target.
///
/// # Safety
/// As for [`ptr::copy`].
#[inline(always)]
unsafe fn copy_plain(from: *const u8, to: *mut u8, len: usize) {
    let is_short_and_apart = len <= 32 && from.addr().abs_diff(to.addr()) >= len;
    // SAFETY: the caller's promise.
    unsafe { if is_short_and_apart { copy_bytes(from, to, len) } else { ptr::copy(from, to, len) } }
}

fn require_space(source: &str, len: usize, sink: &str, space: usize) -> Result<()> {
    let message = || format!("{source} has {len} bytes, but {sink} holds only {space}");
    if len <= space { Ok(()) } else { Err(Error::new(ErrorClass::Truncate, message())) }
}

fn footprint(run: Run, offset: isize) -> Footprint {
    let (start, gap) = (offset.wrapping_add(run.start) as usize, run.stride.wrapping_sub_unsigned(run.len));
    Footprint { start, len: run.size(), first: run.len, block: run.len, gap }
}

/// `MPI_SHORT_INT` alone has a gap within an element, so its runs would cut elements in two.
fn split_pairs(datatype: Datatype, offset: isize, range: Range<usize>) -> impl Iterator<Item = Footprint> {
    let len = Primitive::ShortInt.size();
    let firsts = range.step_by(len).flat_map(move |position| datatype.runs(position..position + 1));
    firsts.map(move |run| Footprint { len, first: 2, block: 4, gap: 2, ..footprint(run, offset) })
}
