//! The engine itself, and one turn of its progress: drain the outboxes, then dispatch what has arrived.

use std::mem;

use mpi_lite_transport::Peer;
use mpi_lite_transport::cold_path;

use super::common::{Common, Traffic};
use super::dispatch::Clients;
use super::fabric::Fabric;
use super::frame::Kind;
use super::pending::Pending;
use super::request::{RequestId, Requests, Stage};
use super::tagged::{Matcher, OutOfMemory, Stall};
use crate::error::{Error, ErrorClass, Result};

/// A turn takes at most this many frames, so that its caller regains control during a flood.
const ARRIVALS_PER_TURN: u32 = 64;

/// One rank's messages in flight.
pub struct Engine<F> {
    pub fabric: F,
    pub(super) clients: Clients,
    /// The task that started last. Its id may since have been reused.
    pub(super) last_task: Option<RequestId>,
    out_of_memory: Option<OutOfMemory>,
}

impl<F: Fabric> Engine<F> {
    /// For a job of `size` ranks, all of which give the same [`credit_limit`](super::credit_limit).
    pub fn new(fabric: F, me: Peer, size: u32, credit_limit: usize) -> Self {
        let (common, matcher) = (Common::new(me, size, credit_limit), Matcher::default());
        let (origin, target, signals) = Default::default();
        let clients = Clients { common, matcher, origin, target, signals, garbled: None, frames_left: 0 };
        Self { fabric, clients, last_task: None, out_of_memory: None }
    }

    /// Moves frames both ways, and says whether any moved. An error is the end of the job.
    #[inline]
    pub fn progress(&mut self, hint: Option<Peer>) -> Result<bool> {
        let before = self.traffic();
        self.transmit();
        self.fabric.flush();
        // Sending and receiving take turns, so that neither waits for the other to run dry.
        let is_sending = self.traffic().sent != before.sent;
        self.clients.frames_left = if is_sending { 1 } else { ARRIVALS_PER_TURN };
        self.fabric.progress(hint, &mut self.clients)?;
        if let Some(peer) = self.clients.garbled {
            return Err(garbled(peer));
        }
        if self.traffic().consumed == before.consumed {
            return Ok(is_sending);
        }
        self.transmit();
        self.fabric.flush();
        Ok(true)
    }

    /// Sends what waits in the outboxes, as far as there is buffer space.
    #[inline(always)]
    pub(super) fn transmit(&mut self) {
        if !self.is_quiet() {
            cold_path();
            self.transmit_to_busy();
        }
    }

    #[inline(never)]
    fn transmit_to_busy(&mut self) {
        let mut busy = mem::take(&mut self.clients.common.peers.busy);
        busy.retain(|&peer| self.transmit_to(peer));
        self.clients.common.peers.busy = busy;
    }

    /// [`transmit`](Self::transmit) for one peer. The others wait for the next turn, so that starting
    /// an operation costs the same however many are busy.
    pub(super) fn transmit_if_busy(&mut self, to: Peer) {
        if self.clients.common.peers.get(to).is_busy && !self.transmit_to(to) {
            let busy = &mut self.clients.common.peers.busy;
            if let Some(at) = busy.iter().rposition(|&peer| peer == to) {
                busy.remove(at);
            }
        }
    }

    /// Drains the outbox of a busy peer as far as it goes, and says whether the peer is still busy.
    fn transmit_to(&mut self, peer: Peer) -> bool {
        // The program's own accesses come to an end, so they go first. Replies to a peer's need not, so they go last.
        let has_one_sided = self.clients.common.peers.get(peer).outbox.has_one_sided;
        if has_one_sided {
            self.clients.origin.issue(&mut self.clients.common, &mut self.fabric, peer);
        }
        self.drain(peer);
        if has_one_sided {
            let Clients { common, origin, target, .. } = &mut self.clients;
            target.answer(common, &mut self.fabric, peer);
            common.peers.get(peer).outbox.has_one_sided = origin.has_steps(peer) || target.has_replies(peer);
        }
        self.clients.common.peers.get(peer).update_is_busy()
    }

    /// Each step gives `None` if it cannot finish now, and is repeated later.
    fn drain(&mut self, peer: Peer) -> Option<()> {
        let (common, fabric) = (&mut self.clients.common, &mut self.fabric);
        loop {
            let outbox = &mut common.peers.get(peer).outbox;
            if let Some(control) = outbox.controls.front() {
                fabric.try_send(
                    peer,
                    control.header,
                    control.payload[..].into(),
                    outbox.controls.len() > 1,
                )?;
                common.traffic.sent += u64::from(!Kind::Signal.marks(control.header));
                outbox.controls.pop_front();
            } else if let Some(&step) = outbox.registrations.front() {
                common.register(fabric, peer, step)?;
                common.peers.get(peer).outbox.registrations.pop_front();
            } else if let Some(&id) = outbox.sends.front() {
                common.announce(fabric, peer, id)?;
                common.peers.get(peer).outbox.sends.pop_front();
            } else {
                let mut grant = outbox.grants.pop_front()?;
                if common.serve(fabric, peer, &mut grant).is_none() {
                    common.peers.get(peer).outbox.grants.push_front(grant);
                    return None;
                }
            }
        }
    }

    /// The operations in flight.
    #[inline(always)]
    pub fn requests(&mut self) -> &mut Requests {
        &mut self.clients.common.requests
    }

    /// This rank's counts.
    #[inline(always)]
    pub fn traffic(&self) -> Traffic {
        self.clients.common.traffic
    }

    /// Whether nothing waits in an outbox.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.clients.common.peers.busy.is_empty()
    }

    /// Whether a peer may be waiting for this rank's next turn: to get data, a CTS or credit.
    #[inline(always)]
    pub fn has_transfers(&self) -> bool {
        self.clients.common.transfers > 0 || !self.is_quiet()
    }

    /// The peers that those transfers are with.
    pub fn partners(&self) -> Vec<Peer> {
        let states = self.clients.common.peers.states.iter();
        states.filter(|(_, state)| state.transfers > 0 || state.is_busy).map(|(peer, _)| peer).collect()
    }

    /// Whether a receive waits for its message.
    #[inline(always)]
    pub(super) fn has_posted(&self) -> bool {
        !self.clients.matcher.posted.is_empty()
    }

    /// Whether a peer may send what needs this rank's progress: a message for a posted receive, or a one-sided access.
    #[inline(always)]
    pub fn expects_frames(&self) -> bool {
        self.has_posted() || self.clients.target.has_windows()
    }

    /// Whether some peer's short send waits for credit from this rank.
    #[inline(always)]
    pub fn has_senders_out_of_credit(&self) -> bool {
        !self.clients.matcher.out_of_credit.is_empty()
    }

    /// See [`Matcher::extend_credit`].
    pub fn extend_credit(&mut self, stall: Stall, share: impl Fn(usize) -> usize) {
        let Clients { common, matcher, .. } = &mut self.clients;
        self.out_of_memory = matcher.extend_credit(common, stall, share);
        self.transmit();
    }

    /// Set while memory alone keeps a sender out of credit.
    pub fn out_of_memory(&self) -> Option<OutOfMemory> {
        self.out_of_memory.filter(|_| self.has_senders_out_of_credit())
    }

    /// Whether the engine will send nothing more until a frame arrives or the program makes a call.
    pub fn is_at_rest(&self) -> bool {
        self.is_quiet() && (!self.has_senders_out_of_credit() || self.out_of_memory.is_some())
    }

    /// Sends up to 64 bytes for the deadlock proof, outside all matching, flow control and [`Traffic`].
    pub fn signal(&mut self, to: Peer, bytes: &[u8]) {
        self.clients.common.peers.tell(to, Kind::Signal.header(0, 0), bytes);
        self.transmit();
        self.fabric.flush();
    }

    /// The oldest signal that has arrived.
    pub fn next_signal(&mut self) -> Option<(Peer, Vec<u8>)> {
        self.clients.signals.pop_front()
    }

    /// Every operation and message that is not complete.
    pub fn pending(&self) -> impl Iterator<Item = Pending> {
        let Clients { common, matcher, .. } = &self.clients;
        let open =
            common.requests.iter().filter(|(_, request)| !matches!(request.stage, Stage::Free | Stage::Done));
        let eager = matcher.unexpected.iter().filter(|(_, message)| message.request.is_none());
        open.map(|(id, request)| Pending::of_request(id, request))
            .chain(eager.map(|(envelope, message)| Pending::of_eager(envelope, message)))
    }
}

#[cold]
fn garbled(peer: Peer) -> Error {
    let message =
        format!("{peer} sent a frame that makes no sense; do all ranks run one version of mpi-lite?");
    Error::new(ErrorClass::Other, message)
}
