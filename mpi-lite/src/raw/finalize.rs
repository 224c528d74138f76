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
        let port = self.collective(Collective::Finalize);
        let mut flags = [self.runtime.has_open_transfers(), self.runtime.is_profiled()].map(u8::from);
        let (any, both) =
            (Reduction::new(&Operator::Max.into(), &Primitive::UnsignedChar.into())?, flags.as_mut_ptr());
        // SAFETY: `flags` is two such items, and outlives the call.
        let operands = unsafe { Operands::new(any, both, both, 2) }?;
        port.run(allreduce(&port, &operands))?;
        let [open, profiled] = flags;
        if profiled != 0 {
            self.show_profile()?;
        }
        // A transfer whose request was freed must still arrive whole.
        if open != 0 {
            self.runtime.drain(Call::named(Collective::Finalize.name()));
        }
        let agreement = port.run(async { port.check_unexpected(usize::MAX) });
        self.runtime.leave().and(agreement)
    }
}
