//! Splitting a communicator.

use crate::Result;
use crate::raw::collective::{Blocks, allgather};
use crate::raw::{Buffer, Collective, Communicator, Context, Group};

/// What each rank tells the others.
#[derive(Clone, Copy)]
#[repr(C)]
struct Choice {
    /// Negative for none.
    colour: i64,
    key: i64,
    context: u64,
}

impl Communicator {
    /// The ranks that give the same `colour`, in order of `key` and then of rank. On an intercommunicator,
    /// the result joins those of both sides, and there is none unless both have the colour.
    pub fn split(&self, colour: Option<u32>, key: i32) -> Result<Option<Self>> {
        self.split_as(Collective::CommSplit, colour, key)
    }

    /// The ranks that can share memory with this one, out of those that `take_part`.
    pub fn split_by_host(&self, take_part: bool, key: i32) -> Result<Option<Self>> {
        self.split(take_part.then(|| self.runtime.neighbours()[0].0), key)
    }

    pub(super) fn split_as(&self, kind: Collective, colour: Option<u32>, key: i32) -> Result<Option<Self>> {
        let (everyone, rank) = self.everyone();
        let mine = Choice {
            colour: colour.map_or(-1, i64::from),
            key: key.into(),
            context: self.runtime.fresh_context().0,
        };
        let mut choices = vec![mine; everyone.size()];
        // SAFETY: the choices are left alone until the call is over, and any bytes are valid for them.
        let whole = unsafe { Buffer::new(choices.as_mut_ptr().cast(), size_of_val(&choices[..])) };
        let port = self.collective_among(kind, &everyone, rank);
        port.run(allgather(&port, None, Blocks::Even { whole, len: size_of::<Choice>() }))?;
        if colour.is_none() {
            return Ok(None);
        }

        let mut members: Vec<_> =
            choices.iter().zip(everyone.peers()).filter(|(choice, _)| choice.colour == mine.colour).collect();
        members.sort_by_key(|(choice, _)| choice.key);
        let side = |is_local| -> Group {
            members
                .iter()
                .map(|(_, peer)| **peer)
                .filter(|&peer| self.group().contains(peer) == is_local)
                .collect()
        };
        let (context, remote) = (Context(members[0].0.context), self.remote_group().map(|_| side(false)));
        let is_one_sided = remote.as_ref().is_some_and(|remote| remote.size() == 0);
        Ok((!is_one_sided).then(|| self.child(context, side(true), remote)))
    }
}
