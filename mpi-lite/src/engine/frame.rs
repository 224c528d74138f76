//! The frames that ranks exchange.
//!
//! A short message is one `Whole` frame. Any other is a `Start`, then its lead in `Lead` frames,
//! and, once the receiver has answered `Clear`, the rest in `Rest` frames or by the bulk path.

use mpi_lite_transport::{GRAIN, Header};

use super::{Envelope, RequestId};

/// What a [`Frame::Start`] says about its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    /// The sender's request, if it waits for `Clear`.
    pub sender: Option<RequestId>,
    /// How many bytes follow unasked.
    pub lead: u32,
    /// The lead was paid for with credit.
    pub charged: bool,
    /// Only a lack of credit held the payload back, so it may be fetched before it is matched.
    pub starved: bool,
    /// The sender can use the bulk path.
    pub bulk: bool,
}

impl Offer {
    /// Whether a sender would make it for a message of `len` bytes.
    fn suits(self, len: u64) -> bool {
        let (lead, waits) = (u64::from(self.lead), self.sender.is_some());
        len <= LONGEST_MESSAGE
            && (lead == len || lead < len && waits && lead.is_multiple_of(GRAIN as u64))
            && (self.charged || lead == 0)
            && (!self.starved || waits && !self.charged)
    }
}

/// A frame's meaning. Payload bytes travel beside `Whole`, `Lead`, `Rest` and `Signal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A complete message.
    Whole(Envelope),
    /// Announces a message of this many bytes.
    Start(Envelope, usize, Offer),
    /// The next piece of the last `Start`'s lead.
    Lead,
    /// The receiver wants the message up to byte `end`. It is also a synchronous send's receipt.
    Clear {
        /// The request that offered the message.
        sender: RequestId,
        /// The request that takes it.
        receiver: RequestId,
        /// Short of the message's length if the receive buffer is.
        end: usize,
        /// The receiver is ready on the bulk path.
        bulk: bool,
    },
    /// The next piece after the lead, for this request of the receiver.
    Rest(RequestId),
    /// The receiver no longer holds messages of this cost.
    Credit(usize),
    /// Withdraws this request's message, unless it has been matched.
    Cancel(RequestId),
    /// This request's message was withdrawn.
    Cancelled(RequestId),
    /// Not part of any message: the runtimes talk among themselves.
    Signal,
}

/// The most that [`Frame::encode`] puts before the payload's place.
pub const FIELDS: usize = 24;

/// What a `Clear` has room to say, and far more than any memory.
const LONGEST_MESSAGE: u64 = u64::MAX >> 9;

const WHOLE: u64 = 0;
const START: u64 = 1;
const LEAD: u64 = 2;
const CLEAR: u64 = 3;
const REST: u64 = 4;
const CREDIT: u64 = 5;
const CANCEL: u64 = 6;
const CANCELLED: u64 = 7;
const SIGNAL: u64 = 8;

impl Frame {
    /// The header, whose low byte is the kind, and for a `Start` the fields that serve as its payload.
    #[inline(always)]
    pub fn encode(self) -> (Header, Option<[u8; FIELDS]>) {
        let number = |id: RequestId| u64::from(id.number());
        let header = match self {
            Self::Whole(envelope) => envelope.header(),
            Self::Start(envelope, len, offer) => {
                let [first, second] = envelope.header();
                let flags =
                    u64::from(offer.charged) | u64::from(offer.starved) << 1 | u64::from(offer.bulk) << 2;
                let fields =
                    [len as u64, offer.sender.map_or(0, number) | u64::from(offer.lead) << 32, flags];
                return ([first | START, second], Some(bytemuck::cast(fields.map(u64::to_le_bytes))));
            }
            Self::Lead => [LEAD, 0],
            Self::Clear { sender, receiver, end, bulk } => {
                [CLEAR | u64::from(bulk) << 8 | (end as u64) << 9, number(sender) | number(receiver) << 32]
            }
            Self::Rest(receiver) => [REST, number(receiver)],
            Self::Credit(cost) => [CREDIT, cost as u64],
            Self::Cancel(sender) => [CANCEL, number(sender)],
            Self::Cancelled(sender) => [CANCELLED, number(sender)],
            Self::Signal => [SIGNAL, 0],
        };
        (header, None)
    }

    /// The envelope, if this is the header of a `Whole` frame.
    #[inline(always)]
    pub fn whole(header: Header) -> Option<Envelope> {
        (header[0] & 0xff == WHOLE).then_some(Envelope::from_header(header))
    }

    /// `None` for what no rank of this version sends.
    pub fn decode(header @ [first, second]: Header, payload: &[u8]) -> Option<Self> {
        let id = |word: u64| RequestId::from_number(word as u32);
        Some(match first & 0xff {
            WHOLE => Self::Whole(Envelope::from_header(header)),
            START => {
                let fields: [[u8; 8]; 3] = bytemuck::try_pod_read_unaligned(payload).ok()?;
                let [len, pair, flags] = fields.map(u64::from_le_bytes);
                let [charged, starved, bulk] = [1, 2, 4].map(|bit| flags & bit != 0);
                let offer = Offer { sender: id(pair), lead: (pair >> 32) as u32, charged, starved, bulk };
                offer.suits(len).then_some(())?;
                Self::Start(Envelope::from_header([first - START, second]), len.try_into().ok()?, offer)
            }
            LEAD => Self::Lead,
            CLEAR => {
                let (end, bulk) = ((first >> 9).try_into().ok()?, first >> 8 & 1 != 0);
                Self::Clear { sender: id(second)?, receiver: id(second >> 32)?, end, bulk }
            }
            REST => Self::Rest(id(second)?),
            CREDIT => Self::Credit(second.try_into().ok()?),
            CANCEL => Self::Cancel(id(second)?),
            CANCELLED => Self::Cancelled(id(second)?),
            SIGNAL if payload.len() <= GRAIN => Self::Signal,
            _ => return None,
        })
    }
}
