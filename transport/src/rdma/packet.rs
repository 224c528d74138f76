//! What travels: a [`Head`], then one frame's payload or a step of a handshake. A packet is at most one slot long.

use bytemuck::{Pod, Zeroable};

use crate::{Header, Job, Peer};

pub const HEAD: usize = size_of::<Head>();
/// Frames that a peer may have sent and this rank not yet consumed: enough to cover a round trip.
///
/// One CTS can ask for any number of frames, and some providers of libfabric buffer all that find no receive slot.
pub const WINDOW: u32 = 64;

/// Starts every packet.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// The receiver's key. A handshake packet is signed instead.
    pub key: u64,
    pub from: u32,
    pub kind: u32,
    /// Counts a pair's frames, which some providers complete out of order.
    pub sequence: u32,
    /// How many of the receiver's frames the sender has consumed in all.
    pub consumed: u32,
    /// A frame's own. In a handshake packet, the invitation to join the sender's end, and the pair's epoch.
    pub header: Header,
}

impl Head {
    pub const FRAME: u32 = 0;
    /// Has no payload. It shows that the sender is ready and runs.
    pub const NOTICE: u32 = 1;
    /// Asks for a notice.
    pub const PROBE: u32 = 2;
    /// Nothing follows it on this connection.
    pub const LAST: u32 = 3;
    /// The handshake: a request, and its two answers.
    pub const HELLO: u32 = 4;
    pub const WELCOME: u32 = 5;
    pub const REFUSAL: u32 = 6;
    /// The handshake that closes a connection: the sender needs it no more, and the answer to that.
    pub const DRAINED: u32 = 7;
    pub const CLOSED: u32 = 8;
}

/// What packets for `peer` start with.
pub fn key_of(job: &Job, peer: Peer) -> u64 {
    job.secret.number(&[b"rdma packet", &peer.0.to_le_bytes()[..]].concat())
}

/// The value at the front of `bytes`, and the rest.
#[inline]
pub fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(value), rest))
}
