//! Point-to-point calls: ranks and tags are checked here, and become peers and envelopes.

use mpi_lite_transport::{Peer, Router};

use super::communicator::Communicator;
use crate::buffer::{Buffer, Plain};
use crate::deadlock::Call;
use crate::engine::{ANY_SOURCE, ANY_TAG, Engine, Envelope, Lane, Outcome, PROC_NULL, RequestId, Status};
use crate::runtime::{Incoming, Outgoing, Runtime};
use crate::signature::Signature;
use crate::{Error, ErrorClass, Result};

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer may be reused.
    Standard,
    /// Once a receive has matched it as well.
    Synchronous,
}

/// A tag, and the type that the other end must agree with. A bare `i32` agrees with any.
#[derive(Clone, Copy, Debug)]
pub struct SignedTag(pub i32, pub Signature);

impl From<i32> for SignedTag {
    #[inline(always)]
    fn from(tag: i32) -> Self {
        Self(tag, Signature::ANY)
    }
}

/// A message that a matched probe has set aside, or `None` from [`PROC_NULL`].
pub type Claimed = Option<RequestId>;

impl Communicator {
    /// `None` for [`PROC_NULL`].
    #[inline(always)]
    fn outgoing(&self, data: Buffer, to: i32, tag: impl Into<SignedTag>) -> Result<Option<Outgoing>> {
        let SignedTag(tag, signature) = tag.into();
        if tag < 0 {
            return Err(bad_tag(tag));
        }
        let envelope =
            Envelope::new(self.context(), Lane::PointToPoint, self.rank as i32, tag).signed(signature);
        match self.partners.get(to as usize) {
            Some(to) => Ok(Some(Outgoing { to, envelope, data })),
            None if to == PROC_NULL => Ok(None),
            None => Err(self.bad_rank("destination", to)),
        }
    }

    /// The peer, if one is named, and the pattern. `None` for [`PROC_NULL`].
    #[inline(always)]
    fn pattern(&self, from: i32, tag: impl Into<SignedTag>) -> Result<Option<(Option<Peer>, Envelope)>> {
        let SignedTag(tag, signature) = tag.into();
        if tag < 0 && tag != ANY_TAG {
            return Err(bad_tag(tag));
        }
        let pattern = Envelope::new(self.context(), Lane::PointToPoint, from, tag).signed(signature);
        match self.partners.get(from as usize) {
            Some(peer) => Ok(Some((Some(peer), pattern))),
            None if from == ANY_SOURCE => Ok(Some((None, pattern))),
            None if from == PROC_NULL => Ok(None),
            None => Err(self.bad_rank("source", from)),
        }
    }

    #[inline(always)]
    fn incoming(&self, into: Buffer, from: i32, tag: impl Into<SignedTag>) -> Result<Option<Incoming>> {
        Ok(self.pattern(from, tag)?.map(|(from, pattern)| Incoming { from, pattern, into }))
    }

    #[cold]
    fn bad_rank(&self, role: &str, rank: i32) -> Error {
        let last = self.partners.size() - 1;
        Error::new(
            ErrorClass::Rank,
            format!("{role} rank {rank} is not in the communicator, whose ranks are 0 to {last}"),
        )
    }

    /// Checks the rank and tag of a send that starts later.
    pub fn check_send(&self, to: i32, tag: i32) -> Result<()> {
        self.outgoing(Buffer::EMPTY, to, tag).map(drop)
    }

    /// Checks the rank and tag of a receive that starts later.
    pub fn check_receive(&self, from: i32, tag: i32) -> Result<()> {
        self.pattern(from, tag).map(drop)
    }

    /// Sends a message.
    #[inline(always)]
    pub fn send(&self, data: Buffer, to: i32, tag: impl Into<SignedTag>, mode: SendMode) -> Result<()> {
        if let Some(message) = self.outgoing(data, to, tag)? {
            let synchronous = mode == SendMode::Synchronous;
            self.runtime.send(if synchronous { "MPI_Ssend" } else { "MPI_Send" }, message, synchronous);
        }
        Ok(())
    }

    /// Receives a message.
    #[inline(always)]
    pub fn receive(&self, into: Buffer, from: i32, tag: impl Into<SignedTag>) -> Result<Outcome> {
        Ok(match self.incoming(into, from, tag)? {
            Some(message) => self.runtime.receive("MPI_Recv", message),
            None => Status::FROM_NOBODY.into(),
        })
    }

    /// Sends one message while it receives another.
    #[inline]
    pub fn send_receive(
        &self,
        data: Buffer,
        to: i32,
        send_tag: impl Into<SignedTag>,
        into: Buffer,
        from: i32,
        tag: impl Into<SignedTag>,
    ) -> Result<Outcome> {
        const NAME: &str = "MPI_Sendrecv";
        Ok(match (self.outgoing(data, to, send_tag)?, self.incoming(into, from, tag)?) {
            (Some(outgoing), Some(incoming)) => self.runtime.exchange(NAME, outgoing, incoming),
            (None, Some(incoming)) => self.runtime.receive(NAME, incoming),
            (outgoing, None) => {
                outgoing.into_iter().for_each(|outgoing| self.runtime.send(NAME, outgoing, false));
                Status::FROM_NOBODY.into()
            }
        })
    }

    /// Starts a send.
    #[inline(always)]
    pub fn start_send(
        &self,
        data: Buffer,
        to: i32,
        tag: impl Into<SignedTag>,
        mode: SendMode,
    ) -> Result<RequestId> {
        let Some(message) = self.outgoing(data, to, tag)? else { return Ok(RequestId::SENT) };
        Ok(self.runtime.start_send(message, mode == SendMode::Synchronous))
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn start_receive(&self, into: Buffer, from: i32, tag: impl Into<SignedTag>) -> Result<RequestId> {
        let Some(message) = self.incoming(into, from, tag)? else { return Ok(RequestId::FROM_NOBODY) };
        Ok(self.runtime.start_receive(message))
    }

    /// Starts a receive that gives its message back if it is withdrawn.
    #[inline]
    pub(crate) fn start_withdrawable(
        &self,
        into: Buffer,
        from: i32,
        tag: impl Into<SignedTag>,
    ) -> Result<RequestId> {
        let Some((from, pattern)) = self.pattern(from, tag)? else { return Ok(RequestId::FROM_NOBODY) };
        Ok(self.runtime.lock().engine().start_withdrawable(from, pattern, into))
    }

    /// Waits for a message, and leaves it to be received.
    pub fn probe(&self, from: i32, tag: i32) -> Result<Status> {
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok(Status::FROM_NOBODY) };
        let call = Call { pattern: Some(pattern), peer, ..Call::named("MPI_Probe") };
        Ok(self.runtime.wait_until(call, |engine, waker| engine.probe(pattern, waker)))
    }

    /// [`probe`](Self::probe), without waiting.
    pub fn try_probe(&self, from: i32, tag: i32) -> Result<Option<Status>> {
        let Some((_, pattern)) = self.pattern(from, tag)? else { return Ok(Some(Status::FROM_NOBODY)) };
        let _span = self.runtime.span("MPI_Iprobe");
        Ok(self.test_probe(pattern, |engine| engine.probe(pattern, None)))
    }

    /// Makes some progress until `probe` finds a message, unless the engine defers the probe.
    #[inline]
    fn test_probe<R>(
        &self,
        pattern: Envelope,
        probe: impl Fn(&mut Engine<Router>) -> Option<R>,
    ) -> Option<R> {
        // A deferred probe ends the test too, with no message.
        self.runtime.test(
            |engine, _| if engine.defers_probe(pattern) { Some(None) } else { probe(engine).map(Some) },
        )?
    }

    /// A matched probe: waits for a message, and sets it aside for [`Runtime::start_receive_claimed`].
    pub fn claim(&self, from: i32, tag: impl Into<SignedTag>) -> Result<(Claimed, Status)> {
        let Some((peer, pattern)) = self.pattern(from, tag)? else { return Ok((None, Status::FROM_NOBODY)) };
        let call = Call { pattern: Some(pattern), peer, ..Call::named("MPI_Mprobe") };
        let (id, status) =
            self.runtime.wait_until(call, |engine, waker| engine.matched_probe(pattern, waker));
        Ok((Some(id), status))
    }

    /// [`claim`](Self::claim), without waiting.
    pub fn try_claim(&self, from: i32, tag: i32) -> Result<Option<(Claimed, Status)>> {
        let Some((_, pattern)) = self.pattern(from, tag)? else {
            return Ok(Some((None, Status::FROM_NOBODY)));
        };
        let found = self.test_probe(pattern, |engine| engine.matched_probe(pattern, None));
        Ok(found.map(|(id, status)| (Some(id), status)))
    }
}

/// The same calls for plain memory, a named peer and a named tag, with no error to build on the way.
/// Each gives `None`, having done nothing, if an argument is anything else.
impl Communicator {
    #[inline(always)]
    fn ordinary(&self, partner: i32, source: i32, tag: i32) -> Option<(Peer, Envelope)> {
        let peer = self.partners.get(partner as usize).filter(|_| tag >= 0)?;
        Some((peer, Envelope::new(self.context(), Lane::PointToPoint, source, tag)))
    }

    /// A standard [`send`](Self::send).
    #[inline(always)]
    pub fn send_plain(&self, data: Plain, to: i32, tag: i32) -> Option<()> {
        let (to, envelope) = self.ordinary(to, self.rank as i32, tag)?;
        self.runtime.send_plain("MPI_Send", to, envelope, data);
        Some(())
    }

    /// A standard [`start_send`](Self::start_send).
    #[inline(always)]
    pub fn start_send_plain(&self, data: Plain, to: i32, tag: i32) -> Option<RequestId> {
        let (to, envelope) = self.ordinary(to, self.rank as i32, tag)?;
        Some(self.runtime.start_send_plain(to, envelope, data))
    }

    /// [`receive`](Self::receive). The outcome goes to `report`, so that it can stay in registers.
    #[inline(always)]
    pub fn receive_plain<R>(
        &self,
        into: Plain,
        from: i32,
        tag: i32,
        report: impl FnOnce(Outcome) -> R,
    ) -> Option<R> {
        let (from, pattern) = self.ordinary(from, from, tag)?;
        Some(self.runtime.receive_plain("MPI_Recv", from, pattern, into, report))
    }

    /// [`start_receive`](Self::start_receive).
    #[inline(always)]
    pub fn start_receive_plain(&self, into: Plain, from: i32, tag: i32) -> Option<RequestId> {
        let (from, pattern) = self.ordinary(from, from, tag)?;
        Some(self.runtime.start_receive_plain(from, pattern, into))
    }
}

impl Runtime {
    /// Starts to receive a message that a matched probe has set aside.
    pub fn start_receive_claimed(&self, message: Claimed, into: Buffer) -> RequestId {
        message.map_or(RequestId::FROM_NOBODY, |id| self.lock().engine().receive_probed(id, into))
    }
}

#[cold]
pub(super) fn bad_tag(tag: i32) -> Error {
    Error::new(ErrorClass::Tag, format!("tag {tag} is negative"))
}
