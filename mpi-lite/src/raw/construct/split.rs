//! Splitting a communicator.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::raw::collective::concatenate;
use crate::raw::{Collective, Communicator, Context, Group};

/// What `len` ranks have chosen. Regular splits, such as into rows or columns, take a few runs for each host or fewer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Run {
    /// The first rank's number, colour and key, and the step to each next. A rank with no colour inverts its number.
    first: [i32; 3],
    step: [i32; 3],
    len: i32,
    _padding: i32,
    /// A fresh context from the first rank. The new communicators take that of the first run.
    context: u64,
}

impl Run {
    fn choice(&self, index: i32) -> [i32; 3] {
        [0, 1, 2].map(|field| self.first[field].wrapping_add(self.step[field].wrapping_mul(index)))
    }

    /// Takes in the `next` run, if that continues this one.
    fn absorb(&mut self, next: &Self) -> bool {
        let gap = [0, 1, 2].map(|field| next.first[field].wrapping_sub(self.choice(self.len - 1)[field]));
        let continues = [&*self, next].iter().all(|run| run.len == 1 || run.step == gap);
        if continues {
            (self.step, self.len) = (gap, self.len + next.len);
        }
        continues
    }
}

fn compress(bytes: &mut Vec<u8>) {
    let mut runs: Vec<Run> = bytemuck::pod_collect_to_vec(bytes);
    runs.dedup_by(|next, kept| kept.absorb(next));
    *bytes = bytemuck::cast_slice(&runs).to_vec();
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
        let number = if colour.is_some() { rank as i32 } else { !(rank as i32) };
        let first = [number, colour.unwrap_or(0) as i32, key];
        let mine = Run { first, step: [0; 3], len: 1, _padding: 0, context: self.runtime.fresh_context().0 };
        let port = self.collective_among(kind, everyone, rank);
        let runs = port.run(concatenate(&port, bytemuck::bytes_of(&mine).to_vec(), compress))?;
        let runs: Vec<Run> = bytemuck::pod_collect_to_vec(&runs);
        if colour.is_none() {
            return Ok(None);
        }

        let choices = runs.iter().flat_map(|run| (0..run.len).map(|index| run.choice(index)));
        let alike = choices.filter(|&[number, colour, _]| number >= 0 && colour == first[1]);
        let mut members = Vec::from_iter(alike.map(|[number, _, key]| (key, number as u32)));
        members.sort_unstable();
        let side = |is_local| -> Group {
            let peers = members.iter().map(|&(_, rank)| everyone.peer(rank as usize));
            peers.filter(|&peer| self.group().contains(peer) == is_local).collect()
        };
        // The new communicators have no member in common, so they can share a context.
        let (context, remote) = (Context(runs[0].context), self.remote_group().map(|_| side(false)));
        let is_one_sided = remote.as_ref().is_some_and(|remote| remote.size() == 0);
        Ok((!is_one_sided).then(|| self.child(context, side(true), remote)))
    }
}
