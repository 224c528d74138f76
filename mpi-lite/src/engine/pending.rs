//! What is not complete, for deadlock reports.

use mpi_lite_transport::Peer;

use super::early::Early;
use super::request::{Request, Stage};
use super::{Envelope, RequestId};

/// An operation or an early message, as a report shows it.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    /// A whole message that came early has none.
    pub id: Option<RequestId>,
    /// Where it stands.
    pub stage: Stage,
    /// The other end, if it is known.
    pub peer: Option<Peer>,
    /// The message's envelope, or the receive's pattern.
    pub envelope: Envelope,
    /// The message's length, or the receive's room.
    pub bytes: usize,
    /// How many of an early message's bytes this rank keeps.
    pub held: usize,
    /// It is a send that completes only once it is matched.
    pub synchronous: bool,
}

impl Pending {
    pub(super) fn of_request(id: RequestId, request: &Request) -> Self {
        let Request { stage, peer, envelope, ref transfer, .. } = *request;
        let unmatched = matches!(stage, Stage::Posted | Stage::External);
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

    pub(super) fn of_whole(envelope: Envelope, early: &Early) -> Self {
        let (stage, peer, bytes) = (Stage::Unexpected, Some(early.peer), early.payload.len());
        Self { id: None, stage, peer, envelope, bytes, held: bytes, synchronous: false }
    }
}
