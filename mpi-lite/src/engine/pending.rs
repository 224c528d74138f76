//! What is not complete, for deadlock reports.

use mpi_lite_transport::Peer;

use super::envelope::Envelope;
use super::request::{Request, RequestId, Stage};
use super::tagged::Message;

/// An operation or an unexpected message, as a report shows it.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    /// An unexpected eager message has none, nor has a lock that this rank holds.
    pub id: Option<RequestId>,
    /// Where it stands.
    pub stage: Stage,
    /// The other end, if it is known.
    pub peer: Option<Peer>,
    /// The message's envelope, or the receive's pattern.
    pub envelope: Envelope,
    /// The message's length, or the receive's capacity.
    pub bytes: usize,
    /// How many of an unexpected message's bytes this rank keeps.
    #[cfg_attr(not(test), allow(dead_code))] // The simulator checks it against the credits.
    pub held: usize,
    /// It is a send that completes only once it is matched.
    pub synchronous: bool,
}

impl Pending {
    pub(super) fn of_request(id: RequestId, request: &Request) -> Self {
        let Request { stage, peer, envelope, ref transfer, .. } = *request;
        let unmatched = matches!(
            stage,
            Stage::Posted | Stage::Locking | Stage::Flushing | Stage::Task | Stage::Generalized
        );
        let sending = matches!(stage, Stage::Queued | Stage::Sending);
        Self {
            id: Some(id),
            stage,
            peer,
            envelope,
            bytes: if unmatched { request.buffer.len() } else { request.len },
            held: request.held.len(),
            synchronous: sending && transfer.synchronous,
        }
    }

    pub(super) fn of_held_lock(envelope: Envelope, peer: Option<Peer>) -> Self {
        Self { id: None, stage: Stage::Locking, peer, envelope, bytes: 0, held: 0, synchronous: false }
    }

    pub(super) fn of_eager(envelope: Envelope, message: &Message) -> Self {
        let (stage, peer, bytes) = (Stage::Unexpected, Some(message.peer), message.payload.len());
        Self { id: None, stage, peer, envelope, bytes, held: bytes, synchronous: false }
    }
}
