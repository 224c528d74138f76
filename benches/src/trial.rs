//! Timing one size, and checking what arrives.

use std::time::{Duration, Instant};

use mpi_lite::{Comm, Op};

use crate::Result;
use crate::kernel::kernel_bytes;

/// Buffers begin on a page, as OSU's do.
const PAGE: usize = 4096;

/// The memory to send from and to receive into, for all sizes. All of it is resident.
pub struct Buffers([Vec<u8>; 2]);

impl Buffers {
    /// Space for so many `blocks` of `size` bytes, unless that would exhaust the host.
    pub fn new(comm: &Comm, blocks: [usize; 2], size: usize) -> Result<Self> {
        let neighbours = comm.split_by_host()?.size();
        let needed = (blocks[0] + blocks[1]) as u128 * size as u128 * neighbours as u128;
        let available = kernel_bytes("/proc/meminfo", "MemAvailable:")?;
        if needed > available as u128 {
            let (needed, available) = (needed >> 20, available >> 20);
            let fault =
                format!("the buffers of {neighbours} ranks need {needed} MiB, but {available} MiB are free");
            return Err(format!("{fault}: lower the largest size with -m").into());
        }
        // No rank takes its share before all have looked.
        comm.barrier()?;
        Ok(Self(blocks.map(|blocks| vec![1; blocks * size + PAGE])))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    fn take(&mut self, [send, receive]: [usize; 2]) -> [&mut [u8]; 2] {
        let [sending, receiving] = self.0.each_mut().map(|buffer| {
            let start = buffer.as_ptr().align_offset(PAGE);
            &mut buffer[start..]
        });
        [&mut sending[..send], &mut receiving[..receive]]
    }
}

/// Fills a block with bytes that depend on their place, the sender, the round and the block's number.
pub fn fill(block: &mut [u8], rank: usize, round: usize, number: usize) {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |word: u64| (word ^ word >> 32).wrapping_mul(ODD).rotate_left(32);
    let seed = [rank, round, number].into_iter().fold(ODD, |seed, part| mix(seed ^ part as u64));
    let word = |index: usize| mix(seed.wrapping_add(index as u64)).to_le_bytes();
    let (words, rest) = block.as_chunks_mut();
    words.iter_mut().enumerate().for_each(|(index, bytes)| *bytes = word(index));
    rest.copy_from_slice(&word(words.len())[..rest.len()]);
}

/// What one rank does in each round.
pub struct Part<'a> {
    /// How many blocks of the trial's size it sends from, and receives into.
    pub blocks: [usize; 2],
    /// Writes what a received block should hold, given the round and the block's number.
    pub expect: &'a dyn Fn(&mut [u8], usize, usize),
    /// Whether a barrier keeps the rounds apart.
    pub has_barrier: bool,
    /// Whether this rank's times count.
    pub is_timed: bool,
}

/// The time of a round in seconds, averaged over the ranks that are timed.
pub struct Timing {
    pub mean: f64,
    /// The percentiles, if they are wanted.
    tail: Vec<f64>,
}

impl Timing {
    /// The time of one of a round's `legs`, in microseconds: the mean, and then the tail.
    pub fn latency(self, legs: f64) -> Vec<f64> {
        [self.mean].into_iter().chain(self.tail).map(|seconds| seconds * 1e6 / legs).collect()
    }

    /// `figures`, and then the tail of whole rounds in microseconds.
    pub fn with_tail(self, figures: &[f64]) -> Vec<f64> {
        [figures, &self.latency(1.0)[1..]].concat()
    }
}

/// The measurement of one size.
pub struct Trial<'a> {
    pub comm: &'a Comm<'a>,
    pub size: usize,
    /// The untimed and the timed iterations.
    pub rounds: [u32; 2],
    /// Whether every byte that arrives is checked.
    pub validate: bool,
    /// Whether percentiles are wanted.
    pub tail: bool,
    /// How long this rank took to join the job.
    pub joining: Duration,
    pub buffers: &'a mut Buffers,
}

impl Trial<'_> {
    /// Times `round`, which gets the send and the receive buffer. Filling and checking are not timed.
    pub fn time(
        &mut self,
        part: Part,
        mut round: impl FnMut(&mut [u8], &mut [u8]) -> mpi_lite::Result<()>,
    ) -> Result<Timing> {
        let &mut Self { comm, size, validate, tail, .. } = self;
        let [warmup, timed] = self.rounds.map(|rounds| rounds as usize);
        let [send, receive] = self.buffers.take(part.blocks.map(|blocks| blocks * size));
        let (has_barrier, mut total, mut samples) =
            (part.has_barrier || validate, Duration::ZERO, Vec::new());
        comm.barrier()?;
        if !has_barrier && !tail {
            // Reading the clock in every round would show in the figures.
            (0..warmup).try_for_each(|_| round(send, receive))?;
            let start = Instant::now();
            (0..timed).try_for_each(|_| round(send, receive))?;
            total = start.elapsed();
        } else {
            for number in 0..warmup + timed {
                if validate {
                    prepare([send, receive], size, &part, comm.rank(), number);
                }
                if has_barrier {
                    comm.barrier()?;
                }
                let start = Instant::now();
                round(send, receive)?;
                let time = start.elapsed();
                if number >= warmup {
                    total += time;
                    samples.extend(tail.then_some(time));
                }
                if validate {
                    verify(receive, size, &part, number)?;
                }
            }
        }

        samples.sort_unstable();
        let percentile = |percent: usize| samples.get((timed * percent).div_ceil(100) - 1);
        let tail = [50, 90, 99].into_iter().filter_map(percentile).map(Duration::as_secs_f64);
        let mine = [1.0, total.as_secs_f64() / timed as f64].into_iter().chain(tail);
        let mut sums: Vec<_> = mine.map(|figure| if part.is_timed { figure } else { 0.0 }).collect();
        comm.allreduce_in_place(&mut sums, Op::SUM)?;
        Ok(Timing { mean: sums[1] / sums[0], tail: sums[2..].iter().map(|sum| sum / sums[0]).collect() })
    }
}

/// Fills what is sent, and makes every byte that is to be received wrong.
fn prepare([send, receive]: [&mut [u8]; 2], size: usize, part: &Part, rank: usize, round: usize) {
    send.chunks_mut(size.max(1)).enumerate().for_each(|(number, block)| fill(block, rank, round, number));
    receive
        .chunks_mut(size.max(1))
        .enumerate()
        .for_each(|(number, block)| (part.expect)(block, round, number));
    receive.iter_mut().for_each(|byte| *byte = !*byte);
}

fn verify(received: &[u8], size: usize, part: &Part, round: usize) -> Result<()> {
    let mut expected = vec![0; size];
    for (number, block) in received.chunks(size.max(1)).enumerate() {
        (part.expect)(&mut expected, round, number);
        if block != expected {
            let at = block.iter().zip(&expected).take_while(|(got, wanted)| got == wanted).count();
            let place = format!("size {size}, iteration {round}, message {number}, byte {at}");
            return Err(format!(
                "validation failed at {place}: {:#04x}, not {:#04x}",
                block[at], expected[at]
            )
            .into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validation_finds_any_byte_that_did_not_arrive() {
        let expect = |block: &mut [u8], round, number| fill(block, 0, round, number);
        let part = Part { blocks: [2, 2], expect: &expect, has_barrier: false, is_timed: true };
        let (mut sent, mut stale) = ([0; 22], [0; 22]);
        prepare([&mut sent, &mut stale], 11, &part, 0, 3);
        verify(&sent, 11, &part, 3).unwrap();
        assert!(verify(&sent, 11, &part, 4).is_err());
        for at in 0..sent.len() {
            let mut received = sent;
            received[at] = stale[at];
            let error = verify(&received, 11, &part, 3).unwrap_err().to_string();
            assert!(error.contains(&format!("message {}, byte {}:", at / 11, at % 11)), "{error}");
        }
    }
}
