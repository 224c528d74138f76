//! The two groups of an intercommunicator, and the groups that its collectives make of them.

use std::sync::OnceLock;

use mpi_lite_transport::Peer;
use parking_lot::Mutex;

use super::group::Group;

/// Making a group takes time for each member, so those that collectives need are kept.
pub(crate) struct Sides {
    pub(super) local: Group,
    pub(super) remote: Group,
    everyone: OnceLock<Group>,
    /// The local and the remote group, each followed by the last root that it had.
    rooted: [Mutex<Group>; 2],
}

impl Sides {
    /// Neither group is empty.
    pub(super) fn new(local: Group, remote: Group) -> Self {
        Self { local, remote, everyone: OnceLock::new(), rooted: Default::default() }
    }

    /// Whether the local group comes first, in an order that both sides agree on.
    pub(super) fn is_first(&self) -> bool {
        self.local.peer(0) < self.remote.peer(0)
    }

    /// The local and the remote one of two things, in the order of their groups.
    pub(super) fn in_order<T>(&self, local: T, remote: T) -> [T; 2] {
        if self.is_first() { [local, remote] } else { [remote, local] }
    }

    /// Both groups in that order, and the place of the local `rank` in them.
    pub(super) fn everyone(&self, rank: usize) -> (&Group, usize) {
        let [first, second] = self.in_order(&self.local, &self.remote);
        let everyone = self.everyone.get_or_init(|| first.members().chain(second.members()).collect());
        (everyone, if self.is_first() { rank } else { self.remote.size() + rank })
    }

    /// The local group, followed by the remote rank `root`.
    pub(super) fn with_remote_root(&self, root: usize) -> Group {
        followed_by(&self.rooted[0], &self.local, self.remote.peer(root))
    }

    /// The remote group, followed by the local rank `root`.
    pub(super) fn with_local_root(&self, root: usize) -> Group {
        followed_by(&self.rooted[1], &self.remote, self.local.peer(root))
    }
}

fn followed_by(kept: &Mutex<Group>, group: &Group, root: Peer) -> Group {
    let mut kept = kept.lock();
    if kept.get(group.size()) != Some(root) {
        *kept = group.members().chain([root]).collect();
    }
    kept.clone()
}
