//! The commonest reduction of all, a dot product's or a residual's, without the general machinery.

use super::pattern::{ahead, behind};
use super::tuning::FLAT_RANKS;
use crate::Result;
use crate::raw::op::find_kernel;
use crate::raw::{Collective, Communicator, Operator, Plain, Primitive, RequestId};

/// The most bytes of operands: a few numbers.
const FEW: usize = 32;

impl Communicator {
    /// A blocking allreduce of a few gap-free `primitive`s among a few ranks, or else `None` and nothing done.
    /// `output` is as long as `input`, and may be the same memory.
    ///
    /// Its messages and its order of operands are those of [`allreduce`](super::allreduce), so ranks
    /// need not agree on which of the two they use.
    #[inline(always)]
    pub fn try_allreduce(
        &self,
        input: Plain,
        output: Plain,
        primitive: Primitive,
        operator: Operator,
    ) -> Option<Result<()>> {
        let (rank, size, len) = (self.rank(), self.size(), input.len());
        let suitable = (2..=FLAT_RANKS).contains(&size) && (1..=FEW).contains(&len) && output.len() == len;
        (suitable && self.remote_group().is_none()).then_some(())?;
        let kernel = find_kernel(operator, primitive)?;
        let port = self.collective(Collective::Allreduce);

        let mut unfinished = Vec::new();
        for step in 1..size {
            let send = port.start_send_plain(ahead(rank, step, size), input);
            if send != RequestId::SENT {
                unfinished.push(send);
            }
        }
        let mut operands = [[0u8; FEW]; FLAT_RANKS];
        let operands = operands.as_mut_ptr();
        // SAFETY: each rank has `FEW` bytes of `operands`, which outlives the receives.
        let operand = |rank: usize| unsafe { Plain::new(operands.add(rank).cast(), len) };
        operand(rank).fill(input.as_bytes());
        for from in (1..size).map(|step| behind(rank, step, size)) {
            port.receive_plain(from, operand(from));
        }
        for &send in &unfinished {
            port.complete(send);
        }

        let mut right = operand(size - 1);
        for left in (0..size - 1).rev().map(operand) {
            // SAFETY: all three have `len` bytes, and `output` is either `right` or apart from both.
            unsafe { kernel(left.base(), right.base(), output.base(), len) };
            right = output;
        }
        Some(port.finish())
    }
}
