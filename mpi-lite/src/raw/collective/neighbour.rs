//! Collectives among the neighbours in a topology.

use std::sync::Arc;

use smallvec::SmallVec;

use super::blocks::Blocks;
use super::operation::{Algorithm, Operation, check_blocks};
use super::port::{Port, Regroup};
use super::tuning;
use crate::buffer::Buffer;
use crate::collective_kind::Collective as Kind;
use crate::error::{Error, ErrorClass, Result};
use crate::raw::communicator::Communicator;
use crate::raw::topology::{Neighbourhood, Route};

/// So many transfers need no allocation: those of a 27-point stencil.
const INLINE_TRANSFERS: usize = 64;

/// The arguments of a neighbour collective. What it sends has a block for each of the rank's destinations,
/// and what it receives has one for each source. On a grid, those are the ranks before and after it along each axis.
#[derive(Clone)]
#[allow(missing_docs)] // They are MPI's.
pub enum Neighbours {
    Allgather { own: Buffer, all: Blocks },
    Alltoall { data: Blocks, into: Blocks },
    Alltoallw { data: Blocks, into: Blocks },
}

impl Operation for Neighbours {}

impl Algorithm for Neighbours {
    type Setting = Arc<Neighbourhood>;

    #[inline]
    fn check<'a>(&self, comm: &'a Communicator) -> Result<(Kind, &'a Self::Setting)> {
        let neighbourhood = comm.neighbourhood()?;
        if neighbourhood.lacks_loop {
            let message = "this rank is among its own sources more often than among its destinations";
            return Err(Error::new(ErrorClass::Topology, message));
        }
        let [sources, destinations] = neighbourhood.degrees;
        let (data, into, kinds) = match self {
            Self::Allgather { all, .. } => (None, all, [Kind::NeighborAllgather, Kind::NeighborAllgatherv]),
            Self::Alltoall { data, into } => {
                (Some(data), into, [Kind::NeighborAlltoall, Kind::NeighborAlltoallv])
            }
            Self::Alltoallw { data, into } => (Some(data), into, [Kind::NeighborAlltoallw; 2]),
        };
        data.map(|data| check_blocks(destinations, data, kinds)).transpose()?;
        Ok((check_blocks(sources, into, kinds)?, neighbourhood))
    }

    fn has_callback(&self) -> bool {
        false
    }

    #[inline]
    async fn run(self, port: &impl Regroup, neighbourhood: &Self::Setting) {
        match &self {
            Self::Allgather { own, all } => exchange(port, neighbourhood, |_| own.clone(), all).await,
            Self::Alltoall { data, into } | Self::Alltoallw { data, into } => {
                exchange(port, neighbourhood, |block| data.block(block), into).await;
            }
        }
    }
}

/// One message along each edge. All sends start before anything is waited for, so the ranks need not agree on more.
async fn exchange<P: Port>(
    port: &P,
    neighbourhood: &Neighbourhood,
    data: impl Fn(usize) -> Buffer,
    into: &Blocks,
) {
    let Neighbourhood { receives, sends, loops, .. } = neighbourhood;
    let mut pending = SmallVec::<[P::Pending; INLINE_TRANSFERS]>::new();
    port.allow_spare_space();
    // Short blocks are received one by one, on the fast path. Long ones must be able to move at the same time.
    let are_short = match into {
        Blocks::Even { len, .. } => *len <= tuning::SHORT_BLOCK,
        Blocks::Uneven(blocks) => blocks.iter().all(|block| block.len() <= tuning::SHORT_BLOCK),
    };
    let (posted, one_by_one) = receives.split_at(if are_short { 0 } else { receives.len() });
    for &Route { block, rank } in posted {
        pending.push(port.start_receive(rank, into.block(block)));
    }
    for &Route { block, rank } in sends {
        pending.push(port.start_send(rank, data(block)));
    }
    for &[sent, received] in loops {
        port.copy(&data(sent), &into.block(received));
    }
    for &Route { block, rank } in one_by_one {
        port.receive(rank, into.block(block)).await;
    }
    for transfer in pending.drain(..) {
        port.wait(transfer).await;
    }
}
