//! A job's profile with its call sites named, and the table that shows it.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::summary::{Cost, Load, MOST_LATE, Summary};
use crate::units::{bytes, percent, seconds};

/// The table fits on a screen. The page has the rest.
const CALLS_SHOWN: usize = 12;
const SITES_SHOWN: usize = 4;
/// A rank has kept the others waiting if its time outside MPI exceeds the mean by this share of the run.
const LATE: f64 = 0.05;

pub const COLUMNS: [&str; 4] = ["time/rank", "of run", "calls", "bytes"];

/// One function of MPI, with its sites in descending order of time.
pub struct Call {
    pub name: String,
    pub cost: Cost,
    pub sites: Vec<(String, Cost)>,
}

/// A whole job's profile.
pub struct Report {
    pub(crate) summary: Summary,
    /// In descending order of time.
    pub(crate) calls: Vec<Call>,
    total: Load,
}

impl Report {
    /// Names the call sites, from the programs' files on this host.
    pub fn new(summary: Summary) -> Self {
        let traces =
            mpi_lite_stack::resolve(&Vec::from_iter(summary.sites.keys().map(|(_, stack)| &**stack)));
        let mut named = BTreeMap::<String, BTreeMap<String, Cost>>::new();
        for (((call, _), &cost), trace) in summary.sites.iter().zip(traces) {
            let site = trace.callers().next().map_or("elsewhere".to_owned(), ToString::to_string);
            *named.entry(trace.call(call)).or_default().entry(site).or_default() += cost;
        }
        let mut calls = Vec::from_iter(named.into_iter().map(|(name, sites)| {
            let mut sites = Vec::from_iter(sites);
            sites.sort_by(|(_, left), (_, right)| right.seconds.total_cmp(&left.seconds));
            Call { name, cost: sum(sites.iter().map(|(_, cost)| *cost)), sites }
        }));
        calls.sort_by(|left, right| right.cost.seconds.total_cmp(&left.cost.seconds));
        Self { total: sum(summary.loads.values().copied()), summary, calls }
    }

    /// The mean over the ranks.
    fn per_rank(&self, seconds: f64) -> f64 {
        seconds / f64::from(self.total.ranks.max(1))
    }

    /// The part of all ranks' run that so many seconds are.
    pub(crate) fn share(&self, seconds: f64) -> f64 {
        seconds / (self.total.inside + self.total.outside).max(f64::MIN_POSITIVE)
    }

    pub(crate) fn headline(&self) -> String {
        let (Load { ranks, inside, outside, .. }, size) = (self.total, self.summary.bins.ranks);
        let some = if ranks < size { format!("{ranks} of ") } else { String::new() };
        let (run, share) = (seconds(self.per_rank(inside + outside)), percent(self.share(inside)));
        format!(
            "{some}{size} rank{} ran for {run}, and spent {share} of that in MPI",
            if size == 1 { "" } else { "s" }
        )
    }

    /// The figures under [`COLUMNS`].
    pub(crate) fn figures(&self, cost: Cost) -> [String; 4] {
        let moved = if cost.bytes == 0 { String::new() } else { bytes(cost.bytes) };
        [
            seconds(self.per_rank(cost.seconds)),
            percent(self.share(cost.seconds)),
            cost.calls.to_string(),
            moved,
        ]
    }

    /// A sentence on who kept the others waiting, and a line for each such rank.
    ///
    /// All ranks run equally long, so the time that one spends outside MPI beyond the others, they spend inside.
    /// Who waited for whose message would say less: in a collective, most ranks wait for one that waits itself.
    pub(crate) fn waited_for(&self) -> (String, Vec<String>) {
        let mean = self.per_rank(self.total.outside);
        let limit = mean + LATE * self.per_rank(self.total.inside + self.total.outside);
        let late = self.summary.busiest.iter().filter(|busy| busy.outside > limit);
        let late = Vec::from_iter(
            late.map(|busy| format!("rank {} on {}: {}", busy.rank, busy.host, seconds(busy.outside))),
        );
        let (mean, most) = (seconds(mean), seconds(self.total.most_outside));
        let sentence = match late.len() {
            0 => format!(
                "No rank kept the others waiting. Time outside MPI: {mean} on average, {most} at most."
            ),
            MOST_LATE => {
                format!("The others waited most for these ranks. Time outside MPI, against a mean of {mean}:")
            }
            _ => format!("The others waited for these ranks. Time outside MPI, against a mean of {mean}:"),
        };
        (sentence, late)
    }

    /// The calls and sites that took the most time, and the ranks that the others waited for.
    pub fn table(&self) -> String {
        let mut rows = vec![(COLUMNS.map(str::to_owned), "call and site".to_owned())];
        let rest = |costs: &mut dyn ExactSizeIterator<Item = Cost>, indent: &str| {
            let count = costs.len();
            (count > 0).then(|| (self.figures(sum(costs)), format!("{indent}and {count} more")))
        };
        for Call { name, cost, sites } in self.calls.iter().take(CALLS_SHOWN) {
            rows.push((self.figures(*cost), name.clone()));
            rows.extend(
                sites.iter().take(SITES_SHOWN).map(|(site, cost)| (self.figures(*cost), format!("  {site}"))),
            );
            rows.extend(rest(&mut sites.iter().skip(SITES_SHOWN).map(|(_, cost)| *cost), "  "));
        }
        rows.extend(rest(&mut self.calls.iter().skip(CALLS_SHOWN).map(|call| call.cost), ""));

        let widths =
            [0, 1, 2, 3].map(|at| rows.iter().map(|(figures, _)| figures[at].len()).max().unwrap_or(0));
        let mut text = format!("profile: {}\n\n", self.headline());
        for (figures, name) in rows {
            figures.iter().zip(widths).for_each(|(figure, width)| _ = write!(text, "{figure:>width$}  "));
            let _ = writeln!(text, "{name}");
        }
        let (sentence, late) = self.waited_for();
        late.iter().fold(format!("{text}\n{sentence}"), |text, line| format!("{text}\n  {line}"))
    }
}

fn sum<T: Default + std::ops::AddAssign>(parts: impl Iterator<Item = T>) -> T {
    let mut total = T::default();
    parts.for_each(|part| total += part);
    total
}
