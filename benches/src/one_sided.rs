//! Benchmarks of one-sided calls from rank 0 to rank 1. As in OSU, the window is allocated, the lock is shared, and
//! each call is flushed. They use the raw layer, since the safe one has no unordered puts.

use mpi_lite::raw::window::{Completion, LockKind, Target};
use mpi_lite::raw::{Buffer, Datatype, Operator, Primitive, Window};

use crate::Result;
use crate::pairs::{WINDOW, megabytes};
use crate::trial::{Part, Timing, Trial, fill};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    Put,
    Get,
    Accumulate,
    FetchAndOp,
}

pub fn put_latency(trial: Trial) -> Result<Vec<f64>> {
    Ok(time(trial, Call::Put, 1)?.latency(1.0))
}

pub fn get_latency(trial: Trial) -> Result<Vec<f64>> {
    Ok(time(trial, Call::Get, 1)?.latency(1.0))
}

pub fn accumulate_latency(trial: Trial) -> Result<Vec<f64>> {
    Ok(time(trial, Call::Accumulate, 1)?.latency(1.0))
}

pub fn fetch_and_op_latency(trial: Trial) -> Result<Vec<f64>> {
    Ok(time(trial, Call::FetchAndOp, 1)?.latency(1.0))
}

pub fn put_bandwidth(trial: Trial) -> Result<Vec<f64>> {
    bandwidth(trial, Call::Put)
}

pub fn get_bandwidth(trial: Trial) -> Result<Vec<f64>> {
    bandwidth(trial, Call::Get)
}

fn bandwidth(trial: Trial, call: Call) -> Result<Vec<f64>> {
    let (size, timing) = (trial.size, time(trial, call, WINDOW)?);
    let megabytes = megabytes(WINDOW as f64 / timing.mean, size);
    Ok(timing.with_tail(&[megabytes]))
}

/// Times `calls` of them and a flush. A round that is validated also writes the window before, and reads it after.
fn time(mut trial: Trial, call: Call, calls: usize) -> Result<Timing> {
    let (comm, size, validate) = (trial.comm, trial.size, trial.validate);
    let is_origin = comm.rank() == 0;
    let word =
        if call == Call::FetchAndOp && size.is_multiple_of(8) { Primitive::Uint64 } else { Primitive::Uint8 };
    let datatype = Datatype::from(word);
    let target = Target { rank: 1, displacement: 0, count: size / word.size(), datatype: &datatype };
    // SAFETY: only rank 0 makes accesses, and those that overlap move the same bytes.
    let window = unsafe { Window::allocate(comm.raw(), size.max(word.size()), 1) }?;
    window.lock(LockKind::Shared, 1, true)?;
    let flush = || window.flush(1, Completion::Remote);
    let expect = |block: &mut [u8], round, _| fill(block, 0, round, 0);
    let part = Part {
        blocks: [usize::from(is_origin); 2],
        expect: &expect,
        has_barrier: false,
        is_timed: is_origin,
    };
    let timing = trial.time(part, |send, receive| {
        if !is_origin {
            return Ok(());
        }
        // SAFETY: each access is flushed before the round ends. One that fails has not started.
        let (data, into) =
            unsafe { (Buffer::new(send.as_ptr(), size), Buffer::new(receive.as_mut_ptr(), size)) };
        if validate {
            // A sum must begin from zero, and `receive` begins as the complement of `send`.
            match call {
                Call::Put => {}
                Call::Get => window.put(data.clone(), target)?,
                _ => [&data, &into]
                    .into_iter()
                    .try_for_each(|mask| window.accumulate(Operator::BitAnd, mask.clone(), None, target))?,
            }
            flush()?;
        }
        for _ in 0..calls {
            match call {
                Call::Put => window.put(data.clone(), target)?,
                Call::Get => window.get(into.clone(), target)?,
                Call::Accumulate => window.accumulate(Operator::Sum, data.clone(), None, target)?,
                Call::FetchAndOp => {
                    window.accumulate(Operator::Sum, data.clone(), Some(into.clone()), target)?
                }
            }
        }
        flush()?;
        if validate && call != Call::Get {
            window.get(into, target).and_then(|()| flush())?;
        }
        Ok(())
    })?;
    window.unlock(1)?;
    // SAFETY: nothing uses the window after this.
    unsafe { window.free() }?;
    Ok(timing)
}
