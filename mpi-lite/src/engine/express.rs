//! The way of a short, contiguous message when nothing is in its path.
//!
//! Each `try_` function does all of its job or none of it, and the general way then takes over.
//! They are inlined into the entry points, so that a message stays in registers. To that end, here and
//! in the transport, `cold_path` marks every branch that makes a call, however common.

use std::hint::cold_path;

use mpi_lite_transport::{Departure, Peer, Take, Transport};

use super::early::Search;
use super::link::cost;
use super::{EVENTS_PER_TURN, Engine, Envelope, Frame, RequestId, Status};
use crate::raw::Plain;

impl<T: Transport> Engine<T> {
    /// Sends a message as one frame, with no request.
    #[inline(always)]
    pub fn try_send(&mut self, to: Peer, envelope: Envelope, data: Plain, departure: Departure) -> bool {
        let link = self.protocol.links.get(to);
        let sent = !link.busy
            && link.admits(data.len())
            && self.transport.send(to, envelope.header(), data.as_bytes(), departure);
        if sent {
            link.credit -= cost(data.len());
            self.protocol.traffic.sent += 1;
        }
        sent
    }

    /// Receives with no request: a whole message that came early, or else the very next frame
    /// from `from`, if that comes within `polls`.
    #[inline(always)]
    pub fn try_receive(&mut self, from: Peer, pattern: Envelope, into: Plain, polls: u32) -> Option<Status> {
        if !self.protocol.unexpected.is_empty() {
            cold_path();
            match self.protocol.take_exact(pattern, into) {
                Search::Absent => {}
                Search::Left => return None,
                Search::Taken(len) => {
                    self.transmit();
                    return Some(Status::of(pattern, len));
                }
            }
        }
        if !(self.protocol.posted.is_empty() && self.is_quiet()) {
            return None;
        }
        let mut status = None;
        self.transport.take_frames(
            from,
            polls,
            #[inline(always)]
            |header, payload| match Frame::whole(header) {
                Some(envelope) if pattern.accepts(envelope) && into.fill(payload) => {
                    status = Some(Status::of(envelope, payload.len()));
                    Take::Last
                }
                _ => Take::No,
            },
        );
        self.protocol.traffic.consumed += u64::from(status.is_some());
        self.repay(from, cost(status?.bytes));
        status
    }

    /// Starts a receive, unless its message has come first.
    #[inline(always)]
    pub fn try_post(&mut self, from: Option<Peer>, pattern: Envelope, into: Plain) -> Option<RequestId> {
        self.protocol.unexpected.find(pattern).is_none().then(
            #[inline(always)]
            || self.protocol.post(from, pattern, into.into()),
        )
    }

    /// Takes the whole messages that are next from `from`, for a caller that waits for a receive.
    #[inline(never)]
    pub(super) fn deliver_expected(&mut self, from: Peer) {
        let (protocol, mut owed) = (&mut self.protocol, 0);
        let mut may_hold = EVENTS_PER_TURN;
        self.transport.take_frames(
            from,
            0,
            #[inline(always)]
            |header, payload| {
                let Some(envelope) = Frame::whole(header) else { return Take::No };
                let Some(id) = protocol.posted.take(envelope) else {
                    // After a delivery the caller may be content, and a later receive saves a copy.
                    if owed > 0 || may_hold == 0 || protocol.hold_whole(from, envelope, payload).is_none() {
                        return Take::No;
                    }
                    may_hold -= 1;
                    protocol.traffic.consumed += 1;
                    return Take::More;
                };
                protocol.requests.deliver(id, envelope, payload);
                protocol.traffic.consumed += 1;
                owed += cost(payload.len());
                // Looking for a frame that is not there would pull its line away from the sender.
                if protocol.posted.is_empty() { Take::Last } else { Take::More }
            },
        );
        self.repay(from, owed);
    }

    /// The status of an operation that has succeeded, whose id then names nothing.
    #[inline(always)]
    pub fn take_success(&mut self, id: RequestId) -> Option<&Status> {
        self.protocol.requests.remove_success(id)
    }

    #[inline(always)]
    fn repay(&mut self, peer: Peer, cost: usize) {
        if self.protocol.links.repay(peer, cost) {
            cold_path();
            self.transmit();
        }
    }
}
