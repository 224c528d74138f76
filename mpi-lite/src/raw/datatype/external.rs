//! The portable `external32` form of data: big-endian, with sizes that the standard fixes.

use super::{Datatype, Kind, Primitive, Recipe};
use crate::Result;
use crate::raw::Buffer;

/// Data is converted in fragments of this many bytes, a multiple of every number's size.
const STAGE: usize = 1024;

impl Primitive {
    /// The bytes of one item in `external32`, which are never more than its own.
    pub(super) const fn external_size(self) -> usize {
        match self {
            Self::Wchar => 2,
            Self::Long | Self::UnsignedLong => 4,
            Self::LongInt => 8,
            _ => self.size(),
        }
    }
}

/// One number: a whole primitive, or half of a complex one.
#[derive(Clone, Copy)]
struct Number {
    size: usize,
    external_size: usize,
    signed: bool,
    /// An x87 number, whose external form is binary128.
    extended: bool,
}

impl Number {
    fn of(primitive: Primitive) -> Self {
        let kind = primitive.kind();
        let parts = if matches!(kind, Kind::Complex | Kind::LongDoubleComplex) { 2 } else { 1 };
        Self {
            size: primitive.size() / parts,
            external_size: primitive.external_size() / parts,
            signed: kind == Kind::Signed,
            extended: cfg!(target_arch = "x86_64")
                && matches!(kind, Kind::LongDouble | Kind::LongDoubleComplex),
        }
    }

    /// An integer that is too wide loses its high bytes, as the standard advises.
    fn export(self, native: &[u8], external: &mut [u8]) {
        let mut bits = native.iter().rfold(0, |high, &byte| high << 8 | u128::from(byte));
        if self.extended {
            // Sign and exponent are alike in both. The x87 alone stores the leading one.
            bits = (bits >> 64) << 112 | (bits & FRACTION) << EXTRA_DIGITS;
        }
        external.copy_from_slice(&bits.to_be_bytes()[16 - external.len()..]);
    }

    fn import(self, external: &[u8], native: &mut [u8]) {
        let sign = if self.signed && external[0] >= 0x80 { u128::MAX } else { 0 };
        let bits = external.iter().fold(sign, |high, &byte| high << 8 | u128::from(byte));
        let bits = if self.extended { to_extended(bits) } else { bits };
        native.copy_from_slice(&bits.to_le_bytes()[..native.len()]);
    }
}

/// The bits of an x87 number's fraction, and how many more binary128 has.
const FRACTION: u128 = (1 << 63) - 1;
const EXTRA_DIGITS: u32 = 49;

/// Rounds binary128 to the nearest x87 number.
fn to_extended(quad: u128) -> u128 {
    let magnitude = quad << 1 >> 1;
    let rounded = if magnitude > 0x7fff << 112 {
        magnitude >> EXTRA_DIGITS | 1 << 62 // A quiet NaN.
    } else {
        let to_even = (1 << (EXTRA_DIGITS - 1)) - 1 + (magnitude >> EXTRA_DIGITS & 1);
        (magnitude + to_even) >> EXTRA_DIGITS
    };
    let exponent = rounded >> 63;
    quad >> 127 << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | rounded & FRACTION
}

impl Datatype {
    /// The bytes of `count` items in `external32`.
    pub fn external_size_of(&self, count: usize) -> Result<usize> {
        self.size_of(count).map(|_| self.typemap().external_size * count)
    }

    /// Converts `data`, which is whole items of this type, into `external`, which has space for them.
    pub fn pack_external(&self, data: &Buffer, external: &Buffer) {
        self.convert_external(data, external, true);
    }

    /// Fills `data`, which is whole items of this type, from `external`, which holds that many.
    pub fn unpack_external(&self, external: &Buffer, data: &Buffer) {
        self.convert_external(data, external, false);
    }

    fn convert_external(&self, data: &Buffer, external: &Buffer, pack: bool) {
        let (mut native, mut portable) = ([0; STAGE], [0; STAGE]);
        let (mut offset, mut external_offset) = (0, 0);
        self.for_each_run(data.len(), |primitive, len| {
            let (number, end) = (Number::of(primitive), offset + len);
            while offset < end {
                let native = &mut native[..STAGE.min(end - offset)];
                let portable = &mut portable[..native.len() / number.size * number.external_size];
                if pack {
                    data.read(offset, native);
                    let numbers = native.chunks(number.size).zip(portable.chunks_mut(number.external_size));
                    numbers.for_each(|(from, to)| number.export(from, to));
                    external.write(external_offset, portable);
                } else {
                    external.read(external_offset, portable);
                    let numbers = portable.chunks(number.external_size).zip(native.chunks_mut(number.size));
                    numbers.for_each(|(from, to)| number.import(from, to));
                    data.write(offset, native);
                }
                (offset, external_offset) = (offset + native.len(), external_offset + portable.len());
            }
        });
    }

    /// Visits the basic elements in `len` bytes of whole items in order, as runs of so many bytes.
    fn for_each_run(&self, len: usize, mut visit: impl FnMut(Primitive, usize)) {
        let mut pending = vec![(self, len)];
        while let Some((datatype, len)) = pending.pop() {
            match (datatype.sole_primitive(), datatype.recipe()) {
                _ if len == 0 => {}
                (Some(primitive), _) => match primitive.pair() {
                    None => visit(primitive, len),
                    Some((value, index)) => (0..len / primitive.size()).for_each(|_| {
                        visit(value, value.size());
                        visit(index, index.size());
                    }),
                },
                (None, Some(Recipe::Struct { lens, items, .. })) => {
                    pending.push((datatype, len - datatype.size()));
                    pending.extend(items.iter().zip(lens).rev().map(|(item, len)| (item, len * item.size())));
                }
                (None, recipe) => pending.extend(recipe.map(|recipe| (&recipe.items()[0], len))),
            }
        }
    }
}
