//! What one rank has said about itself: a few lines of text, each with fields between tabs.
//!
//! The first has the calls, the number of threads and any lack of memory.
//! Each of three lists follows as a line with the number of entries that are left out, and a line for each of the others.
//! Then come paragraphs: one for each thread, with its call and its stack, and one if a debugger is attached.

use mpi_lite_bootstrap::MAX_VALUE;
use mpi_lite_transport::Peer;

use crate::collective_kind::Collective;
use crate::engine::{ANY_TAG, Context, OutOfMemory, WindowTag};
use crate::signature::Signature;

/// How many entries of each list a report shows.
pub const MOST_ENTRIES: usize = 4;
/// The paragraph of a rank to which a debugger is attached.
pub const TRACED: &str = "traced";
/// In bytes, for names of calls and communicators.
const LONGEST_NAME: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Receive,
    Probe,
    Send,
    SynchronousSend,
    /// A message that no receive has matched.
    Unmatched = 5,
    /// A wait for a window's lock.
    Lock,
    /// A lock that the rank has.
    Hold,
    /// A wait for a peer's `MPI_Win_post`, and one for its `MPI_Win_complete`.
    AwaitPost,
    AwaitComplete,
    Flush,
}

impl Action {
    /// By number. The launcher also reads programs that were built with 0.1.0, where 4 is a send with no credit.
    const ALL: &[Self] = &[
        Self::Receive,
        Self::Probe,
        Self::Send,
        Self::SynchronousSend,
        Self::Send,
        Self::Unmatched,
        Self::Lock,
        Self::Hold,
        Self::AwaitPost,
        Self::AwaitComplete,
        Self::Flush,
    ];

    pub fn is_send(self) -> bool {
        matches!(self, Self::Send | Self::SynchronousSend)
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
    pub signature: Signature,
}

/// The most telling entries, and how many more there are.
#[derive(Debug, Default)]
pub struct List {
    pub entries: Vec<Entry>,
    pub more: usize,
}

/// Where one thread is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub call: String,
    /// As [`mpi_lite_stack::take`] gave them.
    pub frames: String,
}

#[derive(Debug)]
pub struct State {
    /// Empty for a rank that only tests and probes.
    pub call: String,
    /// The call as the table shows it.
    pub label: String,
    /// How many threads are blocked.
    pub threads: usize,
    pub out_of_memory: Option<OutOfMemory>,
    /// What the call waits for.
    pub awaited: List,
    /// The rank's other open operations.
    pub pending: List,
    pub unmatched: List,
    pub stacks: Vec<Stack>,
    pub is_traced: bool,
}

/// A name that is short enough, and holds no tab or line break.
pub fn printable(name: &str) -> String {
    let fitting = name.char_indices().take_while(|(at, letter)| at + letter.len_utf8() <= LONGEST_NAME);
    fitting.map(|(_, letter)| if letter.is_control() { ' ' } else { letter }).collect()
}

impl State {
    /// Reads what [`describe`](super::describe()) wrote. `None` for anything else, and past 16 KiB.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut paragraphs = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_VALUE)?.split("\n\n");
        let mut lines = paragraphs.next()?.lines().peekable();
        let (call, threads, out_of_memory) = match lines.next()?.split('\t').collect::<Vec<_>>()[..] {
            [call, threads] => (call, threads, None),
            [call, threads, sender, held, share] => {
                let (sender, held, share) =
                    (Peer(sender.parse().ok()?), held.parse().ok()?, share.parse().ok()?);
                (call, threads, Some(OutOfMemory { sender, held, share }))
            }
            _ => return None,
        };
        let mut list = || {
            let mut list = List { entries: Vec::new(), more: lines.next()?.parse().ok()? };
            while let Some(line) = lines.next_if(|line| line.contains('\t')) {
                list.entries.push(Entry::parse(line).filter(|_| list.entries.len() < MOST_ENTRIES)?);
            }
            Some(list)
        };
        let (call, threads) = (printable(call), threads.parse().ok()?);
        let (awaited, pending, unmatched) = (list()?, list()?, list()?);
        let is_traced = paragraphs.clone().any(|paragraph| paragraph == TRACED);
        let stacks = paragraphs.filter_map(|paragraph| paragraph.split_once('\n'));
        let stacks =
            stacks.map(|(call, frames)| Stack { call: printable(call), frames: frames.into() }).collect();
        Some(Self {
            label: call.clone(),
            call,
            threads,
            out_of_memory,
            awaited,
            pending,
            unmatched,
            stacks,
            is_traced,
        })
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
        let [action, context, name, peer, tag, bytes, is_collective, ref signature @ ..] = fields[..] else {
            return None;
        };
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
            collective: if is_collective.parse().ok()? { Some(Collective::from_tag(tag)?) } else { None },
            signature: Signature(signature.first().map_or(Ok(0), |field| field.parse()).ok()?),
        })
    }

    /// Such as `rank 3` or `any rank`.
    pub fn peer_text(&self) -> String {
        self.peer.map_or_else(|| "any rank".to_owned(), |peer| format!("rank {peer}"))
    }

    /// The kind of a lock, which its tag gives.
    pub fn lock_text(&self) -> &'static str {
        if self.tag == Some(WindowTag::ExclusiveLock as i32) { "an exclusive lock" } else { "a shared lock" }
    }

    /// Such as `tag 3` or `any tag`.
    pub fn tag_text(&self) -> String {
        self.tag.map_or_else(|| "any tag".to_owned(), |tag| format!("tag {tag}"))
    }
}
