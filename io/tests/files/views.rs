//! Random views, each with a plain list of the bytes that it shows.

use fastrand::Rng;
use mpi_lite::raw::{Datatype, Order, Recipe, SubarrayAxis};

/// One rank's view.
#[derive(Clone)]
pub struct View {
    pub displacement: usize,
    pub etype: Datatype,
    pub filetype: Datatype,
    /// The displacement of each byte of the file type.
    pub bytes: Vec<usize>,
    pub extent: usize,
}

impl View {
    /// Where the byte at `position` of the view lies in the file.
    pub fn offset(&self, position: usize) -> usize {
        self.displacement
            + position / self.bytes.len() * self.extent
            + self.bytes[position % self.bytes.len()]
    }
}

pub fn made(recipe: Recipe) -> Datatype {
    Datatype::new(recipe).unwrap()
}

/// A file type, the etypes that it covers, and the etypes in its extent.
type Shape = (Datatype, Vec<usize>, usize);

/// Stretches of any length go to any rank, or to none.
fn irregular(rng: &mut Rng, ranks: usize, item: &Datatype) -> Vec<Shape> {
    let (mut owned, mut end, has_holes) = (vec![Vec::new(); ranks], 0, rng.bool());
    for _ in 0..rng.usize(1..20) {
        let (len, owner) = (rng.usize(0..9), rng.usize(0..ranks + usize::from(has_holes)));
        owned.get_mut(owner).into_iter().for_each(|stretches| stretches.push(end..end + len));
        end += len;
    }
    let shape = |stretches: Vec<std::ops::Range<usize>>| {
        let lens = stretches.iter().map(|stretch| stretch.len()).collect();
        let displacements = stretches.iter().map(|stretch| stretch.start as isize).collect();
        let filetype = made(Recipe::Indexed { lens, displacements, item: item.clone() });
        (filetype, stretches.into_iter().flatten().collect(), end + 1 - usize::from(!has_holes && end > 0))
    };
    owned.into_iter().map(shape).collect()
}

/// Each rank has some columns of some rows of a matrix.
fn columns(rng: &mut Rng, ranks: usize, item: &Datatype) -> Vec<Shape> {
    let (rows, each, spare) = (rng.usize(1..12), rng.usize(1..6), rng.usize(0..2));
    let width = ranks * each + spare;
    let shape = |rank| {
        let top = rng.usize(0..rows.min(2));
        let axes = [(rows, rows - top, top), (width, each, rank * each)];
        let axes = axes.map(|(size, len, start)| SubarrayAxis { size, len, start }).to_vec();
        let cells =
            (top..rows).flat_map(|row| (0..each).map(move |column| row * width + rank * each + column));
        (made(Recipe::Subarray { axes, order: Order::C, item: item.clone() }), cells.collect(), rows * width)
    };
    (0..ranks).map(shape).collect()
}

/// Views that have no byte in common. If they `may_overlap`, the copies of a file type may reach into one another.
pub fn random(rng: &mut Rng, ranks: usize, may_overlap: bool) -> Vec<View> {
    let unit = [1, 3, 4, 8][rng.usize(0..4)];
    let etype = made(Recipe::Contiguous { count: unit, item: Datatype::BYTE });
    let shapes = if rng.bool() { irregular(rng, ranks, &etype) } else { columns(rng, ranks, &etype) };
    let (displacement, copies, shrinks) = (rng.usize(0..100), rng.usize(1..4), may_overlap && rng.bool());
    let view = |(item, cells, extent): Shape| {
        let resized = |item, extent| made(Recipe::Resized { lower_bound: 0, extent: extent as isize, item });
        // Every other tile of a vector, so that types nest.
        let (tile, period) = (extent * unit, (2 * copies - 1) * extent * unit);
        let vector = made(Recipe::Vector { count: copies, len: 1, stride: 2, item: resized(item, tile) });
        let cells = (0..copies).flat_map(|copy| cells.iter().map(move |cell| 2 * copy * tile + cell * unit));
        let extent = if shrinks { period.div_ceil(3) } else { period };
        let bytes = cells.flat_map(|start| start..start + unit).collect();
        View { displacement, etype: etype.clone(), filetype: resized(vector, extent), bytes, extent }
    };
    shapes.into_iter().map(view).collect()
}

/// The views of ranks that all see every byte from one displacement on.
pub fn alike(rng: &mut Rng, ranks: usize) -> Vec<View> {
    let (etype, filetype) = (Datatype::BYTE, Datatype::BYTE);
    vec![View { displacement: rng.usize(0..100), etype, filetype, bytes: vec![0], extent: 1 }; ranks]
}
