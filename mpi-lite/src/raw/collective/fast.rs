//! The fast paths of the blocking collectives: short data of a predefined type with no gaps, within one host.
//!
//! Each gives `None` and does nothing if it does not suit the call. It sends the same messages as the call's
//! [`Operation`](super::Operation), with the same signature, so the ranks need not agree on using it.

use std::mem::MaybeUninit;

use super::barrier::barrier;
use super::broadcast::down_the_tree;
use super::flat::{self, Operand};
use super::port::Port;
use super::tuning::{FLAT_BLOCK, FLAT_RANKS, SHORT_BLOCK, TINY_BLOCK};
use crate::buffer::{Buffer, Plain};
use crate::collective_kind::Collective as Kind;
use crate::error::Result;
use crate::raw::communicator::Communicator;
use crate::raw::datatype::Primitive;
use crate::raw::op::{Kernel, Operator, find_kernel};
use crate::signature::Signature;

/// An array of operands that needs no datatype. Only [`Communicator::try_flat_reduction`] makes them, all of one length.
#[derive(Clone, Copy)]
struct PlainItems {
    memory: Plain,
    kernel: Kernel,
}

impl Operand for PlainItems {
    #[inline(always)]
    fn buffer(self) -> Buffer {
        self.memory.into()
    }

    #[inline(always)]
    fn assign(self, source: Self) {
        self.memory.fill(source.memory.as_bytes());
    }

    #[inline(always)]
    fn combine(self, left: Self, right: Self) {
        let Self { memory, kernel } = self;
        // SAFETY: all three have one length. `flat::reduce` combines only its slots, into a slot or the output,
        // so any two are the same or apart.
        unsafe { kernel(left.memory.base(), right.memory.base(), memory.base(), memory.len()) }
    }
}

impl Communicator {
    /// A barrier.
    #[inline(always)]
    pub fn try_barrier(&self) -> Option<Result<()>> {
        let port = self.is_flat().then(|| self.collective(Kind::Barrier))?;
        Some(port.run_unprofiled(barrier(&port)))
    }

    /// A broadcast.
    #[inline(always)]
    pub fn try_broadcast(&self, data: Plain, primitive: Primitive, root: usize) -> Option<Result<()>> {
        (root < self.size() && (1..=SHORT_BLOCK).contains(&data.len()) && self.is_local()).then_some(())?;
        let signature = Signature::of_length(data.len()).with_root(Kind::Bcast, root);
        let port = self.signed_collective(Kind::Bcast, signature.with_numbers(primitive.numbers()));
        Some(port.run_unprofiled(down_the_tree(&port, || data.into(), root)))
    }

    /// A gather of each rank's `own` block. Only the root gives `all`.
    #[inline(always)]
    pub fn try_gather(
        &self,
        own: Plain,
        all: Option<Plain>,
        primitive: Primitive,
        root: usize,
    ) -> Option<Result<()>> {
        self.suits_root(own, all, root).then_some(())?;
        let (data, into) = (|to| (to == root).then_some(own), |from| Some(all?.block(from, own.len())));
        self.try_flat_exchange(Kind::Gather, Some(root), primitive, own.len(), data, into)
    }

    /// A scatter to each rank's `own` block. Only the root gives `all`.
    #[inline(always)]
    pub fn try_scatter(
        &self,
        all: Option<Plain>,
        own: Plain,
        primitive: Primitive,
        root: usize,
    ) -> Option<Result<()>> {
        self.suits_root(own, all, root).then_some(())?;
        let (data, into) = (|to| Some(all?.block(to, own.len())), |from| (from == root).then_some(own));
        self.try_flat_exchange(Kind::Scatter, Some(root), primitive, own.len(), data, into)
    }

    /// An allgather of each rank's `own` block.
    #[inline(always)]
    pub fn try_allgather(&self, own: Plain, all: Plain, primitive: Primitive) -> Option<Result<()>> {
        self.suits_block(all, own).then_some(())?;
        let into = |from| Some(all.block(from, own.len()));
        self.try_flat_exchange(Kind::Allgather, None, primitive, own.len(), |_| Some(own), into)
    }

    /// An alltoall that is not in place.
    #[inline(always)]
    pub fn try_alltoall(&self, data: Plain, into: Plain, primitive: Primitive) -> Option<Result<()>> {
        let len = into.len() / self.size();
        (data.len() == into.len() && self.has_block_for_each(into, len) && !data.overlaps(into))
            .then_some(())?;
        let (data, into) = (|to| Some(data.block(to, len)), |from| Some(into.block(from, len)));
        self.try_flat_exchange(Kind::Alltoall, None, primitive, len, data, into)
    }

    /// A reduction to `root`, which alone gives an `output`. That may be the same memory as `input`.
    #[inline(always)]
    pub fn try_reduce(
        &self,
        input: Plain,
        output: Option<Plain>,
        reduction: (Primitive, Operator),
        root: usize,
    ) -> Option<Result<()>> {
        let is_root = self.rank() == root;
        (root < self.size() && output.map(Plain::len) == is_root.then_some(input.len())).then_some(())?;
        let share = |to| (to == root).then_some(input);
        let signature = Signature::of_length(input.len()).with_root(Kind::Reduce, root);
        self.try_flat_reduction(Kind::Reduce, signature, reduction, share, output.unwrap_or(input))
    }

    /// An allreduce. `output` may be the same memory as `input`.
    #[inline(always)]
    pub fn try_allreduce(
        &self,
        input: Plain,
        output: Plain,
        reduction: (Primitive, Operator),
    ) -> Option<Result<()>> {
        (output.len() == input.len()).then_some(())?;
        let signature = Signature::of_length(input.len());
        self.try_flat_reduction(Kind::Allreduce, signature, reduction, |_| Some(input), output)
    }

    /// A reduce-scatter with equal blocks. `output` may be the start of `input`.
    #[inline(always)]
    pub fn try_reduce_scatter(
        &self,
        input: Plain,
        output: Plain,
        reduction: (Primitive, Operator),
    ) -> Option<Result<()>> {
        self.has_block_for_each(input, output.len()).then_some(())?;
        let share = |to| Some(input.block(to, output.len()));
        let signature = Signature::of_length(input.len());
        self.try_flat_reduction(Kind::ReduceScatterBlock, signature, reduction, share, output)
    }

    /// Whether it is an intracommunicator within one host.
    #[inline(always)]
    fn is_local(&self) -> bool {
        self.remote_group().is_none() && self.placement().is_none()
    }

    /// As [`flat::suits`].
    #[inline(always)]
    fn is_flat(&self) -> bool {
        (2..=FLAT_RANKS).contains(&self.size()) && self.is_local()
    }

    #[inline(always)]
    fn has_block_for_each(&self, all: Plain, len: usize) -> bool {
        len.checked_mul(self.size()) == Some(all.len())
    }

    /// Whether `all` has blocks like `own`, and lies apart from it. Some programs give one buffer twice.
    #[inline(always)]
    fn suits_block(&self, all: Plain, own: Plain) -> bool {
        self.has_block_for_each(all, own.len()) && !all.overlaps(own)
    }

    /// Whether `root` and no other rank gives `all`, and that suits its `own` block.
    #[inline(always)]
    fn suits_root(&self, own: Plain, all: Option<Plain>, root: usize) -> bool {
        let fits = all.is_none_or(|all| self.suits_block(all, own));
        root < self.size() && all.is_some() == (self.rank() == root) && fits
    }

    /// Moves blocks of `len` bytes. `data(rank)` is the block for that rank, and `into(rank)` is the place for the
    /// block from it, where there is one. This rank's own two must not overlap.
    #[inline(always)]
    fn try_flat_exchange(
        &self,
        kind: Kind,
        root: Option<usize>,
        primitive: Primitive,
        len: usize,
        data: impl Fn(usize) -> Option<Plain>,
        into: impl Fn(usize) -> Option<Plain>,
    ) -> Option<Result<()>> {
        (self.is_flat() && (1..=FLAT_BLOCK).contains(&len)).then_some(())?;
        let signature = root.map_or(Signature::ANY, |root| Signature::ANY.with_root(kind, root));
        let port = self.signed_collective(kind, signature.with_numbers(primitive.numbers()));
        if root.is_some() {
            // As in a gather or a scatter that goes straight to or from the root.
            port.allow_spare_space();
        }
        let own = data(self.rank()).zip(into(self.rank()));
        let copy_own = || {
            if let Some((data, into)) = own {
                into.fill(data.as_bytes());
            }
        };
        let (data, into) = (|to| data(to).map(Buffer::from), |from| into(from).map(Buffer::from));
        Some(port.run_unprofiled(flat::exchange(&port, data, into, copy_own)))
    }

    /// `share(rank)` is this rank's operands for that rank's result, if it gets one. Each is as long as `output`.
    #[inline(always)]
    fn try_flat_reduction(
        &self,
        kind: Kind,
        signature: Signature,
        (primitive, operator): (Primitive, Operator),
        share: impl Fn(usize) -> Option<Plain>,
        output: Plain,
    ) -> Option<Result<()>> {
        let (size, len) = (self.size(), output.len());
        (self.is_flat() && (1..=TINY_BLOCK).contains(&len)).then_some(())?;
        let kernel = find_kernel(operator, primitive)?;
        let mut slots = MaybeUninit::<[u128; FLAT_RANKS * TINY_BLOCK / 16]>::uninit();
        let (slots, stride) = (slots.as_mut_ptr().cast::<u128>(), len.div_ceil(16));
        // Zeroed, since a message that is too short would leave part of its slot uninitialised.
        // SAFETY: `size` is at most `FLAT_RANKS`, and `len` at most `TINY_BLOCK`.
        unsafe { slots.write_bytes(0, size * stride) };
        let items = |memory| PlainItems { memory, kernel };
        // SAFETY: each rank has at least `len` bytes of `slots`, which outlives the call.
        let slot = |rank: usize| items(unsafe { Plain::new(slots.add(rank * stride).cast(), len) });
        let signature = signature.with_numbers(primitive.numbers()).with_operation(operator.place());
        let port = self.signed_collective(kind, signature);
        Some(port.run_unprofiled(flat::reduce(&port, slot, |to| share(to).map(items), items(output))))
    }
}
