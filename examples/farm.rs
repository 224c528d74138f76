//! A task farm: rank 0 hands each worker a new task as soon as it reports on its last.
//! The messages are enums and vectors, which takes the feature `serde`.
//!
//!     cargo build --example farm && mpi-lite run -n 4 target/debug/examples/farm

use std::ops::Range;

use mpi_lite::{Any, Comm, Result};
use serde::{Deserialize, Serialize};

const LIMIT: u64 = 100_000;
const TASK_LEN: u64 = 5000;

#[derive(Serialize, Deserialize)]
enum Command {
    FindPrimes(Range<u64>),
    Stop,
}

fn primes(range: Range<u64>) -> Vec<u64> {
    range.filter(|&number| number > 1 && (2..=number.isqrt()).all(|factor| number % factor != 0)).collect()
}

fn manage(world: &Comm) -> Result<Vec<u64>> {
    let mut tasks = (0..LIMIT).step_by(TASK_LEN as usize).map(|start| start..LIMIT.min(start + TASK_LEN));
    let (mut found, mut workers) = (Vec::new(), world.size() - 1);
    while workers > 0 {
        let (report, status) = world.receive_object::<Vec<u64>>(Any, 0)?;
        found.extend(report);
        let command = tasks.next().map_or(Command::Stop, Command::FindPrimes);
        workers -= usize::from(matches!(command, Command::Stop));
        world.send_object(&command, status.source, 0)?;
    }
    // Tasks are left only in a job without workers.
    found.extend(tasks.flat_map(primes));
    Ok(found)
}

fn work(world: &Comm) -> Result<()> {
    // The first report is empty, and only asks for a task.
    let mut report = Vec::new();
    loop {
        world.send_object(&report, 0, 0)?;
        match world.receive_object(0, 0)?.0 {
            Command::FindPrimes(range) => report = primes(range),
            Command::Stop => return Ok(()),
        }
    }
}

fn main() -> Result<()> {
    mpi_lite::run(|world| {
        if world.rank() == 0 {
            println!("there are {} primes below {LIMIT}", manage(world)?.len());
        } else {
            work(world)?;
        }
        Ok(())
    })
}
