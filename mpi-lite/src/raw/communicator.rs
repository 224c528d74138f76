//! A group of ranks with a message space of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::cartesian::Cartesian;
use super::group::Group;
use super::placement::Placement;
use crate::engine::Context;
use crate::runtime::Runtime;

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
    collectives: AtomicU32,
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
        Self::new(Arc::clone(runtime), Context::WORLD, Group::first(runtime.job().size), None)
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

    /// Which of the group's ranks share a host, unless all do.
    #[inline(always)]
    pub(super) fn placement(&self) -> Option<&Placement> {
        if self.runtime.is_on_one_host() { None } else { self.group.placement(self.runtime.hosts(), true) }
    }

    /// Counts a collective call, and gives its number.
    #[inline(always)]
    pub(super) fn count_collective(&self) -> u32 {
        // MPI forbids two threads to begin collectives on one communicator at once.
        let number = self.collectives.load(Ordering::Relaxed);
        self.collectives.store(number.wrapping_add(1), Ordering::Relaxed);
        number
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.runtime.name_context(self.context(), None);
    }
}
