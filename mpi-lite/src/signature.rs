//! What the two ends of a message must agree on, beyond what matches it.
//!
//! A signature takes [`Signature::BITS`] bits of the envelope, and equal ones cost a receive nothing.

use std::fmt;

use crate::collective_kind::Collective;
use crate::error::ErrorClass;

/// The arguments of a collective call, or the type of the items of a point-to-point message.
/// A field that is 0 agrees with anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signature(pub(crate) u32);

/// Some bits of a collective's signature.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    bits: u32,
}

const LENGTH: Field = Field { shift: 0, bits: 10 };
const NUMBERS: Field = Field { shift: 10, bits: 3 };
const OPERATION: Field = Field { shift: 13, bits: 4 };
const ROOT_OF_REDUCTION: Field = Field { shift: 17, bits: 5 };
/// A call with no operation gives those bits to its root.
const ROOT: Field = Field { shift: 13, bits: 9 };

/// What the items of a collective are. It is coarse, so as to refuse only what gives a wrong result:
/// signs do not count, and a complex number is two real ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Numbers {
    /// Bytes, characters, pairs or a derived type.
    Any,
    Integer2,
    Integer4,
    Integer8,
    Real4,
    Real8,
    Real16,
}

/// From code 1 on.
const NUMBERS_NAMES: &[&str] = &[
    "2-byte integers such as MPI_SHORT",
    "4-byte integers such as MPI_INT",
    "8-byte integers such as MPI_LONG",
    "4-byte reals such as MPI_FLOAT",
    "8-byte reals such as MPI_DOUBLE",
    "16-byte reals such as MPI_LONG_DOUBLE",
];

/// From code 1 on.
pub(crate) const OPERATION_NAMES: &[&str] = &[
    "a user's operation",
    "MPI_SUM",
    "MPI_MIN",
    "MPI_MAX",
    "MPI_PROD",
    "MPI_BAND",
    "MPI_BOR",
    "MPI_BXOR",
    "MPI_LAND",
    "MPI_LOR",
    "MPI_LXOR",
    "MPI_MINLOC",
    "MPI_MAXLOC",
    "MPI_REPLACE",
    "MPI_NO_OP",
];

/// From code 1 on. The items of a point-to-point message that are none of these have a higher code.
const ITEM_NAMES: &[&str] = &["i8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128", "f32", "f64"];

/// An argument in which two ranks differ.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Disagreement {
    pub class: ErrorClass,
    /// Such as `the operation`.
    pub subject: &'static str,
    /// In the order of the two signatures.
    pub values: [String; 2],
}

impl Disagreement {
    /// The sentence for two ranks of the job that are in a `call` together.
    pub fn between(&self, ranks: [impl fmt::Display; 2], call: Collective) -> String {
        let (Self { subject, values: [ours, theirs], .. }, [we, they]) = (self, ranks);
        format!(
            "ranks disagree on {subject} of {}: rank {we} gives {ours}, but rank {they} gives {theirs}",
            call.name()
        )
    }
}

impl Signature {
    /// How much of an envelope it takes.
    pub const BITS: u32 = 22;
    /// Agrees with anything.
    pub const ANY: Self = Self(0);

    /// Marks that of a struct.
    const STRUCT: u32 = 1 << (Self::BITS - 1);

    /// That of a point-to-point message of the Rust number with this `name`. Any other agrees with anything.
    pub(crate) const fn of_numbers(name: &str) -> Self {
        let mut place = 0;
        while place < ITEM_NAMES.len() {
            if name.eq_ignore_ascii_case(ITEM_NAMES[place]) {
                return Self(place as u32 + 1);
            }
            place += 1;
        }
        Self::ANY
    }

    /// That of a point-to-point message of the struct with this `path`. Only the end of its name counts,
    /// since two programs of one job may each define it.
    #[inline(always)]
    pub(crate) fn of_struct(path: &[u8]) -> Self {
        let (mut hash, mut is_name) = (0u32, true);
        // With a fixed number of steps, the compiler works it out.
        for from_end in 1..25 {
            let byte = path.get(path.len().wrapping_sub(from_end)).copied().unwrap_or(b':');
            is_name &= byte != b':';
            hash = if is_name { (hash ^ u32::from(byte)).wrapping_mul(0x9e37_79b1) } else { hash };
        }
        Self(hash >> (u32::BITS - Self::BITS) | Self::STRUCT)
    }

    /// The types of two point-to-point messages' items, if they differ. A struct may consist of any numbers.
    /// As in collectives, signs do not count: a literal is an `i32`, and reads the same as a `u32`.
    pub(crate) fn differing_items(signatures: [Self; 2]) -> Option<[&'static str; 2]> {
        let codes = differing(signatures.map(|Self(code)| code))?;
        match codes.map(|code| ITEM_NAMES.get(code as usize - 1)) {
            [Some(ours), Some(theirs)] => {
                let signless = |name: &'static str| name.trim_start_matches(['i', 'u']);
                (signless(ours) != signless(theirs)).then_some([*ours, *theirs])
            }
            [None, None] => Some(["a struct of another name", "a struct"]),
            _ => None,
        }
    }

    /// That of a collective with so many `bytes` on every rank.
    ///
    /// The length is kept as a small floating-point number. The lengths of the messages show finer differences.
    #[inline(always)]
    pub(crate) fn of_length(bytes: usize) -> Self {
        let shift = (usize::BITS - 5).saturating_sub(bytes.leading_zeros()).min(29);
        let leading = (bytes >> shift).min(31);
        let is_rounded = leading << shift != bytes;
        Self(((16 * shift + leading as u32) << 1 | u32::from(is_rounded)) + 1)
    }

    #[inline(always)]
    fn with(self, field: Field, code: u32) -> Self {
        Self(self.0 | code << field.shift)
    }

    fn get(self, field: Field) -> u32 {
        self.0 >> field.shift & ((1 << field.bits) - 1)
    }

    #[inline(always)]
    pub(crate) fn with_numbers(self, numbers: Numbers) -> Self {
        self.with(NUMBERS, numbers as u32)
    }

    /// `place` is that in [`OPERATION_NAMES`].
    #[inline(always)]
    pub(crate) fn with_operation(self, place: u8) -> Self {
        self.with(OPERATION, u32::from(place) + 1)
    }

    /// The lower half of the codes are exact, and the others keep the root's low bits.
    #[inline(always)]
    pub(crate) fn with_root(self, call: Collective, root: usize) -> Self {
        let (field, code) = (root_field(call), root as u32 + 1);
        let half = 1 << (field.bits - 1);
        self.with(field, if code < half { code } else { half + code % half })
    }

    /// How the signatures of two ranks in one `call` differ, if they do. `messages` are the lengths that the
    /// two expect of one message, if they have met; those are the exact values where the data goes whole.
    #[cold]
    pub(crate) fn compare(
        call: Collective,
        signatures: [Self; 2],
        messages: [Option<usize>; 2],
    ) -> Option<Disagreement> {
        let codes = |field| differing(signatures.map(|signature| signature.get(field)));
        let named =
            |names: &[&str], code: u32| names.get(code as usize - 1).copied().unwrap_or("?").to_owned();
        let (class, subject, values) =
            if let Some(codes) = codes(root_field(call)).filter(|_| call.has_root()) {
                let half = 1 << (root_field(call).bits - 1);
                let root = |code: u32| match code < half {
                    true => format!("root {}", code - 1),
                    false => format!("a root that leaves {} when divided by {half}", (code - 1) % half),
                };
                (ErrorClass::Root, "the root", codes.map(root))
            } else if let Some(codes) = codes(OPERATION) {
                (ErrorClass::Op, "the operation", codes.map(|code| named(OPERATION_NAMES, code)))
            } else if let Some(codes) = codes(NUMBERS) {
                (ErrorClass::Type, "the datatype", codes.map(|code| named(NUMBERS_NAMES, code)))
            } else {
                let is_whole = |side: usize| {
                    messages[side].filter(|&len| Self::of_length(len).0 == signatures[side].get(LENGTH))
                };
                let exact = [0, 1].map(is_whole);
                let [ours, theirs] = match exact {
                    [Some(ours), Some(theirs)] => (ours != theirs).then_some([ours, theirs])?,
                    _ => codes(LENGTH)?.map(|code| code as usize),
                };
                let length = |side: usize| {
                    exact[side].map_or_else(|| signatures[side].length(), |len| format!("{len} bytes"))
                };
                let class = if ours < theirs { ErrorClass::Truncate } else { ErrorClass::Count };
                (class, "the length", [0, 1].map(length))
            };
        Some(Disagreement { class, subject, values })
    }

    fn length(self) -> String {
        let code = self.get(LENGTH) - 1;
        let shift = (code / 32).saturating_sub(1);
        let bytes = u64::from(code / 2 - 16 * shift) << shift;
        format!("{}{bytes} bytes", if code % 2 == 1 { "over " } else { "" })
    }
}

#[inline(always)]
fn root_field(call: Collective) -> Field {
    if matches!(call, Collective::Reduce | Collective::ReduceInit) { ROOT_OF_REDUCTION } else { ROOT }
}

fn differing(codes: [u32; 2]) -> Option<[u32; 2]> {
    (codes[0] != codes[1] && !codes.contains(&0)).then_some(codes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(call: Collective, signatures: [Signature; 2]) -> Option<[String; 2]> {
        Signature::compare(call, signatures, [None; 2]).map(|found| found.values)
    }

    #[test]
    fn lengths_keep_their_order_and_their_field() {
        let lengths =
            (0..usize::BITS).flat_map(|power| [4, 5, 6, 7].map(|quarters| (1usize << power) / 4 * quarters));
        let mut lengths = Vec::from_iter(lengths.chain(0..100));
        lengths.sort_unstable();
        let codes = Vec::from_iter(lengths.iter().map(|&len| Signature::of_length(len).0));
        assert!(codes.is_sorted() && codes[0] > 0 && codes[codes.len() - 1] < 1 << LENGTH.bits);
        let texts = [0, 31, 33, 1 << 20, 1_000_000].map(|len| Signature::of_length(len).length());
        assert_eq!(texts, ["0 bytes", "31 bytes", "over 32 bytes", "1048576 bytes", "over 983040 bytes"]);
    }

    #[test]
    fn roots_are_named() {
        for call in [Collective::Bcast, Collective::ReduceInit] {
            let signatures = [3, 1027].map(|root| Signature::ANY.with_root(call, root));
            let [low, high] = values(call, signatures).unwrap();
            assert!(low == "root 3" && high.starts_with("a root that leaves 3 when"), "{high}");
            assert!(signatures[1].0 < 1 << Signature::BITS);
        }
    }

    #[test]
    fn an_open_field_agrees_with_anything() {
        let typed = |numbers| Signature::of_length(8).with_numbers(numbers);
        assert_eq!(values(Collective::Bcast, [typed(Numbers::Any), typed(Numbers::Real8)]), None);
        assert_eq!(values(Collective::Bcast, [Signature::ANY, typed(Numbers::Real8)]), None);
        let items = |names: [&str; 2]| Signature::differing_items(names.map(Signature::of_numbers));
        assert_eq!((items(["u8", "f64"]), items(["f64", "f64"])), (None, None));
        assert_eq!(items(["i32", "f64"]), Some(["i32", "f64"]));
    }
}
