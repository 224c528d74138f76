//! The little that a fabric has to do.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::{Pool, Slot};
use crate::{Limits, Peer, Result};

/// Names a stretch of a bulk transfer while the wire has it.
pub type Piece = u32;

/// What a sender needs in order to fill an exposed piece.
pub type Target = [u64; 2];

/// Finds the way to a wire's address. It may block, so only the service thread calls it.
pub type Resolver<Route> = Box<dyn Fn(&[u8]) -> Result<Route> + Send>;

/// What suits a device, within its limits.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub limits: Limits,
    /// The most bytes in one piece.
    pub piece: usize,
    /// A shorter piece costs less to copy than to register.
    pub least_piece: usize,
    /// The most pieces in flight in each direction.
    pub pieces: usize,
}

impl Sizes {
    /// For a device that pins memory, which takes tens of microseconds a call, and sends up to `longest`.
    pub fn with_registration(longest: usize) -> Self {
        let limits = Limits { eager: 64 << 10, lead: 64 << 10, bulk: true };
        Self { limits, piece: longest.min(1 << 20), least_piece: 128 << 10, pieces: 256 }
    }
}

/// How a packet is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Before the pair has joined. It may be lost.
    Greeting,
    /// Reliably, in any order.
    Reliable,
    /// Reliably, and with a completion, so that a dead peer shows.
    Probe,
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posted {
    /// The bytes were taken, and no completion follows.
    Done,
    /// A completion follows.
    Started,
    /// No room now.
    Full,
}

/// What [`Wire::poll`] found.
#[derive(Debug)]
pub enum Completion {
    /// These bytes of a receive slot hold a packet.
    Received(Slot, Range<usize>),
    /// A send slot is free again.
    Sent(Peer, Slot),
    /// A piece has left or arrived, and is no longer registered.
    Moved(Piece),
    /// Something sent to the peer did not arrive.
    Lost(Peer, String),
}

/// One endpoint on a fabric. It starts with every receive slot posted, and never blocks.
pub trait Wire: Send + 'static {
    /// The transport's name.
    const NAME: &'static str;
    /// The way to one peer.
    type Route: Send;

    fn description(&self) -> String;
    fn sizes(&self) -> Sizes;
    fn pool(&self) -> &Arc<Pool>;
    fn address(&self) -> Vec<u8>;
    fn resolver(&self) -> Resolver<Self::Route>;

    /// Rules out an address that is plainly on another fabric. Its owner would find the same.
    fn compatible(&self, address: &[u8]) -> Result<()>;

    /// Lets greetings be sent to `peer`.
    fn attach(&mut self, peer: Peer, route: Self::Route) -> Result<()>;

    /// Makes this end of the pair, once, and gives what the other end needs to [`join`](Self::join) it.
    fn invite(&mut self, _peer: Peer) -> Result<u32> {
        Ok(0)
    }

    /// Completes this end of the pair, once.
    fn join(&mut self, _peer: Peer, _invitation: u32) -> Result<()> {
        Ok(())
    }

    /// Sends the first `len` bytes of `slot`.
    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted>;

    /// Offers a receive slot for another packet.
    fn receive(&mut self, slot: Slot) -> Result<()>;

    /// Lets a peer fill `memory`. `None` if that cannot be had now.
    ///
    /// # Safety
    /// The memory is writable until the piece has moved or is withdrawn, or the wire is dropped.
    unsafe fn expose(&mut self, piece: Piece, memory: *mut [u8]) -> Option<Target>;

    /// Takes back an exposed piece that its sender will not fill.
    fn withdraw(&mut self, piece: Piece);

    /// Fills a piece that `peer` exposed. `None` if `memory` cannot be registered.
    ///
    /// # Safety
    /// The memory is readable until the piece has moved, or the wire is dropped.
    unsafe fn put(
        &mut self,
        peer: Peer,
        piece: Piece,
        memory: *mut [u8],
        to: Target,
    ) -> Result<Option<Posted>>;

    /// Makes progress, and adds a batch of completions to `found`.
    fn poll(&mut self, found: &mut Vec<Completion>) -> Result<()>;

    /// Whether a send completes only once the peer's host has it.
    fn confirms_delivery(&self) -> bool;

    /// Becomes readable after [`arm`](Self::arm), if the device can signal at all.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

    /// Asks for a signal at the next completion. False if there may be work already.
    fn arm(&mut self) -> bool;
}
