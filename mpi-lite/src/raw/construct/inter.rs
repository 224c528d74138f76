//! Intercommunicators.

use mpi_lite_transport::Peer;

use super::{broadcast_values, check_tag};
use crate::raw::collective::{BlockingPort, Port};
use crate::raw::{Buffer, Collective, Communicator, Context, Group};
use crate::{Error, ErrorClass, Result};

impl Communicator {
    /// Joins this communicator's group to another one, whose ranks make the same call. Each group's
    /// `leader` reaches the other's as rank `remote_leader` of `bridge`. Only it needs those, and `tag`.
    pub fn connect(&self, leader: i32, bridge: Option<&Self>, remote_leader: i32, tag: i32) -> Result<Self> {
        member(self.intra()?.group(), "local leader", leader)?;
        let leader = leader as usize;
        let swapped = if self.rank == leader {
            self.swap_groups(bridge, remote_leader, tag)
        } else {
            Ok((0, Vec::new()))
        };
        // A leader that failed says so with an empty group, so that the others do not wait for ever.
        let (context, mut peers) = swapped.clone().unwrap_or_default();
        let (port, mut summary) =
            (self.collective(Collective::IntercommCreate), [context, peers.len() as u64]);
        port.run(broadcast_values(&port, &mut summary, leader))?;
        peers.resize(summary[1] as usize, 0);
        port.run(broadcast_values(&port, &mut peers, leader))?;

        let remote: Group = swapped.map(|_| peers.into_iter().map(Peer).collect())?;
        if remote.size() == 0 {
            return Err(Error::new(
                ErrorClass::Other,
                format!("the call failed on the local leader, rank {leader}"),
            ));
        }
        if let Some(shared) = remote.members().find_map(|peer| self.group().rank_of(peer)) {
            return Err(Error::new(
                ErrorClass::Comm,
                format!("local rank {shared} is in the remote group too"),
            ));
        }
        Ok(self.child(Context(summary[0]), self.group().clone(), Some(remote)))
    }

    /// The two leaders swap their groups, and settle on a context.
    fn swap_groups(&self, bridge: Option<&Self>, remote_leader: i32, tag: i32) -> Result<(u64, Vec<u32>)> {
        let missing = || Error::new(ErrorClass::Comm, "the leader's peer communicator is not valid");
        let bridge = bridge.ok_or_else(missing)?;
        let other = member(&bridge.partners, "remote leader", remote_leader)?;
        if self.group().contains(other) {
            let message = format!("remote leader {remote_leader} is in the local group");
            return Err(Error::new(ErrorClass::Rank, message));
        }
        check_tag(tag)?;
        let pair = [self.runtime.job().me, other].into_iter().collect();
        let port = bridge.subgroup(Collective::IntercommCreate, &pair, 0, tag);

        let (mine, mut theirs) = ([self.runtime.fresh_context().0, self.size() as u64], [0; 2]);
        swap_values(&port, &mine, &mut theirs)?;
        let local: Vec<_> = self.group().members().map(|peer| peer.0).collect();
        let mut remote = vec![0; theirs[1] as usize];
        swap_values(&port, &local, &mut remote)?;
        Ok((mine[0].min(theirs[0]), remote))
    }

    /// Both sides of an intercommunicator as one group. If only one side says `high`, it comes last.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let [first, second] = self.sides()?.in_order(self.group(), self.remote()?);
        let (everyone, rank) = self.everyone();
        let port = self.collective_among(Collective::IntercommMerge, everyone, rank);
        let mut of_first = [u64::from(high), self.runtime.fresh_context().0];
        let mut of_second = [u64::from(high)];
        port.run(broadcast_values(&port, &mut of_first, 0))?;
        port.run(broadcast_values(&port, &mut of_second, first.size()))?;
        let group = if of_first[0] > of_second[0] { second.union(first) } else { everyone.clone() };
        Ok(self.child(Context(of_first[1]), group, None))
    }
}

fn member(group: &Group, role: &str, rank: i32) -> Result<Peer> {
    group.get(rank as usize).ok_or_else(|| {
        let last = group.size() - 1;
        Error::new(
            ErrorClass::Rank,
            format!("{role} {rank} is not in its communicator, whose ranks are 0 to {last}"),
        )
    })
}

/// Trades plain values with rank 1.
fn swap_values<T: bytemuck::Pod>(port: &BlockingPort, mine: &[T], theirs: &mut [T]) -> Result<()> {
    // SAFETY: both are borrowed until the exchange is over, and any bytes are valid for them.
    let (data, into) = unsafe {
        (
            Buffer::new(mine.as_ptr().cast(), size_of_val(mine)),
            Buffer::new(theirs.as_mut_ptr().cast(), size_of_val(theirs)),
        )
    };
    port.run(port.exchange(1, data, 1, into))
}
