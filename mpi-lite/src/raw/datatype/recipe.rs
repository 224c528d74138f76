//! The constructors of derived datatypes.

use std::slice;

use super::typemap::Typemap;
use super::{DarrayAxis, Datatype, Order, SubarrayAxis, array};
use crate::{Error, ErrorClass, Result};

/// A constructor and its arguments. Lengths count items. Strides and displacements count extents
/// of the item, but bytes in `Struct` and in the variants that begin with `H`.
#[derive(Clone, Debug)]
#[allow(missing_docs)] // The fields are the standard's arguments, as described above.
pub enum Recipe {
    /// The same typemap.
    Dup { item: Datatype },
    /// An array.
    Contiguous { count: usize, item: Datatype },
    /// Equal blocks at a fixed distance.
    Vector { count: usize, len: usize, stride: isize, item: Datatype },
    /// Equal blocks at a fixed distance in bytes.
    Hvector { count: usize, len: usize, stride: isize, item: Datatype },
    /// Blocks of any length, anywhere.
    Indexed { lens: Vec<usize>, displacements: Vec<isize>, item: Datatype },
    /// Blocks of any length, at any byte.
    Hindexed { lens: Vec<usize>, displacements: Vec<isize>, item: Datatype },
    /// Equal blocks, anywhere.
    IndexedBlock { len: usize, displacements: Vec<isize>, item: Datatype },
    /// Equal blocks, at any byte.
    HindexedBlock { len: usize, displacements: Vec<isize>, item: Datatype },
    /// Blocks of any length and type. Unless one of them was resized, the extent is padded as in C.
    Struct { lens: Vec<usize>, displacements: Vec<isize>, items: Vec<Datatype> },
    /// A box within an array of several dimensions.
    Subarray { axes: Vec<SubarrayAxis>, order: Order, item: Datatype },
    /// The share of `rank` in an array that is dealt out over a grid of `ranks` processes.
    Darray { ranks: usize, rank: usize, axes: Vec<DarrayAxis>, order: Order, item: Datatype },
    /// The same data between other bounds, in bytes.
    Resized { lower_bound: isize, extent: isize, item: Datatype },
}

impl Recipe {
    /// The datatypes that it names.
    pub fn items(&self) -> &[Datatype] {
        match self {
            Self::Struct { items, .. } => items,
            Self::Dup { item }
            | Self::Contiguous { item, .. }
            | Self::Vector { item, .. }
            | Self::Hvector { item, .. }
            | Self::Indexed { item, .. }
            | Self::Hindexed { item, .. }
            | Self::IndexedBlock { item, .. }
            | Self::HindexedBlock { item, .. }
            | Self::Subarray { item, .. }
            | Self::Darray { item, .. }
            | Self::Resized { item, .. } => slice::from_ref(item),
        }
    }

    pub(super) fn compile(&self) -> Result<Typemap> {
        self.check()?;
        self.typemap().ok_or_else(|| {
            Error::new(ErrorClass::Arg, "the datatype's size or displacements exceed the address space")
        })
    }

    fn check(&self) -> Result<()> {
        let one_each = |name, found: usize, blocks: usize| {
            let complaint = || Error::new(ErrorClass::Arg, format!("{found} {name} for {blocks} blocks"));
            (found == blocks).then_some(()).ok_or_else(complaint)
        };
        match self {
            Self::Indexed { lens, displacements, .. } | Self::Hindexed { lens, displacements, .. } => {
                one_each("displacements", displacements.len(), lens.len())
            }
            Self::Struct { lens, displacements, items } => {
                one_each("displacements", displacements.len(), lens.len())?;
                one_each("datatypes", items.len(), lens.len())
            }
            Self::Subarray { axes, .. } => array::check_subarray(axes),
            Self::Darray { ranks, rank, axes, .. } => array::check_darray(*ranks, *rank, axes),
            _ => Ok(()),
        }
    }

    fn typemap(&self) -> Option<Typemap> {
        let Some(item) = self.items().first() else { return Some(Typemap::EMPTY) };
        let item = item.typemap().into_owned();
        let unit = match self {
            Self::Vector { .. } | Self::Indexed { .. } | Self::IndexedBlock { .. } => item.extent(),
            _ => 1,
        };
        match self {
            Self::Dup { .. } => Some(item),
            Self::Contiguous { count, .. } => item.block(*count),
            Self::Vector { count, len, stride, .. } | Self::Hvector { count, len, stride, .. } => {
                let stride = if *count > 1 { stride.checked_mul(unit)? } else { 0 };
                item.block(*len)?.repeated(*count, stride)
            }
            Self::Indexed { lens, displacements, .. } | Self::Hindexed { lens, displacements, .. } => {
                let blocks = lens.iter().zip(displacements).filter(|(len, _)| **len > 0);
                Typemap::concatenated(
                    blocks.map(|(len, at)| item.block(*len)?.shifted(at.checked_mul(unit)?)),
                )
            }
            Self::IndexedBlock { len, displacements, .. }
            | Self::HindexedBlock { len, displacements, .. } => {
                let block = item.block(*len)?;
                Typemap::concatenated(displacements.iter().map(|at| block.shifted(at.checked_mul(unit)?)))
            }
            Self::Struct { lens, displacements, items } => {
                let blocks = lens.iter().zip(displacements).zip(items);
                Typemap::concatenated(
                    blocks.map(|((len, at), item)| item.typemap().block(*len)?.shifted(*at)),
                )?
                .padded()
            }
            Self::Subarray { axes, order, .. } => array::subarray(axes, *order, item),
            Self::Darray { rank, axes, order, .. } => array::darray(*rank, axes, *order, item),
            Self::Resized { lower_bound, extent, .. } => item.resized(*lower_bound, *extent),
        }
    }
}
