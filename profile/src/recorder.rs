//! One rank's counters.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::summary::{Bins, Busy, Cost, Load, MOST_SITES, Summary};

/// The call that a thread is in.
#[derive(Clone, Copy)]
struct Call {
    name: &'static str,
    since: Instant,
    bytes: u64,
}

thread_local!(static CALL: Cell<Option<Call>> = const { Cell::new(None) });

/// Counts what one rank's threads do in MPI, from when it is made.
pub struct Recorder {
    rank: u32,
    bins: Bins,
    began: Instant,
    counts: Mutex<Counts>,
}

struct Counts {
    sites: foldhash::HashMap<(&'static str, Arc<str>), Cost>,
    /// Bytes, by the receiver's bin.
    sent: Vec<u64>,
    /// How many threads are in MPI, and since when there has been one.
    threads: u32,
    inside_since: Instant,
    inside: Duration,
}

/// A call of the program's. It lasts until this is dropped.
pub struct Span<'a> {
    recorder: &'a Recorder,
    one_thread: PhantomData<*const ()>,
}

impl Recorder {
    /// For `rank` of a job of `size`.
    pub fn new(rank: u32, size: u32) -> Self {
        let (bins, began) = (Bins { ranks: size }, Instant::now());
        let sent = vec![0; bins.count() as usize];
        let counts = Counts {
            sites: Default::default(),
            sent,
            threads: 0,
            inside_since: began,
            inside: Duration::ZERO,
        };
        Self { rank, bins, began, counts: Mutex::new(counts) }
    }

    /// Begins a call. `None` if the thread is in one already, of which this is then a part.
    #[cold]
    #[inline(never)]
    pub fn span(&self, name: &'static str) -> Option<Span<'_>> {
        CALL.get().is_none().then(|| {
            let (mut counts, since) = (self.counts.lock(), Instant::now());
            if counts.threads == 0 {
                counts.inside_since = since;
            }
            counts.threads += 1;
            CALL.set(Some(Call { name, since, bytes: 0 }));
            Span { recorder: self, one_thread: PhantomData }
        })
    }

    /// Adds bytes to the call that the thread is in.
    #[cold]
    #[inline(never)]
    pub fn count_bytes(&self, bytes: usize) {
        CALL.set(CALL.get().map(|call| Call { bytes: call.bytes + bytes as u64, ..call }));
    }

    /// As [`count_bytes`](Self::count_bytes), and adds them to the traffic towards rank `to`.
    #[cold]
    #[inline(never)]
    pub fn count_sent(&self, to: u32, bytes: usize) {
        self.count_bytes(bytes);
        self.counts.lock().sent[self.bins.of(to) as usize] += bytes as u64;
    }

    #[cold]
    #[inline(never)]
    fn end_span(&self) {
        let Some(Call { name, since, bytes }) = CALL.take() else { return };
        let mut site = (name, mpi_lite_stack::call_site());
        let counts = &mut *self.counts.lock();
        if counts.sites.len() >= MOST_SITES && !counts.sites.contains_key(&site) {
            site.1 = Arc::default();
        }
        let cost = counts.sites.entry(site).or_default();
        // The profile's own work counts as part of the call. Otherwise a rank that polls would seem to compute.
        let now = Instant::now();
        *cost += Cost { calls: 1, seconds: (now - since).as_secs_f64(), bytes };
        counts.threads -= 1;
        if counts.threads == 0 {
            counts.inside += now - counts.inside_since;
        }
    }

    /// All that has been counted so far, on this `host`.
    pub fn summary(&self, host: &str) -> Summary {
        let (rank, bins, counts) = (self.rank, self.bins, self.counts.lock());
        let outside = self.began.elapsed().saturating_sub(counts.inside).as_secs_f64();
        let load = Load { ranks: 1, inside: counts.inside.as_secs_f64(), outside, most_outside: outside };
        let sent = (0..).zip(&counts.sent).filter(|(_, bytes)| **bytes > 0);
        let site = |(call, stack): &(&str, Arc<str>)| (call.to_string(), stack.to_string());
        Summary {
            bins,
            sites: counts.sites.iter().map(|(key, &cost)| (site(key), cost)).collect(),
            loads: [(bins.of(rank), load)].into(),
            traffic: sent.map(|(to, &bytes)| ((bins.of(rank), to), bytes)).collect(),
            busiest: vec![Busy { rank, host: host.to_owned(), outside }],
        }
    }
}

impl Drop for Span<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.recorder.end_span();
    }
}
