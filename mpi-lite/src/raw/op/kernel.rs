//! The loops that combine two arrays, compiled once for each instruction set.

use std::arch::asm;

/// `kernel(left, right, out, bytes)` sets `out[i]` to `left[i] op right[i]` for each whole item in `bytes`.
///
/// The operands are valid for `bytes` and have any alignment. `out` may equal either input, and otherwise
/// overlaps neither. The result has the same bits on every CPU of one architecture, however the arrays are cut.
pub type Kernel = unsafe fn(*const u8, *const u8, *mut u8, usize);

/// An operation on two values of `T`, for which any bits are valid.
pub trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

/// How many instruction sets the loops are compiled for.
const LEVELS: usize = if cfg!(target_arch = "x86_64") { 3 } else { 1 };

/// One operation on one type, for each instruction set from the oldest on.
pub type Kernels = [Kernel; LEVELS];

/// The index in [`Kernels`] of the newest instruction set that this CPU has.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn level() -> usize {
    static LEVEL: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
        let avx512 = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512dq");
        if avx512 { 2 } else { usize::from(is_x86_feature_detected!("avx2")) }
    });
    *LEVEL
}

#[cfg(not(target_arch = "x86_64"))]
pub fn level() -> usize {
    0
}

/// For types that no vector instruction helps.
pub const fn scalar<C: Combine<T>, T>() -> Kernels {
    [one_by_one::<C, T>; LEVELS]
}

/// For a type of which `LANES` fill the widest vector.
pub const fn vector<C: Combine<T>, T: Copy, const LANES: usize>() -> Kernels {
    [
        in_vectors::<C, T, LANES>,
        #[cfg(target_arch = "x86_64")]
        with_avx2::<C, T, LANES>,
        #[cfg(target_arch = "x86_64")]
        with_avx512::<C, T, LANES>,
    ]
}

#[inline(always)]
unsafe fn one_by_one<C: Combine<T>, T>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..bytes / size_of::<T>() {
        // SAFETY: the item lies within `bytes`, and both inputs are read before `out` is written.
        unsafe {
            let result = C::combine(left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(result);
        }
        // An empty statement keeps the compiler from vectorising across iterations, which it
        // would do with slow gathers where `T` is a vector already, and to no gain elsewhere.
        // SAFETY: it does nothing.
        unsafe { asm!("", options(nomem, nostack, preserves_flags)) };
    }
}

/// `C` on whole vectors. Left to itself, the compiler falls back to single items when `out` equals an input.
struct Lanes<C>(C);

impl<C: Combine<T>, T: Copy, const LANES: usize> Combine<[T; LANES]> for Lanes<C> {
    #[inline(always)]
    fn combine(left: [T; LANES], mut right: [T; LANES]) -> [T; LANES] {
        // Not an iterator, which would make unoptimised builds several times slower.
        let mut lane = 0;
        while lane < LANES {
            right[lane] = C::combine(left[lane], right[lane]);
            lane += 1;
        }
        right
    }
}

#[inline(always)]
unsafe fn in_vectors<C: Combine<T>, T: Copy, const LANES: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let rest = bytes % size_of::<[T; LANES]>();
    let whole = bytes - rest;
    // SAFETY: the two calls split the caller's range between items.
    unsafe {
        one_by_one::<Lanes<C>, [T; LANES]>(left, right, out, whole);
        one_by_one::<C, T>(left.add(whole), right.add(whole), out.add(whole), rest);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn with_avx2<C: Combine<T>, T: Copy, const LANES: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    // SAFETY: the contract is the same.
    unsafe { in_vectors::<C, T, LANES>(left, right, out, bytes) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,avx512dq")]
unsafe fn with_avx512<C: Combine<T>, T: Copy, const LANES: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    // SAFETY: the contract is the same.
    unsafe { in_vectors::<C, T, LANES>(left, right, out, bytes) }
}
