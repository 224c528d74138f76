//! The standard's typemap, spelled out entry by entry.

use mpi_lite::raw::{DarrayAxis, Datatype, Distribution, Order, Primitive, Recipe};

#[derive(Clone, Debug, Default)]
pub struct Model {
    /// Each basic element and its displacement.
    pub entries: Vec<(Primitive, isize)>,
    /// The bounds of each primitive and padded struct in it.
    natural: Vec<(isize, isize)>,
    /// The bounds that were set by resizing.
    markers: Vec<(isize, isize)>,
}

impl Model {
    pub fn of(datatype: &Datatype) -> Self {
        let Some(recipe) = datatype.recipe() else { return Self::primitive(datatype.primitive().unwrap()) };
        let items: Vec<_> = recipe.items().iter().map(Self::of).collect();
        let item = &items.first().cloned().unwrap_or_default();
        let in_bytes =
            matches!(recipe, Recipe::Hvector { .. } | Recipe::Hindexed { .. } | Recipe::HindexedBlock { .. });
        let unit = if in_bytes { 1 } else { item.extent() };
        match recipe {
            Recipe::Dup { .. } => item.clone(),
            Recipe::Contiguous { count, .. } => item.array(*count),
            Recipe::Vector { count, len, stride, .. } | Recipe::Hvector { count, len, stride, .. } => {
                Self::blocks((0..*count as isize).map(|index| (item, *len, index * stride * unit)))
            }
            Recipe::Indexed { lens, displacements, .. } | Recipe::Hindexed { lens, displacements, .. } => {
                Self::blocks(lens.iter().zip(displacements).map(|(len, at)| (item, *len, at * unit)))
            }
            Recipe::IndexedBlock { len, displacements, .. }
            | Recipe::HindexedBlock { len, displacements, .. } => {
                Self::blocks(displacements.iter().map(|at| (item, *len, at * unit)))
            }
            Recipe::Struct { lens, displacements, .. } => {
                Self::blocks((0..lens.len()).map(|index| (&items[index], lens[index], displacements[index])))
                    .padded()
            }
            Recipe::Subarray { axes, order, .. } => {
                let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
                item.select(&sizes, *order, |axis, index| {
                    (axes[axis].start..axes[axis].start + axes[axis].len).contains(&index)
                })
            }
            Recipe::Darray { rank, axes, order, .. } => {
                let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
                let grid: Vec<_> = axes.iter().map(|axis| axis.processes).collect();
                let mine = coordinates(*rank, &grid, Order::C);
                item.select(&sizes, *order, |axis, index| owner(&axes[axis], index) == mine[axis])
            }
            Recipe::Resized { lower_bound, extent, .. } => {
                Self { markers: vec![(*lower_bound, lower_bound + extent)], ..item.clone() }
            }
        }
    }

    fn primitive(primitive: Primitive) -> Self {
        let Some((value, index)) = primitive.pair() else {
            return Self {
                entries: vec![(primitive, 0)],
                natural: vec![(0, primitive.size() as isize)],
                markers: vec![],
            };
        };
        let index_at = value.size().next_multiple_of(index.alignment()) as isize;
        Self::blocks([(&Self::primitive(value), 1, 0), (&Self::primitive(index), 1, index_at)]).padded()
    }

    pub fn array(&self, count: usize) -> Self {
        Self::blocks([(self, count, 0)])
    }

    fn blocks<'a>(blocks: impl IntoIterator<Item = (&'a Self, usize, isize)>) -> Self {
        let mut all = Self::default();
        for (item, len, start) in blocks {
            let extent = item.extent();
            for by in (0..len as isize).map(|index| start + index * extent) {
                all.entries.extend(item.entries.iter().map(|&(primitive, at)| (primitive, at + by)));
                all.natural.extend(item.natural.iter().map(|(low, high)| (low + by, high + by)));
                all.markers.extend(item.markers.iter().map(|(low, high)| (low + by, high + by)));
            }
        }
        all
    }

    fn padded(mut self) -> Self {
        let alignment = self.entries.iter().map(|(primitive, _)| primitive.alignment()).max();
        if let Some(alignment) = alignment.filter(|_| self.markers.is_empty()) {
            let (low, extent) = (self.bounds().0, (self.extent() as usize).next_multiple_of(alignment));
            self.natural.push((low, low + extent as isize));
        }
        self
    }

    /// The items of an array whose every index is `wanted`.
    fn select(&self, sizes: &[usize], order: Order, wanted: impl Fn(usize, usize) -> bool) -> Self {
        let (total, extent) = (sizes.iter().product(), self.extent());
        let chosen = (0..total).filter(|&at| {
            coordinates(at, sizes, order).iter().enumerate().all(|(axis, &index)| wanted(axis, index))
        });
        let part = Self::blocks(chosen.map(|at| (self, 1, at as isize * extent)));
        Self { markers: vec![(0, total as isize * extent)], ..part }
    }

    pub fn bounds(&self) -> (isize, isize) {
        let bounds = if self.markers.is_empty() { &self.natural } else { &self.markers };
        bounds.iter().copied().reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).unwrap_or_default()
    }

    pub fn extent(&self) -> isize {
        let (low, high) = self.bounds();
        high - low
    }

    /// The displacement of each byte of the packed stream.
    pub fn bytes(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|&(primitive, at)| at..at + primitive.size() as isize).collect()
    }
}

fn coordinates(position: usize, sizes: &[usize], order: Order) -> Vec<usize> {
    let faster = |axis: usize| if order == Order::C { &sizes[axis + 1..] } else { &sizes[..axis] };
    (0..sizes.len()).map(|axis| position / faster(axis).iter().product::<usize>() % sizes[axis]).collect()
}

fn owner(axis: &DarrayAxis, index: usize) -> usize {
    match axis.distribution {
        Distribution::None => 0,
        Distribution::Block => index / axis.block.unwrap_or(axis.size.div_ceil(axis.processes)),
        Distribution::Cyclic => index / axis.block.unwrap_or(1) % axis.processes,
    }
}
