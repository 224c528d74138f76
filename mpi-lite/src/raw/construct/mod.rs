//! Making communicators from others.
//!
//! One member draws a context that no rank will draw again, and tells the rest. Nothing is negotiated,
//! so any number of threads may construct at once. Communicators with no member in common may share one.

mod inter;
mod split;
mod topology;

use std::sync::Arc;

use bytemuck::Pod;

use super::collective::{Port, broadcast};
use super::{Buffer, Collective, Communicator, Context, Group, Likeness, RequestId};
use crate::{Error, ErrorClass, Result};

impl Communicator {
    /// The same ranks and topology, with a message space of their own.
    pub fn duplicate(&self) -> Result<Self> {
        let copy = self.unfinished_duplicate();
        copy.set_context(self.agree_on_context(Collective::CommDup)?);
        Ok(copy)
    }

    /// A duplicate that must not be used before [`start_duplicate`](Self::start_duplicate) is complete.
    pub fn unfinished_duplicate(&self) -> Self {
        let mut copy =
            self.child(self.runtime.fresh_context(), self.group().clone(), self.remote_group().cloned());
        copy.neighbourhood = self.neighbourhood.clone();
        copy
    }

    /// Starts to finish `copy`, which is an [`unfinished_duplicate`](Self::unfinished_duplicate) of this one.
    pub fn start_duplicate(&self, copy: Arc<impl AsRef<Self> + Send + Sync + 'static>) -> RequestId {
        let (everyone, rank) = self.everyone();
        // SAFETY: the task owns all that it uses, and none of that is tied to a thread.
        unsafe {
            self.start_collective_among(
                Collective::CommDup,
                everyone.clone(),
                rank,
                false,
                async move |port| {
                    let copy = (*copy).as_ref();
                    copy.set_context(first_rank_context(port, copy.context()).await);
                },
            )
        }
    }

    /// The communicator of `group`, for its members. Every rank calls it, and groups that differ have no
    /// member in common. On an intercommunicator each side names its own part, and the result joins the two.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        let rank = self.rank_within(group)?;
        if self.remote_group().is_some() {
            return self.split_as(Collective::CommCreate, rank.map(|_| 0), rank.unwrap_or(0) as i32);
        }
        let context = self.agree_on_context(Collective::CommCreate)?;
        Ok(rank.map(|_| self.child(context, group.clone(), None)))
    }

    /// As [`create`](Self::create), but only the members call it. `tag` tells apart calls that run at once.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        check_tag(tag)?;
        let Some(rank) = self.intra()?.rank_within(group)? else { return Ok(None) };
        let port = self.subgroup(Collective::CommCreateGroup, group, rank, tag);
        let context = port.run(first_rank_context(&port, self.runtime.fresh_context()))?;
        Ok(Some(self.child(context, group.clone(), None)))
    }

    /// How alike the two communicators are.
    pub fn compare(&self, other: &Self) -> Likeness {
        let remote = match (self.remote_group(), other.remote_group()) {
            _ if std::ptr::eq(self, other) => return Likeness::Identical,
            (Some(mine), Some(theirs)) => mine.compare(theirs),
            (None, None) => Likeness::Identical,
            _ => Likeness::Unequal,
        };
        self.group().compare(other.group()).max(remote).max(Likeness::Congruent)
    }

    fn child(&self, context: Context, group: Group, remote: Option<Group>) -> Self {
        Self::new(Arc::clone(&self.runtime), context, group, remote)
    }

    /// A collective call that gives all members, on both sides, one fresh context.
    fn agree_on_context(&self, kind: Collective) -> Result<Context> {
        let (everyone, rank) = self.everyone();
        let port = self.collective_among(kind, everyone, rank);
        port.run(first_rank_context(&port, self.runtime.fresh_context()))
    }

    /// This rank's number in `group`, which must be a part of this communicator's.
    fn rank_within(&self, group: &Group) -> Result<Option<usize>> {
        if let Some(stranger) = group.members().position(|peer| !self.group().contains(peer)) {
            let message = format!("rank {stranger} of the group is not in the communicator");
            return Err(Error::new(ErrorClass::Group, message));
        }
        Ok(group.rank_of(self.runtime.job().me))
    }
}

impl AsRef<Self> for Communicator {
    fn as_ref(&self) -> &Self {
        self
    }
}

fn check_tag(tag: i32) -> Result<()> {
    if tag < 0 { Err(super::p2p::bad_tag(tag)) } else { Ok(()) }
}

async fn first_rank_context(port: &impl Port, Context(mine): Context) -> Context {
    let mut context = [mine];
    broadcast_values(port, &mut context, 0).await;
    Context(context[0])
}

/// Broadcasts plain values.
async fn broadcast_values<T: Pod>(port: &impl Port, values: &mut [T], root: usize) {
    // SAFETY: the values are borrowed until the broadcast is over, and any bytes are valid for them.
    broadcast(port, unsafe { Buffer::new(values.as_mut_ptr().cast(), size_of_val(values)) }, root).await;
}
