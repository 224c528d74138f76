//! What one rank says about itself: a few lines of text, each with fields between tabs.

use std::fmt::Write;

use mpi_lite_bootstrap::MAX_VALUE;

use crate::engine::{ANY_SOURCE, ANY_TAG, Context, Envelope, Lane, Pending, RequestId, Stage};
use crate::raw::{Call, Collective};

/// How many entries of each list a report shows.
const MOST_ENTRIES: usize = 4;
/// In bytes, for names of calls and communicators.
const LONGEST_NAME: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Receive,
    Probe,
    Send,
    SynchronousSend,
    /// A short send that found the allowance spent.
    StarvedSend,
    /// A message that no receive has matched.
    Arrival,
}

impl Action {
    const ALL: [Self; 6] =
        [Self::Receive, Self::Probe, Self::Send, Self::SynchronousSend, Self::StarvedSend, Self::Arrival];

    pub fn is_send(self) -> bool {
        matches!(self, Self::Send | Self::SynchronousSend | Self::StarvedSend)
    }
}

/// An operation or a message.
#[derive(Clone, Debug)]
pub struct Entry {
    pub action: Action,
    pub context: u64,
    pub communicator: String,
    /// A rank of the job; `None` for any.
    pub peer: Option<usize>,
    /// `None` for any.
    pub tag: Option<i32>,
    pub bytes: usize,
    /// The collective call that it is part of, and that call's number on the communicator, from 0.
    pub collective: Option<(Collective, u32)>,
}

/// The most telling entries, and how many more there are.
#[derive(Debug, Default)]
pub struct List {
    pub entries: Vec<Entry>,
    pub more: usize,
}

#[derive(Debug)]
pub struct State {
    /// Empty for a rank that only tests and probes.
    pub call: String,
    /// How many threads are blocked.
    pub threads: usize,
    /// What the call waits for.
    pub awaited: List,
    /// The rank's other open operations.
    pub pending: List,
    pub unmatched: List,
}

/// The state of a rank whose threads are blocked in `calls`, from its engine's pending operations.
/// `name` gives the names of communicators.
pub fn describe(
    calls: &[Call],
    pending: impl Iterator<Item = (RequestId, Pending)>,
    name: impl Fn(Context) -> Option<String>,
) -> Vec<u8> {
    let pending: Vec<_> = pending.collect();
    let is_named = |id| calls.iter().any(|call| call.request == Some(id));
    // A wait that names no transfer, such as for an attached buffer to empty, is shown with all of them.
    let waits_for_any = calls.iter().any(|call| call.request.is_none() && call.pattern.is_none())
        || pending.iter().any(|&(id, request)| request.stage == Stage::External && is_named(id));

    let probe = |call: &Call| Some((Action::Probe, call.pattern?, call.peer, 0));
    let [mut awaited, mut others, mut unmatched] = [calls.iter().filter_map(probe).collect(), vec![], vec![]];
    for &(id, Pending { stage, envelope, peer, bytes, synchronous, starved, .. }) in &pending {
        let action = match stage {
            Stage::Posted | Stage::Receiving => Action::Receive,
            Stage::Queued | Stage::Sending if synchronous => Action::SynchronousSend,
            Stage::Queued | Stage::Sending if starved => Action::StarvedSend,
            Stage::Queued | Stage::Sending => Action::Send,
            Stage::Unexpected => Action::Arrival,
            _ => continue,
        };
        let list = match (action, collective(envelope)) {
            _ if action != Action::Arrival && (waits_for_any || is_named(id)) => &mut awaited,
            // Other ranks' finalizing says nothing about this one.
            (_, Some((Collective::Finalize, _))) => continue,
            (Action::Arrival, _) => &mut unmatched,
            _ => &mut others,
        };
        list.push((action, envelope, peer, bytes));
    }
    // What nearly matches explains the most.
    let wanted: Vec<_> = awaited.iter().take(MOST_ENTRIES).map(|entry| entry.1).collect();
    unmatched.sort_by_key(|entry| (wanted.iter().map(|&pattern| distance(pattern, entry.1)).min(), entry.2));
    // Of a collective's many transfers, one is enough.
    for list in [&mut others, &mut unmatched] {
        list.retain(|entry| !wanted.iter().any(|&awaited| same_collective(awaited, entry.1)));
    }
    for list in [&mut awaited, &mut others, &mut unmatched] {
        list.dedup_by(|next, kept| same_collective(next.1, kept.1));
    }

    let mut names: Vec<_> = calls.iter().map(|call| call.name).collect();
    names.sort_unstable();
    names.dedup();
    let mut text = format!("{}\t{}", printable(&names.join(", ")), calls.len());
    for mut list in [awaited, others, unmatched] {
        let all = list.len();
        list.dedup();
        list.truncate(MOST_ENTRIES);
        let _ = write!(text, "\n{}", all - list.len());
        for (action, envelope, peer, bytes) in list {
            let (context, peer) = (envelope.context(), peer.map_or(-1, |peer| i64::from(peer.0)));
            let tag = collective(envelope).map_or(envelope.tag(), |(kind, number)| kind.tag(number));
            let (action, joint) = (action as u8, envelope.lane() != Lane::PointToPoint);
            let name = printable(&name(context).unwrap_or_default());
            let _ = write!(text, "\n{action}\t{}\t{name}\t{peer}\t{tag}\t{bytes}\t{joint}", context.0);
        }
    }
    text.into_bytes()
}

fn collective(envelope: Envelope) -> Option<(Collective, u32)> {
    match envelope.lane() {
        Lane::PointToPoint => None,
        Lane::Collective => Collective::from_tag(envelope.tag()),
        Lane::Subgroup => Some((Collective::CommCreateGroup, 0)),
    }
}

fn same_collective(left: Envelope, right: Envelope) -> bool {
    left.lane() != Lane::PointToPoint
        && (left.context(), left.lane(), left.tag()) == (right.context(), right.lane(), right.tag())
}

/// How far `message` is from matching `pattern`. A wrong source is the weakest hint.
fn distance(pattern: Envelope, message: Envelope) -> u8 {
    8 * u8::from(pattern.lane() != message.lane())
        + 2 * u8::from(pattern.context() != message.context())
        + 2 * u8::from(![ANY_TAG, message.tag()].contains(&pattern.tag()))
        + 3 * u8::from(![ANY_SOURCE, message.source()].contains(&pattern.source()))
}

fn printable(name: &str) -> String {
    let fitting = name.char_indices().take_while(|(at, letter)| at + letter.len_utf8() <= LONGEST_NAME);
    fitting.map(|(_, letter)| if letter.is_control() { ' ' } else { letter }).collect()
}

impl State {
    /// Reads what [`describe`] wrote. `None` for anything else, and past 16 KiB.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut lines = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_VALUE)?.lines().peekable();
        let (call, threads) = lines.next()?.split_once('\t')?;
        let mut list = || {
            let mut list = List { entries: Vec::new(), more: lines.next()?.parse().ok()? };
            while let Some(line) = lines.next_if(|line| line.contains('\t')) {
                list.entries.push(Entry::parse(line).filter(|_| list.entries.len() < MOST_ENTRIES)?);
            }
            Some(list)
        };
        let (call, threads) = (printable(call), threads.parse().ok()?);
        Some(Self { call, threads, awaited: list()?, pending: list()?, unmatched: list()? })
    }

    /// The first thing that the rank waits for.
    pub fn obstacle(&self) -> Option<&Entry> {
        self.awaited.entries.first()
    }

    pub fn has_finalized(&self) -> bool {
        self.call == Collective::Finalize.name()
    }
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split('\t').collect();
        let [action, context, name, peer, tag, bytes, joint] = fields[..] else { return None };
        let (context, tag) = (context.parse().ok()?, tag.parse().ok()?);
        let communicator = match (Context(context), name) {
            (Context::WORLD, "") => "MPI_COMM_WORLD".to_owned(),
            (Context::SELF, "") => "MPI_COMM_SELF".to_owned(),
            (_, "") => format!("unnamed #{context}"),
            _ => printable(name),
        };
        Some(Self {
            action: *Action::ALL.get(action.parse::<usize>().ok()?)?,
            context,
            communicator,
            peer: peer.parse::<u32>().ok().map(|peer| peer as usize),
            tag: Some(tag).filter(|&tag| tag != ANY_TAG),
            bytes: bytes.parse().ok()?,
            collective: if joint.parse().ok()? { Some(Collective::from_tag(tag)?) } else { None },
        })
    }

    /// Such as `rank 3` or `any rank`.
    pub fn peer_text(&self) -> String {
        self.peer.map_or_else(|| "any rank".to_owned(), |peer| format!("rank {peer}"))
    }

    /// Such as `tag 3` or `any tag`.
    pub fn tag_text(&self) -> String {
        self.tag.map_or_else(|| "any tag".to_owned(), |tag| format!("tag {tag}"))
    }
}
