//! The profile of some of a job's ranks.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};

use serde::{Deserialize, Serialize};

/// Beyond this many call sites, the others are counted by call alone.
pub const MOST_SITES: usize = 1024;
/// In a larger job, consecutive ranks share a row and a column of the matrix.
pub const MOST_BINS: u32 = 64;
/// How many ranks are named as those that the others waited for.
pub const MOST_LATE: usize = 8;

/// The ranks of a job, in bins of equal width.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bins {
    pub ranks: u32,
}

impl Bins {
    pub fn width(self) -> u32 {
        self.ranks.div_ceil(MOST_BINS).max(1)
    }

    pub fn count(self) -> u32 {
        self.ranks.div_ceil(self.width())
    }

    pub fn of(self, rank: u32) -> u32 {
        rank / self.width()
    }

    pub fn members(self, bin: u32) -> Range<u32> {
        bin * self.width()..self.ranks.min((bin + 1) * self.width())
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub calls: u64,
    pub seconds: f64,
    pub bytes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.seconds += other.seconds;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// How some ranks have spent the run, in seconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub ranks: u32,
    /// The sum of the times in which a rank had a thread in MPI, and of those in which it had none.
    pub inside: f64,
    pub outside: f64,
    pub most_outside: f64,
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.ranks += other.ranks;
        self.inside += other.inside;
        self.outside += other.outside;
        self.most_outside = self.most_outside.max(other.most_outside);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Busy {
    pub rank: u32,
    pub host: String,
    pub outside: f64,
}

/// What some ranks have recorded. The default is that of no rank.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub(crate) bins: Bins,
    /// By call and stack. The empty stack stands for the sites that did not fit.
    pub(crate) sites: BTreeMap<(String, String), Cost>,
    pub(crate) loads: BTreeMap<u32, Load>,
    /// Bytes, by the bins of the sender and the receiver.
    pub(crate) traffic: BTreeMap<(u32, u32), u64>,
    /// The ranks with the most time outside MPI, in descending order.
    pub(crate) busiest: Vec<Busy>,
}

impl Summary {
    /// Adds the summary of other ranks.
    pub fn merge(&mut self, other: Self) {
        self.bins.ranks = self.bins.ranks.max(other.bins.ranks);
        other.sites.into_iter().for_each(|(site, cost)| *self.sites.entry(site).or_default() += cost);
        other.loads.into_iter().for_each(|(bin, load)| *self.loads.entry(bin).or_default() += load);
        for (pair, bytes) in other.traffic {
            let sum = self.traffic.entry(pair).or_default();
            *sum = sum.saturating_add(bytes);
        }
        self.busiest.extend(other.busiest);
        self.busiest.sort_by(|left, right| right.outside.total_cmp(&left.outside));
        self.busiest.truncate(MOST_LATE);

        let mut sites = Vec::from_iter(std::mem::take(&mut self.sites));
        sites.sort_by(|(_, left), (_, right)| right.seconds.total_cmp(&left.seconds));
        for (place, ((call, stack), cost)) in sites.into_iter().enumerate() {
            let stack = if place < MOST_SITES { stack } else { String::new() };
            *self.sites.entry((call, stack)).or_default() += cost;
        }
    }

    /// For another rank.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("numbers and text can be serialized")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_is_bounded_and_the_totals_are_kept() {
        let (bins, mut all) = (Bins { ranks: 128_000 }, Summary::default());
        for rank in (0..bins.ranks).step_by(1000) {
            let cost = Cost { calls: 1, seconds: rank.into(), bytes: 8 };
            all.merge(Summary {
                bins,
                sites: (0..20).map(|site| (("MPI_Send".into(), format!("{rank} {site}")), cost)).collect(),
                loads: [(bins.of(rank), Load { ranks: 1, ..Load::default() })].into(),
                traffic: (0..bins.count()).map(|to| ((bins.of(rank), to), 1)).collect(),
                busiest: vec![Busy { rank, host: "node".into(), outside: rank.into() }],
            });
        }
        let all = Summary::from_bytes(&all.to_bytes()).unwrap();
        assert_eq!((all.sites.len(), all.loads.len(), all.traffic.len()), (MOST_SITES, 64, 64 * 64));
        assert_eq!(all.sites.values().map(|cost| cost.calls).sum::<u64>(), 128 * 20);
        assert_eq!((all.busiest.len(), all.busiest[0].rank), (MOST_LATE, 127_000));
    }
}
