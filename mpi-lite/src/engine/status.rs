//! How an operation ends.

use mpi_lite_transport::Peer;

use super::envelope::{ANY_SOURCE, ANY_TAG, Envelope, Lane, PROC_NULL};
use crate::collective_kind::Collective;
use crate::error::{Error, ErrorClass};
use crate::signature::Signature;

/// What was received, or found by a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank.
    pub source: i32,
    /// The message's tag.
    pub tag: i32,
    /// How many bytes were stored; for a probe, how many there are.
    pub bytes: usize,
    /// The operation was withdrawn, and moved nothing.
    pub cancelled: bool,
}

impl Status {
    /// That of an operation which received nothing.
    pub const EMPTY: Self = Self { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, cancelled: false };
    /// That of a receive from [`PROC_NULL`].
    pub const FROM_NOBODY: Self = Self { source: PROC_NULL, ..Self::EMPTY };
    pub(super) const CANCELLED: Self = Self { cancelled: true, ..Self::EMPTY };

    #[inline(always)]
    pub(super) fn of(envelope: Envelope, bytes: usize) -> Self {
        Self { source: envelope.source(), tag: envelope.tag(), bytes, cancelled: false }
    }
}

/// How an operation ended. A truncated receive has both a status and an error.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// What was received.
    pub status: Status,
    /// What went wrong.
    pub error: Option<Error>,
}

impl Outcome {
    /// The status, unless there is an error.
    #[inline(always)]
    pub fn into_result(self) -> crate::Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Status> for Outcome {
    #[inline(always)]
    fn from(status: Status) -> Self {
        Self { status, error: None }
    }
}

/// How a receive of `me`, with `capacity` bytes and a `signature`, ends when it meets a message of `len`.
#[inline(always)]
pub(super) fn received(
    me: &Peer,
    envelope: Envelope,
    len: usize,
    capacity: usize,
    signature: Signature,
) -> Outcome {
    let error = match envelope.signature() == signature && len <= capacity {
        true => None,
        false => disagreement(*me, envelope, [capacity, len], signature)
            .or_else(|| truncation(envelope, len, capacity)),
    };
    Outcome { status: Status::of(envelope, len.min(capacity)), error }
}

#[cold]
fn disagreement(me: Peer, envelope: Envelope, lengths: [usize; 2], signature: Signature) -> Option<Error> {
    let (source, tag, signatures) = (envelope.source(), envelope.tag(), [signature, envelope.signature()]);
    if envelope.lane() == Lane::PointToPoint {
        let [ours, theirs] = Signature::differing_items(signatures).filter(|_| lengths[1] > 0)?;
        let text = format!(
            "the message from rank {source} with tag {tag} holds {theirs}, but is received as {ours}"
        );
        return Some(Error::new(ErrorClass::Type, text));
    }
    let (call, _) = Collective::from_tag(tag)?;
    let found = Signature::compare(call, signatures, lengths.map(Some))?;
    Some(Error::new(found.class, found.between([me.0 as i32, source], call)))
}

#[cold]
fn truncation(envelope: Envelope, len: usize, capacity: usize) -> Option<Error> {
    (len > capacity).then_some(())?;
    let source = envelope.source();
    let message = match envelope.lane() {
        Lane::PointToPoint => format!("the message from rank {source} with tag {}", envelope.tag()),
        _ => format!("the data from rank {source} of the job"),
    };
    Some(Error::new(
        ErrorClass::Truncate,
        format!("{message} has {len} bytes, but the buffer holds only {capacity}"),
    ))
}
