//! The [`Transport`] trait and its vocabulary.

use std::fmt;
use std::os::fd::RawFd;
use std::time::Duration;

/// A process, by its rank in the whole job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u32);

impl Peer {
    /// The rank, for indexing a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.0)
    }
}

/// The two words that every frame carries beside its payload. A transport does not look inside.
pub type Header = [u64; 2];

/// A reservation that is cut short is a non-zero multiple of this, so that no number is split.
pub const GRAIN: usize = 64;

/// Why a transport could not open, or lost a peer. The text says what was tried and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<mpi_lite_bootstrap::Error> for Error {
    fn from(error: mpi_lite_bootstrap::Error) -> Self {
        Self(error.0)
    }
}

/// The result of setting a transport up.
pub type Result<T> = std::result::Result<T, Error>;

/// When a committed frame leaves. Either way it needs no further call to arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// At once, with all that was gathered before it.
    Now,
    /// More may follow. The first four to a peer since the last [`Transport::flush`] leave at
    /// once; the rest may be gathered until the next flush, but for no more than about 1 ms.
    Soon,
}

/// What a transport is good at, which decides the protocol above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// A message up to this size is sent without waiting for its receiver. A multiple of [`GRAIN`].
    pub eager: usize,
    /// How much of a longer message is sent ahead, to fill the wait for the receiver's answer.
    /// A multiple of [`GRAIN`].
    pub lead: usize,
    /// Whether the rest is better moved by [`Transport::send_bulk`] than in frames.
    pub bulk: bool,
}

/// A stretch of the caller's memory, lent for one bulk transfer.
#[derive(Clone, Copy, Debug)]
pub struct Bulk {
    /// The other end.
    pub peer: Peer,
    /// Names the transfer at both ends. Unique among the receiver's transfers in flight.
    pub id: u32,
    /// Comes back in this end's [`Event::BulkDone`].
    pub token: u32,
    /// The first byte.
    pub base: *mut u8,
    /// The same at both ends, never zero, and possibly above 4 GiB.
    pub len: usize,
}

// SAFETY: the lender promises that the memory is the transport's, on any thread, until `BulkDone`.
unsafe impl Send for Bulk {}

/// What [`Transport::poll`] found.
#[derive(Debug)]
pub enum Event<'a> {
    /// The next frame from `peer`.
    Frame {
        /// The sender.
        peer: Peer,
        /// As committed.
        header: Header,
        /// As filled in; at any alignment.
        payload: &'a [u8],
    },
    /// The next frame from `peer` is long, and has begun to arrive. It may be [`divert`](Transport::divert)ed.
    /// If this event is released instead, the frame is shown once it is whole.
    Coming {
        /// The sender.
        peer: Peer,
        /// As committed.
        header: Header,
        /// The length of the payload, never zero.
        len: usize,
    },
    /// A bulk transfer is over at this end, and its memory is the caller's again.
    BulkDone {
        /// From the [`Bulk`].
        token: u32,
    },
    /// A peer died or cannot be reached. The transport is of no further use.
    Failed(&'a Error),
}

/// The answer to a frame that [`Transport::take_frames`] offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Take {
    /// It is consumed, and the next is wanted.
    More,
    /// It is consumed, and no other is wanted.
    Last,
    /// It stays.
    No,
}

/// How to sleep until a transport has work.
#[derive(Clone, Copy, Debug)]
pub enum Sleep {
    /// It has work already.
    No,
    /// It never has work but what its own user gives it.
    Forever,
    /// Until this descriptor, which lives as long as the transport, is readable.
    UntilReadable(RawFd),
    /// It cannot signal: look again after this long.
    For(Duration),
    /// The earlier of those two, for a transport that can signal only some of its work.
    UntilReadableOr(RawFd, Duration),
}

/// Reliable, ordered frames to each peer, a bulk path, and a way to sleep.
///
/// No method blocks. Failures are reported by [`poll`](Self::poll) alone. Dropping a transport
/// closes it at once and ends all use of lent memory, so ranks agree first that they are done.
pub trait Transport: Send {
    /// The name of the transport that carries frames to `peer`, such as `shm`.
    fn name(&self, peer: Peer) -> &'static str;

    /// The sizes that suit the path to `peer`.
    fn limits(&self, peer: Peer) -> Limits;

    /// Lends room for a frame's payload: `want` bytes, or fewer in a multiple of [`GRAIN`].
    ///
    /// `None` means no room now; room comes back as `peer` polls, and ends a sleep. A reservation
    /// lapses, at no cost, unless the next call is [`commit`](Self::commit).
    fn reserve(&mut self, peer: Peer, want: usize) -> Option<&mut [u8]>;

    /// Sends the whole of the last reservation as one frame.
    fn commit(&mut self, peer: Peer, header: Header, departure: Departure);

    /// Sends `payload` as one frame, or nothing at all.
    #[inline]
    fn send(&mut self, peer: Peer, header: Header, payload: &[u8], departure: Departure) -> bool {
        match self.reserve(peer, payload.len()) {
            Some(room) if room.len() == payload.len() => room.copy_from_slice(payload),
            _ => return false,
        }
        self.commit(peer, header, departure);
        true
    }

    /// Sends as much of `payload` as a reservation would hold, as one frame, and says how much.
    #[inline]
    fn send_piece(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &[u8],
        departure: Departure,
    ) -> Option<usize> {
        let room = self.reserve(peer, payload.len())?;
        let len = room.len();
        room.copy_from_slice(&payload[..len]);
        self.commit(peer, header, departure);
        Some(len)
    }

    /// Ends a burst: gathered frames leave now. Nearly free when there are none.
    #[inline]
    fn flush(&mut self) {}

    /// Makes progress and shows an event, looking first where `expected` would arrive.
    ///
    /// The event stays, and is shown again, until it is [`release`](Self::release)d.
    fn poll(&mut self, expected: Option<Peer>) -> Option<Event<'_>>;

    /// Consumes the event that the last call, a [`poll`](Self::poll), showed.
    fn release(&mut self);

    /// Offers `take` the frames from `peer` that are here, after up to `polls` looks for the first.
    /// It is a shortcut for `poll` and `release`, and may offer nothing at all.
    #[inline]
    fn take_frames(&mut self, peer: Peer, polls: u32, mut take: impl FnMut(Header, &[u8]) -> Take)
    where
        Self: Sized,
    {
        for _ in 0..=polls {
            let verdict = match self.poll(Some(peer)) {
                None => continue,
                Some(Event::Frame { peer: sender, header, payload }) if sender == peer => {
                    take(header, payload)
                }
                Some(_) => Take::No,
            };
            if verdict != Take::No {
                self.release();
            }
            return;
        }
    }

    /// Makes ready for a bulk transfer. The caller then tells the peer, which calls
    /// [`send_bulk`](Self::send_bulk). Transfers are not ordered with frames or with each other.
    ///
    /// # Safety
    /// The memory is writable, and left alone until `BulkDone` or until the transport is dropped.
    unsafe fn receive_bulk(&mut self, into: Bulk) {
        unreachable!("{} has no bulk path", self.name(into.peer))
    }

    /// Starts a bulk transfer for which the peer is ready. It may need both ends to poll.
    ///
    /// # Safety
    /// The memory is readable, and unchanged until `BulkDone` or until the transport is dropped.
    unsafe fn send_bulk(&mut self, from: Bulk) {
        unreachable!("{} has no bulk path", self.name(from.peer))
    }

    /// Takes the place of [`release`](Self::release) for [`Event::Coming`]: the payload goes straight to
    /// `into`, which has its length, and `BulkDone` is shown instead of the frame. The id means nothing.
    ///
    /// # Safety
    /// As for [`receive_bulk`](Self::receive_bulk).
    unsafe fn divert(&mut self, into: Bulk) {
        unreachable!("{} shows no frame before it is whole", self.name(into.peer))
    }

    /// Arms the wake-up for the next event, and for room where a reservation was refused.
    ///
    /// Every method may still be called before [`end_sleep`](Self::end_sleep), by another thread.
    fn begin_sleep(&mut self) -> Sleep;

    /// Follows every [`begin_sleep`](Self::begin_sleep), whether or not the caller slept.
    fn end_sleep(&mut self) {}

    /// Called a few times a second during a long wait: looks for peers that died without a sign.
    fn check_peers(&mut self) {}
}

/// The state of the path to one peer.
#[derive(Clone, Debug)]
pub enum Connection {
    /// Frames may be sent, and no other transport will be tried. The text says which path, and why.
    Ready(String),
    /// Not known yet: ask again. The answer ends a sleep.
    Pending,
    /// This transport cannot serve the pair, and the peer finds the same. The text says why.
    Refused(String),
}

/// A transport between hosts, whose endpoints find each other by published addresses.
pub trait Network: Transport {
    /// What a peer needs in order to reach this endpoint. Keep it small: the launcher carries it.
    fn address(&self) -> Vec<u8>;

    /// Called before the first frame to `peer`, until it is no longer pending. Frames from a peer
    /// arrive whether or not this end has connected to it.
    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection;

    /// Says that `peer` has sent a frame by a later transport, and so has refused this one.
    fn passed_over_by(&mut self, _peer: Peer) {}
}
