//! What a rank costs: the time to start it, and its memory.

use mpi_lite::{Comm, Op};

use crate::kernel::kernel_bytes;
use crate::trial::Trial;
use crate::{Result, collective};

pub fn init(trial: Trial) -> Result<Vec<f64>> {
    spread(trial.comm, trial.joining.as_secs_f64() * 1e3)
}

/// The proportional set size charges each shared page to its users in equal parts.
pub fn memory(trial: Trial) -> Result<Vec<f64>> {
    let (comm, buffers) = (trial.comm, trial.buffers.bytes());
    collective::alltoall(trial)?;
    let held = kernel_bytes("/proc/self/smaps_rollup", "Pss:")?.saturating_sub(buffers);
    spread(comm, held as f64 / f64::from(1 << 20))
}

/// The mean, the least and the greatest of all ranks' values.
fn spread(comm: &Comm, value: f64) -> Result<Vec<f64>> {
    let mean = comm.allreduce(value, Op::SUM)? / comm.size() as f64;
    Ok(vec![mean, comm.allreduce(value, Op::MIN)?, comm.allreduce(value, Op::MAX)?])
}
