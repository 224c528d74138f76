use std::mem;

use mpi_lite::testing::run;
use mpi_lite::transport::bootstrap::TransportKind;
use mpi_lite::{Any, Comm, ErrorClass, Op, Plain, Request};

use crate::{LONG, class, run_over};

#[test]
fn a_dropped_or_forgotten_send_still_arrives() {
    run(2, |world| {
        if world.rank() == 0 {
            drop(world.start_send(vec![1u8; LONG], 1, 0)?);
            mem::forget(world.start_send(vec![2u8; LONG], 1, 0)?);
        }
        // These would take the place of a buffer that was freed too soon.
        let _others = [vec![0xee_u8; LONG], vec![0xee; LONG]];
        world.barrier()?;
        if world.rank() == 1 {
            assert!(world.receive_vec::<u8>(0, 0)?.0 == vec![1; LONG]);
            assert!(world.receive_vec::<u8>(0, 0)?.0 == vec![2; LONG]);
        }
        Ok(())
    });
}

#[test]
fn a_dropped_receive_leaves_its_message_to_the_next() {
    run(2, |world| {
        if world.rank() == 1 {
            drop(world.start_receive(vec![0u8; 1], 0, 0)?);
        }
        world.barrier()?;
        if world.rank() == 0 {
            world.send(&[7u8], 1, 0)?;
            return Ok(world.send(&vec![1u8; LONG], 1, 1)?);
        }
        assert_eq!(world.receive_value::<u8>(0, 0)?.0, 7);
        world.probe::<u8>(0, 1)?;
        drop(world.start_receive(vec![0u8; LONG], 0, 1)?);
        let other = vec![0xee_u8; LONG];
        world.start_receive(vec![0u8; 0], None, 0)?.wait()?;
        assert!(world.receive_vec::<u8>(0, 1)?.0 == vec![1; LONG]);
        assert!(other == vec![0xee; LONG]);
        Ok(())
    });
}

#[test]
fn a_message_that_a_test_has_reported_or_that_does_not_fit_is_not_put_back() {
    run(1, |world| {
        world.send(&[1, 2], 0, 0)?;
        world.send(&[3, 4], 0, 0)?;
        let (tested, short) = (world.start_receive(vec![0; 2], 0, 0)?, world.start_receive(vec![0], 0, 0)?);
        while !tested.test() {}
        world.send_receive(&[0], 0, &mut [0], 0, 1)?;
        drop((tested, short));
        assert_eq!(world.try_probe::<i32>(0, 0)?, None);
        Ok(())
    });
}

#[test]
fn a_message_that_is_put_back_keeps_its_type() {
    /// Sends an `f64`, and drops a receive of `T`s that has matched it.
    fn put_back<T: Plain>(world: &Comm, is_posted_first: bool) -> mpi_lite::Result<()> {
        let start = || world.start_receive(vec![T::zeroed(); 2], 0, 0);
        let posted = is_posted_first.then(start).transpose()?;
        world.send(&[1.5f64], 0, 0)?;
        world.send_receive(&[0], 0, &mut [0], 0, 1)?;
        posted.map_or_else(start, Ok).map(drop)
    }
    run(1, |world| {
        for is_posted_first in [false, true] {
            put_back::<f64>(world, is_posted_first)?;
            assert_eq!(class(world.receive_vec::<i32>(0, 0)), ErrorClass::Type);
            put_back::<i32>(world, is_posted_first)?;
            assert_eq!(world.receive_vec::<f64>(0, 0)?.0, [1.5]);
        }
        Ok(())
    });
}

/// Receives of every kind are dropped in any order and at any stage, with others posted behind them.
#[test]
fn dropped_receives_lose_no_message_and_keep_the_order() {
    const MESSAGES: u32 = 60;
    let message = |number: u32| vec![number; [1, 9, 3000, LONG / 8][number as usize % 4]];
    for (seed, transport) in [(1, TransportKind::Shm), (2, TransportKind::Shm), (3, TransportKind::Tcp)] {
        run_over(transport, 2, |world| {
            if world.rank() == 0 {
                let sends = (0..MESSAGES).map(|number| world.start_send(message(number), 1, 0));
                return Ok(Request::wait_all(sends.collect::<Result<Vec<_>, _>>()?).map(drop)?);
            }
            let mut random = fastrand::Rng::with_seed(seed);
            let start = |kind| match kind {
                0 => world.start_receive(vec![0u32; LONG / 8], 0, 0),
                1 => world.start_receive_vec(Any, Any),
                _ => world.start_receive_vec(0, 0),
            };
            for number in 0..MESSAGES {
                let mut doomed = Vec::new();
                for _ in 0..random.usize(0..6) {
                    doomed.push(start(random.u8(0..3))?);
                    world.try_probe::<u8>(0, 1)?;
                    if random.bool() {
                        drop(doomed.swap_remove(random.usize(0..doomed.len())));
                    }
                }
                drop(doomed);
                let (values, status) = match random.u8(0..4) {
                    3 => world.receive_vec(0, 0)?,
                    kind => start(kind)?.wait()?,
                };
                assert!(values[..status.count] == message(number), "seed {seed}: {} for {number}", values[0]);
                assert_eq!((status.source, status.tag), (0, 0));
            }
            Ok(())
        });
    }
}

#[test]
fn a_message_that_is_put_back_keeps_its_place_among_other_tags() {
    run(1, |world| {
        for (is_posted_first, len) in [(false, 1), (true, 1), (false, LONG), (true, LONG)] {
            let start = || [3, 1].map(|tag| world.start_receive_vec::<u8>(0, tag).unwrap());
            let posted = is_posted_first.then(start);
            let sends = (0..5).map(|tag| world.start_send(vec![tag as u8; len], 0, tag));
            let sends = sends.collect::<Result<Vec<_>, _>>()?;
            world.probe::<u8>(0, 4)?;
            drop(posted.unwrap_or_else(start));
            for tag in 0..5 {
                let (values, status) = world.receive_vec::<u8>(0, Any)?;
                assert_eq!(status.tag, tag);
                assert!(values == vec![tag as u8; len]);
            }
            Request::wait_all(sends)?;
        }
        Ok(())
    });
}

#[test]
fn a_message_that_is_put_back_goes_to_a_receive_that_waits() {
    run(1, |world| {
        let (first, second) =
            (world.start_receive_vec::<u8>(Any, 0)?, world.start_receive(vec![0u8; 3], 0, 0)?);
        world.send(b"abc", 0, 0)?;
        world.send_receive(&[0], 0, &mut [0], 0, 1)?;
        assert!(!second.test());
        drop(first);
        assert_eq!(second.wait()?.0, b"abc");
        Ok(())
    });
}

#[test]
fn a_dropped_collective_goes_on() {
    run(3, |world| {
        let request = world.start_allreduce(vec![1u32; LONG / 4], Op::new(|a, b| a + b))?;
        if world.rank() == 1 {
            assert!(request.wait()? == vec![3; LONG / 4]);
        } else {
            drop(request);
        }
        Ok(world.barrier()?)
    });
}

#[test]
fn a_scope_waits_for_forgotten_and_dropped_requests() {
    run(2, |world| {
        let (other, data) = (1 - world.rank(), vec![5u8; LONG]);
        let mut rooms = [vec![0u8; LONG], vec![0; LONG]];
        let [first, second] = &mut rooms;
        world.scope(|scope| {
            mem::forget(scope.start_receive(first, other, 0)?);
            drop(scope.start_receive(second, other, 0)?);
            mem::forget(scope.start_send(&data, other, 0)?);
            scope.start_send(&data, other, 0).map(drop)
        })?;
        assert!(rooms.iter().all(|room| *room == data));
        Ok(())
    });
}

#[test]
fn a_scope_does_not_wait_twice_for_a_reused_request_number() {
    run(1, |world| {
        let mut room = [0];
        let later = world.scope(|scope| {
            let mut room = &mut room[..];
            for round in 0..100 {
                let request = scope.start_receive(room, 0, 0)?;
                world.send(&[round], 0, 0)?;
                (room, _) = request.wait()?;
                assert_eq!(room, [round]);
            }
            world.start_receive(vec![0], 0, 1)
        })?;
        world.send(&[7], 0, 1)?;
        assert_eq!(later.wait()?.0, [7]);
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_withdraws_its_transfers() {
    run(2, |world| {
        let (other, data, mut room) = (1 - world.rank(), vec![5u8; LONG], [0u8]);
        let result = world.scope(|scope| {
            scope.receive(&mut room, other, 0)?;
            scope.send(&data, other, 1)?;
            scope.send(&data, 2, 0)
        });
        assert_eq!(class(result), ErrorClass::Rank);
        world.barrier()?;
        assert_eq!(world.try_probe::<u8>(other, 1)?, None);
        world.send_receive(&[9u8], other, &mut room, other, 0)?;
        assert_eq!(room, [9]);
        Ok(())
    });
}

#[test]
fn wait_any_gives_each_request_once() {
    run(4, |world| {
        let receive = |rank| world.start_receive(vec![0], rank, 0);
        let mut receives = (0..4).map(receive).collect::<Result<Vec<_>, _>>()?;
        let sends = (0..4).map(|rank| world.start_send(vec![world.rank()], rank, 0));
        assert_eq!(Request::wait_all(sends.collect::<Result<Vec<_>, _>>()?)?.len(), 4);
        let mut missing = vec![0, 1, 2, 3];
        while let Some((index, (values, status))) = Request::wait_any(&mut receives)? {
            assert_eq!([values[0], status.source], [missing.remove(index); 2]);
        }
        assert_eq!(missing, []);
        Ok(())
    });
}
