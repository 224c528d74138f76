//! Copying with non-temporal stores, which go straight to main memory and do not fetch what they overwrite.

use std::fs;
use std::sync::LazyLock;

/// A shorter buffer stays in any cache that is worth asking about.
const ALWAYS_CACHED: usize = 4 << 20;

/// Whether a buffer of `len` bytes is too long to be in the cache still when its last byte has been written.
/// From a quarter of the shared cache it is, since the source and other cores need space too. glibc draws the same line.
#[inline(always)]
pub fn exceeds_cache(len: usize) -> bool {
    // `sysconf` adds up all the caches of an AMD socket, though a core reaches only one.
    static SHARED_CACHE: LazyLock<Option<usize>> = LazyLock::new(|| {
        let size = fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
        size.trim_end().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1024)
    });
    len >= ALWAYS_CACHED && SHARED_CACHE.is_some_and(|cache| len >= cache / 4)
}

/// Copies between slices of one length. The bytes are visible to whoever sees this thread's later stores.
#[inline(never)]
pub fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    cpu::copy(from, to);
}

#[cfg(target_arch = "x86_64")]
mod cpu {
    use std::arch::x86_64::{
        __m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128, _mm512_loadu_si512, _mm512_stream_si512,
    };

    const LINE: usize = 64;

    pub fn copy(from: &[u8], to: &mut [u8]) {
        let unaligned = to.as_ptr().align_offset(LINE).min(to.len());
        let ((head, from), (to_head, to)) = (from.split_at(unaligned), to.split_at_mut(unaligned));
        let ((lines, tail), (to_lines, to_tail)) = (from.as_chunks(), to.as_chunks_mut());
        to_head.copy_from_slice(head);
        // SAFETY: the lines are aligned, and each function is called only where the processor has its instructions.
        unsafe {
            if is_x86_feature_detected!("avx512f") {
                stream_whole_lines(lines, to_lines);
            } else {
                stream_quarters(lines, to_lines);
            }
        }
        to_tail.copy_from_slice(tail);
        // SAFETY: it only orders the non-temporal stores before later ones.
        unsafe { _mm_sfence() };
    }

    /// # Safety
    /// The lines of `to` are aligned.
    unsafe fn stream_quarters(from: &[[u8; LINE]], to: &mut [[u8; LINE]]) {
        for (from, to) in from.iter().zip(to) {
            let (from, to) = (from.as_ptr().cast::<__m128i>(), to.as_mut_ptr().cast::<__m128i>());
            for part in 0..LINE / size_of::<__m128i>() {
                // SAFETY: both lines hold that part, and the caller has aligned the destination.
                unsafe { _mm_stream_si128(to.add(part), _mm_loadu_si128(from.add(part))) };
            }
        }
    }

    /// About a fifth faster than [`stream_quarters`].
    ///
    /// # Safety
    /// The lines of `to` are aligned, and the processor has AVX-512F.
    #[target_feature(enable = "avx512f")]
    unsafe fn stream_whole_lines(from: &[[u8; LINE]], to: &mut [[u8; LINE]]) {
        for (from, to) in from.iter().zip(to) {
            // SAFETY: each line is one vector, and the caller has aligned the destination.
            unsafe { _mm512_stream_si512(to.as_mut_ptr().cast(), _mm512_loadu_si512(from.as_ptr().cast())) };
        }
    }
}

/// Elsewhere no gain has been measured.
#[cfg(not(target_arch = "x86_64"))]
mod cpu {
    pub fn copy(from: &[u8], to: &mut [u8]) {
        to.copy_from_slice(from);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_exactly_at_every_alignment() {
        let source: Vec<u8> = (0..=300).map(|index| (index % 251) as u8).collect();
        for (start, len) in (0..64).flat_map(|start| (0..300).map(move |len| (start, len))) {
            let (mut target, mut expected) = ([0xee; 400], [0xee; 400]);
            copy_past_cache(&source[1..][..len], &mut target[start..][..len]);
            expected[start..][..len].copy_from_slice(&source[1..][..len]);
            assert_eq!(target, expected);
        }
    }
}
