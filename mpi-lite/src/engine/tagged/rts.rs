//! The RTS: what announces a message that does not go as one eager frame.

use std::num::NonZeroU64;

use mpi_lite_transport::{GRAIN, Header};

use crate::engine::envelope::Envelope;
use crate::engine::frame::Kind;
use crate::engine::request::RequestId;

/// What the header of a data frame has space to count, and far more than any memory.
const LONGEST_MESSAGE: u64 = u64::MAX >> 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rts {
    pub envelope: Envelope,
    pub len: usize,
    /// The sender's request, if it waits for a CTS.
    pub sender: Option<RequestId>,
    /// How many bytes follow unasked, if the sender had credit to pay for any.
    pub payload: Option<u32>,
    /// Only a lack of credit held the payload back, so the receiver may ask for it before it is matched.
    pub is_out_of_credit: bool,
    /// The sender can put from its memory.
    pub zero_copy: bool,
    /// Where the receiver can map the data. Below 2^56.
    pub source: Option<NonZeroU64>,
}

impl Rts {
    /// What an eager message of `len` bytes amounts to.
    pub fn of_eager(envelope: Envelope, len: usize) -> Self {
        Self {
            envelope,
            len,
            sender: None,
            payload: Some(len as u32),
            is_out_of_credit: false,
            zero_copy: false,
            source: None,
        }
    }

    pub fn encode(self) -> (Header, [u64; 3]) {
        let pair =
            u64::from(self.sender.map_or(0, RequestId::number)) | u64::from(self.payload.unwrap_or(0)) << 32;
        let flags = u64::from(self.payload.is_some())
            | u64::from(self.is_out_of_credit) << 1
            | u64::from(self.zero_copy) << 2
            | self.source.map_or(0, NonZeroU64::get) << 8;
        (self.envelope.header_of(Kind::Rts), [self.len as u64, pair, flags].map(u64::to_le))
    }

    /// `None` for what no sender would announce.
    pub fn decode(header: Header, fields: &[u8]) -> Option<Self> {
        let [len, pair, flags] = bytemuck::try_pod_read_unaligned::<[u64; 3]>(fields).ok()?.map(u64::from_le);
        let [is_paid, is_out_of_credit, zero_copy] = [1, 2, 4].map(|bit| flags & bit != 0);
        let (sender, payload) = (RequestId::from_number(pair as u32), pair >> 32);
        let source = NonZeroU64::new(flags >> 8);
        let is_possible = len <= LONGEST_MESSAGE
            && (payload == len || payload < len && sender.is_some() && payload.is_multiple_of(GRAIN as u64))
            && (is_paid || payload == 0)
            && (!is_out_of_credit || sender.is_some() && !is_paid)
            && (source.is_none() || zero_copy && sender.is_some() && !is_paid && !is_out_of_credit);
        let (envelope, payload) = (Envelope::of_frame(header), is_paid.then_some(payload as u32));
        is_possible.then_some(Self {
            envelope,
            len: len.try_into().ok()?,
            sender,
            payload,
            is_out_of_credit,
            zero_copy,
            source,
        })
    }
}
