//! The collectives of an intercommunicator. Each is made of those of an intracommunicator, and so knows the hosts.
//!
//! The port is that of the local group, whose leader is its rank 0.

use std::iter;

use super::blocks::{Blocks, Rooted, cuts_of};
use super::operands::{Items, Operands};
use super::port::{Port, Regroup};
use super::scratch::Scratch;
use super::tuning;
use crate::buffer::Buffer;
use crate::raw::group::Group;
use crate::raw::sides::Sides;

const LEADER: usize = 0;

/// One rank's part in a call that has a root, on an intercommunicator.
#[derive(Clone)]
pub enum Role<R, M> {
    /// The root, as with `MPI_ROOT`.
    Root(R),
    /// Another rank of the root's group, as with `MPI_PROC_NULL`. It does nothing.
    Bystander,
    /// A rank of the other group.
    Member {
        /// The root's rank in the remote group.
        root: usize,
        /// This rank's data.
        own: M,
    },
}

pub(super) async fn barrier(port: &impl Regroup, sides: &Sides) {
    let (everyone, rank) = sides.everyone(port.rank());
    let both = port.among(everyone, rank);
    super::barrier::barrier(&both).await;
    port.absorb(both);
}

/// The root sends to the other group's leader.
pub(super) async fn broadcast(port: &impl Regroup, sides: &Sides, role: Role<Buffer, Buffer>) {
    let remote = port.among(&sides.remote, 0);
    match role {
        Role::Root(data) => remote.send(LEADER, data).await,
        Role::Bystander => {}
        Role::Member { root, own } => {
            if port.rank() == LEADER {
                remote.receive(root, own.clone()).await;
            }
            super::broadcast::broadcast(port, own, LEADER).await;
        }
    }
    port.absorb(remote);
}

/// Among the other group and the root.
pub(super) async fn gather(port: &impl Regroup, sides: &Sides, role: Role<Blocks, Buffer>) {
    let Some((group, rank, role)) = with_root(sides, port.rank(), role) else { return };
    let joined = port.among(&group, rank);
    super::gather::gather(&joined, role, group.size() - 1).await;
    port.absorb(joined);
}

/// Among the other group and the root.
pub(super) async fn scatter(port: &impl Regroup, sides: &Sides, role: Role<Blocks, Buffer>) {
    let Some((group, rank, role)) = with_root(sides, port.rank(), role) else { return };
    let joined = port.among(&group, rank);
    super::scatter::scatter(&joined, role, group.size() - 1).await;
    port.absorb(joined);
}

/// The ranks that take part, of which the root is the last and has an empty block; and this rank's number and role among them.
fn with_root(sides: &Sides, rank: usize, role: Role<Blocks, Buffer>) -> Option<(Group, usize, Rooted)> {
    match role {
        Role::Root(all) => {
            let members = sides.remote.size();
            let all =
                Blocks::Uneven((0..members).map(|rank| all.block(rank)).chain([Buffer::EMPTY]).collect());
            Some((sides.with_local_root(rank), members, Rooted::Root { all, own: None }))
        }
        Role::Bystander => None,
        Role::Member { root, own } => Some((sides.with_remote_root(root), rank, Rooted::Uneven(own))),
    }
}

/// Each leader gathers the other group's blocks, and broadcasts them.
pub(super) async fn allgather(port: &impl Regroup, sides: &Sides, own: Buffer, all: Blocks) {
    let (members, mut scratch) = (0..sides.remote.size(), Scratch::new());
    let (stage, staged) = match &all {
        Blocks::Even { whole, .. } => (whole.clone(), all.clone()),
        Blocks::Uneven(blocks) => {
            let cuts = cuts_of(blocks.iter().map(Buffer::len));
            // SAFETY: `scratch` outlives every step below.
            let stage = unsafe { scratch.buffer(cuts[members.end]) };
            let parts = cuts.windows(2).map(|cut| stage.slice(cut[0]..cut[1])).collect();
            (stage, Blocks::Uneven(parts))
        }
    };
    let takes = if port.rank() == LEADER { Role::Root(staged.clone()) } else { Role::Bystander };
    for role in sides.in_order(Role::Member { root: LEADER, own }, takes) {
        gather(port, sides, role).await;
    }
    super::broadcast::broadcast(port, stage, LEADER).await;
    if let Blocks::Uneven(blocks) = &all {
        members.for_each(|rank| blocks[rank].copy_from(&staged.block(rank)));
    }
}

/// Among both groups, with nothing for a rank's own.
pub(super) async fn alltoall(port: &impl Regroup, sides: &Sides, data: Blocks, into: Blocks) {
    let [data, into] = [data, into].map(|blocks| {
        let remote = Vec::from_iter((0..sides.remote.size()).map(|rank| blocks.block(rank)));
        let [first, second] = sides.in_order(vec![Buffer::EMPTY; port.size()], remote);
        Blocks::Uneven(iter::chain(first, second).collect())
    });
    let (everyone, rank) = sides.everyone(port.rank());
    let both = port.among(everyone, rank);
    super::alltoall::alltoall(&both, Some(data), into).await;
    port.absorb(both);
}

/// The other group reduces to its leader, which sends to the root.
pub(super) async fn reduce(port: &impl Regroup, sides: &Sides, role: Role<Operands, Operands>) {
    let remote = port.among(&sides.remote, 0);
    match &role {
        Role::Root(operands) => {
            let [_, output] = operands.items();
            for slab in output.segments(tuning::SLAB) {
                remote.receive(LEADER, output.part(slab).buffer()).await;
            }
        }
        Role::Bystander => {}
        Role::Member { root, own } => {
            let ([input, _], mut scratch) = (own.items(), Scratch::new());
            for slab in input.segments(tuning::SLAB) {
                if let Some(result) = at_leader(port, input.part(slab), &mut scratch).await {
                    remote.send(*root, result.buffer()).await;
                }
            }
        }
    }
    port.absorb(remote);
}

pub(super) async fn allreduce(port: &impl Regroup, sides: &Sides, operands: &Operands) {
    let [input, output] = operands.items();
    swap_results(port, sides, input, output).await;
    super::broadcast::broadcast(port, output.buffer(), LEADER).await;
}

/// The local ranks' parts of the other group's result have `counts` items, or else are equal.
pub(super) async fn reduce_scatter(
    port: &impl Regroup,
    sides: &Sides,
    operands: &Operands,
    counts: Option<&[usize]>,
) {
    let ([input, output], mut scratch) = (operands.items(), Scratch::new());
    let count = |rank: usize| counts.map_or(input.count() / port.size(), |counts| counts[rank]);
    let own = output.part(0..count(port.rank())).buffer();
    let result = if port.rank() == LEADER { input.like(&mut scratch) } else { input };
    swap_results(port, sides, input, result).await;
    let role = if port.rank() == LEADER {
        let cuts = cuts_of((0..port.size()).map(count));
        let parts = cuts.windows(2).map(|cut| result.part(cut[0]..cut[1]).buffer());
        Rooted::Root { all: Blocks::Uneven(parts.collect()), own: Some(own) }
    } else {
        Rooted::Uneven(own)
    };
    super::scatter::scatter(port, role, LEADER).await;
}

/// Gives each leader the other group's input, combined. The `output` of other ranks is not touched.
async fn swap_results(port: &impl Regroup, sides: &Sides, input: Items<'_>, output: Items<'_>) {
    let (remote, mut scratch) = (port.among(&sides.remote, 0), Scratch::new());
    for slab in input.segments(tuning::SLAB) {
        if let Some(result) = at_leader(port, input.part(slab.clone()), &mut scratch).await {
            remote.exchange(LEADER, result.buffer(), LEADER, output.part(slab).buffer()).await;
        }
    }
    port.absorb(remote);
}

/// On the leader, the group's `input` combined.
async fn at_leader<'a>(port: &impl Port, input: Items<'a>, scratch: &'a mut Scratch) -> Option<Items<'a>> {
    let result = (port.rank() == LEADER).then(|| input.like(scratch));
    super::reduce::to_root(port, input, result.unwrap_or(input), LEADER).await;
    result
}
