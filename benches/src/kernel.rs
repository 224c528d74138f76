//! Amounts of memory, as the kernel reports them in `/proc`.

use std::fs;

use crate::Result;

/// The amount on a line such as `Pss: 120 kB`.
pub fn kernel_bytes(file: &str, label: &str) -> Result<usize> {
    let text = fs::read_to_string(file).map_err(|error| format!("cannot read {file}: {error}"))?;
    let amount = |line: &str| line.strip_prefix(label)?.strip_suffix("kB")?.trim().parse::<usize>().ok();
    Ok(text.lines().find_map(amount).ok_or_else(|| format!("{file} has no line {label}"))? << 10)
}
