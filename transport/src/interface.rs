//! The traits that a transport implements, and the one through which it delivers.

use std::ops::{ControlFlow, RangeInclusive};

use crate::error::{Cause, Result};
use crate::frame::{Header, Payload, Token};
use crate::peer::Peer;
use crate::wait::Wait;

/// Reliable, ordered frames to each peer, and a way to sleep.
///
/// No method blocks, and a transport needs no thread: its owner keeps calling it. Dropping a transport
/// closes it at once, so ranks agree first that they are done.
///
/// # Safety
/// A transport touches lent memory only within the bounds that it was given, and reports a [`Token`] once,
/// when it has let go of that memory. Dropping it ends all use of lent memory. It does not hand the
/// [`Sink`] to other code.
pub unsafe trait Transport: Send {
    /// What suits the path to `peer`. It does not change once the pair is connected.
    fn capabilities(&self, peer: Peer) -> Capabilities;

    /// Sends one frame with as much of `payload` as [fits](Payload::fit), and says how much that was.
    ///
    /// `None` means that nothing was sent. If that is for lack of buffer space, its return ends a sleep.
    /// A failure is left for [`progress`](Self::progress) to report.
    fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Option<usize>;

    /// Gives `sink` what has arrived, looking first for frames from `hint`. It also does whatever else is
    /// due, such as accepting connections and looking for dead peers. After an error it is of no further use.
    fn progress(&mut self, hint: Option<Peer>, sink: &mut dyn Sink) -> Result<()>;

    /// Whether frames that it has accepted still need [`progress`](Self::progress) in order to leave.
    fn has_backlog(&self) -> bool {
        false
    }

    /// Asks for a wake-up when `progress` next has work, or when a refused frame may be worth another try.
    ///
    /// Other threads may call any method during the sleep. A frame that `try_send` accepts with no backlog leaves the
    /// wake-up in force. After anything else, the owner arms the transport again.
    fn arm(&mut self) -> Wait;

    /// Follows every [`arm`](Self::arm), whether or not the caller slept.
    fn disarm(&mut self) {}
}

/// A transport between hosts, whose endpoints find each other by published addresses.
pub trait Network: Transport {
    /// What a peer needs in order to reach this endpoint. Keep it small: the launcher carries it.
    fn address(&self) -> Vec<u8>;

    /// Called before the first frame to `peer`, until it is no longer pending. Frames from a peer
    /// arrive whether or not this end has connected to it.
    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection;

    /// Learns that a frame has come from `peer` by a transport that ranks lower, so `peer` has refused this one.
    /// It settles a pair whose own refusal was lost.
    fn passed_over_by(&mut self, _peer: Peer) {}

    /// The adapters or interfaces of this host that carry the pair's traffic, for reports.
    fn links(&self, _peer: Peer) -> Vec<Link> {
        Vec::new()
    }

    /// Its way to move long messages with no copy, if its [`Capabilities::zero_copy`] says that it has one.
    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        None
    }
}

/// An adapter or a network interface.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Link {
    /// Such as `eth0` or `mlx5_0 port 1`.
    pub name: String,
    /// Its rate in Gbit/s, if it is hardware and tells.
    pub gigabits: Option<f64>,
}

/// Who may reach a network's endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This host alone.
    Loopback,
    /// Other hosts too.
    Network,
}

/// The state of the path to one peer.
#[derive(Clone, Debug)]
pub enum Connection {
    /// Frames may be sent, and no other transport will be tried. The text says which path, and why.
    Ready(String),
    /// Not known yet: ask again. The answer ends a sleep.
    Pending,
    /// This transport cannot serve the pair, and the peer finds the same.
    Refused(Cause),
}

/// What a path is good at, which decides the protocol above it. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Such as `shm`.
    pub name: &'static str,
    /// A message up to this size is sent without waiting for its receiver. At most 256 KiB.
    pub eager_limit: usize,
    /// How much of a longer message goes with its RTS, to fill the wait for the CTS.
    pub rts_payload: usize,
    /// Short frames of a burst are coalesced into one of up to this size, which the transport must
    /// be able to send whole. Zero where a frame costs too little for that to gain.
    pub coalesce: usize,
    /// From this length, a payload is better [lent](Payload::lent) than copied. `None` if it takes no lent ones.
    pub lend_from: Option<usize>,
    /// The lengths that are worth one [`RemoteMemory::put`].
    pub zero_copy: Option<RangeInclusive<usize>>,
}

impl Capabilities {
    /// Reasonable values for a transport that copies frames of up to `frame` bytes.
    pub const fn new(name: &'static str, frame: usize) -> Self {
        Self {
            name,
            eager_limit: 64 << 10,
            rts_payload: 0,
            coalesce: frame,
            lend_from: None,
            zero_copy: None,
        }
    }
}

/// Takes what a transport delivers. `Break` says that the caller has what it came for: the transport
/// may leave the rest for the next call.
pub trait Sink {
    /// Consumes the next frame from a peer. The payload has any alignment.
    fn frame(&mut self, from: Peer, header: Header, payload: &[u8]) -> ControlFlow<()>;

    /// Offers a direct receive: the next frame from a peer has `len` bytes, and has only begun to arrive.
    /// If this names a destination, the payload goes there, and its token is reported instead of the frame.
    fn direct_receive(&mut self, _from: Peer, _header: Header, _len: usize) -> Option<Destination> {
        None
    }

    /// Learns that the memory with `token` has been filled or sent, and is the caller's again.
    fn completed(&mut self, _token: Token) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// Memory that is lent for one direct receive.
#[derive(Debug)]
pub struct Destination {
    memory: *mut [u8],
    token: Token,
}

// SAFETY: the lender promises that the memory is the transport's, on any thread.
unsafe impl Send for Destination {}

impl Destination {
    /// # Safety
    /// `memory` is as long as the frame's payload. It is writable, and is left alone until `token`
    /// is reported or the transport is dropped.
    pub unsafe fn new(memory: *mut [u8], token: Token) -> Self {
        Self { memory, token }
    }

    /// Where the payload goes.
    pub fn memory(&self) -> *mut [u8] {
        self.memory
    }

    /// What to report once all of it is there.
    pub fn token(&self) -> Token {
        self.token
    }
}

/// What a peer needs in order to reach registered or exposed memory.
pub type RemoteKey = [u64; 2];

/// What became of a put, a write or a read of [`RemoteMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Put {
    /// Its token will be reported, and for a put the target's too. It is not ordered with frames or with others.
    Started,
    /// The device has no space now. Its return ends a sleep.
    Busy,
    /// The transport cannot do it, as when this end's memory cannot be registered. The caller uses frames instead.
    Declined,
}

/// Moves bytes between one rank's memory and another's.
///
/// A *put* fills memory that its target has registered for it, and both ends hear of it. A *write* or a *read* is
/// one-sided: it reaches memory that its target has exposed, and only the origin hears of it. A transport may leave those out.
///
/// # Safety
/// As for [`Transport`].
pub unsafe trait RemoteMemory {
    /// How much of `rest`, the part of a receive buffer that is still to be asked for, suits the next put. Zero says that
    /// frames are better. A message that `is_alone` has no other to or from that peer to keep the link busy.
    fn fragment_len(&mut self, _from: Peer, rest: *const [u8], _is_alone: bool) -> usize {
        rest.len()
    }

    /// Lets `from` fill all of `memory` with one put. `None` if it cannot be registered now.
    ///
    /// # Safety
    /// The memory is writable, and is left alone until `token` is reported or deregistered, or the transport is dropped.
    unsafe fn register(&mut self, from: Peer, memory: *mut [u8], token: Token) -> Option<RemoteKey>;

    /// Takes back memory that its peer has declined to fill.
    fn deregister(&mut self, token: Token);

    /// Fills the memory that `to` has registered as `key`. A key comes in a frame, so it may be wrong:
    /// the transport or its device refuses a put to memory that is not registered.
    ///
    /// # Safety
    /// `memory` is readable, and is unchanged until `token` is reported or the transport is dropped.
    unsafe fn put(&mut self, to: Peer, memory: *const [u8], key: RemoteKey, token: Token) -> Put;

    /// Learns that `memory` is long-lived, so one registration may serve every transfer within it.
    /// Retained ranges may overlap or repeat.
    ///
    /// # Safety
    /// The memory stays mapped until it is [released](Self::release) or the transport is dropped.
    unsafe fn retain(&mut self, _memory: *mut [u8]) {}

    /// Undoes one [`retain`](Self::retain) of just this range. The last one voids its keys.
    fn release(&mut self, _memory: *mut [u8]) {}

    /// A key with which `to` may write and read `memory`, which is just a range that is retained, until it is released.
    fn expose(&mut self, _to: Peer, _memory: *mut [u8]) -> Option<RemoteKey> {
        None
    }

    /// Copies `source` to `offset` in the memory that `to` has exposed as `key`, and reports `token` once it is there.
    /// Its length is from 1 to the end of [`Capabilities::zero_copy`]. An access out of bounds fails the transport.
    ///
    /// # Safety
    /// `source` is readable, and is unchanged until `token` is reported or the transport is dropped.
    unsafe fn write(
        &mut self,
        _to: Peer,
        _source: *const [u8],
        _key: RemoteKey,
        _offset: usize,
        _token: Token,
    ) -> Put {
        Put::Declined
    }

    /// The reverse of [`write`](Self::write). It reports `token` once `into` is filled.
    ///
    /// # Safety
    /// `into` is writable, and is left alone until `token` is reported or the transport is dropped.
    unsafe fn read(
        &mut self,
        _from: Peer,
        _into: *mut [u8],
        _key: RemoteKey,
        _offset: usize,
        _token: Token,
    ) -> Put {
        Put::Declined
    }
}
