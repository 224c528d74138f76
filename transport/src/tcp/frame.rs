//! The byte stream: records, each a fixed prefix and a body.

use crate::Header;

/// The size of a record's prefix: the body's length and the record's kind, then the header.
pub(super) const PREFIX: usize = 24;
/// The longest frame. Above it, a round trip costs less than the receiver's extra copy.
pub(super) const MAX_FRAME: usize = 256 << 10;
/// The longest piece of a bulk transfer, and so the most that a frame waits behind.
pub(super) const MAX_PIECE: usize = 1 << 20;

const FRAME: u64 = 1;
const PIECE: u64 = 2;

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
    #[inline]
    pub(super) fn encode(self) -> [u8; PREFIX] {
        let words = match self {
            Self::Frame { header, len } => [FRAME << 32 | len as u64, header[0], header[1]],
            Self::Piece { id, len } => [PIECE << 32 | len as u64, id.into(), 0],
        };
        bytemuck::cast(words.map(u64::to_le))
    }

    /// Reads a prefix, which is exactly 24 bytes.
    #[inline]
    pub fn decode(prefix: &[u8; PREFIX]) -> Option<Self> {
        let [first, a, b] = bytemuck::cast::<_, [u64; 3]>(*prefix).map(u64::from_le);
        match (first >> 32, first as u32 as usize) {
            (FRAME, len @ ..=MAX_FRAME) => Some(Self::Frame { header: [a, b], len }),
            (PIECE, len @ 1..=MAX_PIECE) => Some(Self::Piece { id: a.try_into().ok()?, len }),
            _ => None,
        }
    }
}
