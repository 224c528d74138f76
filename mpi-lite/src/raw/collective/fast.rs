//! The fast paths of the commonest collectives: a short reduction, such as a dot product's, and a short broadcast.

use std::mem::MaybeUninit;

use super::allreduce::{Operand, within_team};
use super::broadcast::down_the_tree;
use super::tuning::{FLAT_RANKS, SHORT_BLOCK, TINY_BLOCK};
use crate::buffer::{Buffer, Plain};
use crate::collective_kind::Collective;
use crate::error::Result;
use crate::raw::communicator::Communicator;
use crate::raw::datatype::Primitive;
use crate::raw::op::{Kernel, Operator, find_kernel};
use crate::signature::Signature;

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
        let is_suitable =
            (2..=FLAT_RANKS).contains(&size) && (1..=TINY_BLOCK).contains(&len) && output.len() == len;
        (is_suitable && self.remote_group().is_none()).then_some(())?;
        (size == 2 || self.placement().is_none()).then_some(())?;
        let kernel = find_kernel(operator, primitive)?;
        let mut slots = MaybeUninit::<[u128; FLAT_RANKS * TINY_BLOCK / 16]>::uninit();
        let (slots, stride) = (slots.as_mut_ptr().cast::<u128>(), len.div_ceil(16));
        // Zeroed, since a message that is too short would leave part of its slot uninitialised.
        // SAFETY: `size` is at most `FLAT_RANKS`, and `len` at most `TINY_BLOCK`.
        unsafe { slots.write_bytes(0, size * stride) };
        // SAFETY: each rank has at least `len` bytes of `slots`, which outlives the call.
        let slot = |rank: usize| Numbers(unsafe { Plain::new(slots.add(rank * stride).cast(), len) }, kernel);
        let signature =
            Signature::of_length(len).with_numbers(primitive.numbers()).with_operation(operator.place());
        let port = self.signed_collective(Collective::Allreduce, signature);
        Some(port.run_unprofiled(within_team(&port, slot, Numbers(input, kernel), Numbers(output, kernel))))
    }

    /// A blocking broadcast of a few gap-free `primitive`s within one host, or else `None` and nothing done.
    /// Ranks need not agree on using it.
    #[inline(always)]
    pub fn try_broadcast(&self, data: Plain, primitive: Primitive, root: usize) -> Option<Result<()>> {
        const KIND: Collective = Collective::Bcast;
        let is_suitable = root < self.size() && (1..=SHORT_BLOCK).contains(&data.len());
        (is_suitable && self.remote_group().is_none() && self.placement().is_none()).then_some(())?;
        let signature =
            Signature::of_length(data.len()).with_root(KIND, root).with_numbers(primitive.numbers());
        let port = self.signed_collective(KIND, signature);
        Some(port.run_unprofiled(down_the_tree(&port, || data.into(), root)))
    }
}
