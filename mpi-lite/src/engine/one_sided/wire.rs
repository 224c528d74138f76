//! The frame of an access.
//!
//! Its header has the window, the first byte's place, the update and three flags. Its payload is the operands.
//! Unless those are one for each byte of a contiguous footprint, a description of the footprint precedes them.

use mpi_lite_transport::Header;

use super::footprint::Footprint;
use crate::engine::envelope::Context;
use crate::engine::frame::{Kind, arguments};

/// A place in a window has at most this many bits, as has an address that Linux gives out unasked.
pub const ADDRESS_BITS: u32 = 48;
/// The update of a put or a get. Any other is atomic, has up to 13 bits, and is the window's to interpret.
pub const PUT_OR_GET: u16 = 0;
/// The bytes in a description. The size of every gap-free element divides it, so frames are cut between elements.
pub const DESCRIPTION: usize = 32;
/// The most that one frame may fetch atomically. The target keeps it until the reply has left.
pub const MOST_FETCHED: usize = 16 << 10;

const FIRST_FLAG_BIT: u32 = 61;

#[derive(Clone, Copy)]
pub struct Head {
    pub window: Context,
    pub update: u16,
    /// The reply has what the footprint held before.
    pub fetches: bool,
    /// The target replies, if only with an empty receipt.
    pub is_answered: bool,
    pub is_described: bool,
}

impl Head {
    /// Asks only for a receipt.
    pub const FLUSH: Self = Self {
        window: Context::WORLD,
        update: PUT_OR_GET,
        fetches: false,
        is_answered: true,
        is_described: false,
    };

    pub fn header(self, start: usize) -> Header {
        let flags =
            u64::from(self.fetches) | u64::from(self.is_answered) << 1 | u64::from(self.is_described) << 2;
        Kind::Access.header(
            self.window.0,
            start as u64 | u64::from(self.update) << ADDRESS_BITS | flags << FIRST_FLAG_BIT,
        )
    }

    /// The head, and where the footprint starts.
    pub fn of(header: Header) -> (Self, usize) {
        let (window, word) = arguments(header);
        let [fetches, is_answered, is_described] =
            [0, 1, 2].map(|flag| word >> (FIRST_FLAG_BIT + flag) & 1 != 0);
        let update = ((word % (1 << FIRST_FLAG_BIT)) >> ADDRESS_BITS) as u16;
        let head = Self { window: Context(window), update, fetches, is_answered, is_described };
        (head, (word % (1 << ADDRESS_BITS)) as usize)
    }
}

pub fn describe(Footprint { len, first, block, gap, .. }: Footprint) -> [u8; DESCRIPTION] {
    bytemuck::cast([len as u64, first as u64, block as u64, gap as u64].map(u64::to_le))
}

/// The head, the footprint and the operands. `None` if the frame makes no sense.
pub fn parse(header: Header, payload: &[u8]) -> Option<(Head, Footprint, &[u8])> {
    let (head, start) = Head::of(header);
    if !head.is_described {
        return Some((head, Footprint::contiguous(start, payload.len()), payload));
    }
    let (description, operands) = payload.split_first_chunk::<DESCRIPTION>()?;
    let [len, first, block, gap] =
        bytemuck::cast::<_, [u64; 4]>(*description).map(|word| u64::from_le(word) as usize);
    let is_possible = first > 0 && block > 0 && len <= isize::MAX as usize;
    is_possible.then_some((head, Footprint { start, len, first, block, gap: gap as isize }, operands))
}
