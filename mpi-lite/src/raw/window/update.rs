//! The atomic updates: what an accumulate does to each element.
//!
//! All updates of one rank's memory hold its update lock, whether an origin on the same host makes them or the
//! target does. A processor's own atomics would cover neither every type nor long arrays at the speed of a vector unit.

use std::{ptr, slice};

use mpi_lite_transport::copy_bytes;

use crate::engine::Control;
use crate::raw::datatype::Kind;
use crate::raw::op::{Kernel, STAGE, combine_streams, find_kernel};
use crate::raw::{Buffer, Datatype, Operator, Primitive};
use crate::{Error, ErrorClass, Result};

/// The bytes that are updated in one hold of the lock: a multiple of every primitive's size.
const BYTES_PER_LOCK: usize = 2 * STAGE;
/// In a frame, an operator is its handle's low five bits. No operator has these.
const COMPARE_AND_SWAP: usize = 0x1f;

#[derive(Clone, Copy)]
enum Method {
    Combine(Kernel),
    Replace,
    Fetch,
    /// Its operands are the value to compare with, and the new one.
    CompareAndSwap,
}

/// An operator that is known to be defined on its elements.
#[derive(Clone, Copy)]
pub struct Update {
    method: Method,
    operator: usize,
    pub primitive: Primitive,
}

impl Update {
    /// A datatype that mixes primitives can only be fetched or replaced.
    #[inline]
    pub fn new(operator: Operator, datatype: &Datatype) -> Result<Self> {
        let copies = matches!(operator, Operator::Replace | Operator::NoOp);
        let primitive = datatype.sole_primitive().or(copies.then_some(Primitive::Byte));
        primitive
            .and_then(|primitive| Self::of(operator, primitive))
            .ok_or_else(|| undefined(operator, datatype))
    }

    #[inline(always)]
    pub fn of(operator: Operator, primitive: Primitive) -> Option<Self> {
        let method = match operator {
            Operator::Replace => Method::Replace,
            Operator::NoOp => Method::Fetch,
            _ => Method::Combine(find_kernel(operator, primitive)?),
        };
        Some(Self { method, operator: operator as usize & 0x1f, primitive })
    }

    /// It compares bits, so it takes no floating-point type.
    pub fn compare_and_swap(primitive: Primitive) -> Option<Self> {
        use Kind::*;
        let is_exact = matches!(primitive.kind(), Opaque | Byte | Char | Signed | Unsigned | Logical);
        is_exact.then_some(Self { method: Method::CompareAndSwap, operator: COMPARE_AND_SWAP, primitive })
    }

    /// Its number in a frame, and the size of its elements.
    pub fn encode(self) -> (u16, usize) {
        ((self.operator << 8 | self.primitive as usize) as u16, self.primitive.size())
    }

    fn decode(code: u16) -> Option<Self> {
        let primitive = Primitive::from_handle(Primitive::Byte.handle() & !0xff | usize::from(code & 0xff))?;
        match usize::from(code >> 8) {
            COMPARE_AND_SWAP => Self::compare_and_swap(primitive),
            operator => Self::of(Operator::from_handle(0x20 | operator)?, primitive),
        }
    }

    /// Applies the update that a frame asks for. `None` if that makes no sense.
    pub fn serve(
        code: u16,
        control: &Control,
        target: &Buffer,
        operands: &[u8],
        old: &mut [u8],
    ) -> Option<()> {
        let update = Self::decode(code).filter(|update| update.fits(target.len(), operands.len()))?;
        // SAFETY: both slices are borrowed for the call, and only `old` is written. The lengths fit.
        unsafe {
            let (operands, old) =
                (Buffer::new(operands.as_ptr(), operands.len()), Buffer::new(old.as_mut_ptr(), old.len()));
            update.apply(control, target, &operands, &old);
        }
        Some(())
    }

    /// Whether it makes sense for a target of `len` bytes.
    fn fits(self, len: usize, operands: usize) -> bool {
        match self.method {
            Method::CompareAndSwap => len == self.primitive.size() && operands == 2 * len,
            Method::Fetch => len.is_multiple_of(self.primitive.size()) && operands == 0,
            _ => len.is_multiple_of(self.primitive.size()) && operands == len,
        }
    }

    /// Updates `target`, and stores what it held in `old` unless that is empty.
    ///
    /// # Safety
    /// The lengths [fit](Self::fits). `control` is that of the target's rank.
    pub unsafe fn apply(self, control: &Control, target: &Buffer, operands: &Buffer, old: &Buffer) {
        let factor = operands.len() / target.len().max(1);
        for start in (0..target.len()).step_by(BYTES_PER_LOCK) {
            let end = target.len().min(start + BYTES_PER_LOCK);
            let (target, operands) = (target.slice(start..end), operands.slice(factor * start..factor * end));
            let old = old.slice(start.min(old.len())..end.min(old.len()));
            match [&target, &operands, &old].map(Buffer::contiguous) {
                // SAFETY: the caller's promise, for this range.
                [Some(target), Some(operands), Some(into)] => unsafe {
                    self.apply_plain(
                        control,
                        target,
                        operands,
                        (!old.is_empty()).then_some(into),
                        end - start,
                    );
                },
                _ => control.atomically(|| {
                    old.copy_from(&target);
                    match self.method {
                        // SAFETY: both are equally long, and consist of the kernel's primitive.
                        Method::Combine(kernel) => unsafe {
                            combine_streams(kernel, &operands, &target, &target)
                        },
                        Method::Replace => target.copy_from(&operands),
                        Method::Fetch | Method::CompareAndSwap => {}
                    }
                }),
            }
        }
    }

    /// [`apply`](Self::apply), for `len` contiguous bytes.
    ///
    /// # Safety
    /// As for `apply`, and the pointers are valid for their lengths.
    #[inline(always)]
    pub unsafe fn apply_plain(
        self,
        control: &Control,
        target: *mut u8,
        operands: *const u8,
        old: Option<*mut u8>,
        len: usize,
    ) {
        // Programs pass one variable as the operand and the result, and other libraries let them.
        let mut saved = [0u8; 32];
        let is_saved = len <= saved.len();
        let into = old.map(|old| if is_saved { saved.as_mut_ptr() } else { old });
        // SAFETY: the caller's promise.
        unsafe {
            control.atomically(
                #[inline(always)]
                || {
                    if let Some(into) = into {
                        copy_bytes(target, into, len);
                    }
                    match self.method {
                        Method::Combine(kernel) => kernel(operands, target, target, len),
                        Method::Replace => ptr::copy(operands, target, len),
                        Method::Fetch => {}
                        Method::CompareAndSwap => {
                            if slice::from_raw_parts(target, len) == slice::from_raw_parts(operands, len) {
                                copy_bytes(operands.add(len), target, len);
                            }
                        }
                    }
                },
            );
            if is_saved && let Some(old) = old {
                copy_bytes(saved.as_ptr(), old, len);
            }
        }
    }
}

#[cold]
fn undefined(operator: Operator, datatype: &Datatype) -> Error {
    let name = operator.name();
    match datatype.sole_primitive() {
        Some(primitive) => {
            Error::new(ErrorClass::Op, format!("{name} is not defined on {}", primitive.name()))
        }
        None => {
            Error::new(ErrorClass::Type, format!("{name} needs a datatype that consists of one basic type"))
        }
    }
}
