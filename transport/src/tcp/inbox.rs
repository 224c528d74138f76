//! The way in from one peer: cuts the stream into frames, and steers long payloads into the user's memory.

use std::io;
use std::mem::{self, MaybeUninit};
use std::ops::ControlFlow;

use bytes::{Buf, BytesMut};
use socket2::Socket;

use super::error::Failure;
use super::frame::{self, FIELDS, LONG_PREFIX, MAX_PAYLOAD, Record, prefix_len};
use super::socket::{receive, receive_both};
use crate::{Destination, Peer, Sink};

/// How far to read blind: a coalesced burst, or a frame of the common 64 KiB, comes in one call.
const READ_AHEAD: usize = (64 << 10) + LONG_PREFIX + FIELDS;
/// How far to read blind when a long frame may be next, whose bytes would then be copied twice.
const SHORT_READ: usize = 4 << 10;
/// Copying this much takes as long as one more system call.
const WORTH_DIRECT_RECEIVE: usize = 16 << 10;
const CAPACITY: usize = MAX_PAYLOAD + READ_AHEAD;
/// Buffers kept for reuse: enough for the peers of a halo exchange to be in mid-frame at once.
const MAX_SPARES: usize = 8;

#[derive(Default)]
pub(super) struct Inbox {
    /// Borrowed from the spares while it holds anything, so idle peers cost nothing.
    buffer: BytesMut,
    /// The direct receive that is under way, and how many of its bytes have come.
    direct: Option<(Destination, usize)>,
    /// The last frame was long enough for a direct receive, as the next then tends to be.
    after_long_frame: bool,
}

impl Inbox {
    /// Reads once, after [`deliver`](Self::deliver) has run dry. Tells whether anything came.
    #[inline]
    pub(super) fn read(&mut self, socket: &Socket, spares: &mut Vec<BytesMut>) -> io::Result<bool> {
        if self.buffer.capacity() == 0 {
            self.buffer = spares.pop().unwrap_or_else(|| BytesMut::with_capacity(CAPACITY));
        }
        let held = self.buffer.len();
        let limit = match self.buffer.first_chunk().and_then(frame::decode) {
            // Stopping after the next prefix leaves the next payload free to be received directly.
            Some((_, len)) if len > SHORT_READ => prefix_len(len) + len - held + LONG_PREFIX,
            _ if self.after_long_frame => SHORT_READ,
            _ => READ_AHEAD,
        };
        self.buffer.reserve(limit);
        let space = &mut self.buffer.spare_capacity_mut()[..limit];
        let (direct, buffered) = match &mut self.direct {
            None => (0, receive(socket, space)?.len()),
            Some((destination, filled)) => {
                let counts = receive_both(socket, &mut memory_of(destination)[*filled..], space)?;
                *filled += counts.0;
                counts
            }
        };
        // SAFETY: the kernel has just filled that much of the spare capacity.
        unsafe { self.buffer.set_len(held + buffered) };
        Ok(direct + buffered > 0)
    }

    /// Gives `sink` what has been read. It fails at a prefix that is not a frame's. That stays at the front,
    /// so nothing behind it is parsed unless [`take_record`](Self::take_record) knows it.
    #[inline]
    pub(super) fn deliver(&mut self, from: Peer, sink: &mut dyn Sink) -> io::Result<ControlFlow<()>> {
        let mut flow = ControlFlow::Continue(());
        if let Some((destination, _)) = self.direct.take_if(|(to, filled)| *filled == to.memory().len()) {
            flow = sink.completed(destination.token());
        }
        while let (ControlFlow::Continue(()), Some(fields)) = (flow, self.buffer.first_chunk()) {
            let (header, len) = frame::decode(fields).ok_or_else(|| io::Error::other(Failure::Malformed))?;
            let Some(arrived) = self.buffer.get(prefix_len(len)..) else { break };
            self.after_long_frame = len >= SHORT_READ + WORTH_DIRECT_RECEIVE;
            let Some(payload) = arrived.get(..len) else {
                if len - arrived.len() >= WORTH_DIRECT_RECEIVE
                    && let Some(mut destination) = sink.direct_receive(from, header, len)
                {
                    memory_of(&mut destination)[..arrived.len()].write_copy_of_slice(arrived);
                    self.direct = Some((destination, arrived.len()));
                    self.buffer.clear();
                }
                break;
            };
            flow = sink.frame(from, header, payload);
            self.buffer.advance(prefix_len(len) + len);
        }
        Ok(flow)
    }

    /// Takes the record at which [`deliver`](Self::deliver) has stopped, if it is one.
    pub(super) fn take_record(&mut self) -> Option<Record> {
        let record = Record::decode(self.buffer.first_chunk()?)?;
        self.buffer.advance(FIELDS);
        Some(record)
    }

    /// Whether [`deliver`](Self::deliver) has work that no further arrival will announce.
    #[inline]
    pub(super) fn holds_frame(&self) -> bool {
        let is_whole = |(_, len)| prefix_len(len) + len <= self.buffer.len();
        self.buffer.first_chunk().is_some_and(|fields| frame::decode(fields).is_none_or(is_whole))
    }

    #[inline]
    pub(super) fn is_between_frames(&self) -> bool {
        self.buffer.is_empty() && self.direct.is_none()
    }

    /// Gives the buffer back if it is empty. Its next user starts at the front, which is in the cache.
    #[inline]
    pub(super) fn release_buffer(&mut self, spares: &mut Vec<BytesMut>) {
        if self.buffer.is_empty() {
            let mut buffer = mem::take(&mut self.buffer);
            if spares.len() < MAX_SPARES && buffer.try_reclaim(CAPACITY) {
                spares.push(buffer);
            }
        }
    }
}

fn memory_of(destination: &mut Destination) -> &mut [MaybeUninit<u8>] {
    // SAFETY: the memory is writable and is the transport's alone until its token is reported,
    // and the inbox gives up the destination when it reports the token.
    unsafe { &mut *(destination.memory() as *mut [MaybeUninit<u8>]) }
}
