//! The features `ndarray` and `num-complex`, which the workspace's own build leaves off.

use mpi_lite::ndarray::{Array3, s};
use mpi_lite::num_complex::{Complex32, Complex64};
use mpi_lite::{Comm, Op, Result};

fn views_travel_in_their_logical_order(world: &Comm) -> Result<()> {
    let cube = Array3::from_shape_fn((40, 50, 60), |(i, j, k)| (10_000 * i + 100 * j + k) as f64);
    let (other, row) = ((world.rank() + 1) % 2, cube.slice(s![0..1, 0..1, ..]));
    for view in [
        cube.view(),
        cube.t(),
        cube.slice(s![.., .., 7..8]),
        cube.slice(s![..;-1, 1..;3, ..;-2]),
        cube.slice(s![.., 0..0, ..;2]),
        row.broadcast((3, 2, 60)).unwrap(),
    ] {
        let (a, b, c) = view.dim();
        let mut spread = Array3::from_elem((a, b, 2 * c), -1.0);
        let mut expected = spread.clone();
        expected.slice_mut(s![..;-1, .., ..;2]).assign(&view);
        world.scope(|scope| {
            scope.receive_view(spread.slice_mut(s![..;-1, .., ..;2]), other, 0)?;
            scope.send_view(view, other, 0)
        })?;
        assert!(spread == expected);
    }
    Ok(())
}

fn complex_numbers_are_reduced(world: &Comm) -> Result<()> {
    let mine = Complex64::new(1.0 + world.rank() as f64, 2.0);
    assert_eq!(world.allreduce(mine, Op::PRODUCT)?, Complex64::new(-2.0, 6.0));
    assert_eq!(world.allreduce([Complex32::I; 2], Op::SUM)?, [Complex32::new(0.0, 2.0); 2]);
    world.send(&[mine], world.rank(), 0)?;
    assert_eq!(world.receive_vec::<f64>(world.rank(), 0)?.0, [mine.re, mine.im]);
    world.send(&[mine], world.rank(), 0)?;
    assert!(world.receive_vec::<Complex32>(world.rank(), 0).is_err());
    Ok(())
}

fn main() {
    mpi_lite::testing::run(2, |world| {
        views_travel_in_their_logical_order(world)?;
        Ok(complex_numbers_are_reduced(world)?)
    });
}
