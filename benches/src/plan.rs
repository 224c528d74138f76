//! What the user asked for.

use std::iter;
use std::path::PathBuf;
use std::str::FromStr;

use mpi_lite::transport::bootstrap::TransportKind;

use crate::catalogue::Team;
use crate::{Benchmark, Result};

/// Above this many bytes, OSU runs fewer iterations.
const LARGE: usize = 8192;

/// One run of one benchmark.
#[derive(Clone)]
pub struct Plan {
    /// What to measure.
    pub benchmark: &'static Benchmark,
    /// How many ranks the user asked for.
    pub ranks: Option<u32>,
    /// Limits in place of the benchmark's own.
    pub sizes: Sizes,
    /// Timed iterations for each size, if not the benchmark's own number.
    pub iterations: Option<u32>,
    /// Untimed iterations before them, if not the benchmark's own number.
    pub warmup: Option<u32>,
    /// Whether every byte that arrives is checked.
    pub validate: bool,
    /// Whether to add percentiles.
    pub tail: bool,
    /// Transports to measure one after the other. With none, the settings decide.
    pub transports: Vec<TransportKind>,
    /// How to print the figures.
    pub format: Format,
    /// Where to draw them, as SVG.
    pub plot: Option<PathBuf>,
    /// The terminal on which rank 0 shows its progress.
    pub terminal: Option<PathBuf>,
}

/// How figures are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// OSU's table.
    Table,
    /// A heading, and a line for each transport and size.
    Csv,
    /// One object.
    Json,
}

/// The least and the most bytes in a message, written `[MIN:]MAX` or `MIN:`, as in `8:64K`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes(Option<usize>, Option<usize>);

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let bytes = |word: &str| {
            let (digits, unit) =
                word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()));
            let power = match unit.to_ascii_uppercase().as_str() {
                "" | "B" => Some(0),
                "K" | "KIB" => Some(10),
                "M" | "MIB" => Some(20),
                "G" | "GIB" => Some(30),
                _ => None,
            };
            let bytes = power.and_then(|power| digits.parse::<usize>().ok()?.checked_mul(1 << power));
            bytes.ok_or_else(|| format!("{word:?} is not a number of bytes, such as 512, 64K or 4M"))
        };
        let limit = |word: &str| (!word.is_empty()).then(|| bytes(word)).transpose();
        let (least, most) = text.split_once(':').unwrap_or(("", text));
        match (limit(least)?, limit(most)?) {
            (Some(least), Some(most)) if least > most => Err(format!("{least} is above {most}")),
            (least, most) => Ok(Self(least, most)),
        }
    }
}

impl Plan {
    /// Refuses what cannot be done with `ranks` ranks, or at all.
    pub fn check(&self, ranks: u32) -> Result<()> {
        if let Some(asked) = self.ranks.filter(|&asked| asked != ranks) {
            return Err(format!("-n {asked} was given inside a job of {ranks} ranks: leave it out").into());
        }
        let Benchmark { name, team, sizes, rounds, .. } = self.benchmark;
        let is_timed_once = self.iterations.or(self.warmup).is_none() && !self.tail;
        let fault = if ranks < 2 && *team != Team::All {
            "needs at least 2 ranks"
        } else if sizes.is_none() && (self.plot.is_some() || self.sizes != Sizes::default()) {
            "has no message sizes, so -m and --plot do not apply"
        } else if sizes.is_none() && self.validate {
            "moves no data, so --validate does not apply"
        } else if rounds.is_none() && !is_timed_once {
            "measures once, so -i, -x and --tail do not apply"
        } else {
            return Ok(());
        };
        Err(format!("the benchmark {name} {fault}").into())
    }

    /// How many sets of transports are measured.
    pub(crate) fn series(&self) -> usize {
        self.transports.len().max(1)
    }

    /// Each size is twice the one before. A benchmark without sizes has the one size 0.
    pub(crate) fn sizes(&self) -> Vec<usize> {
        let ([usual_least, usual_most], Sizes(least, most)) =
            (self.benchmark.sizes.unwrap_or([0; 2]), self.sizes);
        let least = least.unwrap_or(usual_least.min(most.unwrap_or(usize::MAX)));
        let most = most.unwrap_or(usual_most.max(least));
        let doubled = |size: &usize| size.checked_mul(2).map(|next| next.max(1)).filter(|&next| next <= most);
        iter::successors(Some(least), doubled).collect()
    }

    /// The untimed and the timed iterations for messages of `size` bytes.
    pub(crate) fn rounds(&self, size: usize) -> [u32; 2] {
        let [warmup, timed] =
            self.benchmark.rounds.map_or([0, 1], |rounds| rounds[usize::from(size > LARGE)]);
        [self.warmup.unwrap_or(warmup), self.iterations.unwrap_or(timed)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_osu_writes_them_and_with_units() {
        assert_eq!("4096".parse(), Ok(Sizes(None, Some(4096))));
        assert_eq!("2:".parse(), Ok(Sizes(Some(2), None)));
        assert_eq!("64k:4MiB".parse(), Ok(Sizes(Some(64 << 10), Some(4 << 20))));
        for bad in ["8:4", "-1", "1.5M", "K", "1:2:3", "99999999999999999G", "४"] {
            assert!(bad.parse::<Sizes>().is_err(), "{bad}");
        }
    }
}
