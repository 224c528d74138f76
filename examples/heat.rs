//! Heat spreads over a square plate whose top edge is kept hot. Each rank owns a tile of it.
//!
//!     cargo build --release --example heat && mpi-lite run -n 4 target/release/examples/heat [SIDE [STEPS [FILE]]]
//!
//! With a FILE it writes checkpoints there, and goes on from the last one, on any number of ranks.
//! `heat.c` is the same program without checkpoints. Both print the same, whatever the number of ranks.

use std::path::{Path, PathBuf};
use std::{env, fs, mem};

use mpi_lite::{Comm, Failure, Op, Plain, Result};
use mpi_lite_io::{File, Part};

const HOT: f64 = 100.0;
/// The plate counts as steady when no cell changes by this much in a step.
const STEADY: f64 = 1e-3;
const STEPS_PER_CHECKPOINT: usize = 500;

/// How far the run is. A checkpoint holds this, and then the plate.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Progress {
    side: usize,
    steps: usize,
    /// The largest change in the last step.
    change: f64,
}

const PLATE_OFFSET: u64 = size_of::<Progress>() as u64;

/// Cells in rows, inside a border one cell wide that mirrors the neighbouring tiles.
#[derive(Clone)]
struct Tile {
    cells: Vec<f64>,
    rows: usize,
    columns: usize,
}

impl Tile {
    /// The indices of the cells within the border, row by row.
    fn interior(&self) -> impl Iterator<Item = usize> + use<> {
        let (columns, width) = (self.columns, self.columns + 2);
        (1..=self.rows).flat_map(move |row| row * width + 1..=row * width + columns)
    }

    /// Gives each cell of `next` the mean of its neighbours. Returns the largest change.
    fn relax(&self, next: &mut Self) -> f64 {
        let (cells, width, mut change) = (&self.cells, self.columns + 2, 0.0f64);
        self.interior().for_each(|at| {
            next.cells[at] = 0.25 * (cells[at - width] + cells[at + width] + cells[at - 1] + cells[at + 1]);
            change = change.max((next.cells[at] - cells[at]).abs());
        });
        change
    }

    /// The last checkpoint is replaced only once the new one is whole.
    fn save(&self, comm: &Comm, path: &Path, part: Part<2>, progress: Progress) -> Result<(), Failure> {
        let fresh = path.with_added_extension("new");
        let mut file = File::create(comm, &fresh)?;
        file.write(0, Part::whole([1]), &[progress])?;
        file.write(PLATE_OFFSET, part, &Vec::from_iter(self.interior().map(|at| self.cells[at])))?;
        file.close()?;
        if comm.rank() == 0 {
            fs::rename(fresh, path)?;
        }
        Ok(comm.barrier()?)
    }

    fn restore(
        &mut self,
        comm: &Comm,
        path: &Path,
        part: Part<2>,
        start: Progress,
    ) -> Result<Progress, Failure> {
        let (mut file, mut saved) = (File::open(comm, path)?, [start]);
        file.read(0, Part::whole([1]), &mut saved)?;
        if saved[0].side != start.side {
            return Err(format!("{path:?} holds a plate of {} cells a side", saved[0].side).into());
        }
        let mut values = vec![0.0; self.rows * self.columns];
        file.read(PLATE_OFFSET, part, &mut values)?;
        self.interior().zip(values).for_each(|(at, value)| self.cells[at] = value);
        Ok(saved[0])
    }
}

fn main() -> Result<()> {
    mpi_lite::run(|world| {
        let argument = |index, default| env::args().nth(index).map_or(Ok(default), |word| word.parse());
        let (side, most_steps): (usize, usize) = (argument(1, 128)?, argument(2, 2000)?);
        let grid = world.grid([0, 0], [false, false])?;
        let (shape, place) = (grid.shape(), grid.coordinates());
        if side < shape[0] {
            return Err(format!("{side} cells a side are too few for {shape:?} tiles").into());
        }

        let len = |axis: usize, place| (side + place) / shape[axis];
        let [rows, columns] = [0, 1].map(|axis| len(axis, place[axis]));
        let start = [0, 1].map(|axis| (0..place[axis]).map(|before| len(axis, before)).sum());
        let part = Part { shape: [side; 2], start, len: [rows, columns] };
        let mut tile = Tile { cells: vec![0.0; (rows + 2) * (columns + 2)], rows, columns };
        if place[0] == 0 {
            tile.cells[..columns + 2].fill(HOT);
        }
        let mut progress = Progress { side, steps: 0, change: f64::INFINITY };
        let checkpoint = env::args_os().nth(3).map(PathBuf::from);
        if let Some(path) = checkpoint.as_deref().filter(|path| path.exists()) {
            progress = tile.restore(&grid, path, part, progress)?;
        }

        let is_done = |progress: Progress| progress.steps >= most_steps || progress.change < STEADY;
        let (mut next, halo) = (tile.clone(), grid.plan_halo([rows + 2, columns + 2], 1)?);
        while !is_done(progress) {
            grid.exchange(&halo, &mut tile.cells)?;
            progress.change = grid.allreduce(tile.relax(&mut next), Op::MAX)?;
            mem::swap(&mut tile, &mut next);
            progress.steps += 1;
            if let Some(path) = &checkpoint
                && (is_done(progress) || progress.steps.is_multiple_of(STEPS_PER_CHECKPOINT))
            {
                tile.save(&grid, path, part, progress)?;
            }
        }
        let heat: f64 = tile.interior().map(|at| tile.cells[at]).sum();
        if let Some(heat) = grid.reduce(heat, Op::SUM, 0)? {
            let mean = heat / (side * side) as f64;
            println!("after {} steps the mean temperature is {mean:.6}", progress.steps);
        }
        Ok(())
    })
}
