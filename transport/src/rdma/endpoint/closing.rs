//! Closes idle connections when the rank's share of queue pairs is spent. The next frame repeats the handshake.
//!
//! 1. An end stops sending, and says so with a last packet. An end that gets one does the same.
//! 2. An end has drained once it has the peer's last packet and its own has completed. It says so in handshake packets.
//! 3. An end that has drained and hears the same destroys its queue pair, so no resend can miss one.
//!
//! That starts the pair's next epoch. Every handshake packet names its epoch, so an old one does no harm.

use std::mem;
use std::time::{Duration, Instant};

use super::Endpoint;
use super::contact::Repeats;
use crate::rdma::handshake::Handshake;
use crate::rdma::packet::Head;
use crate::rdma::{Device, Mode};
use crate::{Peer, Wait};

/// How long a rank counts on a connection that is closing. The peer may be stopped, so then it closes another.
const CLOSING_TIME: Duration = Duration::from_millis(250);
/// One in this many connections is closed at once, so that many waiting peers do not wait in turn.
const PARTS: usize = 8;

/// How far the closing of one connection has come.
pub struct Closing {
    began: Instant,
    has_sent_last: bool,
    has_heard_last: bool,
    /// Set once this end has drained. It then says so again and again.
    drained: Option<Repeats>,
}

/// A rank's ends of connections.
#[derive(Default)]
pub struct Connections {
    /// The most that it may hold, and how many it does.
    pub cap: usize,
    pub held: usize,
    /// A connection has been needed beyond the cap, so the next progress closes some.
    pub is_short: bool,
    /// Counts frames and puts, to tell which connection was used least recently.
    pub uses: u64,
    closing: Vec<Peer>,
}

impl<D: Device> Endpoint<D> {
    /// Keeps to an even share of the device's connections, which serves so many `ranks`.
    pub fn share_device_among(&mut self, ranks: usize) {
        // One to ask with, and one to answer with.
        self.connections.cap = (self.device.connections() / ranks).max(2);
    }

    fn closings(&self) -> impl Iterator<Item = &Closing> {
        self.connections.closing.iter().filter_map(|&peer| self.pairs.get(peer)?.closing.as_ref())
    }

    /// Begins to close the least recently used connections.
    #[cold]
    pub(super) fn close_idlest(&mut self) {
        let under_way = self.closings().filter(|closing| closing.began.elapsed() < CLOSING_TIME).count();
        let count = self.connections.held.div_ceil(PARTS).saturating_sub(under_way);
        if count > 0 {
            let last_use =
                |&peer: &Peer| Some((self.pairs.get(peer).filter(|pair| pair.is_open())?.last_use, peer));
            let mut open = Vec::from_iter(self.liveness.ready.iter().filter_map(last_use));
            open.sort_unstable();
            for (_, peer) in open.into_iter().take(count) {
                self.close(peer);
            }
        }
    }

    /// The closing of the connection to `peer`, which begins now unless it is under way.
    fn close(&mut self, peer: Peer) -> &mut Closing {
        self.pairs.get_or_insert_with(peer, Default::default).closing.get_or_insert_with(|| {
            self.connections.closing.push(peer);
            Closing { began: Instant::now(), has_sent_last: false, has_heard_last: false, drained: None }
        })
    }

    #[cold]
    pub(super) fn heard_last(&mut self, peer: Peer) {
        self.close(peer).has_heard_last = true;
    }

    /// Takes each closing as far as it goes.
    #[inline]
    pub(super) fn go_on_closing(&mut self) {
        for index in 0..self.connections.closing.len() {
            self.drain(self.connections.closing[index]);
        }
    }

    #[cold]
    fn drain(&mut self, peer: Peer) {
        if !self.close(peer).has_sent_last {
            let head = Head { kind: Head::LAST, ..self.head_for(peer) };
            // As with a probe, a stopped peer cannot get every slot.
            let has_slot = self.pair(peer).sending <= self.free_slots.len();
            self.close(peer).has_sent_last =
                has_slot && self.post(peer, Mode::Last, head, 0, |_| ()).is_some();
        }
        let is_idle = self.pair(peer).sending + self.pair(peer).putting == 0;
        let closing = self.close(peer);
        if closing.has_sent_last && closing.has_heard_last && is_idle {
            closing.drained.get_or_insert_with(Repeats::new);
        }
        if closing.drained.as_mut().is_some_and(Repeats::take_turn) {
            self.send_handshake(peer, Head::DRAINED, 0, Vec::new());
        }
    }

    pub(super) fn until_closing_goes_on(&self) -> Wait {
        let wait = if self.connections.is_short { Wait::NOT_AT_ALL } else { Wait::FOREVER };
        self.closings().filter_map(|closing| closing.drained.as_ref()).map(Repeats::wait).fold(wait, Wait::or)
    }

    /// Acts on what a handshake packet says about closing. Tells whether it belongs to this epoch's handshake.
    pub(super) fn follow_closing(&mut self, peer: Peer, kind: u32, epoch: u64) -> bool {
        let pair = self.pair(peer);
        let has_drained = pair.closing.as_ref().is_some_and(|closing| closing.drained.is_some());
        if has_drained && (epoch > pair.epoch || epoch == pair.epoch && kind == Head::DRAINED) {
            self.begin_next_epoch(peer);
        }
        if kind == Head::DRAINED && epoch < self.pair(peer).epoch {
            self.send_handshake(peer, Head::CLOSED, 0, Vec::new());
        }
        epoch == self.pair(peer).epoch && kind < Head::DRAINED
    }

    fn begin_next_epoch(&mut self, peer: Peer) {
        log::debug!("{} has closed its connection to {peer}", self.job.me);
        self.leave(peer);
        self.connections.closing.retain(|&other| other != peer);
        self.liveness.forget(peer);
        let pair = self.pair(peer);
        (pair.closing, pair.contact.handshake, pair.pulse) = (None, Handshake::Idle, Default::default());
        // Every frame has arrived, so the window is open again.
        (pair.epoch, pair.acknowledged) = (pair.epoch + 1, pair.sent);
        // What was refused meanwhile is tried again, which starts the handshake.
        self.sleep.should_retry = true;
    }

    /// Destroys this end of the pair, if there is one.
    pub(super) fn leave(&mut self, peer: Peer) {
        if mem::take(&mut self.pair(peer).contact.has_end) {
            self.device.leave(peer);
            self.connections.held -= 1;
            // A handshake that still finds no connection sets it again when it is repeated.
            self.connections.is_short = false;
        }
    }
}
