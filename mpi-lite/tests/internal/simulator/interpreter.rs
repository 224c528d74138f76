//! Runs one rank's part of a program, with the engine calls that the runtime would make, and records it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crate::deadlock::Call;
use crate::engine::{ANY_SOURCE, Context, Envelope, Lane, Outcome, RequestId};
use crate::raw::{Access, Buffer};
use mpi_lite_transport::{GRAIN, Peer};

use super::collectives::Joint;
use super::job::Rank;
use super::model::{History, Kind};
use super::program::{End, Op};

/// Plain memory that the engine must treat as a datatype.
struct Typed;

impl Access for Typed {
    unsafe fn read(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        // SAFETY: the range lies within the buffer.
        unsafe { base.add(offset).copy_to(into.as_mut_ptr(), into.len()) }
    }

    unsafe fn write(&self, base: *mut u8, offset: usize, bytes: &[u8]) {
        assert!(offset.is_multiple_of(GRAIN), "a message was cut within a number");
        // SAFETY: the range lies within the buffer.
        unsafe { base.add(offset).copy_from(bytes.as_ptr(), bytes.len()) }
    }
}

pub struct Interpreter {
    rank: Rc<Rank>,
    history: Rc<RefCell<History>>,
    /// The open requests, oldest first, each with its record unless it is a collective.
    open: Vec<(RequestId, Option<usize>)>,
}

impl Interpreter {
    pub async fn run(rank: Rc<Rank>, history: Rc<RefCell<History>>, ops: Vec<Op>, collectives: u32) {
        let mut this = Self { rank, history, open: Vec::new() };
        for op in ops.into_iter().chain([Op::WaitAll]) {
            if this.rank.coin() {
                this.rank.compute().await;
                // As the progress thread may.
                while this.rank.coin() && this.rank.advance(None) {}
            }
            this.execute(op).await;
        }
        Joint::finalize(collectives).run(this.rank).await;
    }

    async fn execute(&mut self, op: Op) {
        let (rank, newest) = (Rc::clone(&self.rank), self.open.len().wrapping_sub(1));
        let from_newest = |place: usize| newest - place % (newest + 1);
        match op {
            Op::Send { to, synchronous, blocking } => self.send(to, synchronous, blocking).await,
            Op::Receive { from, blocking } => self.receive(from, blocking).await,
            Op::Probe { from, blocking } => self.probe(from, blocking).await,
            Op::Claim(from) => self.claim(from).await,
            Op::Collective { joint, blocking: true } => joint.run(rank).await,
            Op::Collective { joint, blocking: false } => self.open.push((joint.start(&rank), None)),
            Op::Compute => rank.compute().await,
            _ if self.open.is_empty() => {}
            Op::Wait(place) => self.wait("MPI_Wait", from_newest(place)).await,
            Op::Test(place) => {
                rank.advance(None);
                if rank.engine().requests().poll(self.open[from_newest(place)].0, None) {
                    self.wait("MPI_Test", from_newest(place)).await;
                }
            }
            Op::Cancel(place) => {
                if let (id, Some(record)) = self.open[from_newest(place)] {
                    self.history.borrow_mut().records[record].cancelling = true;
                    rank.engine().cancel(id);
                }
            }
            Op::Detach => {
                let mut history = self.history.borrow_mut();
                if let (id, Some(record)) = self.open[newest]
                    && history.records[record].is_send()
                    && !history.records[record].cancelling
                {
                    history.records[record].request = None;
                    rank.engine().requests().detach(id);
                    self.open.pop();
                }
            }
            Op::WaitAny => {
                let any = rank.wait_until(Call::named("MPI_Waitany"), |engine| {
                    self.open.iter().position(|&(id, _)| engine.requests().poll(id, None))
                });
                let place = any.await;
                self.wait("MPI_Waitany", place).await;
            }
            Op::WaitAll => {
                while !self.open.is_empty() {
                    self.wait("MPI_Waitall", 0).await;
                }
            }
        }
    }

    fn begin(&self, kind: Kind, end: End) -> (usize, Buffer) {
        let (record, base) = self.history.borrow_mut().begin(self.rank.me, kind, end);
        // SAFETY: the history keeps `len` bytes at `base` for as long as the job runs.
        let buffer = unsafe {
            if end.typed {
                Buffer::with_access(base, end.len, Arc::new(Typed))
            } else {
                Buffer::new(base, end.len)
            }
        };
        (record, buffer)
    }

    async fn started(&mut self, id: RequestId, record: usize, blocking_call: Option<&'static str>) {
        self.history.borrow_mut().records[record].request = Some(id);
        self.open.push((id, Some(record)));
        if let Some(name) = blocking_call {
            self.wait(name, self.open.len() - 1).await;
        }
    }

    async fn wait(&mut self, name: &'static str, place: usize) {
        let (id, record) = self.open.remove(place);
        let outcome = self.rank.wait(name, id).await;
        record.into_iter().for_each(|record| self.end(record, outcome.clone()));
    }

    fn end(&self, record: usize, outcome: Outcome) {
        self.history.borrow_mut().end(record, outcome);
    }

    async fn send(&mut self, to: End, synchronous: bool, blocking: bool) {
        let (record, data) = self.begin(Kind::Send { synchronous }, to);
        let envelope = Envelope::new(Context(to.context), Lane::PointToPoint, self.rank.me as i32, to.tag);
        let (rank, to) = (Rc::clone(&self.rank), Peer(to.peer as u32));
        let id =
            if !synchronous && data.plain().is_some_and(|data| rank.engine().try_send(to, envelope, data)) {
                RequestId::SENT
            } else {
                rank.engine().start_send(to, envelope, data, synchronous)
            };
        self.started(id, record, blocking.then_some(if synchronous { "MPI_Ssend" } else { "MPI_Send" }))
            .await;
    }

    async fn receive(&mut self, from: End, blocking: bool) {
        let ((record, into), (peer, pattern)) = (self.begin(Kind::Receive, from), pattern(from));
        if let (true, Some(peer), Some(into)) = (blocking, peer, into.plain())
            && let Some(status) = self.rank.engine().try_receive(peer, pattern, into, 2)
        {
            return self.end(record, status.into());
        }
        let posted = into.plain().and_then(|into| self.rank.engine().try_post(peer, pattern, into));
        let id = posted.unwrap_or_else(|| self.rank.engine().start_receive(peer, pattern, into));
        self.started(id, record, blocking.then_some("MPI_Recv")).await;
    }

    async fn probe(&mut self, from: End, blocking: bool) {
        let (peer, pattern) = pattern(from);
        if blocking || self.rank.engine().probe(pattern, None).is_some() {
            let (record, _) = self.begin(Kind::Probe, from);
            let call = Call { pattern: Some(pattern), peer, ..Call::named("MPI_Probe") };
            self.end(record, self.rank.wait_until(call, |engine| engine.probe(pattern, None)).await.into());
        }
    }

    async fn claim(&mut self, from: End) {
        let ((record, into), (peer, pattern)) = (self.begin(Kind::Receive, from), pattern(from));
        let call = Call { pattern: Some(pattern), peer, ..Call::named("MPI_Mprobe") };
        let id = self.rank.wait_until(call, |engine| engine.matched_probe(pattern, None)).await.0;
        while self.rank.coin() {
            self.rank.compute().await;
            self.rank.advance(None);
        }
        let id = self.rank.engine().receive_probed(id, into);
        self.started(id, record, None).await;
    }
}

fn pattern(from: End) -> (Option<Peer>, Envelope) {
    let peer = (from.peer != ANY_SOURCE).then_some(Peer(from.peer as u32));
    (peer, Envelope::new(Context(from.context), Lane::PointToPoint, from.peer, from.tag))
}
