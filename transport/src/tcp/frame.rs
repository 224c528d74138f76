//! The byte stream: records, each a prefix and a body.

use crate::Header;

/// The fields of a record's prefix: the body's length and the record's kind, then the header.
pub(super) const FIELDS: usize = 24;
/// Before a long body, zeros fill the prefix up to a cache line. The kernel then tends to copy the
/// body between aligned addresses, which makes a stream about a tenth faster.
pub(super) const LONG_PREFIX: usize = 64;
const LONG_BODY: usize = 4 << 10;
/// The longest frame. Above it, a round trip costs less than the receiver's extra copy.
pub(super) const MAX_FRAME: usize = 256 << 10;
/// The longest piece of a bulk transfer, and so the most that a frame waits behind.
pub(super) const MAX_PIECE: usize = 1 << 20;

const FRAME: u64 = 1;
const PIECE: u64 = 2;

/// The length of the prefix of a body of `len` bytes.
#[inline]
pub(super) fn prefix_len(len: usize) -> usize {
    if len < LONG_BODY { FIELDS } else { LONG_PREFIX }
}

/// What a prefix announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// A frame with `len` bytes of payload.
    Frame {
        /// As committed.
        header: Header,
        /// At most 256 KiB.
        len: usize,
    },
    /// The next `len` bytes of a bulk transfer.
    Piece {
        /// Names the transfer.
        id: u32,
        /// From 1 to 1 MiB.
        len: usize,
    },
}

impl Record {
    /// The prefix, of which [`prefix_len`] bytes count.
    #[inline]
    pub(super) fn encode(self) -> [u8; LONG_PREFIX] {
        let [first, a, b] = match self {
            Self::Frame { header, len } => [FRAME << 32 | len as u64, header[0], header[1]],
            Self::Piece { id, len } => [PIECE << 32 | len as u64, id.into(), 0],
        };
        bytemuck::cast([first, a, b, 0, 0, 0, 0, 0].map(u64::to_le))
    }

    /// Reads the 24 bytes with which a prefix begins.
    #[inline]
    pub fn decode(prefix: &[u8; FIELDS]) -> Option<Self> {
        let [first, a, b] = bytemuck::cast::<_, [u64; 3]>(*prefix).map(u64::from_le);
        match (first >> 32, first as u32 as usize) {
            (FRAME, len @ ..=MAX_FRAME) => Some(Self::Frame { header: [a, b], len }),
            (PIECE, len @ 1..=MAX_PIECE) => Some(Self::Piece { id: a.try_into().ok()?, len }),
            _ => None,
        }
    }
}
