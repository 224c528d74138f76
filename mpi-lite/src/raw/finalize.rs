//! `MPI_Finalize`.

use super::collective::{Operands, allreduce};
use super::communicator::Communicator;
use super::datatype::Primitive;
use super::op::{Operator, Reduction};
use crate::collective_kind::Collective;
use crate::deadlock::Call;
use crate::error::Result;

impl Communicator {
    /// Ends this rank's part in the job. Every rank calls it, on the world communicator.
    pub fn finalize(&self) -> Result<()> {
        let (port, mut open) =
            (self.collective(Collective::Finalize), u8::from(self.runtime.has_open_transfers()));
        let any = Reduction::new(&Operator::Max.into(), &Primitive::UnsignedChar.into())?;
        // SAFETY: `open` is one such item, and outlives the call.
        let operands = unsafe { Operands::new(any, &raw const open, &raw mut open, 1) }?;
        port.run(allreduce(&port, &operands))?;
        // A transfer whose request was freed must still arrive whole.
        if open != 0 {
            self.runtime.drain(Call::named(Collective::Finalize.name()));
        }
        let agreement = port.run(async { port.check_unexpected(usize::MAX) });
        self.runtime.leave().and(agreement)
    }
}
