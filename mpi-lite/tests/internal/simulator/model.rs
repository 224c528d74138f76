//! MPI's rules for point-to-point messages, applied naively to the record of a job that is at rest.
//!
//! A wildcard's source depends on the schedule, so the model takes that from the record. All else follows.

use std::sync::LazyLock;

use crate::ErrorClass;
use crate::engine::{ANY_SOURCE, ANY_TAG, Lane, Outcome, Pending, RequestId, Stage, Status};

use super::job::Job;
use super::network::Shape;
use super::program::End;

/// Fills memory that nothing may write, and memory that nothing may read any more.
const BLANK: u8 = 0xbb;
/// Bytes that follow each receive buffer.
const GUARD: usize = 8;

/// Each message is its own stretch of this.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 1 << 14];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    noise
});

/// What the manual says that a held message takes of the credit limit.
pub fn cost(len: usize) -> usize {
    len + 256
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Send { synchronous: bool },
    Receive,
    Probe,
}

#[derive(Debug)]
pub struct Record {
    rank: usize,
    kind: Kind,
    end: End,
    pub request: Option<RequestId>,
    pub cancelling: bool,
    outcome: Option<Outcome>,
    /// How many operations had begun when this one ended.
    ended_at: usize,
}

impl Record {
    pub fn is_send(&self) -> bool {
        matches!(self.kind, Kind::Send { .. })
    }

    fn is_cancelled(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.status.cancelled)
    }

    fn accepts(&self, send: &Self) -> bool {
        send.is_send()
            && send.end.peer == self.rank as i32
            && send.end.context == self.end.context
            && [ANY_SOURCE, send.rank as i32].contains(&self.end.peer)
            && [ANY_TAG, send.end.tag].contains(&self.end.tag)
    }

    fn status(&self, capacity: usize) -> Status {
        Status {
            source: self.rank as i32,
            tag: self.end.tag,
            bytes: self.end.len.min(capacity),
            cancelled: false,
        }
    }
}

/// All ranks' operations, in the order in which they began.
#[derive(Default)]
pub struct History {
    pub records: Vec<Record>,
    memory: Vec<Vec<u8>>,
    /// The memory of operations that have ended, where a faulty engine would still look for it.
    returned: Vec<Vec<u8>>,
}

fn content(record: usize, len: usize) -> &'static [u8] {
    &NOISE[record * 13..][..len]
}

impl History {
    /// Gives the new record's number, and its memory.
    pub fn begin(&mut self, rank: usize, kind: Kind, end: End) -> (usize, *mut u8) {
        let number = self.records.len();
        let record = Record { rank, kind, end, request: None, cancelling: false, outcome: None, ended_at: 0 };
        self.memory.push(if record.is_send() {
            content(number, end.len).to_vec()
        } else {
            vec![BLANK; end.len + GUARD]
        });
        self.records.push(record);
        (number, self.memory[number].as_mut_ptr())
    }

    /// The program has its memory back. Late reads now find nonsense, and late writes come too late.
    pub fn end(&mut self, number: usize, outcome: Outcome) {
        (self.records[number].outcome, self.records[number].ended_at) = (Some(outcome), self.records.len());
        let copy = self.memory[number].clone();
        self.memory[number].fill(BLANK);
        self.returned.push(std::mem::replace(&mut self.memory[number], copy));
    }

    pub fn check(&mut self, job: &Job, shape: Shape) {
        for number in 0..self.records.len() {
            let record = &self.records[number];
            let untaken = record.request.filter(|_| record.outcome.is_none());
            if let Some(outcome) = untaken.and_then(|id| job.ranks[record.rank].engine().requests().take(id))
            {
                self.end(number, outcome);
            }
        }
        // For each send, the receive that has it.
        let mut taken_by = vec![None; self.records.len()];
        for (number, record) in self.records.iter().enumerate() {
            assert!(record.cancelling || !record.is_cancelled(), "{record:?} was cancelled unasked");
            if !record.is_send() {
                self.check_receive(number, &mut taken_by);
            }
        }
        for number in (0..self.records.len()).filter(|&number| self.records[number].is_send()) {
            self.check_send(number, &taken_by, job, shape);
        }
    }

    /// Each receive, in the order of posting, gets its source's oldest message that it accepts.
    fn check_receive(&self, number: usize, taken_by: &mut [Option<usize>]) {
        let (receive, memory) = (&self.records[number], &self.memory[number]);
        let sends = self.records.iter().enumerate();
        let mut offered = sends.filter(|&(sent, send)| taken_by[sent].is_none() && receive.accepts(send));
        let mut stored: &[u8] = &[];
        match &receive.outcome {
            Some(outcome) if outcome.status.cancelled => {}
            None => {
                assert!(!receive.cancelling, "{receive:?} was not cancelled");
                let missed = offered.find(|(_, send)| !send.is_cancelled());
                assert!(missed.is_none(), "{receive:?} waits although there is {missed:?}");
            }
            Some(Outcome { status, error }) => {
                let probe = receive.kind == Kind::Probe;
                let capacity = if probe { usize::MAX } else { receive.end.len };
                // A probe may see a message that is withdrawn afterwards.
                let (sent, send) = offered
                    .filter(|(_, send)| send.rank as i32 == status.source)
                    .find(|(_, send)| !send.is_cancelled() || probe && send.status(capacity) == *status)
                    .unwrap_or_else(|| panic!("{receive:?} got a message that no one sent"));
                assert_eq!(*status, send.status(capacity), "{receive:?} should have met {send:?}");
                let truncated = (send.end.len > capacity).then_some(ErrorClass::Truncate);
                assert_eq!(error.as_ref().map(|error| error.class()), truncated);
                if !probe {
                    (taken_by[sent], stored) = (Some(number), content(sent, status.bytes));
                }
            }
        }
        let expected = [stored, &vec![BLANK; memory.len() - stored.len()]].concat();
        assert!(*memory == expected, "{receive:?} holds wrong data");
    }

    fn check_send(&self, number: usize, taken_by: &[Option<usize>], job: &Job, shape: Shape) {
        let (send, receive) = (&self.records[number], taken_by[number]);
        let (synchronous, eager) = (send.kind == Kind::Send { synchronous: true }, shape.eager_limit);
        if send.request.is_none() || send.is_cancelled() {
            // It was freed, so only its receiver can tell what became of it.
        } else if send.outcome.is_some() {
            let matched = receive.is_some_and(|receive| receive < send.ended_at);
            assert!(matched || !synchronous, "{send:?} ended before it was matched");
        } else {
            assert!(receive.is_none() && !send.cancelling, "{send:?} never ended");
            let unasked = eager.max(shape.rts_payload);
            let held = self.records.iter().zip(taken_by).filter(|(other, taken_by)| {
                let same_pair = (other.rank, other.end.peer) == (send.rank, send.end.peer);
                other.is_send() && same_pair && taken_by.is_none() && !other.is_cancelled()
            });
            let held: usize = held.map(|(other, _)| cost(other.end.len.min(unasked))).sum();
            // The pair's collective messages are not in the record, and may be held too.
            let receiver = job.ranks[send.end.peer as usize].engine();
            let early = receiver.pending().filter(|message| {
                let Pending { stage, envelope, .. } = message;
                (*stage, envelope.lane(), envelope.source())
                    == (Stage::Unexpected, Lane::Collective, send.rank as i32)
            });
            let held = held + early.map(|message| cost(message.bytes.min(unasked))).sum::<usize>();
            let beyond = synchronous || send.end.len > eager || held > shape.credit_limit;
            assert!(beyond, "{send:?} blocks within the credit limit");
            let may_block = synchronous || send.end.len > eager || receiver.out_of_memory().is_some();
            assert!(may_block, "{send:?} blocks although its receiver has memory for it");
            assert!(shape.memory < usize::MAX || receiver.out_of_memory().is_none());
        }
    }
}
