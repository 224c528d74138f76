use std::thread;

use mpi_lite::testing::run;
use mpi_lite::{Any, ErrorClass, Op, Status};

use crate::{LONG, class};

#[test]
fn a_receive_sizes_itself() {
    run(2, |world| {
        for len in [0, 1, 1000, LONG] {
            let values: Vec<u32> = (0..len as u32).collect();
            if world.rank() == 0 {
                world.send_synchronous(&values, 1, 9)?;
            } else {
                assert_eq!(world.receive_vec(Any, Any)?, (values, Status { source: 0, tag: 9, count: len }));
            }
        }
        Ok(())
    });
}

#[test]
fn a_message_that_does_not_fit_its_type_is_an_error_and_is_gone() {
    run(1, |world| {
        (0..6).try_for_each(|_| world.send(&[0u8; 6], 0, 0))?;
        world.send::<u8>(&[], 0, 0)?;
        assert_eq!(class(world.probe::<u32>(0, 0)), ErrorClass::Type);
        assert_eq!(class(world.receive(&mut [0u32; 2], 0, 0)), ErrorClass::Type);
        assert_eq!(class(world.receive_vec::<u32>(0, 0)), ErrorClass::Type);
        assert_eq!(class(world.receive_value::<u64>(0, 0)), ErrorClass::Type);
        assert_eq!(class(world.start_receive(vec![0u32; 2], 0, 0)?.wait()), ErrorClass::Type);
        let mut room = [0u32; 2];
        assert_eq!(class(world.scope(|scope| scope.receive(&mut room, 0, 0))), ErrorClass::Type);
        assert_eq!(class(world.receive_value::<u16>(0, 0)), ErrorClass::Truncate);
        assert_eq!(class(world.receive_value::<u16>(0, 0)), ErrorClass::Count);
        assert_eq!(world.try_probe::<u8>(Any, Any)?, None);
        Ok(())
    });
}

#[test]
fn large_ranks_and_tags_do_not_pass_for_wildcards() {
    run(1, |world| {
        for rank in [1, usize::MAX, usize::MAX - 2, 1 << 32] {
            assert_eq!(class(world.receive(&mut [0], rank, 0)), ErrorClass::Rank);
            assert_eq!(class(world.start_send(vec![0], rank, 0)), ErrorClass::Rank);
            assert_eq!(class(world.broadcast(&mut [0], rank)), ErrorClass::Root);
        }
        assert_eq!(class(world.receive(&mut [0], 0, u32::MAX - 1)), ErrorClass::Tag);
        assert_eq!(world.send_receive(&[1], None, &mut [0], None, 0)?, Status::FROM_NOBODY);
        Ok(())
    });
}

#[test]
fn threads_use_a_communicator_each() {
    run(3, |world| {
        let copies = [world.duplicate()?, world.duplicate()?, world.duplicate()?];
        thread::scope(|threads| {
            for (number, copy) in copies.iter().map(|copy| copy.share()).enumerate() {
                threads.spawn(move || {
                    (0..50).for_each(|round| {
                        assert_eq!(copy.allreduce(number + round, Op::SUM).unwrap(), 3 * (number + round))
                    });
                });
            }
        });
        Ok(())
    });
}

#[test]
#[cfg(feature = "serde")]
fn objects_travel_and_are_checked() {
    run(3, |world| {
        let words = |rank: usize| vec!["word".repeat(rank); rank];
        let all: Vec<_> = (0..3).map(words).collect();
        assert_eq!(world.scatter_objects(&all, 1)?, words(world.rank()));
        assert_eq!(world.gather_objects(&words(world.rank()), 2)?, (world.rank() == 2).then_some(all));
        world.send_object(&2u8, world.rank(), 0)?;
        assert_eq!(class(world.receive_object::<bool>(Any, 0)), ErrorClass::Type);
        Ok(())
    });
}
