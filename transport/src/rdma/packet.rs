//! What travels: a [`Head`], then records or a greeting. A packet is at most one slot long.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Piece, Target};
use crate::Header;

pub const HEAD: usize = size_of::<Head>();
pub const RECORD: usize = size_of::<Record>();

/// Starts every packet.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// The receiver's key, which follows from the job's secret. A greeting is signed instead.
    pub key: u64,
    pub from: u32,
    /// Counts the packets of records, which some fabrics complete out of order.
    pub sequence: u16,
    /// How many of the receiver's packets the sender has consumed since it last said.
    pub credits: u8,
    pub kind: u8,
}

impl Head {
    /// Records follow.
    pub const RECORDS: u8 = 0;
    /// Nothing follows.
    pub const NOTICE: u8 = 1;
    /// A notice that asks for one in return.
    pub const PROBE: u8 = 2;
    /// Greetings: a request, and its two answers.
    pub const HELLO: u8 = 3;
    pub const WELCOME: u8 = 4;
    pub const REFUSAL: u8 = 5;
}

/// Precedes `len` bytes of payload.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub header: Header,
    pub len: u32,
    pub kind: u32,
}

impl Record {
    /// The user's.
    pub const FRAME: u32 = 0;
    /// The payload is a [`Grant`].
    pub const GRANT: u32 = 1;
    /// Bytes of a bulk transfer. The header has its id and a piece to withdraw, then the offset.
    pub const COPY: u32 = 2;

    #[inline]
    pub fn frame(header: Header, len: usize) -> Self {
        Self { header, len: len as u32, kind: Self::FRAME }
    }

    /// The record at `offset`, and where its payload is.
    #[inline]
    pub fn at(records: &[u8], offset: usize) -> Option<(Self, Range<usize>)> {
        let (record, rest) = split::<Self>(records.get(offset..)?)?;
        let (start, len) = (offset + RECORD, record.len as usize);
        (len <= rest.len()).then_some((record, start..start + len))
    }
}

/// A receiver's request for one stretch of a bulk transfer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Grant {
    pub id: u32,
    /// [`NO_PIECE`] asks for copies.
    pub piece: Piece,
    pub offset: u64,
    pub len: u64,
    pub target: Target,
}

/// Stands where no memory is exposed.
pub const NO_PIECE: Piece = 0;

/// The value at the front of `bytes`, and the rest.
#[inline]
pub fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(value), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_read_only_when_it_is_whole() {
        let record = Record::frame([1, 2], 3);
        let bytes = [&[9], bytemuck::bytes_of(&record), b"abc"].concat();
        assert_eq!(Record::at(&bytes, 1), Some((record, 1 + RECORD..bytes.len())));
        assert!((0..bytes.len()).all(|len| Record::at(&bytes[..len], 1).is_none()));
    }
}
