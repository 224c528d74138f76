//! The predefined datatypes. Fortran's have the sizes that its compilers give them by default.

use crate::signature::Numbers;

/// The ABI's handles of predefined datatypes are the 256 numbers from this one on.
const FIRST_HANDLE: usize = 0x200;

/// What the bytes of a [`Primitive`] mean, which decides the operations on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Text or packed data.
    Opaque,
    Byte,
    /// C's `char`, whose sign depends on the machine.
    Char,
    Signed,
    Unsigned,
    Logical,
    /// An IEEE 754 binary number.
    Real,
    Complex,
    LongDouble,
    LongDoubleComplex,
    /// A value and its index.
    Pair,
}

macro_rules! primitives {
    ($($variant:ident = $code:literal, $name:literal, $size:literal, $kind:ident;)*) => {
        /// A predefined datatype.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Primitive {
            $(#[doc = concat!("`", $name, "`.")] $variant = $code,)*
        }

        impl Primitive {
            /// Every predefined datatype that has data, which is all but the two markers at the end.
            pub const ALL: &[Self] = [$(Self::$variant),*].split_last_chunk::<2>().unwrap().0;

            /// Its name in C.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The bytes of data in one item.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            #[inline]
            pub(crate) const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }
        }
    };
}

primitives! {
    Aint = 0x01, "MPI_AINT", 8, Signed;
    Count = 0x02, "MPI_COUNT", 8, Signed;
    Offset = 0x03, "MPI_OFFSET", 8, Signed;
    Packed = 0x07, "MPI_PACKED", 1, Opaque;
    Short = 0x08, "MPI_SHORT", 2, Signed;
    Int = 0x09, "MPI_INT", 4, Signed;
    Long = 0x0a, "MPI_LONG", 8, Signed;
    LongLong = 0x0b, "MPI_LONG_LONG", 8, Signed;
    UnsignedShort = 0x0c, "MPI_UNSIGNED_SHORT", 2, Unsigned;
    Unsigned = 0x0d, "MPI_UNSIGNED", 4, Unsigned;
    UnsignedLong = 0x0e, "MPI_UNSIGNED_LONG", 8, Unsigned;
    UnsignedLongLong = 0x0f, "MPI_UNSIGNED_LONG_LONG", 8, Unsigned;
    Float = 0x10, "MPI_FLOAT", 4, Real;
    FloatComplex = 0x12, "MPI_C_FLOAT_COMPLEX", 8, Complex;
    CxxFloatComplex = 0x13, "MPI_CXX_FLOAT_COMPLEX", 8, Complex;
    Double = 0x14, "MPI_DOUBLE", 8, Real;
    DoubleComplex = 0x16, "MPI_C_DOUBLE_COMPLEX", 16, Complex;
    CxxDoubleComplex = 0x17, "MPI_CXX_DOUBLE_COMPLEX", 16, Complex;
    Logical = 0x18, "MPI_LOGICAL", 4, Logical;
    Integer = 0x19, "MPI_INTEGER", 4, Signed;
    Real = 0x1a, "MPI_REAL", 4, Real;
    Complex = 0x1b, "MPI_COMPLEX", 8, Complex;
    DoublePrecision = 0x1c, "MPI_DOUBLE_PRECISION", 8, Real;
    DoublePrecisionComplex = 0x1d, "MPI_DOUBLE_COMPLEX", 16, Complex;
    Character = 0x1e, "MPI_CHARACTER", 1, Opaque;
    LongDouble = 0x20, "MPI_LONG_DOUBLE", 16, LongDouble;
    LongDoubleComplex = 0x24, "MPI_C_LONG_DOUBLE_COMPLEX", 32, LongDoubleComplex;
    CxxLongDoubleComplex = 0x25, "MPI_CXX_LONG_DOUBLE_COMPLEX", 32, LongDoubleComplex;
    FloatInt = 0x28, "MPI_FLOAT_INT", 8, Pair;
    DoubleInt = 0x29, "MPI_DOUBLE_INT", 12, Pair;
    LongInt = 0x2a, "MPI_LONG_INT", 12, Pair;
    TwoInt = 0x2b, "MPI_2INT", 8, Pair;
    ShortInt = 0x2c, "MPI_SHORT_INT", 6, Pair;
    LongDoubleInt = 0x2d, "MPI_LONG_DOUBLE_INT", 20, Pair;
    TwoReal = 0x30, "MPI_2REAL", 8, Pair;
    TwoDoublePrecision = 0x31, "MPI_2DOUBLE_PRECISION", 16, Pair;
    TwoInteger = 0x32, "MPI_2INTEGER", 8, Pair;
    Bool = 0x38, "MPI_C_BOOL", 1, Logical;
    CxxBool = 0x39, "MPI_CXX_BOOL", 1, Logical;
    Wchar = 0x3c, "MPI_WCHAR", 4, Opaque;
    Int8 = 0x40, "MPI_INT8_T", 1, Signed;
    Uint8 = 0x41, "MPI_UINT8_T", 1, Unsigned;
    Char = 0x43, "MPI_CHAR", 1, Char;
    SignedChar = 0x44, "MPI_SIGNED_CHAR", 1, Signed;
    UnsignedChar = 0x45, "MPI_UNSIGNED_CHAR", 1, Unsigned;
    Byte = 0x47, "MPI_BYTE", 1, Byte;
    Int16 = 0x48, "MPI_INT16_T", 2, Signed;
    Uint16 = 0x49, "MPI_UINT16_T", 2, Unsigned;
    Int32 = 0x50, "MPI_INT32_T", 4, Signed;
    Uint32 = 0x51, "MPI_UINT32_T", 4, Unsigned;
    Int64 = 0x58, "MPI_INT64_T", 8, Signed;
    Uint64 = 0x59, "MPI_UINT64_T", 8, Unsigned;
    Logical1 = 0xc0, "MPI_LOGICAL1", 1, Logical;
    Integer1 = 0xc1, "MPI_INTEGER1", 1, Signed;
    Logical2 = 0xc8, "MPI_LOGICAL2", 2, Logical;
    Integer2 = 0xc9, "MPI_INTEGER2", 2, Signed;
    Real2 = 0xca, "MPI_REAL2", 2, Real;
    Logical4 = 0xd0, "MPI_LOGICAL4", 4, Logical;
    Integer4 = 0xd1, "MPI_INTEGER4", 4, Signed;
    Real4 = 0xd2, "MPI_REAL4", 4, Real;
    Complex4 = 0xd3, "MPI_COMPLEX4", 4, Complex;
    Logical8 = 0xd8, "MPI_LOGICAL8", 8, Logical;
    Integer8 = 0xd9, "MPI_INTEGER8", 8, Signed;
    Real8 = 0xda, "MPI_REAL8", 8, Real;
    Complex8 = 0xdb, "MPI_COMPLEX8", 8, Complex;
    Logical16 = 0xe0, "MPI_LOGICAL16", 16, Logical;
    Integer16 = 0xe1, "MPI_INTEGER16", 16, Signed;
    Real16 = 0xe2, "MPI_REAL16", 16, Real;
    Complex16 = 0xe3, "MPI_COMPLEX16", 16, Complex;
    Complex32 = 0xeb, "MPI_COMPLEX32", 32, Complex;
    LowerBound = 0xfe, "MPI_LB", 0, Opaque;
    UpperBound = 0xff, "MPI_UB", 0, Opaque;
}

/// By the handle's low byte: the primitive, and its size if it has no gap, or else 0.
const BY_CODE: &[(Option<Primitive>, u8); 256] = &{
    let mut table = [(None, 0); 256];
    let mut index = 0;
    while index < Primitive::ALL.len() {
        let primitive = Primitive::ALL[index];
        let size = if primitive.size() == primitive.extent() { primitive.size() } else { 0 };
        table[primitive as usize] = (Some(primitive), size as u8);
        index += 1;
    }
    table
};

const NUMBERS: &[Numbers; 256] = &{
    let mut table = [Numbers::Any; 256];
    let mut index = 0;
    while index < Primitive::ALL.len() {
        let primitive = Primitive::ALL[index];
        table[primitive as usize] = match (primitive.kind(), primitive.alignment()) {
            (Kind::Signed | Kind::Unsigned | Kind::Logical, 2) => Numbers::Integer2,
            (Kind::Signed | Kind::Unsigned | Kind::Logical, 4) => Numbers::Integer4,
            (Kind::Signed | Kind::Unsigned | Kind::Logical, 8) => Numbers::Integer8,
            (Kind::Real | Kind::Complex, 4) => Numbers::Real4,
            (Kind::Real | Kind::Complex, 8) => Numbers::Real8,
            (Kind::Real | Kind::Complex | Kind::LongDouble | Kind::LongDoubleComplex, 16) => Numbers::Real16,
            _ => Numbers::Any,
        };
        index += 1;
    }
    table
};

impl Primitive {
    /// The one of [`ALL`](Self::ALL) that has this handle in the standard ABI.
    #[inline]
    pub const fn from_handle(handle: usize) -> Option<Self> {
        let code = handle.wrapping_sub(FIRST_HANDLE);
        if code < BY_CODE.len() { BY_CODE[code].0 } else { None }
    }

    /// The size of the primitive that has this handle, if an array of it has no gaps. One table load.
    #[inline]
    pub const fn contiguous_size(handle: usize) -> Option<usize> {
        let code = handle.wrapping_sub(FIRST_HANDLE);
        if code < BY_CODE.len() && BY_CODE[code].1 != 0 { Some(BY_CODE[code].1 as usize) } else { None }
    }

    /// Its handle in the standard ABI.
    #[inline]
    pub const fn handle(self) -> usize {
        FIRST_HANDLE + self as usize
    }

    /// The distance between the items of an array. Only the padded pairs exceed their size.
    #[inline]
    pub const fn extent(self) -> usize {
        if self.size() == 0 { 0 } else { self.size().next_power_of_two() }
    }

    /// What a collective's signature says of it. One table load.
    #[inline(always)]
    pub(crate) const fn numbers(self) -> Numbers {
        NUMBERS[self as usize]
    }

    /// The alignment that C gives it in a struct.
    pub const fn alignment(self) -> usize {
        match self.kind() {
            Kind::Complex | Kind::LongDoubleComplex | Kind::Pair => self.extent() / 2,
            _ => self.size(),
        }
    }

    /// The types of the value and of the index, if this is one of the pairs for `MINLOC` and `MAXLOC`.
    pub const fn pair(self) -> Option<(Self, Self)> {
        Some(match self {
            Self::FloatInt => (Self::Float, Self::Int),
            Self::DoubleInt => (Self::Double, Self::Int),
            Self::LongInt => (Self::Long, Self::Int),
            Self::TwoInt => (Self::Int, Self::Int),
            Self::ShortInt => (Self::Short, Self::Int),
            Self::LongDoubleInt => (Self::LongDouble, Self::Int),
            Self::TwoReal => (Self::Real, Self::Real),
            Self::TwoDoublePrecision => (Self::DoublePrecision, Self::DoublePrecision),
            Self::TwoInteger => (Self::Integer, Self::Integer),
            _ => return None,
        })
    }
}
