//! Whether a collective call merges, and which aggregator has which bytes in which round.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use mpi_lite::Result;
use mpi_lite::raw::Communicator;

use crate::call::{Call, Extremes};
use crate::direct::LARGE_BLOCK;
use crate::hints::{Hints, Merging};
use crate::transfer::{Direction, Transfer};

/// One writer seldom fills a host's link to its storage, and many only contend for the file.
const AGGREGATORS_PER_HOST: usize = 4;
/// The default buffer holds this many blocks of the file system, within the bounds below.
const BLOCKS_PER_BUFFER: usize = 4;
/// The smaller stays in a core's cache, which suits local file systems. The larger is ROMIO's default.
const BUFFER_SIZES: [usize; 2] = [512 << 10, 16 << 20];

/// So many ranks, or with 0 the default number. Each host gives one before any gives a second.
pub fn choose_aggregators(comm: &Communicator, wanted: usize) -> Arc<[usize]> {
    let (mut seen, mut chosen) = (HashMap::new(), Vec::new());
    let per_host = if wanted == 0 { AGGREGATORS_PER_HOST } else { wanted };
    for (rank, peer) in comm.group().members().enumerate() {
        let earlier = seen.entry(comm.runtime().hosts().host_of(peer)).or_insert(0);
        chosen.extend((*earlier < per_host).then_some((*earlier, rank)));
        *earlier += 1;
    }
    chosen.sort_unstable();
    chosen.into_iter().map(|(_, rank)| rank).take(if wanted == 0 { usize::MAX } else { wanted }).collect()
}

/// What all ranks of a file know alike.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub hints: Hints,
    /// The size of a transfer that the file system prefers.
    pub block: usize,
    pub spans_hosts: bool,
    /// The least [`View::block_between_gaps`](crate::view::View::block_between_gaps) of any rank.
    pub view_block: usize,
    /// No byte of the file is in two ranks' views.
    pub are_views_apart: bool,
    /// That of the last collective transfer through the views.
    pub last_direction: Option<Direction>,
}

/// What a rank tells the others of its transfer. They take the greatest of each number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MergeBallot {
    /// The first offset, negated so that the least wins.
    negated_start: i64,
    end: i64,
    favours_merging: i64,
    /// Its offsets do not ascend.
    cannot_merge: i64,
    direction: Extremes,
}

impl Tuning {
    /// For a file that has just been opened, whose views are all of it.
    pub fn new(hints: Hints, block: usize, spans_hosts: bool) -> Self {
        Self { hints, block, spans_hosts, view_block: 0, are_views_apart: false, last_direction: None }
    }

    /// Domains begin at multiples of this, so that no two aggregators contend for one stripe.
    fn alignment(&self) -> usize {
        if self.hints.striping_unit > 0 { self.hints.striping_unit } else { self.block }
    }

    pub fn buffer_size(&self) -> usize {
        match self.hints.buffer_size {
            0 => (BLOCKS_PER_BUFFER * self.alignment()).clamp(BUFFER_SIZES[0], BUFFER_SIZES[1]),
            asked => asked,
        }
    }

    /// Blocks of this length gain nothing from merging.
    fn large_block(&self) -> usize {
        LARGE_BLOCK.max(self.alignment())
    }

    /// Whether this rank's transfer, which covers `span`, gains from merging.
    fn favours_merging(&self, transfer: &Transfer, span: &Range<u64>) -> bool {
        let (len, large) = (transfer.range.len(), self.large_block());
        if span.end - span.start > len as u64 {
            return len.min(transfer.view.mean_block()) < large;
        }
        // Short writes of one host meet in its page cache. Those of several contend for the stripe.
        self.spans_hosts && transfer.direction == Direction::Write && len < large
    }

    /// Collective: the offsets that the ranks' transfers cover, if they are to be merged.
    pub async fn decide(&self, call: &Call<'_>, transfer: &Transfer) -> Result<Option<Range<u64>>> {
        let Transfer { view, range, direction, .. } = transfer;
        // Views that divide the file into large blocks leave nothing to decide, so no rank waits for another.
        // If the views may overlap, the ranks still synchronise between a write and a read, in either order:
        // in MPICH, a collective read finds the data of a collective write with no sync.
        let must_wait = !self.are_views_apart && self.last_direction.is_some_and(|last| last != *direction);
        if self.view_block >= self.large_block()
            && self.hints.merging(*direction) != Merging::Enable
            && !must_wait
        {
            return Ok(None);
        }
        let ascends = view.ascends(range);
        let span =
            (ascends && !range.is_empty()).then(|| view.offset(range.start)..view.offset(range.end - 1) + 1);
        let is_in_favour = span.as_ref().is_some_and(|span| self.favours_merging(transfer, span));
        let (start, end) = span.map_or((i64::MAX, 0), |span| (span.start as i64, span.end as i64));
        let mine = MergeBallot {
            negated_start: -start,
            end,
            favours_merging: is_in_favour.into(),
            cannot_merge: (!ascends).into(),
            direction: Extremes::of(*direction as i64),
        };
        let agreed = call.agree(Ok(mine)).await?;
        agreed.direction.require_equal("whether they read or write")?;
        let is_wanted = match self.hints.merging(*direction) {
            Merging::Automatic => agreed.favours_merging != 0,
            Merging::Enable => true,
            Merging::Disable => false,
        };
        let span = -agreed.negated_start as u64..agreed.end as u64;
        let merges = is_wanted && agreed.cannot_merge == 0 && !span.is_empty() && call.comm.size() > 1;
        Ok(merges.then_some(span))
    }
}

/// The domains and rounds of one call.
pub struct Plan {
    /// The ranks, by the number of their domain. There may be more than there are domains.
    pub aggregators: Arc<[usize]>,
    pub domains: usize,
    /// The most bytes that an aggregator holds in a round.
    pub buffer_size: usize,
    start: u64,
    domain_size: u64,
}

impl Plan {
    pub fn new(tuning: &Tuning, aggregators: Arc<[usize]>, span: Range<u64>) -> Self {
        let (alignment, most) = (tuning.alignment() as u64, tuning.buffer_size() as u64);
        let start = span.start - span.start % alignment;
        let domain_size = (span.end - start).div_ceil(aggregators.len() as u64).next_multiple_of(alignment);
        let aligned = if most < alignment { most } else { most - most % alignment };
        let domains = (span.end - start).div_ceil(domain_size) as usize;
        Self { aggregators, domains, buffer_size: aligned.min(domain_size) as usize, start, domain_size }
    }

    /// The domain and the round that have `offset`.
    pub fn locate(&self, offset: u64) -> (usize, u64) {
        let from_start = offset - self.start;
        ((from_start / self.domain_size) as usize, from_start % self.domain_size / self.buffer_size as u64)
    }

    pub fn domain_end(&self, domain: usize) -> u64 {
        self.start + (domain as u64 + 1) * self.domain_size
    }

    /// The offsets that the aggregator of `domain` holds in `round`.
    pub fn offsets(&self, domain: usize, round: u64) -> Range<u64> {
        let start = self.start + domain as u64 * self.domain_size + round * self.buffer_size as u64;
        start..self.domain_end(domain).min(start + self.buffer_size as u64)
    }
}
