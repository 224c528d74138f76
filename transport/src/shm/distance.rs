//! Choosing how to write the pool: into the cache for a near peer, past it for a far one.
//!
//! Between cores that share no cache, handing over dirty lines is several times slower than going
//! through main memory; between cores that do, it is faster. The kernel's topology does not tell
//! them apart under a hypervisor, which moves virtual CPUs at any moment. So the sender measures.

use crate::{GRAIN, copy_past_cache, prefetch_for_write};

/// A copy past the cache ends with a wait for main memory, which a payload up to this length would not repay.
const SHORT_PAYLOAD: usize = 1 << 10;
/// How many bytes go to a peer between two samples: while the answer is in doubt, and once it is settled.
/// A sample stalls the sender for as long as it takes to copy 8 KiB.
const BYTES_PER_SAMPLE: [usize; 2] = [64 << 10, 1 << 20];
/// Each sample moves a peer's score by one, within plus and minus this. The answer changes only at
/// those limits, so that one outlier changes nothing.
const MAX_SCORE: i8 = 3;

/// Whether a peer's cache is as far away as main memory.
#[derive(Default)]
pub struct Distance {
    score: i8,
    far: bool,
    unsampled: usize,
}

impl Distance {
    /// Copies a payload into the pool. It is visible to whoever sees this thread's later stores.
    #[inline(always)]
    pub fn write(&self, payload: &[u8], space: &mut [u8]) {
        if payload.len() <= SHORT_PAYLOAD {
            space.copy_from_slice(payload);
            // The next payload is likely to follow this one, and to be as long.
            let next = space.as_ptr_range().end;
            (0..payload.len())
                .step_by(GRAIN)
                .for_each(|offset| prefetch_for_write(next.wrapping_add(offset)));
        } else if self.far {
            copy_past_cache(payload, space);
        } else {
            space.copy_from_slice(payload);
        }
    }

    /// Notes `len` more bytes for the peer. `read_theirs` loads a line that the peer writes, and says
    /// whether it had changed: only then did it come from the peer's cache.
    #[inline(always)]
    pub fn note(&mut self, len: usize, read_theirs: impl FnOnce() -> bool) {
        self.unsampled += len;
        if self.unsampled >= BYTES_PER_SAMPLE[usize::from(self.score.abs() == MAX_SCORE)] {
            self.sample(read_theirs);
        }
    }

    #[cold]
    fn sample(&mut self, read_theirs: impl FnOnce() -> bool) {
        self.unsampled = 0;
        if let Some(far) = cpu::is_as_slow_as_memory(read_theirs) {
            self.score = (self.score + if far { 1 } else { -1 }).clamp(-MAX_SCORE, MAX_SCORE);
            if self.score.abs() == MAX_SCORE {
                self.far = self.score > 0;
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod cpu {
    use std::arch::x86_64::{_mm_clflush, _mm_lfence, _mm_mfence, _rdtsc};
    use std::sync::LazyLock;

    /// The least time that a load from main memory takes.
    static MEMORY_TICKS: LazyLock<u64> = LazyLock::new(|| {
        let lines = Box::new([[1u8; 128]; 16]);
        let miss = |line: &[u8; 128]| {
            // SAFETY: the line is valid memory, and flushing it changes no contents.
            unsafe {
                _mm_clflush(&line[64]);
                _mm_mfence();
                timed(|| std::ptr::read_volatile(&line[64])).1
            }
        };
        // The lines are visited in an order that no prefetcher follows.
        (0..16).map(|step| miss(&lines[step * (step + 1) / 2 % 16])).min().unwrap_or(u64::MAX)
    });

    fn timed<R>(load: impl FnOnce() -> R) -> (R, u64) {
        // SAFETY: these only order instructions and read the clock.
        let now = || unsafe {
            _mm_lfence();
            let ticks = _rdtsc();
            _mm_lfence();
            ticks
        };
        let began = now();
        let result = load();
        (result, now().wrapping_sub(began))
    }

    pub fn is_as_slow_as_memory(missed: impl FnOnce() -> bool) -> Option<bool> {
        // SAFETY: it only waits for the last copy's stores. Otherwise the timed load would queue behind them.
        unsafe { _mm_mfence() };
        let (missed, ticks) = timed(missed);
        missed.then(|| ticks >= *MEMORY_TICKS / 4 * 3)
    }
}

/// Elsewhere no gain has been measured, and every peer counts as near.
#[cfg(not(target_arch = "x86_64"))]
mod cpu {
    pub fn is_as_slow_as_memory(_: impl FnOnce() -> bool) -> Option<bool> {
        None
    }
}
