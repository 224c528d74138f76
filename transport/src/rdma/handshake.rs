//! First contact: signed greetings, over the fabric itself, that make both ends agree.
//!
//! An end is ready only once its hello is welcomed or a reliable packet comes, so a path that works
//! in one direction is refused at both. A verdict is final, and is the answer to later hellos.

use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use mpi_lite_bootstrap::TransportKind;

use super::Wire;
use super::channel::Errand;
use super::flow::{Flow, key_of};
use super::packet::{HEAD, Head, split};
use crate::{Connection, Error, Peer, Result};

/// How long a hello may go unanswered when TCP is there to fall back on.
const PATIENCE: Duration = Duration::from_secs(5);
/// Hellos are a quarter of the time waited apart, within these bounds.
const REPEATS: Range<Duration> = Duration::from_millis(2)..Duration::from_millis(250);
/// A longer gap between two looks means that this rank was not running, which is not the peer's fault.
const LONGEST_LOOK: Duration = Duration::from_millis(250);
/// Keeps a refusal within one datagram on any link that carries RoCE.
const MAX_REASON: usize = 400;
const PROOF: usize = 32;

/// What an endpoint takes. Its wire's address follows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    packet: u32,
    piece: u32,
}

/// How far first contact with one peer has come.
#[derive(Default)]
pub struct Meeting {
    verdict: Option<Result<()>>,
    /// The last thing that went wrong, in case time runs out.
    pub obstacle: Option<String>,
    address: Vec<u8>,
    resolving: bool,
    attached: bool,
    /// A hello or a welcome, with its invitation, that waits for the route back.
    heard: Option<(u8, u32)>,
    /// The peer may be ready by now, so giving up early would leave the two at odds.
    welcomed: bool,
    asked: Option<Asking>,
}

#[derive(Clone, Copy)]
struct Asking {
    waited: Duration,
    last_look: Instant,
    next_hello: Duration,
}

impl Meeting {
    #[inline]
    pub fn is_ready(&self) -> bool {
        matches!(self.verdict, Some(Ok(())))
    }
}

impl<W: Wire> Flow<W> {
    pub fn address(&self) -> Vec<u8> {
        let terms = Terms { packet: self.pool.shape.packet as u32, piece: self.wire.sizes().piece as u32 };
        [bytemuck::bytes_of(&terms), &self.wire.address()].concat()
    }

    pub fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        let meeting = &mut self.link(peer).meeting;
        if meeting.verdict.is_none() && meeting.asked.is_none() {
            let zero = Duration::ZERO;
            meeting.asked = Some(Asking { waited: zero, last_look: Instant::now(), next_hello: zero });
            self.asking.push(peer);
            self.learn(peer, address);
            let _ = self.errands.send(Errand::Hurry);
        }
        if self.link(peer).meeting.verdict.is_none() {
            self.pump();
            self.ask(peer);
        }
        match self.link(peer).meeting.verdict.clone() {
            None => Connection::Pending,
            Some(Ok(())) => Connection::Ready(self.wire.description()),
            Some(Err(reason)) => Connection::Refused(reason.0),
        }
    }

    fn learn(&mut self, peer: Peer, address: &[u8]) {
        if !self.link(peer).meeting.address.is_empty() {
            return;
        }
        let Some((terms, address)) = split::<Terms>(address) else {
            return self.settle(peer, Err(Error(format!("the address of {peer} is cut short"))));
        };
        let (key, packet, piece) = (key_of(&self.job, peer), self.pool.shape.packet, self.wire.sizes().piece);
        let link = self.link(peer);
        link.key = key;
        link.packet = packet.min(terms.packet as usize);
        link.piece = piece.min(terms.piece as usize);
        link.meeting.address = address.to_vec();
        if let Err(reason) = self.wire.compatible(address) {
            self.settle(peer, Err(reason));
        }
    }

    /// Whether greetings can be sent to `peer`. If not, the service thread looks for the way.
    fn has_route(&mut self, peer: Peer) -> bool {
        let meeting = &mut self.link(peer).meeting;
        if !meeting.attached && !meeting.resolving {
            meeting.resolving = true;
            let errand = Errand::Resolve(peer, meeting.address.clone());
            let _ = self.errands.send(errand);
        }
        self.link(peer).meeting.attached
    }

    /// Whether the way to `peer` is still of use.
    pub fn wants_route(&mut self, peer: Peer) -> bool {
        let meeting = &mut self.link(peer).meeting;
        meeting.resolving = meeting.verdict.is_none() || meeting.heard.is_some();
        meeting.resolving
    }

    pub fn resolved(&mut self, peer: Peer, route: Result<W::Route>) {
        let attached = route.and_then(|route| self.wire.attach(peer, route));
        let meeting = &mut self.link(peer).meeting;
        meeting.resolving = false;
        match attached {
            Err(error) => meeting.obstacle = Some(error.0),
            Ok(()) => {
                meeting.attached = true;
                meeting.asked = meeting.asked.map(|asked| Asking { next_hello: Duration::ZERO, ..asked });
                self.answer(peer);
                self.ask(peer);
            }
        }
    }

    /// Repeats the hello to `peer` if that is due, or gives up.
    pub fn ask(&mut self, peer: Peer) {
        let (now, timeout) = (Instant::now(), self.job.settings.timeout);
        let has_fallback = self.job.settings.allows(TransportKind::Tcp);
        let meeting = &mut self.link(peer).meeting;
        let Some(asked) = &mut meeting.asked else { return };
        asked.waited += LONGEST_LOOK.min(now - mem::replace(&mut asked.last_look, now));
        let patience = if has_fallback && !meeting.welcomed { timeout.min(PATIENCE) } else { timeout };
        if asked.waited >= patience {
            let cause = meeting.obstacle.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
            let (device, seconds) = (self.wire.description(), patience.as_secs_f64());
            self.refuse(peer, Error(format!("no answer on {device} within {seconds} s{cause}")));
        } else if asked.waited >= asked.next_hello {
            asked.next_hello = asked.waited + (asked.waited / 4).clamp(REPEATS.start, REPEATS.end);
            if self.has_route(peer)
                && let Some(invitation) = self.invite(peer)
            {
                self.greet(peer, Head::HELLO, invitation, &self.address());
            }
        }
    }

    /// Makes this end of the pair. A failure is final, unless pieces are moving: they may hold the locked
    /// memory that it lacks, so the next hello tries again.
    fn invite(&mut self, peer: Peer) -> Option<u32> {
        match self.wire.invite(peer) {
            Ok(invitation) => return Some(invitation),
            Err(reason) if self.transfers.has_pieces() => self.link(peer).meeting.obstacle = Some(reason.0),
            Err(reason) => self.refuse(peer, reason),
        }
        None
    }

    /// Acts on a greeting, if it is signed with the job's secret.
    #[cold]
    pub fn greeted(&mut self, head: Head, packet: &[u8]) {
        let (signed, proof) = packet.split_at(packet.len().saturating_sub(PROOF));
        let Some((invitation, body)) = signed.get(HEAD..).and_then(split::<u32>) else { return };
        if !self.job.secret.verify(&statement(self.job.me, signed), proof) {
            return log::debug!("{} dropped a greeting from outside the job", self.job.me);
        }
        let peer = Peer(head.from);
        if head.kind == Head::REFUSAL {
            return self.settle(peer, Err(Error(format!("at {peer}, {}", String::from_utf8_lossy(body)))));
        }
        self.learn(peer, body);
        self.link(peer).meeting.heard = Some((head.kind, invitation));
        if self.has_route(peer) {
            self.answer(peer);
        }
    }

    fn answer(&mut self, peer: Peer) {
        let meeting = &mut self.link(peer).meeting;
        let Some((kind, theirs)) = meeting.heard.take() else { return };
        if let Some(Err(reason)) = meeting.verdict.clone() {
            return self.refuse(peer, reason);
        }
        let Some(ours) = self.invite(peer) else { return };
        match self.wire.join(peer, theirs) {
            Err(reason) => self.refuse(peer, reason),
            Ok(()) if kind == Head::HELLO => {
                self.link(peer).meeting.welcomed = true;
                self.greet(peer, Head::WELCOME, ours, &self.address());
            }
            Ok(()) if self.link(peer).meeting.is_ready() => {}
            Ok(()) => {
                self.settle(peer, Ok(()));
                self.notify(peer);
            }
        }
    }

    fn refuse(&mut self, peer: Peer, reason: Error) {
        if self.link(peer).meeting.attached {
            self.greet(peer, Head::REFUSAL, 0, &reason.0.as_bytes()[..reason.0.len().min(MAX_REASON)]);
        }
        self.settle(peer, Err(reason));
    }

    /// Records the verdict on `peer`, unless there is one.
    #[cold]
    pub fn settle(&mut self, peer: Peer, verdict: Result<()>) {
        let meeting = &mut self.link(peer).meeting;
        if meeting.verdict.is_none() {
            let ready = verdict.is_ok();
            (meeting.verdict, meeting.asked) = (Some(verdict), None);
            self.asking.retain(|&other| other != peer);
            self.known.extend(ready.then_some(peer));
            self.alarm.announce();
        }
    }

    fn greet(&mut self, peer: Peer, kind: u8, invitation: u32, body: &[u8]) {
        // One question and one answer: a fabric that queues them must not get every slot.
        if self.link(peer).in_flight < 2 {
            let head = Head { key: 0, from: self.job.me.0, sequence: 0, credits: 0, kind };
            let mut packet = [bytemuck::bytes_of(&head), &invitation.to_ne_bytes(), body].concat();
            packet.extend(self.job.secret.sign(&statement(peer, &packet)));
            self.post_greeting(peer, &packet);
        }
    }
}

/// What a greeting's proof covers. The number is the version of the protocol.
fn statement(to: Peer, signed: &[u8]) -> Vec<u8> {
    [b"rdma greeting 2", &to.0.to_le_bytes()[..], signed].concat()
}
