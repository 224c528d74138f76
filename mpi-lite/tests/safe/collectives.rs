use mpi_lite::testing::run;
use mpi_lite::{ErrorClass, Located, Op, Plain};

use crate::{LONG, class};

#[test]
fn slices_move_between_all_ranks() {
    for (size, len) in [(1, 3), (3, 0), (4, 2), (5, 3000)] {
        run(size as u32, |world| {
            let (rank, root) = (world.rank(), size - 1);
            let all: Vec<_> = (0..size * len).collect();
            let (mine, mut own, mut whole) = (&all[rank * len..][..len], vec![0; len], vec![0; size * len]);
            world.scatter_into(if rank == root { &all } else { &[] }, &mut own, root)?;
            assert_eq!(own, mine);
            world.gather_into(mine, if rank == root { &mut whole } else { &mut [] }, root)?;
            assert_eq!(world.start_broadcast(whole, root)?.wait()?, all);
            assert_eq!(world.start_allgather(mine)?.wait()?, all);
            assert_eq!(world.start_alltoall(all.clone())?.wait()?, mine.repeat(size));

            world.reduce_scatter_into(&all, &mut own, Op::SUM)?;
            assert!(own.iter().copied().eq(mine.iter().map(|value| value * size)));
            world.reduce_into(mine, if rank == root { &mut own } else { &mut [] }, Op::MIN, root)?;
            assert!(rank != root || own == all[..len]);
            Ok(())
        });
    }
}

#[test]
fn uneven_parts_size_themselves() {
    run(4, |world| {
        let (rank, part) = (world.rank(), |from: usize, to: usize| vec![[from, to]; from * to * 700]);
        let outgoing: Vec<_> = (0..4).map(|to| part(rank, to)).collect();
        let incoming: Vec<_> = (0..4).map(|from| part(from, rank)).collect();
        assert!(world.alltoall_vecs(&outgoing)? == incoming);
        assert!(world.scatter_vecs(&outgoing, 2)? == incoming[2]);
        assert!(world.gather_vecs(&outgoing[3], 3)? == (rank == 3).then_some(incoming));
        Ok(())
    });
}

/// The ranks from one up to another. Only neighbouring runs can be joined, and only in order.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C, align(128))]
struct Run(usize, usize, [usize; 14]);

#[test]
fn a_closure_combines_in_order_of_rank() {
    let join =
        Op::new(|a: Run, b: Run| if a.1 == b.0 { Run(a.0, b.1, a.2) } else { panic!("{a:?} and {b:?}") });
    run(5, |world| {
        let (rank, run) = (world.rank(), |start, end| Run(start, end, [0; 14]));
        let mine = run(rank, rank + 1);
        assert_eq!(world.scan(mine, join.clone())?, run(0, rank + 1));
        assert_eq!(world.exclusive_scan(mine, join.clone())?, (rank > 0).then(|| run(0, rank)));
        assert_eq!(world.reduce(mine, join.clone(), 3)?, (rank == 3).then(|| run(0, 5)));
        for len in [1, 3000] {
            let mut values = vec![mine; len];
            world.allreduce_in_place(&mut values, join.clone())?;
            assert!(values == vec![run(0, 5); len]);
        }
        Ok(())
    });
}

#[test]
fn slices_of_the_wrong_length_are_refused_before_anything_moves() {
    run(2, |world| {
        let (root, short, long) = (world.rank(), &mut [0u16; 1], &mut [0u16; 3]);
        for result in [
            world.allreduce_into(long, short, Op::SUM),
            world.reduce_into(long, short, Op::SUM, root),
            world.reduce_scatter_into(long, short, Op::SUM),
            world.gather_into(short, long, root),
            world.scatter_into(long, short, root),
            world.allgather_into(short, long),
            world.alltoall_into(&[0; 3], long),
            world.start_alltoall(long.to_vec()).map(drop),
            world.alltoall_vecs(&[[0]]).map(drop),
        ] {
            assert_eq!(class(result), ErrorClass::Count);
        }
        Ok(world.barrier()?)
    });
}

#[test]
fn ranks_that_disagree_on_a_length_are_both_told() {
    let sum = |world: &mpi_lite::Comm| world.allreduce_in_place(&mut vec![1; 1 + world.rank()], Op::SUM);
    assert_eq!(run(2, |world| Ok(class(sum(world)))), [ErrorClass::Truncate, ErrorClass::Count]);
}

#[test]
fn a_grid_knows_its_points_and_refuses_bad_shapes() {
    run(6, |world| {
        let grid = world.grid([2, 0], [true, false])?;
        assert_eq!((grid.shape(), grid.coordinates_of(5)?), ([2, 3], [1, 2]));
        assert_eq!([grid.rank_at([-1, 0]), grid.rank_at([0, 3])], [Some(3), None]);
        assert_eq!(grid.shift(0, 3)?, [Some((world.rank() + 3) % 6); 2]);
        assert_eq!(grid.along([0])?.allgather(world.rank())?, [world.rank() % 3, world.rank() % 3 + 3]);
        assert_eq!(class(world.grid([4, 0], [false; 2])), ErrorClass::Dims);
        assert_eq!(class(grid.neighbours(2)), ErrorClass::Dims);
        assert_eq!(class(grid.along([1, 0])), ErrorClass::Dims);
        Ok(())
    });
}

#[test]
fn arrays_truths_and_locations_are_reduced() {
    run(5, |world| {
        let rank = world.rank();
        for len in [1, 3, LONG / 64] {
            let mut vectors = vec![[rank as f64, 1.0, -(rank as f64)]; len];
            let least = world.start_allreduce(vectors.clone(), Op::MIN)?;
            world.allreduce_in_place(&mut vectors, Op::SUM)?;
            assert!(vectors == vec![[10.0, 5.0, -10.0]; len] && least.wait()? == vec![[0.0, 1.0, -4.0]; len]);
        }
        assert_eq!(world.allreduce([[1u8 << rank; 2]; 2], Op::BIT_OR)?, [[31; 2]; 2]);
        let mut part = [[0; 2]];
        world.reduce_scatter_into(&[[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]], &mut part, Op::SUM)?;
        assert_eq!(part, [[10 * rank, 10 * rank + 5]]);

        let truths = [true, false, rank == 3, rank < 2];
        for (op, expected) in [
            (Op::AND, [true, false, false, false]),
            (Op::OR, [true, false, true, true]),
            (Op::XOR, [true, false, true, false]),
        ] {
            let mut result = [false; 4];
            world.allreduce_into(&truths, &mut result, op.clone())?;
            assert_eq!(result, expected);
            assert_eq!(
                world.start_reduce(truths.to_vec(), op, 2)?.wait()?,
                (rank == 2).then(|| expected.to_vec())
            );
        }
        assert_eq!(world.scan(rank == 2, Op::OR)?, rank >= 2);

        let mine = Located::new([f32::NAN, 2.0, -1.0, 2.0, -1.0][rank], (10 - rank) << 40);
        assert_eq!(world.allreduce(mine, Op::MIN_LOCATION)?, Located::new(-1.0, 6 << 40));
        assert_eq!(world.allreduce(mine, Op::MAX_LOCATION)?, Located::new(2.0, 7 << 40));
        Ok(())
    });
}

#[test]
fn a_rank_that_sends_other_bytes_makes_no_invalid_bool() {
    run(2, |world| {
        let mut truths = [false; 100];
        match world.rank() {
            0 => world.scan_in_place(&mut [0xabu8; 100], Op::MAX)?,
            _ => assert_eq!(class(world.scan_in_place(&mut truths, Op::OR)), ErrorClass::Op),
        }
        assert!(truths.iter().all(|&truth| std::hint::black_box(truth) as u8 <= 1));
        Ok(())
    });
}
