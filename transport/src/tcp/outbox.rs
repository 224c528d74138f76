//! What waits to be written to one peer: copied frames, and bulk transfers still in the caller's memory.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::{mem, slice};

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg};
use socket2::Socket;

use super::frame::{LONG_PREFIX, MAX_PIECE, Record, prefix_len};
use crate::Bulk;

/// The part of the first bulk transfer that has its place in the stream.
struct Piece {
    /// How many unwritten bytes of frames come before it.
    ahead: usize,
    prefix: [u8; LONG_PREFIX],
    len: usize,
    /// Of the prefix and the body together.
    written: usize,
}

#[derive(Default)]
pub(super) struct Outbox {
    frames: Vec<u8>,
    /// How much of `frames` has left.
    written: usize,
    bulks: VecDeque<Bulk>,
    piece: Option<Piece>,
    /// The tokens of bulk transfers that have left.
    pub(super) finished: Vec<u32>,
    /// Whether the helper waits for room in the socket.
    pub(super) watched: bool,
}

impl Outbox {
    /// The bytes of frames that have yet to leave.
    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.frames.len() - self.written
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.backlog() == 0 && self.bulks.is_empty()
    }

    /// Copies bytes of a frame. An outbox borrows `spare` while it holds any, so idle ones cost nothing.
    #[inline]
    pub(super) fn push(&mut self, bytes: &[u8], spare: &mut Vec<u8>) {
        if self.frames.capacity() == 0 {
            mem::swap(&mut self.frames, spare);
        } else if self.written > self.backlog() {
            self.frames.drain(..mem::take(&mut self.written));
        }
        self.frames.extend_from_slice(bytes);
    }

    /// # Safety
    /// The memory stays readable and unchanged until its token is `finished`, or the outbox is dropped.
    pub(super) unsafe fn push_bulk(&mut self, bulk: Bulk) {
        self.bulks.push_back(bulk);
        self.place_piece();
    }

    /// Puts the next piece behind the frames that wait, so that neither kind starves the other.
    fn place_piece(&mut self) {
        if let (None, Some(bulk)) = (&self.piece, self.bulks.front()) {
            let len = bulk.len.min(MAX_PIECE);
            let prefix = Record::Piece { id: bulk.id, len }.encode();
            self.piece = Some(Piece { ahead: self.backlog(), prefix, len, written: 0 });
        }
    }

    /// Offers the socket, in one system call, what waits and then `tail`: the end of the last frame.
    /// What it refuses of `tail` is copied. Tells whether it took anything.
    pub(super) fn write(&mut self, socket: &Socket, tail: &[u8], spare: &mut Vec<u8>) -> io::Result<bool> {
        let frames = &self.frames[self.written..];
        let result = match &self.piece {
            None if tail.is_empty() => send(socket, frames, SendFlags::NOSIGNAL),
            None => send_all(socket, [frames, tail]),
            Some(piece) => {
                // SAFETY: the piece is the start of the first transfer, which `push_bulk`'s caller lent.
                let body = unsafe { slice::from_raw_parts(self.bulks[0].base, piece.len) };
                let prefix = &piece.prefix[..prefix_len(piece.len)];
                let body = &body[piece.written.saturating_sub(prefix.len())..];
                let prefix = prefix.get(piece.written..).unwrap_or_default();
                send_all(socket, [&frames[..piece.ahead], prefix, body, &frames[piece.ahead..], tail])
            }
        };
        let taken = match result {
            Err(Errno::AGAIN | Errno::INTR) => 0,
            result => result?,
        };
        let refused = &tail[self.advance(taken)..];
        if !refused.is_empty() {
            self.push(refused, spare);
        } else if self.backlog() == 0 {
            let mut used = mem::take(&mut self.frames);
            used.clear();
            self.written = 0;
            if used.capacity() > spare.capacity() {
                *spare = used;
            }
        }
        self.place_piece();
        Ok(taken > 0)
    }

    /// Forgets `taken` bytes of the stream, and tells how many lay beyond the outbox.
    fn advance(&mut self, mut taken: usize) -> usize {
        let mut take = |available: usize| {
            let count = taken.min(available);
            taken -= count;
            count
        };
        if let Some(piece) = &mut self.piece {
            let ahead = take(piece.ahead);
            piece.ahead -= ahead;
            self.written += ahead;
            let whole = prefix_len(piece.len) + piece.len;
            piece.written += take(whole - piece.written);
            if piece.written == whole {
                let bulk = &mut self.bulks[0];
                bulk.base = bulk.base.wrapping_add(piece.len);
                bulk.len -= piece.len;
                if bulk.len == 0 {
                    self.finished.push(bulk.token);
                    self.bulks.pop_front();
                }
                self.piece = None;
            }
        }
        self.written += take(self.backlog());
        taken
    }
}

fn send_all<const N: usize>(socket: &Socket, parts: [&[u8]; N]) -> rustix::io::Result<usize> {
    sendmsg(socket, &parts.map(IoSlice::new), &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
}
