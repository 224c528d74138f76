//! Copying payloads.

use std::ptr;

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
            _ => ptr::copy_nonoverlapping(from, to, len),
        }
    }
}
