//! A group of ranks with a message space of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::group::Group;
use super::history::History;
use super::placement::Placement;
use super::sides::Sides;
use super::topology::{Neighbourhood, Topology};
use crate::engine::Context;
use crate::error::{Error, ErrorClass, Result};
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
    /// Only an intercommunicator has them.
    sides: Option<Arc<Sides>>,
    pub(super) neighbourhood: Option<Arc<Neighbourhood>>,
    pub(super) history: History,
    /// How many persistent collectives have been made. They are counted apart, as one may outlast a wrap of the other count.
    persistent_collectives: AtomicU32,
}

impl Communicator {
    /// `group` includes this rank, and all members of both groups give the same, fresh `context`.
    pub(super) fn new(runtime: Arc<Runtime>, context: Context, group: Group, remote: Option<Group>) -> Self {
        Self {
            rank: group.rank_of(runtime.job().me).expect("a communicator includes its rank"),
            runtime,
            context: AtomicU64::new(context.0),
            sides: remote.clone().map(|remote| Arc::new(Sides::new(group.clone(), remote))),
            partners: remote.unwrap_or_else(|| group.clone()),
            group,
            neighbourhood: None,
            history: History::new(),
            persistent_collectives: AtomicU32::new(0),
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
        self.sides.is_some().then_some(&self.partners)
    }

    /// The other side, for a call that needs an intercommunicator.
    pub fn remote(&self) -> Result<&Group> {
        Ok(&self.sides()?.remote)
    }

    pub(super) fn sides(&self) -> Result<&Arc<Sides>> {
        self.sides.as_ref().ok_or_else(|| Error::new(ErrorClass::Comm, "the call needs an intercommunicator"))
    }

    /// This communicator, for a call that is not defined on an intercommunicator.
    #[inline(always)]
    pub fn intra(&self) -> Result<&Self> {
        let refusal =
            |_| Err(Error::new(ErrorClass::Comm, "the call is not defined on an intercommunicator"));
        self.remote_group().map_or(Ok(self), refusal)
    }

    /// The members of both sides, if there are two, in an order that all agree on; and this rank's place.
    pub(super) fn everyone(&self) -> (&Group, usize) {
        self.sides.as_ref().map_or((&self.group, self.rank), |sides| sides.everyone(self.rank))
    }

    /// How the ranks are connected, if the communicator was made with a topology.
    pub fn topology(&self) -> Option<&Topology> {
        self.neighbourhood.as_ref().map(|neighbourhood| &neighbourhood.topology)
    }

    /// How many blocks this rank receives in a neighbour collective, and how many it sends.
    #[inline]
    pub fn degrees(&self) -> Result<[usize; 2]> {
        Ok(self.neighbourhood()?.degrees)
    }

    #[inline]
    pub(super) fn neighbourhood(&self) -> Result<&Arc<Neighbourhood>> {
        let lacks = || Error::new(ErrorClass::Topology, "the communicator has no topology, so no neighbours");
        self.neighbourhood.as_ref().ok_or_else(lacks)
    }

    /// Which of the group's ranks share a host, unless all do.
    #[inline(always)]
    pub(super) fn placement(&self) -> Option<&Placement> {
        if self.runtime.is_on_one_host() { None } else { self.group.placement(self.runtime.hosts(), true) }
    }

    /// Counts a persistent collective, and gives its number.
    pub(super) fn count_persistent_collective(&self) -> u32 {
        self.persistent_collectives.fetch_add(1, Ordering::Relaxed)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.runtime.name_context(self.context(), None);
    }
}
