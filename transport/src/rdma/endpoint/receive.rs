//! Completions in. A frame goes straight from its receive slot to the sink, and the slot goes back to the device.

use std::ops::ControlFlow::{self, Continue};

use super::Endpoint;
use crate::rdma::handshake::Message;
use crate::rdma::packet::{Head, WINDOW, split};
use crate::rdma::{Completion, Device};
use crate::{Peer, Sink};

impl<D: Device> Endpoint<D> {
    /// Takes a batch of completions from the device, unless some are left from the last.
    #[inline]
    pub(super) fn poll(&mut self) {
        if self.completions.is_empty() {
            let polled = self.device.poll(&mut self.completions);
            self.check(polled);
        }
    }

    #[inline]
    pub(super) fn deliver(&mut self, sink: &mut dyn Sink) {
        self.poll();
        while let Some(completion) = self.completions.pop_front() {
            self.sleep.idle_since = None;
            if self.complete(completion, sink).is_break() {
                break;
            }
        }
    }

    fn complete(&mut self, completion: Completion, sink: &mut dyn Sink) -> ControlFlow<()> {
        match completion {
            Completion::Received(slot, range) => {
                // SAFETY: the device has given the slot back, and gets it again only after its last use.
                let flow = self.receive(unsafe { self.device.pool().bytes(slot, range) }, sink);
                let posted = self.device.receive(slot);
                self.check(posted);
                return flow;
            }
            Completion::Filled(token) => {
                self.registered -= 1;
                self.device.registry().take_back(token);
                return sink.completed(token);
            }
            Completion::PutDone(peer, token) => {
                self.putting -= 1;
                self.device.registry().take_back(token);
                self.pair(peer).putting -= 1;
                self.sleep.space_returned();
                return sink.completed(token);
            }
            Completion::Sent(peer, slot) => {
                self.free_slots.push(slot);
                self.pair(peer).sending -= 1;
                self.sleep.space_returned();
                if let Some(token) = self.finish_bounce(slot) {
                    return sink.completed(token);
                }
            }
            Completion::Flushed => {}
            Completion::Lost(peer, error) => self.undelivered(peer, error),
        }
        Continue(())
    }

    fn receive(&mut self, packet: &[u8], sink: &mut dyn Sink) -> ControlFlow<()> {
        match split::<Head>(packet).filter(|(head, _)| head.from < self.job.size) {
            Some((head, _)) if head.kind >= Head::HELLO => self.receive_handshake(head, packet),
            Some((head, payload)) if head.key == self.key => return self.accept(head, payload, sink),
            _ => log::debug!("{} dropped a packet from outside the job", self.job.me),
        }
        Continue(())
    }

    fn accept(&mut self, head: Head, payload: &[u8], sink: &mut dyn Sink) -> ControlFlow<()> {
        let peer = Peer(head.from);
        let pair = self.pairs.get_or_insert_with(peer, Default::default);
        pair.pulse.silence = 0;
        // A packet that was overtaken has an older count.
        if (1..=WINDOW).contains(&head.consumed.wrapping_sub(pair.acknowledged)) {
            pair.acknowledged = head.consumed;
            self.sleep.space_returned();
        }
        if !pair.contact.handshake.is_ready() {
            self.hear(peer, Message::Confirmation);
        }
        match head.kind {
            Head::FRAME => return self.deliver_in_order(head, payload, sink),
            Head::PROBE => self.send_notice(peer),
            Head::LAST => self.heard_last(peer),
            _ => {}
        }
        Continue(())
    }

    /// A provider that has several protocols may complete a short packet before an earlier long one.
    fn deliver_in_order(&mut self, head: Head, payload: &[u8], sink: &mut dyn Sink) -> ControlFlow<()> {
        let (peer, pair) = (Peer(head.from), self.used_pair(Peer(head.from)));
        if head.sequence != pair.consumed {
            pair.overtakers.insert(head.sequence, (head.header, payload.to_vec()));
            return Continue(());
        }
        let mut flow = sink.frame(peer, head.header, payload);
        pair.consumed = pair.consumed.wrapping_add(1);
        // They all go now, since no later completion would bring them up.
        while let Some((header, payload)) = pair.overtakers.remove(&pair.consumed) {
            pair.consumed = pair.consumed.wrapping_add(1);
            if sink.frame(peer, header, &payload).is_break() {
                flow = ControlFlow::Break(());
            }
        }
        if pair.consumed.wrapping_sub(pair.reported) >= WINDOW / 2 {
            self.send_notice(peer);
        }
        flow
    }
}
