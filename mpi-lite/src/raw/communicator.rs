//! A group of ranks with a message space of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use mpi_lite_transport::Peer;

use super::collective::{Operands, allreduce};
use super::{Call, Cartesian, Collective, Group, Operator, Primitive, Reduction, Runtime};
use crate::Result;
use crate::engine::Context;

/// A group of ranks with a message space of its own. Operations in flight do not depend on it,
/// so it may be dropped at any time, by each rank for itself.
pub struct Communicator {
    pub(super) runtime: Arc<Runtime>,
    context: AtomicU64,
    pub(super) rank: usize,
    /// Whom point-to-point ranks name: the group, or an intercommunicator's remote group.
    pub(super) partners: Group,
    group: Group,
    inter: bool,
    pub(super) topology: Option<Cartesian>,
    /// How many collective calls have begun.
    pub(super) collectives: AtomicU32,
}

impl Communicator {
    /// `group` includes this rank, and all members of both groups give the same, fresh `context`.
    pub(super) fn new(runtime: Arc<Runtime>, context: Context, group: Group, remote: Option<Group>) -> Self {
        Self {
            rank: group.rank_of(runtime.job().me).expect("a communicator includes its rank"),
            runtime,
            context: AtomicU64::new(context.0),
            inter: remote.is_some(),
            partners: remote.unwrap_or_else(|| group.clone()),
            group,
            topology: None,
            collectives: AtomicU32::new(0),
        }
    }

    /// All ranks of the job. Make it once.
    pub fn world(runtime: &Arc<Runtime>) -> Self {
        Self::new(Arc::clone(runtime), Context::WORLD, (0..runtime.job().size).map(Peer).collect(), None)
    }

    /// This rank alone. Make it once.
    pub fn only_self(runtime: &Arc<Runtime>) -> Self {
        Self::new(Arc::clone(runtime), Context::SELF, [runtime.job().me].into_iter().collect(), None)
    }

    /// The rank that this communicator belongs to.
    #[inline(always)]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// What keeps its messages apart from all others.
    #[inline(always)]
    pub fn context(&self) -> Context {
        Context(self.context.load(Ordering::Relaxed))
    }

    /// Completes a communicator that was handed out before its members had agreed on a context.
    pub(super) fn set_context(&self, context: Context) {
        self.context.store(context.0, Ordering::Relaxed);
    }

    /// Sets what deadlock reports call it.
    pub fn set_name(&self, name: &str) {
        self.runtime.name_context(self.context(), Some(name));
    }

    /// This rank's number in the group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks in the group.
    #[inline]
    pub fn size(&self) -> usize {
        self.group.size()
    }

    /// The members; for an intercommunicator, those on this side.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The other side, if this is an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.inter.then_some(&self.partners)
    }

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
        self.runtime.leave()
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.runtime.name_context(self.context(), None);
    }
}
