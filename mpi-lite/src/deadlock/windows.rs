//! Deadlocks of locks and epochs.

use std::collections::BTreeMap;

use super::state::{Action, Entry, State};

/// Up to two holders of each lock, by window and target. `MPI_Win_lock_all` has no target.
pub struct Holders(BTreeMap<(u64, Option<usize>), Vec<usize>>);

impl Holders {
    pub fn of(states: &[Option<State>]) -> Self {
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        for (rank, state) in states.iter().enumerate() {
            let entries = state.iter().flat_map(|state| &state.pending.entries);
            for held in entries.filter(|entry| entry.action == Action::Hold) {
                let ranks = holders.entry((held.context, held.peer)).or_default();
                ranks.extend((ranks.len() < 2).then_some(rank));
            }
        }
        Self(holders)
    }

    /// The rank that keeps `rank` waiting for `entry`.
    pub fn blocker(&self, rank: usize, entry: &Entry) -> Option<usize> {
        if entry.action != Action::Lock {
            return entry.peer;
        }
        let holders =
            [entry.peer, None].into_iter().filter_map(|target| self.0.get(&(entry.context, target)));
        holders.flatten().copied().find(|&holder| holder != rank)
    }
}

/// Says what `rank` waits for, if that is a lock or an epoch. `blocker` is the rank in its way, with its call.
pub fn explain(rank: usize, entry: &Entry, blocker: Option<(usize, &str)>) -> Option<String> {
    let (peer, window) = (entry.peer_text(), &entry.communicator);
    let (wanted, by) = match entry.action {
        Action::Lock => (format!("{} on {peer} of {window}", entry.lock_text()), "which holds a lock there,"),
        Action::AwaitPost => (format!("MPI_Win_post on {window}"), "which has not called it,"),
        Action::AwaitComplete => (format!("MPI_Win_complete on {window}"), "which has not called it,"),
        _ => return None,
    };
    let why = blocker.map(|(other, call)| format!(", and rank {other}, {by} is in {call}"));
    Some(format!("rank {rank} waits for {wanted}{}", why.unwrap_or_default()))
}
