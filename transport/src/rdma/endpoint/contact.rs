//! Makes connections: carries a pair's [`Handshake`] in signed packets, over the fabric itself.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Endpoint;
use crate::rdma::address::EndpointAddress;
use crate::rdma::beacon::Routes;
use crate::rdma::handshake::{Handshake, Message};
use crate::rdma::packet::{HEAD, Head, key_of};
use crate::rdma::{Device, DeviceError, Mode, Result};
use crate::{Cause, Connection, Network, Peer, RemoteMemory, Wait};

/// The pause before a handshake packet is repeated: a quarter of the time waited so far, within these bounds.
const REPEATS: Range<Duration> = Duration::from_millis(2)..Duration::from_millis(250);
/// Keeps a refusal within one datagram on any link that carries RoCE.
const MAX_REASON: usize = 400;
const PROOF: usize = 32;

/// How this end has learnt that the other refuses the fabric.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("at {0}, {1}")]
    Told(Peer, String),
    #[error("{0} has given it up")]
    PassedOver(Peer),
}

/// When a handshake packet was first sent, and when it is next due.
pub struct Repeats {
    since: Instant,
    due: Instant,
}

impl Repeats {
    pub fn new() -> Self {
        Self { since: Instant::now(), due: Instant::now() }
    }

    /// Whether the packet is due, in which case the next is put off.
    pub fn take_turn(&mut self) -> bool {
        let now = Instant::now();
        let is_due = now >= self.due;
        if is_due {
            self.due = now + ((now - self.since) / 4).clamp(REPEATS.start, REPEATS.end);
        }
        is_due
    }

    pub fn wait(&self) -> Wait {
        Wait::at_most(self.due.saturating_duration_since(Instant::now()))
    }
}

/// How far contact with one peer has come.
#[derive(Default)]
pub struct Contact {
    pub handshake: Handshake<Cause>,
    pub host: String,
    pub beacon: Routes,
    /// The last thing that went wrong, in case time runs out.
    pub obstacle: Option<Cause>,
    /// The address of the peer's device, once it is known to be compatible.
    address: Option<Vec<u8>>,
    is_attached: bool,
    /// The device has this end of the pair.
    pub has_end: bool,
    /// This end has frames for the peer, so it asks or is queued to.
    is_wanted: bool,
    asked: Option<Repeats>,
}

impl<D: Device> Network for Endpoint<D> {
    fn address(&self) -> Vec<u8> {
        let address = EndpointAddress {
            longest_packet: self.device.pool().shape.packet as u32,
            longest_put: self.device.sizes().longest_put as u32,
            beacon: self.beacon.address,
            host: self.job.host.as_bytes(),
            device: &self.device.address(),
        };
        address.encode()
    }

    fn connect(&mut self, peer: Peer, address: &[u8]) -> Connection {
        if let Err(reason) = self.learn(peer, address) {
            return Connection::Refused(Arc::new(reason));
        }
        self.want(peer);
        match self.pair(peer).contact.handshake.clone() {
            _ if self.pair(peer).has_agreed() => Connection::Ready(self.device.description().to_owned()),
            Handshake::Refused(reason) => Connection::Refused(reason),
            _ => Connection::Pending,
        }
    }

    fn passed_over_by(&mut self, peer: Peer) {
        if !self.pair(peer).contact.handshake.is_final() && !self.pair(peer).has_agreed() {
            self.hear(peer, Message::Refusal(Arc::new(Refusal::PassedOver(peer))));
        }
    }

    fn links(&self, _: Peer) -> Vec<crate::Link> {
        Vec::from_iter(self.device.link())
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}

impl<D: Device> Endpoint<D> {
    /// Reads a peer's endpoint address, once.
    fn learn(&mut self, peer: Peer, address: &[u8]) -> Result<()> {
        let pair = self.pairs.get_or_insert_with(peer, Default::default);
        if pair.contact.address.is_none() {
            let theirs = EndpointAddress::decode(address).ok_or(DeviceError::GarbledAddress)?;
            self.device.compatible(theirs.device)?;
            let packet = self.device.pool().shape.packet.min(theirs.longest_packet as usize);
            pair.key = key_of(&self.job, peer);
            pair.longest_payload = packet.saturating_sub(HEAD);
            pair.longest_put = self.device.sizes().longest_put.min(theirs.longest_put as usize);
            pair.contact.host = String::from_utf8_lossy(theirs.host).into_owned();
            pair.contact.beacon = Routes::new(&self.beacon.address, &theirs.beacon);
            pair.contact.address = Some(theirs.device.to_vec());
        }
        Ok(())
    }

    /// Looks for the route to `peer` if it has none, and says whether handshake packets can be sent.
    fn attach(&mut self, peer: Peer) -> bool {
        let began = Instant::now();
        let contact = &mut self.pairs.get_or_insert_with(peer, Default::default).contact;
        if !contact.is_attached
            && began >= self.next_route
            && let Some(address) = &contact.address
        {
            match self.device.attach(peer, address) {
                Ok(()) => contact.is_attached = true,
                Err(error) => {
                    contact.obstacle = Some(Arc::new(error));
                    // A search that fails blocks the rank. Other work gets as long, and other peers go first.
                    self.next_route = Instant::now() + began.elapsed();
                    self.asking.sort_by_key(|&other| other == peer);
                }
            }
        }
        contact.is_attached
    }

    /// Starts a handshake with a peer whose connection has been closed.
    #[cold]
    pub(super) fn reopen(&mut self, peer: Peer) {
        if self.pair(peer).has_agreed() {
            self.want(peer);
        }
    }

    fn want(&mut self, peer: Peer) {
        let contact = &mut self.pair(peer).contact;
        if !contact.handshake.is_final() && !mem::replace(&mut contact.is_wanted, true) {
            self.queued.push_back(peer);
            self.ask_queued();
        }
    }

    /// If all ranks spent every connection on asking, none could answer.
    fn may_ask_more(&self) -> bool {
        self.asking.len() < self.connections.cap / 2
    }

    fn ask_queued(&mut self) {
        while self.may_ask_more()
            && let Some(peer) = self.queued.pop_front()
        {
            let contact = &mut self.pair(peer).contact;
            if contact.is_wanted && contact.asked.is_none() {
                contact.asked = Some(Repeats::new());
                self.asking.push(peer);
                self.ask(peer);
            }
        }
    }

    pub(super) fn repeat_handshakes(&mut self) {
        self.asking.clone().into_iter().for_each(|peer| self.ask(peer));
        self.ask_queued();
    }

    pub(super) fn until_next_handshake(&self) -> Wait {
        let repeats = self.asking.iter().filter_map(|&peer| self.pairs.get(peer)?.contact.asked.as_ref());
        let wait =
            if self.may_ask_more() && !self.queued.is_empty() { Wait::NOT_AT_ALL } else { Wait::FOREVER };
        repeats.map(Repeats::wait).fold(wait, Wait::or)
    }

    /// Repeats the handshake packet to `peer` if that is due, and sees whether it is worth waiting for.
    fn ask(&mut self, peer: Peer) {
        // The wait for a connection of its own does not count against the peer.
        if !self.pair(peer).contact.asked.as_mut().is_some_and(Repeats::take_turn)
            || self.lacks_connection_for(peer)
        {
            return;
        }
        self.attach(peer);
        self.step(peer, Handshake::ask);
        if !self.pair(peer).contact.handshake.is_final() {
            self.watch(peer);
        }
    }

    /// Whether the rank must close a connection before it can have one to `peer`. Then it soon does.
    fn lacks_connection_for(&mut self, peer: Peer) -> bool {
        let lacks = !self.pair(peer).contact.has_end && self.connections.held >= self.connections.cap;
        self.connections.is_short |= lacks;
        lacks
    }

    /// Makes this end of the pair. At first contact a failure is final, unless fragments are moving: they may
    /// hold the locked memory that it lacks, so the next hello tries again.
    fn invite(&mut self, peer: Peer) -> Option<u32> {
        if self.lacks_connection_for(peer) {
            return None;
        }
        match self.device.invite(peer) {
            Ok(invitation) => {
                let had_end = mem::replace(&mut self.pair(peer).contact.has_end, true);
                self.connections.held += usize::from(!had_end);
                return Some(invitation);
            }
            // The pair cannot change its transport any more.
            Err(reason) if self.pair(peer).has_agreed() => {
                self.pair(peer).contact.obstacle = Some(Arc::new(reason));
                self.connections.is_short = true;
            }
            Err(reason) if self.has_fragments() => {
                self.pair(peer).contact.obstacle = Some(Arc::new(reason));
            }
            Err(reason) => self.give_up(peer, Arc::new(reason)),
        }
        None
    }

    /// Acts on a handshake packet, if it is signed with the job's secret.
    #[cold]
    pub(super) fn receive_handshake(&mut self, head: Head, packet: &[u8]) {
        let (signed, proof) = packet.split_at(packet.len().saturating_sub(PROOF));
        let is_genuine = self.job.secret.verify(&statement(self.job.me, signed), proof);
        let Some(body) = signed.get(HEAD..).filter(|_| is_genuine) else {
            return log::debug!("{} dropped a greeting from outside the job", self.job.me);
        };
        let peer = Peer(head.from);
        if !self.follow_closing(peer, head.kind, head.header[1]) {
            return;
        }
        if head.kind == Head::REFUSAL {
            let reason = Refusal::Told(peer, String::from_utf8_lossy(body).into_owned());
            return self.hear(peer, Message::Refusal(Arc::new(reason)));
        }
        // Without a route back there is no answer, and the peer will send its packet again.
        if self.learn(peer, body).is_err() || !self.attach(peer) {
            return;
        }
        // It joins before it answers, so that nothing can fail here after a promise.
        if self.pair(peer).contact.handshake.is_free() {
            if self.invite(peer).is_none() {
                return;
            }
            if let Err(reason) = self.device.join(peer, head.header[0] as u32) {
                return self.give_up(peer, Arc::new(reason));
            }
        }
        self.hear(peer, if head.kind == Head::HELLO { Message::Hello } else { Message::Welcome });
    }

    #[cold]
    pub(super) fn hear(&mut self, peer: Peer, message: Message<Cause>) {
        let is_lower = self.job.me < peer;
        self.step(peer, |handshake| handshake.receive(message, is_lower));
    }

    pub(super) fn give_up(&mut self, peer: Peer, reason: Cause) {
        match self.pair(peer).epoch {
            0 => self.step(peer, |handshake| handshake.give_up(reason)),
            _ => self.lose(peer, reason),
        }
    }

    /// Takes one step of the handshake, and sends what that gives.
    fn step(&mut self, peer: Peer, step: impl FnOnce(&mut Handshake<Cause>) -> Option<Message<Cause>>) {
        let pair = self.pairs.get_or_insert_with(peer, Default::default);
        let was_final = pair.contact.handshake.is_final();
        let message = step(&mut pair.contact.handshake).filter(|_| pair.contact.is_attached);
        if !was_final && pair.contact.handshake.is_final() {
            (pair.contact.is_wanted, pair.contact.asked, pair.pulse) = Default::default();
            pair.last_use = self.connections.uses;
            self.asking.retain(|&other| other != peer);
            if pair.contact.handshake.is_ready() {
                if pair.epoch == 0 {
                    self.liveness.last_first_contact = Some(Instant::now());
                }
                self.liveness.ready.push_back(peer)
            } else {
                self.leave(peer)
            }
            self.sleep.should_retry = true;
        }
        match message {
            None => {}
            Some(Message::Confirmation) => self.send_notice(peer),
            Some(Message::Refusal(reason)) => {
                let text = reason.to_string().bytes().take(MAX_REASON).collect();
                self.send_handshake(peer, Head::REFUSAL, 0, text);
            }
            Some(message) => {
                let kind = if matches!(message, Message::Hello) { Head::HELLO } else { Head::WELCOME };
                if let Some(invitation) = self.invite(peer) {
                    self.send_handshake(peer, kind, invitation, self.address());
                }
            }
        }
    }

    /// Sends a handshake packet, or drops it.
    pub(super) fn send_handshake(&mut self, peer: Peer, kind: u32, invitation: u32, mut body: Vec<u8>) {
        // One question and one answer: a fabric that queues them must not get every slot.
        if self.pair(peer).sending < 2 {
            let header = [invitation.into(), self.pair(peer).epoch];
            let head = Head { from: self.job.me.0, kind, header, ..Head::default() };
            body.extend(self.job.secret.sign(&statement(peer, &[bytemuck::bytes_of(&head), &body].concat())));
            self.post(peer, Mode::Handshake, head, body.len(), |slot| slot.copy_from_slice(&body));
        }
    }
}

/// What a handshake packet's proof covers. The number is the version of the protocol.
fn statement(to: Peer, signed: &[u8]) -> Vec<u8> {
    [b"rdma greeting 6", &to.0.to_le_bytes()[..], signed].concat()
}
