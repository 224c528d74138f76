//! A collective call on an intercommunicator, as a value.

use std::fmt::Display;
use std::sync::Arc;

use super::blocks::Blocks;
use super::inter::{self, Role};
use super::operands::Operands;
use super::operation::{Algorithm, Operation, check_blocks, check_shares};
use super::port::Regroup;
use crate::buffer::Buffer;
use crate::collective_kind::Collective as Kind;
use crate::error::{Error, ErrorClass, Result};
use crate::raw::communicator::Communicator;
use crate::raw::sides::Sides;
use crate::signature::Signature;

/// The arguments of a collective call on an intercommunicator. What one group gives, the other gets, so
/// [`Blocks`] are those of the remote ranks. Only the `counts` of a reduce-scatter are those of the local ones.
#[derive(Clone)]
#[allow(missing_docs)] // They are MPI's.
pub enum Inter {
    Barrier,
    Broadcast(Role<Buffer, Buffer>),
    Gather(Role<Blocks, Buffer>),
    Gatherv(Role<Blocks, Buffer>),
    Scatter(Role<Blocks, Buffer>),
    Scatterv(Role<Blocks, Buffer>),
    Allgather { own: Buffer, all: Blocks },
    Alltoall { data: Blocks, into: Blocks },
    Alltoallw { data: Blocks, into: Blocks },
    Reduce(Role<Operands, Operands>),
    Allreduce { operands: Operands },
    ReduceScatter { operands: Operands, counts: Option<Vec<usize>> },
}

impl Communicator {
    /// Checks that `root` is a rank of the remote group.
    pub fn remote_root(&self, root: impl TryInto<usize> + Display + Copy) -> Result<usize> {
        let size = self.remote()?.size();
        root.try_into().ok().filter(|&rank| rank < size).ok_or_else(|| {
            let message = format!(
                "root {root} is not MPI_ROOT, MPI_PROC_NULL or in the remote group, whose ranks are 0 to {}",
                size - 1
            );
            Error::new(ErrorClass::Root, message)
        })
    }
}

impl Operation for Inter {}

impl Algorithm for Inter {
    type Setting = Arc<Sides>;

    fn check<'a>(&self, comm: &'a Communicator) -> Result<(Kind, &'a Self::Setting)> {
        let sides = comm.sides()?;
        let remote = sides.remote.size();
        let rooted_blocks = |role: &Role<Blocks, Buffer>, kind| match role {
            Role::Root(all) => check_blocks(remote, all, [kind; 2]),
            _ => check_root(comm, role, kind),
        };
        let both_ways =
            |data, into, kinds| check_blocks(remote, data, kinds).and(check_blocks(remote, into, kinds));
        let kind = match self {
            Self::Barrier => Ok(Kind::Barrier),
            Self::Broadcast(role) => check_root(comm, role, Kind::Bcast),
            Self::Gather(role) => rooted_blocks(role, Kind::Gather),
            Self::Gatherv(role) => rooted_blocks(role, Kind::Gatherv),
            Self::Scatter(role) => rooted_blocks(role, Kind::Scatter),
            Self::Scatterv(role) => rooted_blocks(role, Kind::Scatterv),
            Self::Allgather { all, .. } => check_blocks(remote, all, [Kind::Allgather, Kind::Allgatherv]),
            Self::Alltoall { data, into } => both_ways(data, into, [Kind::Alltoall, Kind::Alltoallv]),
            Self::Alltoallw { data, into } => both_ways(data, into, [Kind::Alltoallw; 2]),
            Self::Reduce(role) => check_root(comm, role, Kind::Reduce),
            Self::Allreduce { .. } => Ok(Kind::Allreduce),
            Self::ReduceScatter { operands, counts } => {
                check_shares(comm.size(), operands, counts.as_deref())
            }
        };
        Ok((kind?, sides))
    }

    /// The two groups number the root differently, so it is left open.
    fn signature(&self, _: Kind) -> Signature {
        match self {
            Self::Broadcast(Role::Root(data) | Role::Member { own: data, .. }) => {
                Signature::of_length(data.len())
            }
            Self::Reduce(Role::Root(operands) | Role::Member { own: operands, .. })
            | Self::Allreduce { operands } => operands.signature(),
            _ => Signature::ANY,
        }
    }

    fn has_callback(&self) -> bool {
        match self {
            Self::Reduce(Role::Member { own: operands, .. })
            | Self::Allreduce { operands }
            | Self::ReduceScatter { operands, .. } => operands.has_callback(),
            _ => false,
        }
    }

    async fn run(self, port: &impl Regroup, sides: &Self::Setting) {
        match self {
            Self::Barrier => inter::barrier(port, sides).await,
            Self::Broadcast(role) => inter::broadcast(port, sides, role).await,
            Self::Gather(role) | Self::Gatherv(role) => inter::gather(port, sides, role).await,
            Self::Scatter(role) | Self::Scatterv(role) => inter::scatter(port, sides, role).await,
            Self::Allgather { own, all } => inter::allgather(port, sides, own, all).await,
            Self::Alltoall { data, into } | Self::Alltoallw { data, into } => {
                inter::alltoall(port, sides, data, into).await;
            }
            Self::Reduce(role) => inter::reduce(port, sides, role).await,
            Self::Allreduce { operands } => inter::allreduce(port, sides, &operands).await,
            Self::ReduceScatter { operands, counts } => {
                inter::reduce_scatter(port, sides, &operands, counts.as_deref()).await;
            }
        }
    }
}

fn check_root<R, M>(comm: &Communicator, role: &Role<R, M>, kind: Kind) -> Result<Kind> {
    match role {
        Role::Member { root, .. } => comm.remote_root(*root).map(|_| kind),
        Role::Root(_) | Role::Bystander => Ok(kind),
    }
}
