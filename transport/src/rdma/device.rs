//! The little that a fabric has to do.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Access, DeviceError, Pool, Registry, Result, Slot, lock_limit};
use crate::{Link, Peer, RemoteKey, Token, Wait};

/// What suits a device, within its limits. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub eager_limit: usize,
    pub rts_payload: usize,
    /// From this length, a payload is [sent from where it is](Device::send_lent).
    pub lend_from: Option<usize>,
    /// A shorter fragment is copied even if its memory is registered.
    pub shortest_put: usize,
    /// A shorter fragment costs less to copy than to register. It is zero if registering is free.
    pub break_even: usize,
    pub longest_put: usize,
    /// The most fragments that its queues hold in each direction.
    pub fragments: usize,
}

impl Sizes {
    /// For a device that pins memory, which takes about 16 µs and 0.06 ns a byte. A copy takes about 0.1 ns a byte.
    pub const HARDWARE: Self = Self {
        eager_limit: 64 << 10,
        rts_payload: 64 << 10,
        lend_from: None,
        shortest_put: 64 << 10,
        break_even: 400 << 10,
        longest_put: 4 << 20,
        fragments: 256,
    };

    /// The same, with fragments of which a few fit within the limit on locked memory.
    pub fn pinning() -> Self {
        let Self { break_even, longest_put, .. } = Self::HARDWARE;
        Self { longest_put: (lock_limit() / 8).clamp(break_even, longest_put), ..Self::HARDWARE }
    }
}

/// How a packet is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Outside the connection, which it helps to open or close. It may be lost.
    Handshake,
    /// Reliably, in any order. The device retries for as long as the peer has no receive slot.
    Reliable,
    /// Reliably, and with a completion, so that a dead peer shows.
    Probe,
    /// Reliably, with a completion, and after all that was sent or put before. It ends a connection.
    Last,
}

/// Which way a one-sided access goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Write,
    Read,
}

/// The origin's side of a one-sided access.
pub enum Local<'a, R> {
    /// So many bytes of a send slot. It ends in [`Completion::Sent`].
    Slot(Slot, usize),
    /// Memory within a region. It ends in [`Completion::PutDone`].
    Lent(*mut [u8], &'a R, Token),
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posted {
    /// The bytes were taken, and no completion follows.
    Done,
    /// A completion follows.
    Started,
    /// The device's queue is full.
    Full,
}

/// What [`Device::poll`] found.
#[derive(Debug)]
pub enum Completion {
    /// These bytes of a receive slot hold a packet.
    Received(Slot, Range<usize>),
    /// A send slot is free again.
    Sent(Peer, Slot),
    /// The device has finished some work of its own, which may have been its backlog.
    Flushed,
    /// A put that was expected has arrived.
    Filled(Token),
    /// A put has let go of its source, or a write or a read is done.
    PutDone(Peer, Token),
    /// Something sent to the peer did not arrive.
    Lost(Peer, DeviceError),
}

/// One rank's access to a fabric. It starts with every receive slot posted.
///
/// # Safety
/// It touches a slot or lent memory only until it reports that in a completion, which it does once,
/// or until it is dropped.
pub unsafe trait Device: Send {
    /// The transport's name.
    const NAME: &'static str;
    /// Registered memory, which dropping deregisters.
    type Region: Send + Sync;

    fn description(&self) -> &str;
    fn sizes(&self) -> Sizes;
    fn pool(&self) -> &Pool;
    fn address(&self) -> Vec<u8>;

    /// The port or the interface that it uses.
    fn link(&self) -> Option<Link> {
        None
    }

    /// Rules out an address that is plainly on another fabric. Its owner would find the same.
    fn compatible(&self, address: &[u8]) -> Result<()>;

    /// Finds the route to `peer`, for handshake packets. This call alone may block: on RoCE, for up to a second.
    fn attach(&mut self, peer: Peer, address: &[u8]) -> Result<()>;

    /// How many ends of pairs the ranks of a host may hold in all. One with no limit is never asked to close any.
    fn connections(&self) -> usize {
        usize::MAX
    }

    /// Makes this end of the pair, unless there is one, and gives what the other end needs to [`join`](Self::join) it.
    fn invite(&mut self, _peer: Peer) -> Result<u32> {
        Ok(0)
    }

    /// Completes this end of the pair, once.
    fn join(&mut self, _peer: Peer, _invitation: u32) -> Result<()> {
        Ok(())
    }

    /// Destroys this end of the pair. Nothing is under way on it, in either direction.
    fn leave(&mut self, _peer: Peer) {}

    /// Sends the first `len` bytes of a slot that the caller gives up.
    fn send(&mut self, peer: Peer, slot: Slot, len: usize, mode: Mode) -> Result<Posted>;

    /// The same, reliably, with `rest` behind those bytes. A completion follows.
    ///
    /// # Safety
    /// `rest` is unchanged until the slot is free again.
    unsafe fn send_lent(&mut self, _peer: Peer, _slot: Slot, _len: usize, _rest: &[u8]) -> Result<Posted> {
        unreachable!("its sizes have no `lend_from`")
    }

    /// Posts a receive slot that the caller gives up.
    fn receive(&mut self, slot: Slot) -> Result<()>;

    fn registry(&mut self) -> &mut Registry<Self::Region>;

    /// # Safety
    /// Whatever part of `memory` a request or a key names may be used as `access` says.
    unsafe fn register(&mut self, memory: *mut [u8], access: Access) -> Option<Self::Region>;

    /// Gives the key for one put that fills `memory`.
    ///
    /// # Safety
    /// As for [`RemoteMemory::register`](crate::RemoteMemory::register). `region` covers the memory for as long.
    unsafe fn expect_put(
        &mut self,
        memory: *mut [u8],
        region: &Self::Region,
        token: Token,
    ) -> Option<RemoteKey>;

    /// Expects a put no more. Its token is never reported.
    fn forget_put(&mut self, token: Token);

    /// Whether a request to `peer` is sure to find the queue full, so that nothing need be registered for it.
    fn is_full(&self, _peer: Peer) -> bool {
        false
    }

    /// # Safety
    /// As for [`RemoteMemory::put`](crate::RemoteMemory::put). `region` covers the memory for as long.
    unsafe fn put(
        &mut self,
        to: Peer,
        memory: *const [u8],
        region: &Self::Region,
        key: RemoteKey,
        token: Token,
    ) -> Result<Posted>;

    /// Whether it can expose memory, and [access](Self::access) a peer's.
    fn is_one_sided(&self) -> bool {
        true
    }

    /// The key for `memory`, which is just what `region` exposes.
    fn key_of(&self, memory: *mut [u8], region: &Self::Region) -> RemoteKey;

    /// Writes or reads at an offset from a key. It completes once the bytes are in their destination.
    ///
    /// # Safety
    /// `local` is the device's until the completion.
    unsafe fn access(
        &mut self,
        peer: Peer,
        direction: Direction,
        local: Local<'_, Self::Region>,
        remote: (RemoteKey, usize),
    ) -> Result<Posted>;

    /// Makes progress, and adds a batch of completions to `found`.
    fn poll(&mut self, found: &mut VecDeque<Completion>) -> Result<()>;

    /// Whether reliable packets may need [`poll`](Self::poll) in order to leave.
    fn has_backlog(&self) -> bool;

    /// Whether a send completes only once the peer's host has it.
    fn confirms_delivery(&self) -> bool;

    /// Takes note of what has happened to the device itself. Its description then names any trouble.
    fn read_events(&mut self) -> Result<()> {
        Ok(())
    }

    /// Asks for a wake-up at the next completion. `None` if the device cannot signal.
    fn arm(&mut self) -> Option<Wait>;
}
