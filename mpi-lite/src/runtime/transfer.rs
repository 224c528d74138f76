//! Transfers between peers: by the fast path if it is open, and otherwise by a request.

use mpi_lite_transport::Peer;
use mpi_lite_transport::cold_path;

use super::locked::Locked;
use super::state::Runtime;
use crate::buffer::{Buffer, Plain};
use crate::engine::{Envelope, Outcome, RequestId, Status};

/// A message to send.
pub struct Outgoing {
    pub to: Peer,
    pub envelope: Envelope,
    pub data: Buffer,
}

/// A message to receive.
pub struct Incoming {
    pub from: Option<Peer>,
    pub pattern: Envelope,
    pub into: Buffer,
}

impl Runtime {
    #[inline(always)]
    pub(crate) fn try_send(&self, to: Peer, envelope: Envelope, data: Plain) -> Option<()> {
        self.fast(
            #[inline(always)]
            |state| state.engine.try_send(to, envelope, data).then_some(()),
        )
    }

    #[inline(always)]
    pub(crate) fn send_plain(&self, name: &'static str, to: Peer, envelope: Envelope, data: Plain) {
        if self.try_send(to, envelope, data).is_none() {
            cold_path();
            self.send_by_request(name, Outgoing { to, envelope, data: data.into() }, false);
        }
    }

    #[inline(always)]
    pub(crate) fn start_send_plain(&self, to: Peer, envelope: Envelope, data: Plain) -> RequestId {
        if self.try_send(to, envelope, data).is_some() {
            return RequestId::SENT;
        }
        cold_path();
        self.start_send(Outgoing { to, envelope, data: data.into() }, false)
    }

    #[inline(always)]
    pub(crate) fn try_receive(&self, from: Peer, pattern: Envelope, into: Plain) -> Option<Status> {
        self.fast(
            #[inline(always)]
            |state| {
                state.engine.fabric.flush();
                state.engine.try_receive(from, pattern, into, state.backoff.quick_spins_allowed())
            },
        )
    }

    /// The outcome goes to `report`, so that it can stay in registers.
    #[inline(always)]
    pub(crate) fn receive_plain<R>(
        &self,
        name: &'static str,
        from: Peer,
        pattern: Envelope,
        into: Plain,
        report: impl FnOnce(Outcome) -> R,
    ) -> R {
        if let Some(status) = self.try_receive(from, pattern, into) {
            return report(status.into());
        }
        cold_path();
        report(self.receive_by_request(name, Incoming { from: Some(from), pattern, into: into.into() }))
    }

    #[inline(always)]
    pub(crate) fn start_receive_plain(&self, from: Peer, pattern: Envelope, into: Plain) -> RequestId {
        let posted = self.fast(
            #[inline(always)]
            |state| {
                // Otherwise the progress thread needs arranging for, which the request path does.
                (state.watchdog.is_wakeable
                    && (!state.engine.fabric.has_networks() || state.engine.fabric.shm_to(from).is_some()))
                .then_some(())?;
                state.engine.try_post(Some(from), pattern, into)
            },
        );
        if let Some(id) = posted {
            return id;
        }
        cold_path();
        self.start_receive(Incoming { from: Some(from), pattern, into: into.into() })
    }

    #[inline(always)]
    pub(crate) fn send(&self, name: &'static str, message: Outgoing, synchronous: bool) {
        match message.data.plain() {
            Some(data) if !synchronous => self.send_plain(name, message.to, message.envelope, data),
            _ => self.send_by_request(name, message, synchronous),
        }
    }

    #[inline(always)]
    pub(crate) fn receive(&self, name: &'static str, message: Incoming) -> Outcome {
        match (message.from, message.into.plain()) {
            (Some(from), Some(into)) => {
                self.receive_plain(name, from, message.pattern, into, |outcome| outcome)
            }
            _ => self.receive_by_request(name, message),
        }
    }

    #[inline(always)]
    pub(crate) fn exchange(&self, name: &'static str, outgoing: Outgoing, incoming: Incoming) -> Outcome {
        let Outgoing { to, envelope, .. } = outgoing;
        match outgoing.data.plain().and_then(|data| self.try_send(to, envelope, data)) {
            Some(()) => self.receive(name, incoming),
            None => self.exchange_by_requests(name, outgoing, incoming),
        }
    }

    #[inline(never)]
    pub(crate) fn start_send(&self, message: Outgoing, synchronous: bool) -> RequestId {
        let _span = self.span("MPI_Isend");
        self.lock().start_send(message, synchronous)
    }

    #[inline(never)]
    pub(crate) fn start_receive(&self, message: Incoming) -> RequestId {
        let _span = self.span("MPI_Irecv");
        self.lock().engine().start_receive(message.from, message.pattern, message.into)
    }

    #[inline(never)]
    fn send_by_request(&self, name: &'static str, message: Outgoing, synchronous: bool) {
        let _span = self.span(name);
        self.lock().send(name, message, synchronous);
    }

    #[inline(never)]
    fn receive_by_request(&self, name: &'static str, message: Incoming) -> Outcome {
        let _span = self.span(name);
        let outcome = self.lock().receive(name, message);
        self.count_bytes(outcome.status.bytes);
        outcome
    }

    #[inline(never)]
    fn exchange_by_requests(&self, name: &'static str, outgoing: Outgoing, incoming: Incoming) -> Outcome {
        let _span = self.span(name);
        let outcome = self.lock().exchange(name, outgoing, incoming);
        self.count_bytes(outcome.status.bytes);
        outcome
    }
}

/// The request path of the blocking calls.
impl Locked<'_> {
    #[inline(always)]
    pub(crate) fn start_send(&mut self, message: Outgoing, synchronous: bool) -> RequestId {
        self.runtime.count_sent(message.to, message.data.len());
        self.engine().start_send(message.to, message.envelope, message.data, synchronous)
    }

    #[inline]
    pub(crate) fn send(&mut self, name: &'static str, message: Outgoing, synchronous: bool) {
        let id = self.start_send(message, synchronous);
        self.finish(name, id);
    }

    #[inline]
    pub(crate) fn receive(&mut self, name: &'static str, message: Incoming) -> Outcome {
        let id = self.engine().start_receive(message.from, message.pattern, message.into);
        self.finish(name, id)
    }

    #[inline]
    pub(crate) fn exchange(&mut self, name: &'static str, outgoing: Outgoing, incoming: Incoming) -> Outcome {
        let receive = self.engine().start_receive(incoming.from, incoming.pattern, incoming.into);
        self.send(name, outgoing, false);
        self.finish(name, receive)
    }
}
