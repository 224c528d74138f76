//! A frame in the byte stream: a prefix with its length and header, then its payload.
//! A record is a prefix alone, with a length that no frame has.

use crate::Header;

/// The bytes of a prefix that carry something.
pub(super) const FIELDS: usize = 24;
/// Before a long payload, zeros fill the prefix up to a cache line. The kernel then tends to copy the
/// payload between aligned addresses, which makes a stream about a tenth faster.
pub(super) const LONG_PREFIX: usize = 64;
const LONG_PAYLOAD: usize = 4 << 10;
/// The longest payload. Above it, a round trip costs less than the receiver's extra copy.
pub(super) const MAX_PAYLOAD: usize = 256 << 10;

/// The length of the prefix of a payload of `len` bytes.
#[inline]
pub(super) fn prefix_len(len: usize) -> usize {
    if len < LONG_PAYLOAD { FIELDS } else { LONG_PREFIX }
}

/// The prefix, of which [`prefix_len`] bytes count.
#[inline]
pub(super) fn encode(header: Header, len: usize) -> [u8; LONG_PREFIX] {
    bytemuck::cast([len as u64, header[0], header[1], 0, 0, 0, 0, 0].map(u64::to_le))
}

/// The header and the payload's length, or `None` if the prefix is not a frame's.
#[inline]
pub(super) fn decode(fields: &[u8; FIELDS]) -> Option<(Header, usize)> {
    let [len, first, second] = bytemuck::cast::<_, [u64; 3]>(*fields).map(u64::from_le);
    (len <= MAX_PAYLOAD as u64).then_some(([first, second], len as usize))
}

/// What the ends say in order to close their connection. No frame follows either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Record {
    /// "No more from me."
    Close,
    /// "No more from me, and I have read your `Close`."
    Closed,
}

impl Record {
    pub(super) fn encode(self) -> [u8; FIELDS] {
        bytemuck::cast([u64::MAX, self as u64, 0].map(u64::to_le))
    }

    pub(super) fn decode(fields: &[u8; FIELDS]) -> Option<Self> {
        [Self::Close, Self::Closed].into_iter().find(|record| record.encode() == *fields)
    }
}
