//! The floating-point formats that neither stable Rust nor `half` has: binary128 and the x87's 80 bits.

use std::arch::asm;
use std::cmp::Ordering;
use std::mem::transmute;

use super::number::Arithmetic;

/// C's `long double`.
#[cfg(target_arch = "x86_64")]
pub type LongDouble = Extended;
#[cfg(target_arch = "aarch64")]
pub type LongDouble = Quad;

/// Defines a format by its bits. Numbers are ordered as their sign and magnitude are.
macro_rules! float_format {
    ($(#[$attribute:meta])* $name:ident($bits:ty), sign: $sign:expr, infinity: $infinity:expr, $compute:ident: $plus:tt $minus:tt $times:tt) => {
        $(#[$attribute])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            /// Its place among the numbers; none for a NaN.
            fn place(self) -> Option<i128> {
                let magnitude = self.0 & ($sign - 1);
                let sign = if self.0 & $sign == 0 { 1 } else { -1 };
                (magnitude <= $infinity).then_some(sign * magnitude as i128)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.place()?.cmp(&other.place()?))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.partial_cmp(other) == Some(Ordering::Equal)
            }
        }

        impl Arithmetic for $name {
            fn plus(self, other: Self) -> Self { Self($compute!($plus, self.0, other.0)) }
            fn minus(self, other: Self) -> Self { Self($compute!($minus, self.0, other.0)) }
            fn times(self, other: Self) -> Self { Self($compute!($times, self.0, other.0)) }
        }
    };
}

// The compiler's support library has these. They take and return binary128 in vector
// registers, which no stable signature can say, so they are called from assembly.
unsafe extern "C" {
    fn __addtf3();
    fn __subtf3();
    fn __multf3();
}

#[cfg(target_arch = "x86_64")]
type Register = std::arch::x86_64::__m128i;
#[cfg(target_arch = "aarch64")]
type Register = std::arch::aarch64::uint8x16_t;

macro_rules! by_support_library {
    ($function:ident, $left:expr, $right:expr) => {
        // SAFETY: the call follows the C convention for two binary128 arguments, and touches no memory of ours.
        unsafe {
            let [mut left, right] = transmute::<[u128; 2], [Register; 2]>([$left, $right]);
            #[cfg(target_arch = "x86_64")]
            asm!("call {}", sym $function, inout("xmm0") left, in("xmm1") right, clobber_abi("C"));
            #[cfg(target_arch = "aarch64")]
            asm!("bl {}", sym $function, inout("v0") left, in("v1") right, clobber_abi("C"));
            transmute::<Register, u128>(left)
        }
    };
}
float_format!(
    /// IEEE binary128: Fortran's `REAL*16`.
    Quad(u128), sign: 1 << 127, infinity: 0x7fff << 112, by_support_library: __addtf3 __subtf3 __multf3
);

#[cfg(target_arch = "x86_64")]
macro_rules! on_x87 {
    ($instruction:literal, $left:expr, $right:expr) => {{
        let mut result = 0u128;
        // SAFETY: it reads and writes ten bytes of each local, and leaves the x87 stack empty.
        unsafe {
            asm!(
                "fld tbyte ptr [{left}]",
                "fld tbyte ptr [{right}]",
                concat!($instruction, " st(1), st"),
                "fstp tbyte ptr [{result}]",
                left = in(reg) &$left, right = in(reg) &$right, result = in(reg) &mut result,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            );
        }
        result
    }};
}
#[cfg(target_arch = "x86_64")]
float_format!(
    /// The x87's format: ten bytes, and six of padding.
    Extended(u128), sign: 1 << 79, infinity: 0xffff << 63, on_x87: "faddp" "fsubp" "fmulp"
);
