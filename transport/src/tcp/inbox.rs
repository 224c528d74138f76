//! What has been read from one peer: cuts the stream into frames, and steers long payloads into user memory.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::{mem, ptr, slice};

use socket2::Socket;

use super::frame::{FIELDS, LONG_PREFIX, MAX_FRAME, Record, prefix_len};
use super::socket::receive;
use crate::{Bulk, Header};

/// How far to read blind: a gathered burst, or a frame of the common 64 KiB, comes in one call.
const READ_AHEAD: usize = (64 << 10) + LONG_PREFIX + FIELDS;
/// How far to read blind when a piece or a long frame may be next, whose bytes would then be copied twice.
const SHORT_READ: usize = 4 << 10;
/// Copying this much takes as long as one more system call.
const WORTH_DIVERTING: usize = 16 << 10;
/// Buffers kept for reuse: enough for the peers of a halo exchange to be in mid-frame at once.
const MAX_SPARES: usize = 8;

/// What is at the front of the stream.
#[derive(Clone, Copy, Debug)]
pub(super) enum Arrival {
    Frame { header: Header, len: usize },
    Coming { header: Header, len: usize },
    BulkDone { token: u32 },
}

#[derive(Default)]
pub(super) struct Inbox {
    /// Borrowed from the spares while it holds anything, so idle peers cost nothing.
    buffer: Vec<u8>,
    /// How much of `buffer` has been consumed.
    start: usize,
    /// The unfilled rest of each transfer, by id.
    awaited: HashMap<u32, Bulk>,
    /// The transfer whose piece is arriving, and how many bytes of the piece are still to come.
    landing: Option<(Bulk, usize)>,
    /// The frame at the front has been shown as coming.
    announced: bool,
    /// The last frame was long enough to divert, as the next then tends to be.
    after_long_frame: bool,
    /// A record was malformed, so no later byte has a meaning.
    broken: bool,
}

impl Inbox {
    /// # Safety
    /// The memory stays writable and is left alone until its `BulkDone`, or until the inbox is dropped.
    pub(super) unsafe fn expect(&mut self, bulk: Bulk) {
        self.awaited.insert(bulk.id, bulk);
    }

    /// Sends the payload of the frame that is coming to `into`.
    ///
    /// # Safety
    /// As for [`expect`](Self::expect), and `into` is as long as that payload.
    pub(super) unsafe fn divert(&mut self, into: Bulk) {
        self.start += prefix_len(into.len);
        (self.landing, self.announced, self.after_long_frame) = (Some((into, into.len)), false, true);
    }

    /// Reads once, after [`next`](Self::next) found nothing. Tells whether anything came.
    #[inline]
    pub(super) fn read(&mut self, socket: &Socket, spares: &mut Vec<Vec<u8>>) -> io::Result<bool> {
        if let Some((bulk, left)) = self.landing {
            // SAFETY: the caller of `expect` or `divert` lent the memory, and `next` checked that the piece fits in it.
            let count = receive(socket, unsafe { slice::from_raw_parts_mut(bulk.base.cast(), left) })?.len();
            self.landed(count);
            return Ok(count > 0);
        }
        if self.buffer.capacity() == 0 {
            if self.broken {
                return Err(self.give_up());
            }
            self.buffer = spares.pop().unwrap_or_else(|| Vec::with_capacity(MAX_FRAME + READ_AHEAD));
        }
        self.buffer.drain(..mem::take(&mut self.start));
        let held = self.buffer.len();
        let limit = match self.buffer.first_chunk().and_then(Record::decode) {
            // Stopping after the next prefix leaves no part of a long frame to be moved to the front.
            Some(Record::Frame { len, .. }) if len > SHORT_READ => prefix_len(len) + len - held + FIELDS,
            _ if self.awaited.is_empty() && !self.after_long_frame => READ_AHEAD,
            _ => SHORT_READ,
        };
        let count = receive(socket, &mut self.buffer.spare_capacity_mut()[..limit])?.len();
        // SAFETY: the kernel has just filled that much of the spare capacity.
        unsafe { self.buffer.set_len(held + count) };
        Ok(count > 0)
    }

    /// Gives the buffer back if it is empty.
    #[inline]
    pub(super) fn tidy(&mut self, spares: &mut Vec<Vec<u8>>) {
        if self.start == self.buffer.len() && self.buffer.capacity() > 0 {
            let mut buffer = mem::take(&mut self.buffer);
            buffer.clear();
            self.start = 0;
            if spares.len() < MAX_SPARES {
                spares.push(buffer);
            }
        }
    }

    /// Looks at what has been read. A frame stays until it is [`consume`](Self::consume)d.
    #[inline]
    pub(super) fn next(&mut self) -> io::Result<Option<Arrival>> {
        loop {
            let held = &self.buffer[self.start..];
            match self.landing {
                Some((bulk, 0)) => {
                    self.landing = None;
                    if bulk.len == 0 {
                        return Ok(Some(Arrival::BulkDone { token: bulk.token }));
                    }
                    self.awaited.insert(bulk.id, bulk);
                }
                Some(_) if held.is_empty() => return Ok(None),
                Some((bulk, left)) => {
                    let count = left.min(held.len());
                    // SAFETY: the caller of `expect` or `divert` lent the memory, and the piece was checked to fit in it.
                    unsafe { ptr::copy_nonoverlapping(held.as_ptr(), bulk.base, count) };
                    self.start += count;
                    self.landed(count);
                }
                None => match held.first_chunk().map(Record::decode) {
                    None => return Ok(None),
                    Some(Some(Record::Frame { len, .. } | Record::Piece { len, .. }))
                        if held.len() < prefix_len(len) =>
                    {
                        return Ok(None);
                    }
                    Some(Some(Record::Frame { header, len })) => {
                        return Ok(match (prefix_len(len) + len).saturating_sub(held.len()) {
                            0 => Some(Arrival::Frame { header, len }),
                            WORTH_DIVERTING.. if !mem::replace(&mut self.announced, true) => {
                                Some(Arrival::Coming { header, len })
                            }
                            _ => None,
                        });
                    }
                    Some(Some(Record::Piece { id, len })) => {
                        let bulk = self.awaited.remove(&id).filter(|bulk| len <= bulk.len);
                        self.landing = Some((bulk.ok_or_else(|| self.give_up())?, len));
                        self.start += prefix_len(len);
                    }
                    Some(None) => return Err(self.give_up()),
                },
            }
        }
    }

    /// The payload of the frame at the front.
    #[inline]
    pub(super) fn payload(&self, len: usize) -> &[u8] {
        &self.buffer[self.start + prefix_len(len)..][..len]
    }

    #[inline]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += prefix_len(len) + len;
        (self.announced, self.after_long_frame) = (false, len >= SHORT_READ + WORTH_DIVERTING);
    }

    fn landed(&mut self, count: usize) {
        if let Some((bulk, left)) = &mut self.landing {
            bulk.base = bulk.base.wrapping_add(count);
            bulk.len -= count;
            *left -= count;
        }
    }

    /// Drops what has been read, and makes every later read fail.
    #[cold]
    fn give_up(&mut self) -> io::Error {
        *self = Self { broken: true, ..Self::default() };
        io::Error::new(ErrorKind::InvalidData, "it sent a malformed record")
    }
}
