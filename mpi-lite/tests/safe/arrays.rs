//! Regions of arrays, and their exchange among neighbours.

use std::array;

use mpi_lite::testing::run;
use mpi_lite::{ErrorClass, Region};

use crate::class;

#[test]
fn any_box_travels_into_any_other_of_its_size() {
    run(2, |world| {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..40 {
            let shape: [usize; 3] = array::from_fn(|_| random.usize(1..if round < 2 { 60 } else { 7 }));
            let lens = shape.map(|len| random.usize(0..=len));
            let [from, to] = [(); 2].map(|()| {
                array::from_fn::<_, 3, _>(|axis| {
                    let start = random.usize(0..=shape[axis] - lens[axis]);
                    start..start + lens[axis]
                })
            });
            let indices = |ranges: &[std::ops::Range<usize>; 3]| {
                let (rows, ranges) = (ranges[0].clone(), ranges.clone());
                let lines = rows.flat_map(|i| ranges[1].clone().map(move |j| i * shape[1] + j));
                Vec::from_iter(lines.flat_map(|line| ranges[2].clone().map(move |k| line * shape[2] + k)))
            };
            let data = Vec::from_iter((0..shape.iter().product()).map(|index: usize| [index as u32; 3]));
            let mut expected = vec![[u32::MAX; 3]; data.len()];
            let (mut boxed, mut listed) = (expected.clone(), expected.clone());
            indices(&from).into_iter().zip(indices(&to)).for_each(|(from, to)| expected[to] = data[from]);
            let (other, list) = (1 - world.rank(), Region::of_indices(&indices(&to))?);
            let (from, to) = (Region::new(shape, from)?, Region::new(shape, to)?);
            world.scope(|scope| {
                scope.send_view(from.view(&data)?, other, 0)?;
                scope.send_view(from.view(&data)?, other, 0)?;
                assert_eq!(world.receive_view(to.view_mut(&mut boxed)?, other, 0)?.count, to.count());
                scope.receive_view(list.view_mut(&mut listed)?, other, 0)
            })?;
            assert!(boxed == expected && listed == expected, "round {round}");
        }
        Ok(())
    });
}

#[test]
fn a_region_never_reaches_outside_its_slice() {
    assert_eq!(class(Region::<u8>::new([2, 3], [0..2, 2..4])), ErrorClass::Arg);
    assert_eq!(class(Region::<u8>::new([usize::MAX, 2], [0..1, 0..1])), ErrorClass::Arg);
    assert_eq!(class(Region::<u64>::of_indices(&[1 << 61])), ErrorClass::Arg);
    let column = Region::new([2, 3], [0..2, 2..3]).unwrap();
    assert_eq!([class(column.view(&[0; 5])), class(column.view_mut(&mut [0; 7]))], [ErrorClass::Count; 2]);
    assert_eq!(class(Region::of_indices(&[1, 4]).unwrap().view(&[0; 4])), ErrorClass::Count);
}

#[test]
fn a_halo_mirrors_the_neighbours_on_any_grid() {
    const WIDTH: usize = 2;
    const INNER: [usize; 2] = [3, 4];
    const SHAPE: [usize; 2] = [INNER[0] + 2 * WIDTH, INNER[1] + 2 * WIDTH];
    for ranks in [1, 2, 6] {
        run(ranks, |world| {
            for periodic in [[false, true], [true, false]] {
                let grid = world.grid([0, 0], periodic)?;
                let plan = grid.plan_halo(SHAPE, WIDTH)?;
                // A cell's place in the whole field, unless it is past an open end or in more than `depth` borders.
                let cell = |index: usize, step: usize, depth: usize| {
                    let local = [index / SHAPE[1], index % SHAPE[1]];
                    let borders = (0..2).filter(|&axis| !(WIDTH..WIDTH + INNER[axis]).contains(&local[axis]));
                    let [row, column] = array::from_fn(|axis| {
                        let len = grid.shape()[axis] * INNER[axis];
                        let at = len + grid.coordinates()[axis] * INNER[axis] + local[axis] - WIDTH;
                        (periodic[axis] || at / len == 1).then_some(at % len)
                    });
                    (borders.count() <= depth).then_some([step, row?, column?])
                };
                let field = |step, depth| {
                    Vec::from_iter(
                        (0..SHAPE[0] * SHAPE[1]).map(|index| cell(index, step, depth).unwrap_or([99; 3])),
                    )
                };
                let [mut first, mut second, mut third] = [1, 2, 3].map(|step| field(step, 0));
                let pending = [grid.start_exchange(&plan, &first)?, grid.start_exchange(&plan, &second)?];
                grid.exchange(&plan, &mut third)?;
                for (request, cells) in pending.into_iter().zip([&mut first, &mut second]) {
                    pollster::block_on(request)?.store(cells)?;
                }
                assert_eq!([first, second, third], [1, 2, 3].map(|step| field(step, 1)));
            }
            Ok(())
        });
    }
}

#[test]
fn a_plan_that_cannot_work_is_refused() {
    run(2, |world| {
        let ring = world.grid([2], [true])?;
        assert_eq!(class(world.plan_exchange::<u8>(&[], &[])), ErrorClass::Topology);
        assert_eq!(class(ring.plan_exchange::<u8>(&[], &[])), ErrorClass::Count);
        assert_eq!(class(ring.plan_halo::<u8>([5], 2)), ErrorClass::Arg);
        assert_eq!(class(ring.plan_halo::<u8>([9], 1 + ring.rank())), ErrorClass::Count);
        let plan = ring.plan_halo([3], 1)?;
        assert_eq!(class(world.exchange(&plan, &mut [0; 3])), ErrorClass::Comm);
        assert_eq!(class(ring.exchange(&plan, &mut [0; 4])), ErrorClass::Count);
        Ok(())
    });
}
