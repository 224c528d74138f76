//! Coalescing: the short frames of a burst share one frame, and so one system call or packet.

use std::mem;
use std::ops::ControlFlow;

use crate::{Destination, Header, Payload, Peer, Sink, Token, Transport};

/// The header of a frame whose payload is other frames, each behind its header and its length.
const BATCH: Header = [u64::MAX, 0];
const PREFIX: usize = size_of::<Header>() + size_of::<u32>();
/// The frames of a burst that leave at once for each peer, so that a halo exchange is never held back.
const PROMPT_FRAMES: u32 = 4;
/// A frame is sent alone unless this many of its length fit in a batch.
const FEWEST_PER_BATCH: usize = 3;

/// The frames that are held for one peer.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    /// The transport's [`coalesce`](crate::Capabilities::coalesce).
    capacity: usize,
    /// The last burst that had frames for the peer, and how many it had.
    burst: u64,
    frames_in_burst: u32,
    /// The peer is in [`Coalescer::holding`].
    is_listed: bool,
}

impl Batch {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// Sends what is held, if the transport has space.
    fn send(&mut self, transport: &mut dyn Transport, to: Peer) -> Option<()> {
        if !self.bytes.is_empty() {
            transport.try_send(to, BATCH, self.bytes[..].into())?;
            self.bytes.clear();
        }
        Some(())
    }
}

/// A rank's bursts. One lasts from a frame with more to come until the next flush.
#[derive(Default)]
pub struct Coalescer {
    burst: u64,
    /// A burst is under way, or some batch has yet to leave.
    pub needs_flush: bool,
    /// The peers whose batch may hold frames.
    pub holding: Vec<Peer>,
    /// The memory of a batch that has left, so that idle peers keep none.
    spare: Vec<u8>,
}

impl Coalescer {
    /// [`Transport::try_send`], except that a frame with `more` to come may join the peer's batch.
    #[inline]
    pub fn try_send(
        &mut self,
        transport: &mut dyn Transport,
        batch: &mut Batch,
        to: Peer,
        header: Header,
        payload: Payload<'_>,
        more: bool,
    ) -> Option<usize> {
        if more {
            let earlier = if batch.burst == self.burst { batch.frames_in_burst } else { 0 };
            (batch.burst, batch.frames_in_burst) = (self.burst, earlier.saturating_add(1));
            self.needs_flush = true;
        }
        let (len, may_wait) = (payload.size(), more && batch.frames_in_burst > PROMPT_FRAMES);
        let is_short = PREFIX + len <= batch.capacity / FEWEST_PER_BATCH && payload.token().is_none();
        if !is_short || batch.bytes.len() + PREFIX + len > batch.capacity {
            batch.send(transport, to)?;
        }
        if !is_short || !may_wait && batch.bytes.is_empty() {
            return transport.try_send(to, header, payload);
        }
        if !mem::replace(&mut batch.is_listed, true) {
            self.holding.push(to);
            batch.bytes = mem::take(&mut self.spare);
        }
        batch.bytes.extend_from_slice(bytemuck::bytes_of(&header));
        batch.bytes.extend_from_slice(&(len as u32).to_le_bytes());
        payload.append_to(&mut batch.bytes, len);
        // The next frame is likely to be as long as this one.
        if !may_wait || batch.bytes.len() + PREFIX + len > batch.capacity {
            batch.send(transport, to);
        }
        Some(len)
    }

    /// Begins a flush, and gives the peers for which the caller must [`release`](Self::release) a batch.
    pub fn end_burst(&mut self) -> Vec<Peer> {
        (self.burst, self.needs_flush) = (self.burst + 1, false);
        mem::take(&mut self.holding)
    }

    /// Sends a peer's batch, or keeps it for the next flush.
    pub fn release(&mut self, transport: &mut dyn Transport, batch: &mut Batch, to: Peer) {
        if batch.send(transport, to).is_some() {
            (self.spare, batch.is_listed) = (mem::take(&mut batch.bytes), false);
        } else {
            self.holding.push(to);
            self.needs_flush = true;
        }
    }
}

/// Takes batches apart for another sink.
pub struct Unbatch<'a, S>(pub &'a mut S);

impl<S: Sink> Sink for Unbatch<'_, S> {
    fn frame(&mut self, from: Peer, header: Header, mut payload: &[u8]) -> ControlFlow<()> {
        if header != BATCH {
            return self.0.frame(from, header, payload);
        }
        let mut flow = ControlFlow::Continue(());
        while !payload.is_empty() {
            // What cannot be read is passed on as it is, for the sink to refuse.
            let Some((header, frame, rest)) = split(payload) else {
                return self.0.frame(from, BATCH, payload);
            };
            if self.0.frame(from, header, frame).is_break() {
                flow = ControlFlow::Break(());
            }
            payload = rest;
        }
        flow
    }

    fn direct_receive(&mut self, from: Peer, header: Header, len: usize) -> Option<Destination> {
        if header == BATCH { None } else { self.0.direct_receive(from, header, len) }
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        self.0.completed(token)
    }
}

/// The first frame of a batch, and the rest.
#[inline(always)]
fn split(batch: &[u8]) -> Option<(Header, &[u8], &[u8])> {
    let (header, rest) = batch.split_first_chunk::<{ size_of::<Header>() }>()?;
    let (len, rest) = rest.split_first_chunk()?;
    let (payload, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    Some((bytemuck::pod_read_unaligned(header), payload, rest))
}
