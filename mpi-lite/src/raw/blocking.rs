//! Blocking transfers between peers. One that can finish at once makes no request.

use mpi_lite_transport::{Departure, Peer, Transport};

use super::{Buffer, Locked, Plain, Runtime};
use crate::engine::{Envelope, Outcome, RequestId, Status};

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
    pub(super) fn try_send(
        &self,
        to: Peer,
        envelope: Envelope,
        data: Plain,
        departure: Departure,
    ) -> Option<()> {
        self.express(
            #[inline(always)]
            |engine, _| engine.try_send(to, envelope, data, departure).then_some(()),
        )
    }

    #[inline(always)]
    pub(super) fn try_receive(&self, from: Peer, pattern: Envelope, into: Plain) -> Option<Status> {
        self.express(
            #[inline(always)]
            |engine, polls| {
                engine.transport.flush();
                engine.try_receive(from, pattern, into, polls)
            },
        )
    }

    #[inline(always)]
    fn sent_at_once(&self, message: &Outgoing) -> bool {
        let Some(data) = message.data.plain() else { return false };
        self.try_send(message.to, message.envelope, data, Departure::Now).is_some()
    }

    #[inline(always)]
    pub(super) fn send(&self, name: &'static str, message: Outgoing, synchronous: bool) {
        if synchronous || !self.sent_at_once(&message) {
            self.send_by_request(name, message, synchronous);
        }
    }

    #[inline(always)]
    pub(super) fn receive(&self, name: &'static str, message: Incoming) -> Outcome {
        if let (Some(from), Some(into)) = (message.from, message.into.plain())
            && let Some(status) = self.try_receive(from, message.pattern, into)
        {
            return status.into();
        }
        self.receive_by_request(name, message)
    }

    #[inline(always)]
    pub(super) fn exchange(&self, name: &'static str, outgoing: Outgoing, incoming: Incoming) -> Outcome {
        if self.sent_at_once(&outgoing) {
            return self.receive(name, incoming);
        }
        self.exchange_by_requests(name, outgoing, incoming)
    }

    #[inline(never)]
    pub(super) fn send_by_request(&self, name: &'static str, message: Outgoing, synchronous: bool) {
        let mut engine = self.lock();
        let id = engine.start_send(message.to, message.envelope, message.data, synchronous);
        engine.finish(name, id);
    }

    #[inline(never)]
    pub(super) fn receive_by_request(&self, name: &'static str, message: Incoming) -> Outcome {
        let mut engine = self.lock();
        let id = engine.start_receive(message.from, message.pattern, message.into);
        engine.finish(name, id)
    }

    #[inline(never)]
    pub(super) fn exchange_by_requests(
        &self,
        name: &'static str,
        outgoing: Outgoing,
        incoming: Incoming,
    ) -> Outcome {
        let mut engine = self.lock();
        let receive = engine.start_receive(incoming.from, incoming.pattern, incoming.into);
        let send = engine.start_send(outgoing.to, outgoing.envelope, outgoing.data, false);
        engine = engine.wait(name, send);
        engine.take(send);
        engine.finish(name, receive)
    }
}

impl Locked<'_> {
    #[inline(always)]
    fn finish(self, name: &'static str, id: RequestId) -> Outcome {
        self.wait(name, id).take(id).expect("the request is done")
    }
}
