//! What an origin has sent to one target and not yet seen complete.

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr;

use mpi_lite_transport::{Destination, Peer, Token};

use crate::buffer::Buffer;
use crate::engine::common::Common;
use crate::engine::request::RequestId;

/// The most replies and remote-memory operations that one target may owe. It bounds the target's memory.
const MOST_AWAITED: usize = 256;

/// A frame's reply: the `range` of `into` that is still to come. A receipt has none.
struct Reply {
    number: u64,
    into: Buffer,
    range: Range<usize>,
}

/// Replies and remote-memory operations are numbered together, and each counts as a transfer.
#[derive(Default)]
pub struct Awaited {
    next_number: u64,
    replies: VecDeque<Reply>,
    /// Memory that the transport has, in order of number.
    lent: VecDeque<(u64, Token)>,
    /// Each is complete when nothing with a lower number is left.
    flushes: VecDeque<(u64, RequestId)>,
    /// A frame has left since the last one that gets a reply.
    pub is_unconfirmed: bool,
}

impl Awaited {
    pub fn is_empty(&self) -> bool {
        self.replies.is_empty() && self.lent.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.replies.len() + self.lent.len() >= MOST_AWAITED
    }

    fn draw_number(&mut self, common: &mut Common, peer: Peer) -> u64 {
        common.open_transfer(peer);
        self.next_number += 1;
        self.next_number - 1
    }

    /// Follows a frame whose reply fills `range` of `into`.
    pub fn expect_reply(&mut self, common: &mut Common, peer: Peer, into: Buffer, range: Range<usize>) {
        let number = self.draw_number(common, peer);
        self.replies.push_back(Reply { number, into, range });
        self.is_unconfirmed = false;
    }

    /// Follows the start of a remote-memory operation.
    pub fn expect_token(&mut self, common: &mut Common, peer: Peer, token: Token) {
        let number = self.draw_number(common, peer);
        self.lent.push_back((number, token));
    }

    /// Has `id` wait for all that is awaited now.
    pub fn add_flush(&mut self, id: RequestId) {
        self.flushes.push_back((self.next_number, id));
    }

    /// Takes out the oldest flush, if it has nothing more to wait for.
    pub fn finished_flush(&mut self) -> Option<RequestId> {
        let fronts = [self.replies.front().map(|reply| reply.number), self.lent.front().map(|lent| lent.0)];
        let oldest = fronts.into_iter().flatten().min().unwrap_or(u64::MAX);
        self.flushes.pop_front_if(|(number, _)| *number <= oldest).map(|(_, id)| id)
    }

    pub fn on_reply(&mut self, common: &mut Common, peer: Peer, bytes: &[u8]) -> Option<()> {
        let reply = self.replies.front().filter(|reply| bytes.len() <= reply.range.len())?;
        reply.into.write_part(reply.range.start, bytes, reply.into.len());
        self.count_arrival(common, peer, bytes.len());
        Some(())
    }

    /// Lends the memory for `len` bytes of a reply that has begun to arrive, if they can go straight there.
    pub fn direct_reply(&mut self, common: &mut Common, peer: Peer, len: usize) -> Option<Destination> {
        let reply = self.replies.front().filter(|reply| len <= reply.range.len())?;
        let start = reply.into.contiguous()?.wrapping_add(reply.range.start);
        let (number, token) = (reply.number, common.next_token());
        self.lent.insert(self.lent.partition_point(|lent| lent.0 < number), (number, token));
        common.open_transfer(peer);
        self.count_arrival(common, peer, len);
        // SAFETY: the range is within the buffer, and no flush ends before the token is reported.
        Some(unsafe { Destination::new(ptr::slice_from_raw_parts_mut(start, len), token) })
    }

    /// Gives up on the rest of the oldest reply.
    pub fn skip_reply(&mut self, common: &mut Common, peer: Peer) -> Option<()> {
        self.replies.pop_front().map(|_| common.close_transfer(peer))
    }

    fn count_arrival(&mut self, common: &mut Common, peer: Peer, len: usize) {
        let range = &mut self.replies[0].range;
        range.start += len;
        if range.start == range.end {
            self.skip_reply(common, peer);
        }
    }

    pub fn on_completed(&mut self, common: &mut Common, peer: Peer, token: Token) {
        let place = self.lent.iter().position(|lent| lent.1 == token).expect("the token is this target's");
        self.lent.remove(place);
        common.close_transfer(peer);
    }
}
