//! A stack on its way to whoever prints it: lines of text, with the innermost frame first.
//!
//! | Line | Meaning |
//! |---|---|
//! | `rust` | mpi-lite is part of the program's own file, so the first frames are mpi-lite's. |
//! | `@FINGERPRINT PATH` | The offsets that follow are in this file. |
//! | `OFFSET` | A frame, in hexadecimal. It lies within the call's instruction. |
//! | `=FUNCTION<tab>FILE:LINE` | A frame of Python. |

use std::fmt::{self, Write};

use crate::module::Module;

pub const RUST: &str = "rust";

/// A file, as the rank had loaded it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Binary<'a> {
    pub path: &'a str,
    pub fingerprint: u32,
}

pub enum Line<'a> {
    Native(Binary<'a>, u64),
    Python { function: &'a str, source: &'a str },
}

/// Shows bytes as text that holds no tab, line break or escape sequence.
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = self
            .0
            .utf8_chunks()
            .flat_map(|chunk| chunk.valid().chars().chain((!chunk.invalid().is_empty()).then_some('?')));
        letters
            .map(|letter| if letter.is_control() { '?' } else { letter })
            .try_for_each(|it| out.write_char(it))
    }
}

/// Writes the lines for `addresses`, without allocating.
pub fn write(out: &mut impl Write, addresses: &[usize]) -> fmt::Result {
    let (mut last_bias, mut buffer) = (None, [0; _]);
    for &address in addresses {
        let in_module = Module::with(address, |module| {
            if last_bias.replace(module.bias) != Some(module.bias) {
                writeln!(out, "@{:x} {}", module.fingerprint(), Printable(module.path(&mut buffer)))?;
            }
            writeln!(out, "{:x}", address.wrapping_sub(module.bias))
        });
        // Generated code has no file.
        in_module.unwrap_or_else(|| {
            last_bias = None;
            writeln!(out, "@0 \n{address:x}")
        })?;
    }
    Ok(())
}

/// The frames in `text`, without allocating. Any other line is passed over.
pub fn read(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut binary = Binary::default();
    text.lines().filter_map(move |line| {
        if let Some((fingerprint, path)) = line.strip_prefix('@').and_then(|rest| rest.split_once(' ')) {
            binary = Binary { path, fingerprint: u32::from_str_radix(fingerprint, 16).unwrap_or(0) };
            return None;
        }
        match line.strip_prefix('=').and_then(|rest| rest.split_once('\t')) {
            Some((function, source)) => Some(Line::Python { function, source }),
            None => u64::from_str_radix(line, 16).ok().map(|offset| Line::Native(binary, offset)),
        }
    })
}
