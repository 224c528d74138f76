//! Copying payloads.

use std::ptr;

/// From this length on, a copy is bound by the caches and not by its instructions.
const LONG: usize = 4 << 10;

/// `memcpy`, without the call for the few bytes that most messages have.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    /// Covers `N..=2 * N` bytes with two moves that may overlap each other.
    #[inline(always)]
    unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: `len >= N`, so both moves lie within the caller's ranges.
        unsafe {
            ptr::copy_nonoverlapping(from, to, N);
            ptr::copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
        }
    }
    // SAFETY: the caller's promise, and each arm's lower bound.
    unsafe {
        match len {
            8..=16 => both_ends::<8>(from, to, len),
            4..=7 => both_ends::<4>(from, to, len),
            0 => {}
            17..=32 => both_ends::<16>(from, to, len),
            _ => {
                crate::cold_path();
                if len < LONG { ptr::copy_nonoverlapping(from, to, len) } else { copy_long(from, to, len) }
            }
        }
    }
}

/// [`copy_bytes`] between slices of one length.
#[inline(always)]
pub fn copy_slice(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: both hold that many bytes, and one is borrowed exclusively.
    unsafe { copy_bytes(from.as_ptr(), to.as_mut_ptr(), to.len()) }
}

/// [`copy_slice`] for memory that is not in this core's own cache, where `memcpy` beats a copy that prefetches.
/// The exception is AMD's Zen 3, where glibc's `memcpy` uses `rep movsb`, and that at times takes 2.5 times as long.
pub fn copy_uncached(from: &[u8], to: &mut [u8]) {
    /// On AMD's processors, glibc's `memcpy` turns to a slower loop for what does not fit in a core's own cache.
    const LONGEST_MEMCPY: usize = 256 << 10;

    assert_eq!(from.len(), to.len());
    // Zen 3 and older. Zen 4 has Zen 3's family number, but is the first with AVX-512.
    #[cfg(target_arch = "x86_64")]
    if *SUITS_PREFETCHING && !is_x86_feature_detected!("avx512f") {
        return copy_slice(from, to);
    }
    for (from, to) in from.chunks(LONGEST_MEMCPY).zip(to.chunks_mut(LONGEST_MEMCPY)) {
        to.copy_from_slice(from);
    }
}

#[cfg(not(target_arch = "x86_64"))]
use ptr::copy_nonoverlapping as copy_long;

/// On AMD's Zen 4, prefetching both source and destination makes a copy from or to another core's cache about
/// a tenth faster than `memcpy`. On Zen 5, `memcpy` is faster by a quarter. No other vendor has been measured.
#[cfg(target_arch = "x86_64")]
static SUITS_PREFETCHING: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    use std::arch::x86_64::__cpuid;

    const ZEN_5: u32 = 0x1a;
    let family = (__cpuid(1).eax >> 8 & 0xf) + (__cpuid(1).eax >> 20 & 0xff);
    __cpuid(0).ebx.to_le_bytes() == *b"Auth" && family < ZEN_5 && is_x86_feature_detected!("avx2")
});

#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    const AHEAD: usize = 512;

    #[target_feature(enable = "avx2")]
    unsafe fn lines(from: *const u8, to: *mut u8, len: usize) {
        let mut at = 0;
        while at < len {
            // SAFETY: the caller's ranges reach `AHEAD` bytes past `len`, and a prefetch changes nothing.
            unsafe {
                _mm_prefetch::<_MM_HINT_T0>(from.add(at + AHEAD).cast());
                crate::prefetch_for_write(to.add(at + AHEAD));
                ptr::copy_nonoverlapping(from.add(at), to.add(at), 64);
            }
            at += 64;
        }
    }

    // Unoptimised, the loop would be many times slower than the library's.
    let is_optimised = cfg!(any(test, not(debug_assertions)));
    let head = if *SUITS_PREFETCHING && is_optimised { (len - AHEAD) / 64 * 64 } else { 0 };
    // SAFETY: the two copies split the caller's ranges, and the first is empty without AVX2.
    unsafe {
        if head > 0 {
            lines(from, to, head);
        }
        ptr::copy_nonoverlapping(from.add(head), to.add(head), len - head);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_exactly() {
        let source: Vec<u8> = (0..LONG + 200).map(|index| (index % 251) as u8).collect();
        for len in (0..70).chain(LONG - 2..LONG + 130) {
            let mut target = vec![0xee; len + 6];
            // SAFETY: both hold `len` bytes from there on.
            unsafe { copy_bytes(source[1..].as_ptr(), target[3..].as_mut_ptr(), len) };
            assert_eq!(target, [&[0xee; 3], &source[1..][..len], &[0xee; 3]].concat());
        }
    }
}
