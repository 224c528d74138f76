//! The likely causes of a deadlock, in plain words.
//!
//! Most ranks only wait for one that is stuck itself. Following who waits for whom leads to a knot:
//! a cycle, or a rank that waits for a finished one or for no one in particular. Only knots are explained.

use super::ranks::{group, ranges};
use super::state::{Action, Entry, State};
use super::windows::{self, Holders};
use crate::collective_kind::Collective;
use crate::engine::OutOfMemory;
use crate::signature::Signature;

const MOST_CAUSES: usize = 4;
/// How many ranks of a cycle, or groups of ranks, one sentence names.
const MOST_NAMED: usize = 4;

/// Causes that differ only in their numbers are given once.
pub fn likely(states: &[Option<State>]) -> Vec<String> {
    let job = Job { states, holders: Holders::of(states) };
    let mut causes: Vec<_> = job.knots().iter().flat_map(|knot| job.explain(knot)).collect();
    if states.iter().flatten().all(State::has_finalized) {
        let made = |_: &State, entry: &Entry| Some(format!("after {}", entry.collective?.1));
        let ranks = job.ranks_by(made);
        causes.push(format!("ranks finalize after different numbers of collective calls: {ranks}"));
    }
    let wordings = causes.iter().map(|cause| cause.replace(|letter: char| letter.is_ascii_digit(), ""));
    let first = |(_, alike): (_, Vec<usize>)| {
        let mut distinct: Vec<_> = alike.iter().map(|&place| &causes[place]).collect();
        distinct.dedup();
        format!("{}{}", distinct[0], and_more(distinct.len() - 1))
    };
    group(wordings.enumerate()).into_iter().take(MOST_CAUSES).map(first).collect()
}

/// Names the first rank that has no memory for more unexpected messages, if there is one.
pub fn lack_of_memory(states: &[Option<State>]) -> Option<String> {
    let mut full =
        states.iter().enumerate().filter_map(|(rank, state)| Some((rank, state.as_ref()?.out_of_memory?)));
    let (rank, OutOfMemory { sender, held, share }) = full.next()?;
    let others = and_more(full.count());
    let [held, share] = [held, share].map(|bytes| bytes.div_ceil(1 << 20));
    Some(format!(
        "rank {rank} is out of memory for messages that it has not yet received: it holds {held} MiB of them from \
         {sender}, and its share of the free memory is {share} MiB{others}. Receive them sooner, send fewer \
         ahead, or give each rank more memory"
    ))
}

fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" (and {count} more like this)") }
}

struct Job<'a> {
    states: &'a [Option<State>],
    holders: Holders,
}

impl Job<'_> {
    fn state(&self, rank: usize) -> Option<&State> {
        self.states.get(rank)?.as_ref()
    }

    fn obstacle(&self, rank: usize) -> Option<&Entry> {
        self.state(rank)?.obstacle()
    }

    fn is_blocked(&self, rank: usize) -> bool {
        self.state(rank).is_some_and(|state| !state.has_finalized())
    }

    /// The blocked rank that `rank` waits for.
    fn awaited_rank(&self, rank: usize) -> Option<usize> {
        self.holders.blocker(rank, self.obstacle(rank)?).filter(|&peer| self.is_blocked(peer))
    }

    /// The ranks of each knot, each of which waits for the next.
    fn knots(&self) -> Vec<Vec<usize>> {
        let (mut seen, mut knots) = (vec![false; self.states.len()], Vec::new());
        for start in (0..self.states.len()).filter(|&rank| self.is_blocked(rank)) {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(rank) = next.filter(|&rank| !seen[rank]) {
                (seen[rank], next) = (true, self.awaited_rank(rank));
                path.push(rank);
            }
            let knot = path.iter().position(|&rank| Some(rank) == next.or(path.last().copied()));
            knots.extend(knot.map(|start| path.split_off(start)));
        }
        knots
    }

    fn explain(&self, knot: &[usize]) -> Vec<String> {
        let mut causes: Vec<_> = knot
            .iter()
            .filter_map(|&rank| {
                self.lock_or_epoch(rank)
                    .or_else(|| self.mismatch(rank))
                    .or_else(|| self.differing_arguments(rank))
            })
            .collect();
        if causes.is_empty() {
            // A message from another rank may well be for a later receive, so this does not stand alone.
            causes.extend(knot.iter().filter_map(|&rank| self.wrong_source(rank)));
            causes.extend(if self.awaited_rank(knot[0]).is_some() {
                self.cycle(knot)
            } else {
                Some(self.dead_end(knot[0]))
            });
        }
        causes
    }

    fn lock_or_epoch(&self, rank: usize) -> Option<String> {
        let entry = self.obstacle(rank)?;
        let blocker =
            self.holders.blocker(rank, entry).and_then(|other| Some((other, &*self.state(other)?.call)));
        windows::explain(rank, entry, blocker)
    }

    /// Each awaited receive or probe of `rank`, with each unmatched message of the same kind.
    fn near_misses(&self, rank: usize) -> impl Iterator<Item = (&Entry, &Entry)> {
        self.state(rank).into_iter().flat_map(|state| {
            let receives = state.awaited.entries.iter().chain(&state.pending.entries);
            let pairs =
                receives.flat_map(|wanted| state.unmatched.entries.iter().map(move |came| (wanted, came)));
            pairs.filter(|(wanted, came)| {
                !wanted.action.is_send() && wanted.collective.is_some() == came.collective.is_some()
            })
        })
    }

    /// A message has come from the right rank, but with another tag, communicator or collective call.
    fn mismatch(&self, rank: usize) -> Option<String> {
        self.near_misses(rank).find_map(|(wanted, came)| {
            let (same_context, sender) = (wanted.context == came.context, came.peer_text());
            if let Some(((kind, number), (other, other_number))) = wanted.collective.zip(came.collective) {
                let (mine, theirs) = (kind.name(), other.name());
                // Ranks that are still in their calls are better named all at once, by `cycle`.
                let left = self.obstacle(came.peer?).is_none_or(|now| now.collective != came.collective);
                let same_place = number == other_number && kind.is_persistent() == other.is_persistent();
                return (same_context && same_place && kind != other && left)
                    .then(|| format!("rank {rank} called {mine} where {sender} called {theirs}"));
            }
            let waits = format!("rank {rank} waits for {} from {}", wanted.tag_text(), wanted.peer_text());
            let who = if wanted.peer.is_some() { "which".to_owned() } else { format!("but {sender}") };
            match (accepts(wanted.peer, came.peer), accepts(wanted.tag, came.tag), same_context) {
                (true, false, true) => Some(format!("{waits}, {who} sent {}", came.tag_text())),
                (true, true, false) => Some(format!(
                    "{waits} on {}, but {sender} sent it on {}",
                    wanted.communicator, came.communicator
                )),
                _ => None,
            }
        })
    }

    /// Another rank is in the same collective call as `rank`, or has left it a message, with other arguments.
    fn differing_arguments(&self, rank: usize) -> Option<String> {
        let ours = self.obstacle(rank)?;
        let (call, _) = ours.collective?;
        let awaited = ours.peer.and_then(|peer| Some((peer, self.obstacle(peer)?)));
        let unmatched = self.state(rank)?.unmatched.entries.iter();
        let mut others = awaited.into_iter().chain(unmatched.filter_map(|came| Some((came.peer?, came))));
        others.find_map(|(other, theirs)| {
            ((theirs.context, theirs.collective) == (ours.context, ours.collective)).then_some(())?;
            let mut pair = [(rank, ours.signature), (other, theirs.signature)];
            pair.sort_by_key(|&(rank, _)| rank);
            let found = Signature::compare(call, pair.map(|(_, signature)| signature), [None; 2])?;
            Some(found.between(pair.map(|(rank, _)| rank), call))
        })
    }

    fn wrong_source(&self, rank: usize) -> Option<String> {
        let (wanted, came) = self.near_misses(rank).find(|(wanted, came)| {
            wanted.collective.is_none() && wanted.context == came.context && accepts(wanted.tag, came.tag)
        })?;
        let (tag, named, sender) = (wanted.tag_text(), wanted.peer_text(), came.peer_text());
        Some(format!("rank {rank} waits for {tag} from {named}, but it came from {sender}"))
    }

    fn dead_end(&self, rank: usize) -> String {
        let Some(entry) = self.obstacle(rank) else {
            return format!("rank {rank} waits for a generalized request that no thread is left to complete");
        };
        let (peer, tag) = (entry.peer_text(), entry.tag_text());
        match (entry.collective, entry.peer) {
            (_, None) => format!("rank {rank} waits for {tag} from any rank, and no rank is left to send it"),
            (Some((kind, number)), Some(other)) => {
                let last = self.obstacle(other).filter(|last| last.context == entry.context);
                let has_passed = last.and_then(|last| last.collective).is_some_and(|(_, made)| made > number);
                format!(
                    "rank {rank} waits in {} for {peer}, which {}",
                    kind.name(),
                    absence(kind, has_passed)
                )
            }
            _ if entry.action.is_send() => {
                format!(
                    "rank {rank} sends {tag} to {peer}, which has called MPI_Finalize without receiving it"
                )
            }
            _ => format!("rank {rank} waits for {tag} from {peer}, which has called MPI_Finalize"),
        }
    }

    fn cycle(&self, knot: &[usize]) -> Option<String> {
        let entries: Vec<_> = knot.iter().map(|&rank| self.obstacle(rank)).collect::<Option<_>>()?;
        if entries.iter().any(|entry| entry.collective.is_some()) {
            return Some(self.collective_cycle(&entries));
        }
        let mut order: Vec<_> = knot.iter().take(MOST_NAMED).map(usize::to_string).collect();
        order.extend((knot.len() > MOST_NAMED).then(|| "...".to_owned()));
        let (first, order) = (knot[0], format!("{} -> {}", order.join(" -> "), knot[0]));
        let sends = entries.iter().filter(|entry| entry.action.is_send()).count();
        Some(if knot.len() == 1 && sends == 1 {
            format!("rank {first} sends to itself before it receives; use MPI_Sendrecv or MPI_Isend")
        } else if sends == knot.len() {
            let why = match entries[0].action {
                Action::SynchronousSend => "a synchronous send waits for its receive".to_owned(),
                _ => format!("a message of {} bytes is too long to be buffered", entries[0].bytes),
            };
            format!("each rank sends before it receives ({order}), and {why}; use MPI_Sendrecv or MPI_Isend")
        } else if knot.len() == 1 {
            format!("rank {first} waits for a message from itself")
        } else if sends == 0 {
            format!("each rank receives before it sends, in a cycle ({order})")
        } else {
            format!("ranks wait for each other in a cycle of sends and receives ({order})")
        })
    }

    fn collective_cycle(&self, entries: &[&Entry]) -> String {
        let kind = |entry: &Entry| entry.collective.map(|(kind, _)| kind.name());
        let call = |state: &State, entry: &Entry| format!("in {}", kind(entry).unwrap_or(&state.call));
        let first = entries[0];
        if entries.iter().any(|entry| kind(entry) != kind(first)) {
            self.ranks_by(|state, entry| (!state.has_finalized()).then(|| call(state, entry)))
        } else if entries.iter().any(|entry| entry.context != first.context) {
            let on =
                |state: &State, entry: &Entry| format!("{} on {}", call(state, entry), entry.communicator);
            self.ranks_by(|state, entry| (kind(entry) == kind(first)).then(|| on(state, entry)))
        } else if entries.iter().any(|entry| entry.collective != first.collective) {
            let place = |_: &State, entry: &Entry| {
                Some(format!(
                    "in call {}",
                    entry.collective.filter(|_| entry.context == first.context)?.1 + 1
                ))
            };
            format!(
                "ranks differ in their order of collective calls on {}: {}",
                first.communicator,
                self.ranks_by(place)
            )
        } else {
            let (kind, _) = first.collective.expect("one entry is collective, and all are alike");
            format!("ranks wait for each other within one {}: {}", kind.name(), disagreement(kind))
        }
    }

    /// Such as `rank 2 is in MPI_Bcast, the others in MPI_Barrier`, with the fewest first.
    fn ranks_by(&self, label: impl Fn(&State, &Entry) -> Option<String>) -> String {
        let labelled = |rank| Some((rank, label(self.state(rank)?, self.obstacle(rank)?)?));
        let mut groups = group((0..self.states.len()).filter_map(labelled));
        groups.sort_by_key(|(_, ranks)| ranks.len());
        let everyone = groups.iter().map(|(_, ranks)| ranks.len()).sum::<usize>() == self.states.len();
        let clause = |(place, (label, ranks)): (usize, &(String, Vec<usize>))| match (place, ranks.len()) {
            (0, 1) => format!("rank {} is {label}", ranks[0]),
            (0, _) => format!("ranks {} are {label}", ranges(ranks)),
            (_, 1) => format!("rank {} {label}", ranks[0]),
            _ if everyone && place + 1 == groups.len() => format!("the others {label}"),
            _ => format!("ranks {} {label}", ranges(ranks)),
        };
        groups.iter().enumerate().take(MOST_NAMED).map(clause).collect::<Vec<_>>().join(", ")
    }
}

/// Whether a field of a pattern, where `None` is the wildcard, matches that of a message.
fn accepts<T: PartialEq>(wanted: Option<T>, came: Option<T>) -> bool {
    wanted.is_none() || wanted == came
}

/// Why a rank that has finalized is missing from a collective call. It `has_passed` if it made more calls than came before that one.
fn absence(kind: Collective, has_passed: bool) -> String {
    if kind.is_persistent() {
        "has called MPI_Finalize: it probably did not start the request".to_owned()
    } else if has_neighbours(kind) {
        format!("has called MPI_Finalize: either it skipped the call, or {}", disagreement(kind))
    } else if !has_passed {
        "has called MPI_Finalize instead".to_owned()
    } else if kind.has_root() {
        format!("has left it: {}", disagreement(kind))
    } else {
        "made another call in its place".to_owned()
    }
}

/// Why ranks that all make the same call may still miss each other.
fn disagreement(kind: Collective) -> &'static str {
    match kind {
        Collective::CommCreateGroup => "the ranks probably disagree about its group or its tag",
        Collective::IntercommCreate => "the ranks probably disagree about its leaders or its tag",
        _ if has_neighbours(kind) => "the ranks probably disagree about who are neighbours",
        _ => "the ranks probably disagree about its root or its counts",
    }
}

fn has_neighbours(kind: Collective) -> bool {
    kind.name().starts_with("MPI_Neighbor_")
}
