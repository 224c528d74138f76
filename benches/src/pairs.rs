//! Benchmarks between two ranks.

use std::time::{Duration, Instant};
use std::{array, hint};

use mpi_lite::raw::{Buffer, RequestId};
use mpi_lite::{Comm, Tag};

use crate::Result;
use crate::trial::{Part, Timing, Trial, fill};

/// How many messages are in flight at once: OSU's number.
pub const WINDOW: usize = 64;
/// Ten times as long as a transport may hold a burst back.
const COMPUTING: Duration = Duration::from_millis(10);

const DATA: Tag = 1;
const SIGNAL: Tag = 2;

/// This rank's partner, and whether this is the first of the two.
fn partner(comm: &Comm) -> (usize, bool) {
    let pairs = comm.size() / 2;
    ((comm.rank() + pairs) % comm.size(), comm.rank() < pairs)
}

pub fn latency(mut trial: Trial) -> Result<Vec<f64>> {
    let (comm, (other, first)) = (trial.comm, partner(trial.comm));
    let expect = |block: &mut [u8], round, _| fill(block, other, round, 0);
    let part = Part { blocks: [1, 1], expect: &expect, has_barrier: false, is_timed: first };
    let timing = trial.time(part, |send, receive| {
        if first {
            comm.send(send, other, DATA)?;
            comm.receive(receive, other, DATA).map(drop)
        } else {
            comm.receive(receive, other, DATA)?;
            comm.send(send, other, DATA)
        }
    })?;
    Ok(timing.latency(2.0))
}

pub fn bandwidth(trial: Trial) -> Result<Vec<f64>> {
    let (size, (messages, timing)) = (trial.size, stream(trial, false)?);
    Ok(timing.with_tail(&[megabytes(messages, size)]))
}

pub fn bandwidth_both_ways(trial: Trial) -> Result<Vec<f64>> {
    let (size, (messages, timing)) = (trial.size, stream(trial, true)?);
    Ok(timing.with_tail(&[megabytes(2.0 * messages, size)]))
}

pub fn message_rate(trial: Trial) -> Result<Vec<f64>> {
    let (size, (messages, timing)) = (trial.size, stream(trial, false)?);
    Ok(timing.with_tail(&[megabytes(messages, size), messages]))
}

pub fn megabytes(messages: f64, size: usize) -> f64 {
    messages * size as f64 / 1e6
}

/// Where the [`WINDOW`] messages of a burst lie. As in OSU, they share one block unless they are to be checked.
#[derive(Clone, Copy)]
struct Burst {
    size: usize,
    blocks: usize,
    other: usize,
}

impl Burst {
    fn of(trial: &Trial) -> Self {
        let blocks = if trial.validate { WINDOW } else { 1 };
        Self { size: trial.size, blocks, other: partner(trial.comm).0 }
    }

    fn offset(self, message: usize) -> usize {
        if self.blocks == 1 { 0 } else { message * self.size }
    }

    /// Starts every send, runs `meanwhile`, and waits.
    fn send(self, comm: &Comm, data: &[u8], meanwhile: impl FnOnce()) -> mpi_lite::Result<()> {
        comm.scope(|scope| {
            (0..WINDOW)
                .try_for_each(|at| scope.send(&data[self.offset(at)..][..self.size], self.other, DATA))?;
            meanwhile();
            Ok(())
        })
    }

    /// Starts every receive, runs `meanwhile`, and waits. The safe API would not let them share a block.
    fn receive(
        self,
        comm: &Comm,
        into: &mut [u8],
        meanwhile: impl FnOnce() -> mpi_lite::Result<()>,
    ) -> mpi_lite::Result<()> {
        // SAFETY: the requests are this function's own. It waits for all before it gives `into` back, or
        // else the job ends, and nothing reads the bytes that they write one after another.
        let (raw, whole) = unsafe { (comm.raw(), Buffer::new(into.as_mut_ptr(), into.len())) };
        let or_abort = |error: mpi_lite::Error| comm.abort(1, &error.to_string());
        let requests: [RequestId; WINDOW] = array::from_fn(|at| {
            let block = whole.slice(self.offset(at)..self.offset(at) + self.size);
            raw.start_receive(block, self.other as i32, DATA as i32).unwrap_or_else(or_abort)
        });
        let mut result = meanwhile();
        for id in requests {
            result = result.and(raw.runtime().wait("MPI_Waitall", id).into_result().map(drop));
        }
        result
    }
}

/// Sends one burst after another, and gives the messages a second in one direction, over all pairs.
fn stream(mut trial: Trial, both_ways: bool) -> Result<(f64, Timing)> {
    let (comm, (other, first), burst) = (trial.comm, partner(trial.comm), Burst::of(&trial));
    let blocks = [first || both_ways, !first || both_ways].map(|used| usize::from(used) * burst.blocks);
    let expect = |block: &mut [u8], round, number| fill(block, other, round, number);
    let timing = trial.time(
        Part { blocks, expect: &expect, has_barrier: false, is_timed: first },
        |send, receive| {
            if both_ways {
                burst.receive(comm, receive, || burst.send(comm, send, || ()))
            } else if first {
                burst.send(comm, send, || ())?;
                comm.receive_value::<u8>(other, SIGNAL).map(drop)
            } else {
                burst.receive(comm, receive, || Ok(()))?;
                comm.send(&[0u8], other, SIGNAL)
            }
        },
    )?;
    Ok(((WINDOW * comm.size() / 2) as f64 / timing.mean, timing))
}

/// The receiver gives the signal and reads the clock, so the two need no common time.
pub fn overlap(mut trial: Trial) -> Result<Vec<f64>> {
    let (comm, (other, first), burst) = (trial.comm, partner(trial.comm), Burst::of(&trial));
    let blocks = if first { [0, burst.blocks] } else { [burst.blocks, 0] };
    let expect = |block: &mut [u8], round, number| fill(block, other, round, number);
    let timing = trial.time(
        Part { blocks, expect: &expect, has_barrier: true, is_timed: first },
        |send, receive| {
            if first {
                return burst.receive(comm, receive, || comm.send(&[0u8], other, SIGNAL));
            }
            comm.receive_value::<u8>(other, SIGNAL)?;
            burst.send(comm, send, || {
                let start = Instant::now();
                while start.elapsed() < COMPUTING {
                    hint::spin_loop();
                }
            })
        },
    )?;
    Ok(timing.latency(1.0))
}
