//! A histogram that is spread over the ranks, filled with no receive: windows.
//!
//! Each rank draws batches of numbers from a shared counter, and counts the steps that each number's Collatz
//! sequence takes. `cargo build --examples && mpi-lite run -n 4 target/debug/examples/histogram`

use mpi_lite::Op;

const NUMBERS: u64 = 20_000;
const BATCH: u64 = 500;
/// No number that small takes more steps.
const BINS: usize = 300;

fn steps(mut number: u64) -> usize {
    let mut steps = 0;
    while number > 1 {
        number = if number.is_multiple_of(2) { number / 2 } else { 3 * number + 1 };
        steps += 1;
    }
    steps
}

fn main() -> mpi_lite::Result<()> {
    mpi_lite::run(|world| {
        let bins_each = BINS.div_ceil(world.size());
        let (counter, histogram) = (world.window::<u64>(1)?, world.window::<u32>(bins_each)?);
        loop {
            let first = 1 + counter.lock_shared(0)?.fetch_and_op(BATCH, 0, Op::SUM)?;
            if first > NUMBERS {
                break;
            }
            let mut counts = vec![0; bins_each * world.size()];
            (first..first + BATCH).for_each(|number| counts[steps(number)] += 1);
            for (owner, counts) in counts.chunks(bins_each).enumerate() {
                histogram.lock_shared(owner)?.accumulate(counts, 0, Op::SUM)?;
            }
        }
        world.barrier()?;
        if world.rank() == 0 {
            let mut counts = vec![0; bins_each * world.size()];
            for (owner, counts) in counts.chunks_mut(bins_each).enumerate() {
                histogram.lock(owner)?.get(counts, 0)?;
            }
            let (all, longest) = (counts.iter().sum::<u32>(), counts.iter().rposition(|&count| count > 0));
            println!("{all} numbers, of which the slowest takes {} steps", longest.unwrap_or(0));
        }
        Ok(())
    })
}
