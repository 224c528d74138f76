//! The fast path of the commonest reduction of all, a dot product's or a residual's.

use super::allreduce::{Operand, within_team};
use super::tuning::FLAT_RANKS;
use crate::buffer::{Buffer, Plain};
use crate::collective_kind::Collective;
use crate::error::Result;
use crate::raw::communicator::Communicator;
use crate::raw::datatype::Primitive;
use crate::raw::op::{Kernel, Operator, find_kernel};
use crate::signature::Signature;

/// The most bytes of operands: a few numbers.
const FEW: usize = 32;

/// Operands that need no datatype. Only [`Communicator::try_allreduce`] makes them, all of one length.
#[derive(Clone, Copy)]
struct Numbers(Plain, Kernel);

impl Operand for Numbers {
    #[inline(always)]
    fn buffer(self) -> Buffer {
        self.0.into()
    }

    #[inline(always)]
    fn assign(self, source: Self) {
        self.0.fill(source.0.as_bytes());
    }

    #[inline(always)]
    fn combine(self, left: Self, right: Self) {
        // SAFETY: all three have that length, and any two are the same or apart.
        unsafe { self.1(left.0.base(), right.0.base(), self.0.base(), self.0.len()) }
    }
}

impl Communicator {
    /// A blocking allreduce of a few gap-free `primitive`s among a few ranks of one host, or else `None` and nothing done.
    /// `output` is as long as `input`, and may be the same memory. Ranks need not agree on using it.
    #[inline(always)]
    pub fn try_allreduce(
        &self,
        input: Plain,
        output: Plain,
        primitive: Primitive,
        operator: Operator,
    ) -> Option<Result<()>> {
        let (size, len) = (self.size(), input.len());
        let is_suitable = (2..=FLAT_RANKS).contains(&size) && (1..=FEW).contains(&len) && output.len() == len;
        (is_suitable && self.remote_group().is_none()).then_some(())?;
        (size == 2 || self.placement().is_none()).then_some(())?;
        let kernel = find_kernel(operator, primitive)?;
        let mut slots = [[0u128; FEW / 16]; FLAT_RANKS];
        let slots = slots.as_mut_ptr();
        // SAFETY: each rank has `FEW` bytes of `slots`, which outlives the call.
        let slot = |rank: usize| Numbers(unsafe { Plain::new(slots.add(rank).cast(), len) }, kernel);
        let signature =
            Signature::of_length(len).with_numbers(primitive.numbers()).with_operation(operator.place());
        let port = self.signed_collective(Collective::Allreduce, signature);
        Some(port.run_unprofiled(within_team(&port, slot, Numbers(input, kernel), Numbers(output, kernel))))
    }
}
