//! Active messages. The low byte of a frame's header is its kind, which selects a handler.

use mpi_lite_transport::{GRAIN, Header};
use smallvec::SmallVec;

/// A long transfer yields to arriving frames after this many of its own. In an exchange, taking
/// turns frame by frame would have each rank read lines that the other is still writing.
pub const FRAMES_PER_TURN: usize = 32;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// What a frame is. The client that handles a kind gives the rest of the header its meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Kind {
            $($(#[$doc])* $kind,)*
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind,)*];
        }
    };
}

kinds! {
    /// Tag matching: a whole message.
    Eager,
    /// Tag matching: the envelope of any other message.
    Rts,
    /// Tag matching: withdraws a message, unless it has been matched.
    Cancel,
    /// Tag matching: the message was withdrawn.
    Cancelled,
    /// Rendezvous: the receiver asks for a range of a message. It is also a synchronous send's receipt.
    Cts,
    /// Rendezvous: a fragment of a message.
    Data,
    /// Rendezvous: the sender cannot put into the memory that a CTS named.
    Decline,
    /// Rendezvous: one end has copied so many bytes directly.
    Copied,
    /// Flow control: eager credits.
    Credit,
    /// One-sided: a part of a put, a get or an atomic update.
    Access,
    /// One-sided: fetched bytes, or an empty receipt.
    Reply,
    /// One-sided: an access was outside the attached memory.
    Refusal,
    /// One-sided: asks for a window's lock.
    Lock,
    /// One-sided: the origin has the lock.
    Granted,
    /// One-sided: gives the lock back.
    Unlock,
    /// One-sided: asks for the key to a window's remote memory.
    KeyWanted,
    /// One-sided: that key.
    Key,
    /// The deadlock proof. It is not counted as traffic.
    Signal,
    /// Tag matching and flow control: a whole message that [returns credit](super::peers::piggybacked_credit).
    EagerWithCredit,
}

impl Kind {
    /// `None` for what no rank of this version sends.
    #[inline(always)]
    pub fn of(header: Header) -> Option<Self> {
        Self::ALL.get(header[0] as usize & 0xff).copied()
    }

    /// Whether a frame is of this kind.
    #[inline(always)]
    pub fn marks(self, header: Header) -> bool {
        header[0] as u8 == self as u8
    }

    /// A header with two arguments, of which the first has at most 56 bits.
    #[inline(always)]
    pub fn header(self, first: u64, second: u64) -> Header {
        [self as u64 | first << 8, second]
    }
}

/// The arguments in a [`Kind::header`].
#[inline(always)]
pub fn arguments([first, second]: Header) -> (u64, u64) {
    (first >> 8, second)
}

/// A short frame that takes no credit, and overtakes the messages that wait in an outbox.
pub struct Control {
    pub header: Header,
    /// At most [`GRAIN`] bytes, which every transport sends whole.
    pub payload: SmallVec<[u8; GRAIN]>,
}

impl Control {
    pub fn new(header: Header, payload: &[u8]) -> Self {
        assert!(payload.len() <= GRAIN);
        Self { header, payload: SmallVec::from_slice(payload) }
    }
}
