//! Heat spreads over a square plate whose top edge is kept hot. Each rank owns a tile of it.
//!
//!     cargo build --release --example heat && mpi-lite run -n 4 target/release/examples/heat [SIDE [STEPS]]
//!
//! `heat.c` is the same program. Both print the same, whatever the number of ranks.

use std::{env, mem};

use mpi_lite::{Grid, Op, Result};

const HOT: f64 = 100.0;
/// The plate counts as steady when no cell changes by this much in a step.
const STEADY: f64 = 1e-3;

/// Cells in rows, inside a border one cell wide that mirrors the neighbouring tiles.
#[derive(Clone)]
struct Tile {
    cells: Vec<f64>,
    rows: usize,
    columns: usize,
}

impl Tile {
    /// The indices of the four sides, `depth` cells in from the outside: top, bottom, left and right.
    fn sides(&self, depth: usize) -> [impl Iterator<Item = usize> + use<>; 4] {
        let (rows, columns, width) = (self.rows, self.columns, self.columns + 2);
        let line = |first: usize, step, len| (first..).step_by(step).take(len);
        [
            line(depth * width + 1, 1, columns),
            line((rows + 1 - depth) * width + 1, 1, columns),
            line(width + depth, width, rows),
            line(width + columns + 1 - depth, width, rows),
        ]
    }

    /// Sends the outermost cells to the neighbours, and fills the border with theirs.
    fn exchange_halo(&mut self, grid: &Grid<2>) -> Result<()> {
        let neighbours = [grid.neighbours(0)?, grid.neighbours(1)?].concat();
        let copy = |depth| self.sides(depth).map(|side| side.map(|at| self.cells[at]).collect::<Vec<_>>());
        let (edges, mut borders) = (copy(1), copy(0));
        grid.scope(|scope| {
            for ((edge, border), &neighbour) in edges.iter().zip(&mut borders).zip(&neighbours) {
                scope.receive(border, neighbour, 0)?;
                scope.send(edge, neighbour, 0)?;
            }
            Ok(())
        })?;
        for (side, border) in self.sides(0).into_iter().zip(borders) {
            side.zip(border).for_each(|(at, value)| self.cells[at] = value);
        }
        Ok(())
    }

    /// Gives each cell of `next` the mean of its neighbours. Returns the largest change and the total heat.
    fn relax(&self, next: &mut Self) -> (f64, f64) {
        let (cells, width, mut change, mut heat) = (&self.cells, self.columns + 2, 0.0f64, 0.0);
        for row in 1..=self.rows {
            for at in row * width + 1..=row * width + self.columns {
                next.cells[at] =
                    0.25 * (cells[at - width] + cells[at + width] + cells[at - 1] + cells[at + 1]);
                change = change.max((next.cells[at] - cells[at]).abs());
                heat += next.cells[at];
            }
        }
        (change, heat)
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

        let [rows, columns] = [0, 1].map(|axis| (side + place[axis]) / shape[axis]);
        let mut tile = Tile { cells: vec![0.0; (rows + 2) * (columns + 2)], rows, columns };
        if place[0] == 0 {
            tile.cells[..columns + 2].fill(HOT);
        }
        let (mut next, mut steps, mut change, mut heat) = (tile.clone(), 0, f64::INFINITY, 0.0);
        while steps < most_steps && change >= STEADY {
            tile.exchange_halo(&grid)?;
            (change, heat) = tile.relax(&mut next);
            change = grid.allreduce(change, Op::MAX)?;
            mem::swap(&mut tile, &mut next);
            steps += 1;
        }
        if let Some(heat) = grid.reduce(heat, Op::SUM, 0)? {
            println!("after {steps} steps the mean temperature is {:.6}", heat / (side * side) as f64);
        }
        Ok(())
    })
}
