//! How much each rank exposes. Ranks that are alike share one entry, so most windows have one in all.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::raw::collective::concatenate;
use crate::raw::{Collective, Communicator, Context};

/// The size in bytes and the displacement unit of `ranks` consecutive ranks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Extent {
    first: u32,
    ranks: u32,
    pub size: usize,
    pub unit: usize,
    /// A fresh context from the first of them. The window takes that of rank 0.
    context: u64,
}

/// In order of rank.
pub struct Extents(Vec<Extent>);

impl Extents {
    /// A collective call. It also gives the members a fresh context.
    pub fn gather(comm: &Communicator, size: usize, unit: usize) -> Result<(Self, Context)> {
        let mine = Extent {
            first: comm.rank() as u32,
            ranks: 1,
            size,
            unit,
            context: comm.runtime().fresh_context().0,
        };
        let port = comm.collective(Collective::WinCreate);
        let compress = |bytes: &mut Vec<u8>| *bytes = bytemuck::cast_slice(&merged(bytes)).to_vec();
        let all = merged(&port.run(concatenate(&port, bytemuck::bytes_of(&mine).to_vec(), compress))?);
        let context = Context(all[0].context);
        Ok((Self(all), context))
    }

    #[inline]
    pub fn of(&self, rank: usize) -> &Extent {
        &self.0[self.0.partition_point(|extent| extent.first as usize <= rank) - 1]
    }
}

fn merged(bytes: &[u8]) -> Vec<Extent> {
    let mut all: Vec<Extent> = bytemuck::pod_collect_to_vec(bytes);
    all.sort_by_key(|extent| extent.first);
    all.dedup_by(|next, kept| {
        let continues = (kept.first + kept.ranks, kept.size, kept.unit) == (next.first, next.size, next.unit);
        kept.ranks += if continues { next.ranks } else { 0 };
        continues
    });
    all
}
