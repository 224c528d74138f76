//! What a rank says about itself: the most telling of its operations, as [`State`](super::State) reads them.

use std::fmt::Write;

use mpi_lite_transport::Peer;

use super::state::{Action, MOST_ENTRIES, TRACED, printable};
use crate::collective_kind::Collective;
use crate::engine::{
    ANY_SOURCE, ANY_TAG, Context, Envelope, Lane, OutOfMemory, Pending, RequestId, Stage, WindowTag,
};

/// What a thread waits in. It steers the polling, and a deadlock report shows it.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Such as `MPI_Waitall`.
    pub name: &'static str,
    /// A request without which the wait cannot end.
    pub request: Option<RequestId>,
    /// What a probe looks for.
    pub pattern: Option<Envelope>,
    /// The peer whose frame is likely to end the wait.
    pub peer: Option<Peer>,
}

impl Call {
    /// A wait of which nothing more is known.
    #[inline]
    pub fn named(name: &'static str) -> Self {
        Self { name, request: None, pattern: None, peer: None }
    }
}

/// An operation or a message.
#[derive(PartialEq)]
struct Item {
    action: Action,
    envelope: Envelope,
    peer: Option<Peer>,
    bytes: usize,
}

/// The state of a rank whose threads are blocked in `calls`, from its engine's pending operations.
/// `name` gives the names of communicators.
pub fn describe(
    calls: &[Call],
    pending: impl Iterator<Item = Pending>,
    out_of_memory: Option<OutOfMemory>,
    name: impl Fn(Context) -> Option<String>,
) -> Vec<u8> {
    let mut names: Vec<_> = calls.iter().map(|call| call.name).collect();
    names.sort_unstable();
    names.dedup();
    // On their lane the tag is the program's, so only the waiting call tells these two apart.
    let connects = names.contains(&Collective::IntercommCreate.name());
    let subgroup_call = if connects { Collective::IntercommCreate } else { Collective::CommCreateGroup };

    let mut text = format!("{}\t{}", printable(&names.join(", ")), calls.len());
    if let Some(OutOfMemory { sender, held, share }) = out_of_memory {
        let _ = write!(text, "\t{}\t{held}\t{share}", sender.0);
    }
    for mut list in lists(calls, &Vec::from_iter(pending)) {
        let all = list.len();
        list.dedup();
        list.truncate(MOST_ENTRIES);
        let _ = write!(text, "\n{}", all - list.len());
        for Item { action, envelope, peer, bytes } in list {
            let (context, peer) = (envelope.context(), peer.map_or(-1, |peer| i64::from(peer.0)));
            let tag = if envelope.lane() == Lane::Subgroup { subgroup_call.tag(0) } else { envelope.tag() };
            let (action, collective) = (action as u8, is_collective(envelope));
            let name = printable(&name(context).unwrap_or_default());
            let _ = write!(text, "\n{action}\t{}\t{name}\t{peer}\t{tag}\t{bytes}\t{collective}", context.0);
            if collective {
                let _ = write!(text, "\t{}", envelope.signature().0);
            }
        }
    }
    text.into_bytes()
}

/// Adds to a state the stack of a thread that is in `call`.
pub fn add_stack(state: &mut Vec<u8>, call: &str, frames: &str) {
    state.extend(format!("\n\n{call}\n{}", frames.trim_end_matches('\n')).bytes());
}

/// Adds to a state that a debugger is attached.
pub fn add_tracer(state: &mut Vec<u8>) {
    state.extend(format!("\n\n{TRACED}").bytes());
}

/// What the calls wait for, the other open operations, and the unmatched messages.
fn lists(calls: &[Call], pending: &[Pending]) -> [Vec<Item>; 3] {
    let is_named = |id: Option<RequestId>| id.is_some() && calls.iter().any(|call| call.request == id);
    // A wait that names no transfer, such as for an attached buffer to empty, is shown with all of them.
    let waits_for_any = calls.iter().any(|call| call.request.is_none() && call.pattern.is_none())
        || pending
            .iter()
            .any(|request| matches!(request.stage, Stage::Task | Stage::Generalized) && is_named(request.id));

    let probe = |call: &Call| {
        Some(Item { action: Action::Probe, envelope: call.pattern?, peer: call.peer, bytes: 0 })
    };
    let [mut awaited, mut others, mut unmatched] = [calls.iter().filter_map(probe).collect(), vec![], vec![]];
    for &Pending { id, stage, envelope, peer, bytes, synchronous, .. } in pending {
        let action = match stage {
            Stage::Locking if id.is_none() => Action::Hold,
            Stage::Locking => Action::Lock,
            Stage::Flushing => Action::Flush,
            Stage::Posted if envelope.lane() == Lane::Window => {
                match envelope.tag() == WindowTag::Post as i32 {
                    true => Action::AwaitPost,
                    false => Action::AwaitComplete,
                }
            }
            _ if envelope.lane() == Lane::Window => continue,
            Stage::Posted | Stage::Receiving => Action::Receive,
            Stage::Queued | Stage::Sending if synchronous => Action::SynchronousSend,
            Stage::Queued | Stage::Sending => Action::Send,
            Stage::Unexpected => Action::Unmatched,
            _ => continue,
        };
        let list = match action {
            Action::Hold => &mut others,
            _ if action != Action::Unmatched && (waits_for_any || is_named(id)) => &mut awaited,
            // Other ranks' finalizing says nothing about this one.
            _ if is_finalize(envelope) => continue,
            Action::Unmatched => &mut unmatched,
            _ => &mut others,
        };
        list.push(Item { action, envelope, peer, bytes });
    }
    // What nearly matches explains the most.
    let wanted: Vec<_> = awaited.iter().take(MOST_ENTRIES).map(|item| item.envelope).collect();
    unmatched.sort_by_key(|item| {
        (wanted.iter().map(|&pattern| distance(pattern, item.envelope)).min(), item.peer)
    });
    // Of a collective's many transfers, one is enough.
    for list in [&mut others, &mut unmatched] {
        list.retain(|item| !wanted.iter().any(|&awaited| same_collective(awaited, item.envelope)));
    }
    for list in [&mut awaited, &mut others, &mut unmatched] {
        list.dedup_by(|next, kept| same_collective(next.envelope, kept.envelope));
    }
    [awaited, others, unmatched]
}

fn is_collective(envelope: Envelope) -> bool {
    matches!(envelope.lane(), Lane::Collective | Lane::Subgroup)
}

fn is_finalize(envelope: Envelope) -> bool {
    envelope.lane() == Lane::Collective
        && matches!(Collective::from_tag(envelope.tag()), Some((Collective::Finalize, _)))
}

fn same_collective(left: Envelope, right: Envelope) -> bool {
    is_collective(left)
        && (left.context(), left.lane(), left.tag()) == (right.context(), right.lane(), right.tag())
        && left.signature() == right.signature()
}

/// How far `message` is from matching `pattern`. A wrong source is the weakest hint.
fn distance(pattern: Envelope, message: Envelope) -> u8 {
    8 * u8::from(pattern.lane() != message.lane())
        + 2 * u8::from(pattern.context() != message.context())
        + 2 * u8::from(![ANY_TAG, message.tag()].contains(&pattern.tag()))
        + 3 * u8::from(![ANY_SOURCE, message.source()].contains(&pattern.source()))
}
