//! An operation bound to a datatype.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{ptr, slice};

use super::{Kernel, Op, Operator, Repr, UserFunction, catalogue};
use crate::raw::{Access, Buffer, Datatype, Primitive};
use crate::signature::{Numbers, Signature};
use crate::{Error, ErrorClass, Result};

/// Data with gaps is packed in fragments of this many bytes: a multiple of every primitive's size
/// (6, 12 and 20 among them), and small enough that both operands stay in the first-level cache.
pub(crate) const STAGE: usize = 3840;

/// An operation that is known to be defined on its datatype.
#[derive(Clone)]
pub struct Reduction {
    datatype: Datatype,
    method: Method,
    commutes: bool,
    /// `None` for a user's operation.
    operator: Option<Operator>,
}

#[derive(Clone)]
enum Method {
    /// Works on packed primitives.
    Kernel(Kernel),
    User(UserFunction),
}

impl Reduction {
    /// Checks `op` against `datatype`. A predefined operation also takes a derived type that consists
    /// of one primitive. With both predefined, this costs no allocation and no atomic operation.
    #[inline]
    pub fn new(op: &Op, datatype: &Datatype) -> Result<Self> {
        let method = match &op.0 {
            Repr::User { function, .. } => Method::User(function.clone()),
            Repr::Predefined(operator) => {
                match datatype.sole_primitive().and_then(|primitive| catalogue::find(*operator, primitive)) {
                    Some(kernel) => Method::Kernel(kernel),
                    None if datatype.size() == 0 => Method::Kernel(|_, _, _, _| ()),
                    None => return Err(undefined(op, datatype)),
                }
            }
        };
        let operator = if let Repr::Predefined(operator) = op.0 { Some(operator) } else { None };
        Ok(Self { datatype: datatype.clone(), method, commutes: op.commutes(), operator })
    }

    /// Adds the operation and the type to `signature`.
    #[inline(always)]
    pub(crate) fn sign(&self, signature: Signature) -> Signature {
        let numbers = self.datatype.sole_primitive().map_or(Numbers::Any, Primitive::numbers);
        signature.with_numbers(numbers).with_operation(self.operator.map_or(0, Operator::place))
    }

    /// Whether the order of the operands is free.
    #[inline]
    pub fn commutes(&self) -> bool {
        self.commutes
    }

    /// The type of the operands.
    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// Replaces each of the `count` items at `right` by `left op right`. Gaps are left alone.
    ///
    /// # Safety
    /// Both are valid for `count` items of the datatype, and their data does not overlap.
    /// A user operation also expects them to be aligned.
    #[inline]
    pub unsafe fn apply(&self, left: *const u8, right: *mut u8, count: usize) {
        match &self.method {
            _ if count == 0 => {}
            Method::User(function) => function(left, right, count),
            // SAFETY: the caller vouches for the items, which therefore fit in the address space.
            Method::Kernel(kernel) => unsafe {
                let [left, right] =
                    [left, right].map(|base| self.datatype.buffer(base, count).expect("the items exist"));
                combine_streams(*kernel, &left, &right, &right);
            },
        }
    }

    /// The loop of a predefined operation, for [`combine_streams`].
    #[inline]
    pub(crate) fn stream_kernel(&self) -> Option<Kernel> {
        let Method::Kernel(kernel) = self.method else { return None };
        Some(kernel)
    }

    /// The loop itself, for a predefined operation on a predefined type without gaps, whose size divides 64.
    #[inline]
    pub(crate) fn kernel(&self) -> Option<Kernel> {
        Primitive::contiguous_size(self.datatype.primitive()?.handle()).and(self.stream_kernel())
    }

    /// If there is a [`kernel`](Self::kernel): a buffer of `count` items that, instead of storing what it
    /// receives, sets `out` to `incoming op other`, or to `other op incoming`. Slice it only between items.
    ///
    /// # Safety
    /// As for [`Buffer::new`], for `count` readable items at `other` and as many writable ones at `out`.
    /// The two are equal or do not overlap.
    pub(crate) unsafe fn folding(
        &self,
        other: *const u8,
        out: *mut u8,
        count: usize,
        incoming_is_left: bool,
    ) -> Option<Buffer> {
        let fold = Fold { kernel: self.kernel()?, other, incoming_is_left };
        // SAFETY: the fold reaches only `other` and `out`, which the caller lends.
        Some(unsafe { Buffer::with_access(out, count * self.datatype.size(), Arc::new(fold)) })
    }
}

/// Sets `out` to `left op right`, wherever the bytes of each lie.
///
/// # Safety
/// The three are equally long, and consist of the kernel's primitive. `out` is writable, and
/// is the same memory as an operand or lies apart from it.
pub(crate) unsafe fn combine_streams(kernel: Kernel, left: &Buffer, right: &Buffer, out: &Buffer) {
    let bytes = out.len();
    if let [Some(left), Some(right), Some(out)] = [left, right, out].map(Buffer::contiguous) {
        // SAFETY: the caller's promise is what a kernel asks for.
        return unsafe { kernel(left, right, out, bytes) };
    }
    let mut stages = [[MaybeUninit::<u8>::uninit(); STAGE]; 2];
    // Clearing all of both would cost more than reducing a few pairs.
    let [lefts, rights] = stages.each_mut().map(|stage| {
        let used = &mut stage[..bytes.min(STAGE)];
        used.fill(MaybeUninit::new(0));
        // SAFETY: these bytes were just initialised.
        unsafe { slice::from_raw_parts_mut(used.as_mut_ptr().cast::<u8>(), used.len()) }
    });
    for offset in (0..bytes).step_by(STAGE) {
        let len = STAGE.min(bytes - offset);
        left.read(offset, &mut lefts[..len]);
        right.read(offset, &mut rights[..len]);
        let result = rights.as_mut_ptr();
        // SAFETY: both stages hold `len` bytes of whole primitives.
        unsafe { kernel(lefts.as_ptr(), result, result, len) };
        out.write(offset, &rights[..len]);
    }
}

#[cold]
fn undefined(op: &Op, datatype: &Datatype) -> Error {
    let content = match datatype.sole_primitive() {
        _ if datatype.primitive().is_some() => String::new(),
        Some(primitive) => format!(" of {}", primitive.name()),
        None => " that mixes several basic types".into(),
    };
    Error::new(ErrorClass::Op, format!("{op:?} is not defined on {datatype:?}{content}"))
}

struct Fold {
    kernel: Kernel,
    other: *const u8,
    incoming_is_left: bool,
}

// SAFETY: `other` is lent to the library like the buffer's own memory, whichever thread makes progress.
unsafe impl Send for Fold {}
// SAFETY: as above; the fold itself never changes.
unsafe impl Sync for Fold {}

impl Access for Fold {
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        // SAFETY: the range lies within `out`.
        unsafe { ptr::copy_nonoverlapping(base.wrapping_add(offset), into.as_mut_ptr(), into.len()) }
    }

    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        let (incoming, other) = (bytes.as_ptr(), self.other.wrapping_add(offset));
        let (left, right) = if self.incoming_is_left { (incoming, other) } else { (other, incoming) };
        // SAFETY: the range lies within `other` and `out`, and the kernel takes any alignment.
        unsafe { (self.kernel)(left, right, base.add(offset), bytes.len()) }
    }
}
