//! An error names the line of the program's call.

use mpi_lite::testing::run;
use mpi_lite::{Op, Region, Result};

#[track_caller]
fn here<T>(result: Result<T>) {
    let (error, caller) = (result.err().expect("the call fails"), std::panic::Location::caller());
    assert_eq!(
        error.location().map(|at| (at.file(), at.line())),
        Some((caller.file(), caller.line())),
        "{error}"
    );
}

#[test]
fn each_kind_of_call_names_its_line() {
    run(1, |world| {
        here(world.send(&[0], 1, 0));
        here(world.send(&[0], Some(usize::MAX), 0));
        here(world.send_synchronous(&[0], 0, u32::MAX));
        here(world.receive(&mut [0], 1, 0));
        here(world.receive_value::<u8>(None, 0));
        here(world.receive_vec::<u8>(1, 0));
        here(world.send_receive(&[0, 0], 0, &mut [0], 0, 0));
        here(world.probe::<u8>(1, 0));
        here(world.try_probe::<u8>(1, 0));
        here(world.send_view(&[0][..], 1, 0));
        here(world.start_send(vec![0], 1, 0));
        here(world.start_receive_vec::<u8>(1, 0));
        here(world.scope(|scope| scope.send(&[0], 1, 0)));
        here(world.broadcast(&mut [0], 1));
        here(world.broadcast_vec(&mut vec![0], 1));
        here(world.gather(0, 1));
        here(world.scatter::<u8>(&[], 0));
        here(world.allgather_into(&[0], &mut []));
        here(world.gather_vecs(&[0], 1));
        here(world.start_scatter_vecs::<u8>(vec![], 1));
        here(world.reduce(0, Op::SUM, 1));
        here(world.allreduce_into(&[0], &mut [], Op::SUM));
        here(world.start_reduce(vec![0], Op::SUM, 1));
        here(world.grid([2], [false]));
        here(world.grid([1], [false])?.neighbours(1));
        here(world.graph(&[1], &[]));
        here(world.neighbour_allgather_into(&[0], &mut []));
        here(Region::of_indices(&[1])?.view(&[0]));
        here(world.allocate::<u64>(usize::MAX));
        here(world.window::<u8>(1)?.lock(1));
        here(world.window::<u8>(1)?.lock(0)?.put(&[0], 1));
        Ok(())
    });
}

#[test]
fn a_request_names_the_line_that_started_it() {
    run(1, |world| {
        (0..3).try_for_each(|_| world.send(&[0, 0], 0, 0))?;
        let (mut short, line) = ([0], line!());
        let waited = world.start_receive(vec![0], 0, 0)?;
        let awaited = world.start_receive(vec![0], 0, 0)?;
        let scoped = world.scope(|scope| scope.receive(&mut short, 0, 0));
        let errors = [waited.wait().err(), pollster::block_on(awaited).err(), scoped.err()];
        assert_eq!(errors.map(|error| error.unwrap().location().unwrap().line() - line), [1, 2, 3]);
        Ok(())
    });
}

#[test]
#[cfg(feature = "serde")]
fn objects_name_their_line() {
    run(1, |world| {
        world.send_object(&2, 0, 0)?;
        here(world.receive_object::<bool>(0, 0));
        here(world.broadcast_object::<bool>(None, 0));
        here(world.gather_objects(&0, 1));
        here(world.start_scatter_objects::<u8>(&[], 0));
        Ok(())
    });
}
