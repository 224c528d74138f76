//! Parts of arrays of several dimensions: subarrays, and the shares of distributed arrays.

use super::typemap::{Typemap, scale};
use crate::{Error, ErrorClass, Result};

/// How an array of several dimensions is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest.
    C,
    /// The first index varies fastest.
    Fortran,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug)]
pub struct SubarrayAxis {
    /// The length of the whole array.
    pub size: usize,
    /// The length of the part.
    pub len: usize,
    /// The first index of the part.
    pub start: usize,
}

/// How the indices of one dimension are dealt out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// They stay together.
    None,
    /// One block for each process; by default the shortest that suffices.
    Block,
    /// Blocks in turn; by default of one index.
    Cyclic,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug)]
pub struct DarrayAxis {
    /// The length of the whole array.
    pub size: usize,
    /// How it is dealt out.
    pub distribution: Distribution,
    /// The length of a block, or `None` for the default.
    pub block: Option<usize>,
    /// The length of the process grid.
    pub processes: usize,
}

impl DarrayAxis {
    fn block_len(&self) -> usize {
        match self.distribution {
            Distribution::None => self.size,
            Distribution::Block => self.block.unwrap_or(self.size.div_ceil(self.processes)),
            Distribution::Cyclic => self.block.unwrap_or(1),
        }
    }
}

fn refuse(message: String) -> Result<()> {
    Err(Error::new(ErrorClass::Arg, message))
}

fn check_sizes(mut sizes: impl ExactSizeIterator<Item = usize>) -> Result<()> {
    if sizes.len() == 0 {
        return refuse("an array needs at least one dimension".into());
    }
    sizes.position(|size| size == 0).map_or(Ok(()), |axis| refuse(format!("dimension {axis} has size 0")))
}

pub(super) fn check_subarray(axes: &[SubarrayAxis]) -> Result<()> {
    check_sizes(axes.iter().map(|axis| axis.size))?;
    for (axis, &SubarrayAxis { size, len, start }) in axes.iter().enumerate() {
        if len > size || start > size - len {
            return refuse(format!("{len} items from {start} on exceed the size {size} of dimension {axis}"));
        }
    }
    Ok(())
}

pub(super) fn check_darray(ranks: usize, rank: usize, axes: &[DarrayAxis]) -> Result<()> {
    check_sizes(axes.iter().map(|axis| axis.size))?;
    if rank >= ranks {
        return Err(Error::new(ErrorClass::Rank, format!("rank {rank} is not among {ranks} processes")));
    }
    let grid = axes.iter().fold(1, |grid, axis| axis.processes.saturating_mul(grid));
    if grid != ranks {
        return refuse(format!("the process grid has {grid} places for {ranks} processes"));
    }
    for (index, axis) in axes.iter().enumerate() {
        let (DarrayAxis { size, processes, .. }, block) = (*axis, axis.block_len());
        if block == 0 || (axis.distribution == Distribution::Block && block.saturating_mul(processes) < size)
        {
            return refuse(format!(
                "{processes} blocks of {block} do not cover the size {size} of dimension {index}"
            ));
        }
    }
    Ok(())
}

/// The indices of `axes` dimensions, starting with the one that varies fastest.
fn innermost_first(axes: usize, order: Order) -> impl Iterator<Item = usize> {
    (0..axes).map(move |step| if order == Order::C { axes - 1 - step } else { step })
}

pub(super) fn subarray(axes: &[SubarrayAxis], order: Order, item: Typemap) -> Option<Typemap> {
    innermost_first(axes.len(), order).try_fold(item, |item, index| {
        let (SubarrayAxis { size, len, start }, extent) = (axes[index], item.extent());
        item.block(len)?.shifted(scale(start, extent)?)?.resized(0, scale(size, extent)?)
    })
}

pub(super) fn darray(mut rank: usize, axes: &[DarrayAxis], order: Order, item: Typemap) -> Option<Typemap> {
    // The process grid is in C order, whatever the array's.
    let mut coordinates = vec![0; axes.len()];
    for index in innermost_first(axes.len(), Order::C) {
        (rank, coordinates[index]) = (rank / axes[index].processes, rank % axes[index].processes);
    }
    innermost_first(axes.len(), order)
        .try_fold(item, |item, index| share(&axes[index], coordinates[index], &item))
}

/// The blocks of one dimension that fall to `coordinate`. Every distribution is a cyclic one.
fn share(axis: &DarrayAxis, coordinate: usize, item: &Typemap) -> Option<Typemap> {
    let (size, block, extent) = (axis.size, axis.block_len().min(axis.size), item.extent());
    let first = block.saturating_mul(coordinate).min(size);
    let period = block.saturating_mul(axis.processes).min(size);
    let (rounds, rest) = ((size - first) / period, (size - first) % period);
    let (whole_blocks, rest) = if rest >= block { (rounds + 1, 0) } else { (rounds, rest) };
    let whole = item.block(block)?.repeated(whole_blocks, scale(period, extent)?);
    let last = item.block(rest)?.shifted(scale(rounds * period, extent)?);
    Typemap::concatenated([whole, last])?.shifted(scale(first, extent)?)?.resized(0, scale(size, extent)?)
}
