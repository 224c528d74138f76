use std::thread;

use mpi_lite::testing::run;
use mpi_lite::{Any, ErrorClass, Op, Plain, Status};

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
        let error = world.receive_object::<bool>(None, 0).unwrap_err();
        assert!(error.to_string().contains("the source is `None`"), "{error}");
        Ok(())
    });
}

#[test]
fn numbers_of_another_type_are_an_error_in_every_form() {
    run(2, |world| {
        for len in [2, LONG / 8] {
            let (other, data, mut room) = (1 - world.rank(), vec![1.5f64; len], vec![0i32; 2 * len]);
            let sends = Vec::from_iter((0..6).flat_map(|_| world.start_send(data.clone(), other, 0)));
            for error in [
                world.receive(&mut room, other, 0).err(),
                world.receive_vec::<i32>(Any, Any).err(),
                world.receive_view(&mut room[..], other, 0).err(),
                world.scope(|scope| scope.receive(&mut room, other, 0)).err(),
                world.start_receive(room.clone(), other, 0)?.wait().err(),
                pollster::block_on(world.start_receive_vec::<i32>(other, 0)?).err(),
                world.send_receive(&data, other, &mut room, other, 1).err(),
            ] {
                let error = error.unwrap();
                assert_eq!(error.class(), ErrorClass::Type);
                assert!(error.to_string().contains("holds f64, but is received as i32"), "{error}");
            }
            mpi_lite::Request::wait_all(sends)?;
        }
        let refused = match world.rank() {
            0 => world.broadcast(&mut [1.5f64], 0).err(),
            _ => world.broadcast(&mut [0i64], 0).err(),
        };
        assert_eq!(refused.map(|error| error.class()), (world.rank() == 1).then_some(ErrorClass::Type));
        Ok(())
    });
}

#[test]
fn types_are_compared_by_what_they_consist_of() {
    macro_rules! structs {
        ($($name:ident)*) => {$(
            #[derive(Clone, Copy, mpi_lite::Plain)]
            #[repr(C)]
            pub struct $name([f64; 3]);
        )*};
    }
    structs!(Position Velocity);
    mod other_program {
        structs!(Position);
    }
    fn agree<T: Plain, U: Plain>(bytes: usize) -> bool {
        run(1, |world| {
            world.send(&vec![T::zeroed(); bytes / size_of::<T>()], 0, 0)?;
            Ok(world.receive_vec::<U>(0, 0).is_ok())
        })[0]
    }
    assert!(agree::<[f64; 3], f64>(48) && agree::<f64, [[f64; 3]; 2]>(48) && agree::<usize, u64>(48));
    assert!(agree::<u8, f32>(48) && agree::<i16, [u8; 4]>(48) && agree::<i32, f64>(0));
    assert!(agree::<Position, f64>(48) && agree::<Position, other_program::Position>(48));
    assert!(agree::<[Position; 2], Position>(48));
    assert!(!agree::<[f64; 3], [i64; 3]>(48) && !agree::<f32, f64>(48) && !agree::<u32, f32>(48));
    assert!(agree::<i32, u32>(48) && agree::<usize, i64>(48) && !agree::<i32, u64>(48));
    assert!(!agree::<Position, Velocity>(48));
}
