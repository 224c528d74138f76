//! Transfers between peers: the express way if it is open, and otherwise by a request.
//!
//! The express way is closed to all but the lock's owner, so under the lock a send tries one frame again.

use std::hint::cold_path;

use mpi_lite_transport::{Departure, Peer, Transport};

use super::{Buffer, Plain, Runtime};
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
    pub(super) fn send_plain(&self, name: &'static str, to: Peer, envelope: Envelope, data: Plain) {
        if self.try_send(to, envelope, data, Departure::Now).is_none() {
            cold_path();
            self.send_by_request(name, Outgoing { to, envelope, data: data.into() }, false);
        }
    }

    #[inline(always)]
    pub(super) fn start_send_plain(&self, to: Peer, envelope: Envelope, data: Plain) -> RequestId {
        if self.try_send(to, envelope, data, Departure::Soon).is_some() {
            return RequestId::SENT;
        }
        cold_path();
        self.start_send(Outgoing { to, envelope, data: data.into() }, false)
    }

    /// The outcome goes to `report`, so that it can stay in registers.
    #[inline(always)]
    pub(super) fn receive_plain<R>(
        &self,
        name: &'static str,
        from: Peer,
        pattern: Envelope,
        into: Plain,
        report: impl FnOnce(Outcome) -> R,
    ) -> R {
        let received = self.express(
            #[inline(always)]
            |engine, polls| {
                engine.transport.flush();
                engine.try_receive(from, pattern, into, polls)
            },
        );
        if let Some(status) = received {
            return report(status.into());
        }
        cold_path();
        report(self.receive_by_request(name, Incoming { from: Some(from), pattern, into: into.into() }))
    }

    #[inline(always)]
    pub(super) fn start_receive_plain(&self, from: Peer, pattern: Envelope, into: Plain) -> RequestId {
        let posted = self.express(
            #[inline(always)]
            |engine, _| engine.try_post(Some(from), pattern, into),
        );
        if let Some(id) = posted {
            return id;
        }
        cold_path();
        self.start_receive(Incoming { from: Some(from), pattern, into: into.into() })
    }

    #[inline(always)]
    pub(super) fn send(&self, name: &'static str, message: Outgoing, synchronous: bool) {
        match message.data.plain() {
            Some(data) if !synchronous => self.send_plain(name, message.to, message.envelope, data),
            _ => self.send_by_request(name, message, synchronous),
        }
    }

    #[inline(always)]
    pub(super) fn receive(&self, name: &'static str, message: Incoming) -> Outcome {
        match (message.from, message.into.plain()) {
            (Some(from), Some(into)) => {
                self.receive_plain(name, from, message.pattern, into, |outcome| outcome)
            }
            _ => self.receive_by_request(name, message),
        }
    }

    #[inline(always)]
    pub(super) fn exchange(&self, name: &'static str, outgoing: Outgoing, incoming: Incoming) -> Outcome {
        let Outgoing { to, envelope, .. } = outgoing;
        match outgoing.data.plain().and_then(|data| self.try_send(to, envelope, data, Departure::Now)) {
            Some(()) => self.receive(name, incoming),
            None => self.exchange_by_requests(name, outgoing, incoming),
        }
    }

    #[inline(never)]
    pub(super) fn start_send(&self, message: Outgoing, synchronous: bool) -> RequestId {
        self.lock().start_send(message.to, message.envelope, message.data, synchronous)
    }

    #[inline(never)]
    pub(super) fn start_receive(&self, message: Incoming) -> RequestId {
        self.lock().start_receive(message.from, message.pattern, message.into)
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
        engine.finish(name, send);
        engine.finish(name, receive)
    }
}
