use std::panic::{AssertUnwindSafe, catch_unwind};

use mpi_lite::testing::{run, try_run};
use mpi_lite::{Comm, Failure, Op};

use crate::LONG;

fn failure(ranks: u32, main: impl Fn(&Comm) -> Result<(), Failure> + Sync) -> String {
    try_run(ranks, main).unwrap_err().to_string()
}

#[test]
#[should_panic(expected = "rank 2: panicked: assertion `left != right` failed")]
fn the_panic_of_one_rank_is_the_failure_of_the_test() {
    run(3, |world| {
        assert_ne!(world.rank(), 2);
        Ok(world.barrier()?)
    });
}

#[test]
fn an_error_is_not_held_up_by_requests_in_flight() {
    let cause = failure(2, |world| {
        let _requests = (world.start_send(vec![0u8; LONG], 0, 1)?, world.start_receive(vec![0u8; 1], 0, 2)?);
        if world.rank() == 1 {
            let _alone = world.start_barrier()?;
            "many".parse::<u32>()?;
        }
        Ok(world.receive_value::<u8>(1, 0).map(drop)?)
    });
    assert_eq!(cause, "rank 1: invalid digit found in string");
}

#[test]
fn a_panic_in_a_scope_ends_the_job_even_if_it_is_caught() {
    let cause = failure(2, |world| {
        if world.rank() == 1 {
            let mut room = vec![0u8; LONG];
            let body = || world.scope::<()>(|scope| panic!("{:?}", scope.receive(&mut room, 0, 0)));
            assert!(catch_unwind(AssertUnwindSafe(body)).is_err());
        }
        Ok(world.barrier()?)
    });
    assert!(cause.contains("rank 1: panicked: Ok(())"), "{cause}");
}

#[test]
fn a_panic_in_a_reduction_ends_the_job() {
    for blocking in [true, false] {
        let cause = failure(3, |world| {
            let (rank, mut values) = (world.rank(), vec![1u64; LONG / 8]);
            let op = Op::commutative(move |a, b| if rank == 1 { panic!("overflow") } else { a + b });
            match blocking {
                true => Ok(world.allreduce_in_place(&mut values, op)?),
                false => Ok(world.start_allreduce(values, op)?.wait().map(drop)?),
            }
        });
        assert_eq!(cause, "rank 1: panicked: overflow");
    }
}

#[test]
fn a_panic_in_dropping_a_reduction_cannot_unwind_past_a_posted_receive() {
    struct Fragile;
    impl Drop for Fragile {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    let cause = failure(2, |world| {
        if world.rank() == 0 {
            world.receive_value::<u8>(1, 0)?;
            return Ok(world.start_allreduce(vec![1], Op::new(|a, b| a + b))?.wait().map(drop)?);
        }
        let fragile = Fragile;
        let op = Op::new(move |a, b| {
            let _held = &fragile;
            a + b
        });
        drop(world.start_allreduce(vec![1], op)?);
        let receive = || world.send_receive(&[0u8], 0, &mut [0u8], 0, 0);
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(receive)).unwrap_err();
        assert!(panic.is::<mpi_lite::transport::bootstrap::Aborted>(), "the job goes on");
        std::panic::resume_unwind(panic)
    });
    assert_eq!(cause, "rank 1: panicked: dropped");
}

#[test]
fn a_deadlock_fails_with_its_table() {
    let table = failure(2, |world| Ok(world.receive_value::<u8>(1 - world.rank(), 42).map(drop)?));
    assert!(["deadlock", "MPI_Recv", "42"].iter().all(|word| table.contains(word)), "{table}");
}
