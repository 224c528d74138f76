//! First contact: carries a pair's [`Handshake`] in signed greetings, over the fabric itself.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};

use super::Wire;
use super::beacon::{self, Routes};
use super::channel::Errand;
use super::flow::{Flow, key_of};
use super::handshake::{Handshake, Message};
use super::packet::{HEAD, Head, split};
use crate::{Connection, Peer, Result};

/// Greetings are a quarter of the time waited apart, within these bounds.
const REPEATS: Range<Duration> = Duration::from_millis(2)..Duration::from_millis(250);
/// Keeps a refusal within one datagram on any link that carries RoCE.
const MAX_REASON: usize = 400;
const PROOF: usize = 32;

/// What an endpoint takes. Its beacon's address follows, and then its wire's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    packet: u32,
    piece: u32,
}

/// How far first contact with one peer has come.
#[derive(Default)]
pub struct Contact {
    pub handshake: Handshake,
    pub beacon: Routes,
    /// The last thing that went wrong, in case time runs out.
    pub obstacle: Option<String>,
    address: Vec<u8>,
    resolving: bool,
    attached: bool,
    /// A hello or a welcome, with its invitation, that waits for the route back.
    heard: Option<(Message, u32)>,
    /// When this end first had frames for the peer, and when its next greeting is due.
    asked: Option<(Instant, Instant)>,
}

impl<W: Wire> Flow<W> {
    pub fn address(&self) -> Vec<u8> {
        let terms = Terms { packet: self.pool.shape.packet as u32, piece: self.wire.sizes().piece as u32 };
        [bytemuck::bytes_of(&terms), bytemuck::bytes_of(&self.beacon.address), &self.wire.address()].concat()
    }

    pub fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        let contact = &mut self.link(peer).contact;
        if !contact.handshake.is_final() && contact.asked.is_none() {
            contact.asked = Some((Instant::now(), Instant::now()));
            self.asking.push(peer);
            self.learn(peer, address);
            let _ = self.errands.send(Errand::Hurry);
        }
        if !self.link(peer).contact.handshake.is_final() {
            self.pump();
            self.ask(peer);
        }
        match self.link(peer).contact.handshake.clone() {
            Handshake::Ready => Connection::Ready(self.wire.description()),
            Handshake::Refused(reason) => Connection::Refused(reason),
            _ => Connection::Pending,
        }
    }

    fn learn(&mut self, peer: Peer, address: &[u8]) {
        if !self.link(peer).contact.address.is_empty() {
            return;
        }
        let parts = split::<Terms>(address).and_then(|(terms, rest)| Some((terms, split(rest)?)));
        let Some((terms, (theirs, address))): Option<(_, (beacon::Address, _))> = parts else {
            return self.give_up(peer, format!("the address of {peer} is cut short"));
        };
        let (key, packet, piece) = (key_of(&self.job, peer), self.pool.shape.packet, self.wire.sizes().piece);
        let beacon = Routes::new(&self.beacon.address, &theirs);
        let link = self.link(peer);
        link.key = key;
        link.packet = packet.min(terms.packet as usize);
        link.piece = piece.min(terms.piece as usize);
        (link.contact.address, link.contact.beacon) = (address.to_vec(), beacon);
        if let Err(reason) = self.wire.compatible(address) {
            self.give_up(peer, reason.0);
        }
    }

    /// Whether greetings can be sent to `peer`. If not, the service thread looks for the way.
    fn has_route(&mut self, peer: Peer) -> bool {
        let contact = &mut self.link(peer).contact;
        if !contact.attached && !contact.resolving {
            contact.resolving = true;
            let errand = Errand::Resolve(peer, contact.address.clone());
            let _ = self.errands.send(errand);
        }
        self.link(peer).contact.attached
    }

    /// Whether the way to `peer` is still of use.
    pub fn wants_route(&mut self, peer: Peer) -> bool {
        let contact = &mut self.link(peer).contact;
        contact.resolving = !contact.handshake.is_final() || contact.heard.is_some();
        contact.resolving
    }

    pub fn resolved(&mut self, peer: Peer, route: Result<W::Route>) {
        let attached = route.and_then(|route| self.wire.attach(peer, route));
        let contact = &mut self.link(peer).contact;
        contact.resolving = false;
        match attached {
            Err(error) => contact.obstacle = Some(error.0),
            Ok(()) => {
                contact.attached = true;
                contact.asked = contact.asked.map(|(since, _)| (since, since));
                self.answer(peer);
                self.ask(peer);
            }
        }
    }

    /// Repeats the greeting to `peer` if that is due, and sees whether it is worth waiting for.
    pub fn ask(&mut self, peer: Peer) {
        let (now, contact) = (Instant::now(), &mut self.link(peer).contact);
        let Some((since, due)) = contact.asked.as_mut().filter(|(_, due)| now >= *due) else { return };
        *due = now + ((now - *since) / 4).clamp(REPEATS.start, REPEATS.end);
        self.has_route(peer);
        self.step(peer, Handshake::ask);
        if !self.link(peer).contact.handshake.is_final() {
            self.watch(peer);
        }
    }

    /// Makes this end of the pair. A failure is final, unless pieces are moving: they may hold the locked
    /// memory that it lacks, so the next hello tries again.
    fn invite(&mut self, peer: Peer) -> Option<u32> {
        match self.wire.invite(peer) {
            Ok(invitation) => return Some(invitation),
            Err(reason) if self.transfers.has_pieces() => self.link(peer).contact.obstacle = Some(reason.0),
            Err(reason) => self.give_up(peer, reason.0),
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
            return self
                .hear(peer, Message::Refusal(format!("at {peer}, {}", String::from_utf8_lossy(body))));
        }
        self.learn(peer, body);
        let message = if head.kind == Head::HELLO { Message::Hello } else { Message::Welcome };
        self.link(peer).contact.heard = Some((message, invitation));
        if self.has_route(peer) {
            self.answer(peer);
        }
    }

    /// Joins before it answers, so that nothing can fail here after a promise.
    fn answer(&mut self, peer: Peer) {
        let contact = &mut self.link(peer).contact;
        let Some((message, theirs)) = contact.heard.take() else { return };
        if contact.handshake.is_free() {
            if self.invite(peer).is_none() {
                return;
            }
            if let Err(reason) = self.wire.join(peer, theirs) {
                return self.give_up(peer, reason.0);
            }
        }
        self.hear(peer, message);
    }

    #[cold]
    pub fn hear(&mut self, peer: Peer, message: Message) {
        let is_lower = self.job.me < peer;
        self.step(peer, |handshake| handshake.receive(message, is_lower));
    }

    pub fn give_up(&mut self, peer: Peer, reason: String) {
        self.step(peer, |handshake| handshake.give_up(reason));
    }

    /// Takes one step of the handshake, and sends what that gives.
    fn step(&mut self, peer: Peer, step: impl FnOnce(&mut Handshake) -> Option<Message>) {
        let link = self.link(peer);
        let was_final = link.contact.handshake.is_final();
        let message = step(&mut link.contact.handshake);
        if !was_final && link.contact.handshake.is_final() {
            (link.contact.asked, link.watch) = (None, None);
            let is_ready = link.contact.handshake.is_ready();
            self.asking.retain(|&other| other != peer);
            self.known.extend(is_ready.then_some(peer));
            self.alarm.announce();
        }
        match message.filter(|_| self.link(peer).contact.attached) {
            None => {}
            Some(Message::Confirmation) => self.notify(peer),
            Some(Message::Refusal(reason)) => {
                self.greet(peer, Head::REFUSAL, 0, &reason.as_bytes()[..reason.len().min(MAX_REASON)]);
            }
            Some(message) => {
                let kind = if message == Message::Hello { Head::HELLO } else { Head::WELCOME };
                if let Some(invitation) = self.invite(peer) {
                    self.greet(peer, kind, invitation, &self.address());
                }
            }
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
    [b"rdma greeting 3", &to.0.to_le_bytes()[..], signed].concat()
}
