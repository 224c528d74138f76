//! Benchmarks of collective calls. Each call is timed alone, and the times of all ranks are averaged.

use mpi_lite::Op;
use mpi_lite::bytemuck::{cast_slice, cast_slice_mut};

use crate::Result;
use crate::trial::{Part, Trial, fill};

const ROOT: usize = 0;

fn time(
    trial: &mut Trial,
    blocks: [usize; 2],
    expect: impl Fn(&mut [u8], usize, usize),
    call: impl FnMut(&mut [u8], &mut [u8]) -> mpi_lite::Result<()>,
) -> Result<Vec<f64>> {
    Ok(trial.time(Part { blocks, expect: &expect, has_barrier: true, is_timed: true }, call)?.latency(1.0))
}

pub fn barrier(mut trial: Trial) -> Result<Vec<f64>> {
    let (comm, part) =
        (trial.comm, Part { blocks: [0, 0], expect: &|_, _, _| (), has_barrier: false, is_timed: true });
    Ok(trial.time(part, |_, _| comm.barrier())?.latency(1.0))
}

pub fn broadcast(mut trial: Trial) -> Result<Vec<f64>> {
    let (comm, is_root) = (trial.comm, trial.comm.rank() == ROOT);
    let expect = |block: &mut [u8], round, _| fill(block, ROOT, round, 0);
    time(&mut trial, [1, usize::from(!is_root)], expect, |send, receive| {
        comm.broadcast(if is_root { send } else { receive }, ROOT)
    })
}

pub fn allgather(mut trial: Trial) -> Result<Vec<f64>> {
    let comm = trial.comm;
    let expect = |block: &mut [u8], round, sender| fill(block, sender, round, 0);
    time(&mut trial, [1, comm.size()], expect, |send, receive| comm.allgather_into(send, receive))
}

pub fn alltoall(mut trial: Trial) -> Result<Vec<f64>> {
    let comm = trial.comm;
    let expect = |block: &mut [u8], round, sender| fill(block, sender, round, comm.rank());
    time(&mut trial, [comm.size(); 2], expect, |send, receive| comm.alltoall_into(send, receive))
}

pub fn reduce(mut trial: Trial) -> Result<Vec<f64>> {
    let (comm, width) = (trial.comm, width(trial.size));
    time(&mut trial, [1, usize::from(comm.rank() == ROOT)], sum(comm.size()), |send, receive| match width {
        4 => comm.reduce_into::<i32>(cast_slice(send), cast_slice_mut(receive), Op::SUM, ROOT),
        _ => comm.reduce_into(send, receive, Op::SUM, ROOT),
    })
}

pub fn allreduce(mut trial: Trial) -> Result<Vec<f64>> {
    let (comm, width) = (trial.comm, width(trial.size));
    time(&mut trial, [1, 1], sum(comm.size()), |send, receive| match width {
        4 => comm.allreduce_into::<i32>(cast_slice(send), cast_slice_mut(receive), Op::SUM),
        _ => comm.allreduce_into(send, receive, Op::SUM),
    })
}

/// Reductions add 32-bit integers, or bytes where the size is no multiple of four.
fn width(size: usize) -> usize {
    if size.is_multiple_of(4) { 4 } else { 1 }
}

/// Writes the sum of what `ranks` ranks send.
fn sum(ranks: usize) -> impl Fn(&mut [u8], usize, usize) {
    move |sums, round, _| {
        let mut terms = vec![0; sums.len()];
        sums.fill(0);
        for rank in 0..ranks {
            fill(&mut terms, rank, round, 0);
            if width(sums.len()) == 4 {
                for (sum, term) in sums.as_chunks_mut().0.iter_mut().zip(terms.as_chunks().0) {
                    *sum = i32::from_ne_bytes(*sum).wrapping_add(i32::from_ne_bytes(*term)).to_ne_bytes();
                }
            } else {
                sums.iter_mut().zip(&terms).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
            }
        }
    }
}
