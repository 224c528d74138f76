//! What a type consists of, so that the two ends of a transfer can compare it.
//!
//! Any `Pod` type is plain, so there is no trait to ask, and the type's name has to tell. All of this is
//! worked out at compile time in an optimised build. A name that is not understood agrees with anything.

use std::any::type_name;

use crate::raw::collective::Typed;
use crate::raw::{Primitive, Signature};

/// The type check of a message of `T`s.
#[inline(always)]
pub(super) fn signature<T>() -> Signature {
    element::<T>().0
}

/// Has the ranks of a collective call compare the numbers in `T`.
#[inline(always)]
pub(super) fn typed<T, O>(operation: O) -> Typed<O> {
    Typed(operation, element::<T>().1)
}

#[inline(always)]
fn element<T>() -> (Signature, Option<Primitive>) {
    let path = type_name::<T>().as_bytes();
    let ([b'[', b'[', b'[', inner @ ..] | [b'[', b'[', inner @ ..] | [b'[', inner @ ..] | inner) = path;
    let inner = inner.strip_prefix(b"num_complex::Complex<").unwrap_or(inner);
    macro_rules! numbers {
        ($($name:literal as $same:literal => $primitive:expr,)*) => {$(
            if matches!(inner.strip_prefix($name), Some([] | [b';' | b'>', ..])) {
                return (const { Signature::of_numbers($same) }, $primitive);
            }
        )*};
    }
    numbers! {
        b"u8" as "bytes" => None,
        b"i8" as "i8" => None,
        b"i16" as "i16" => Some(Primitive::Int16),
        b"u16" as "u16" => Some(Primitive::Uint16),
        b"i32" as "i32" => Some(Primitive::Int32),
        b"u32" as "u32" => Some(Primitive::Uint32),
        b"i64" as "i64" => Some(Primitive::Int64),
        b"u64" as "u64" => Some(Primitive::Uint64),
        b"isize" as "i64" => Some(Primitive::Int64),
        b"usize" as "u64" => Some(Primitive::Uint64),
        b"i128" as "i128" => None,
        b"u128" as "u128" => None,
        b"f32" as "f32" => Some(Primitive::Float),
        b"f64" as "f64" => Some(Primitive::Double),
    }
    match path {
        // The name of an array's or a generic type's content is not at the end.
        [.., b']' | b'>'] => (Signature::ANY, None),
        _ => (Signature::of_struct(path), None),
    }
}
