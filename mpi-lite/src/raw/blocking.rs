//! Blocking transfers between peers. One that can finish at once makes no request.

use mpi_lite_transport::{Departure, Peer};

use super::{Buffer, Locked, Runtime};
use crate::engine::{Envelope, Outcome, RequestId};

/// A message to send.
pub(super) struct Outgoing {
    pub to: Peer,
    pub envelope: Envelope,
    pub data: Buffer,
}

/// A message to receive.
pub(super) struct Incoming {
    pub from: Option<Peer>,
    pub pattern: Envelope,
    pub into: Buffer,
}

impl Runtime {
    #[inline(always)]
    pub(super) fn send(&self, name: &'static str, message: Outgoing, synchronous: bool) {
        let mut engine = self.lock();
        if synchronous || !engine.try_send(message.to, message.envelope, &message.data, Departure::Now) {
            engine.send_by_request(name, message, synchronous);
        }
    }

    #[inline(always)]
    pub(super) fn receive(&self, name: &'static str, message: Incoming) -> Outcome {
        self.lock().receive(name, message)
    }

    #[inline(always)]
    pub(super) fn exchange(&self, name: &'static str, outgoing: Outgoing, incoming: Incoming) -> Outcome {
        let mut engine = self.lock();
        if engine.try_send(outgoing.to, outgoing.envelope, &outgoing.data, Departure::Now) {
            return engine.receive(name, incoming);
        }
        engine.exchange_by_requests(name, outgoing, incoming)
    }
}

impl Locked<'_> {
    #[inline(always)]
    fn receive(mut self, name: &'static str, message: Incoming) -> Outcome {
        let polls = self.spins_allowed();
        match self.try_receive(message.from, message.pattern, &message.into, polls) {
            Some(outcome) => outcome,
            None => self.receive_by_request(name, message),
        }
    }

    #[inline(never)]
    fn send_by_request(mut self, name: &'static str, message: Outgoing, synchronous: bool) {
        let id = self.queue_send(message.to, message.envelope, message.data, synchronous);
        self.finish(name, id);
    }

    #[inline(never)]
    fn receive_by_request(mut self, name: &'static str, message: Incoming) -> Outcome {
        let id = self.start_receive(message.from, message.pattern, message.into);
        self.finish(name, id)
    }

    #[inline(never)]
    fn exchange_by_requests(mut self, name: &'static str, outgoing: Outgoing, incoming: Incoming) -> Outcome {
        let receive = self.start_receive(incoming.from, incoming.pattern, incoming.into);
        let send = self.queue_send(outgoing.to, outgoing.envelope, outgoing.data, false);
        self = self.wait(name, send);
        self.take(send);
        self.finish(name, receive)
    }

    fn finish(self, name: &'static str, id: RequestId) -> Outcome {
        self.wait(name, id).take(id).expect("the request is done")
    }
}
