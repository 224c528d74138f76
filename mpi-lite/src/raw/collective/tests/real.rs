//! The same algorithms over the real engine and shared memory, with threads as ranks.

use std::thread;

use mpi_lite_bootstrap::{Settings, in_process};
use mpi_lite_transport::Router;

use super::{Array, below, coin, words};
use crate::ErrorClass;
use crate::raw::collective::tuning::{LONG_BROADCAST, SHORT_BLOCK};
use crate::raw::collective::{
    Allgather, Allreduce, Alltoall, Blocks, Broadcast, Gather, Operands, Operation, Rooted,
};
use crate::raw::{Buffer, Communicator, Operator, Reduction, Runtime};

fn on_ranks(size: u32, program: impl Fn(&Communicator) + Sync) {
    let rank = |bootstrap| {
        let runtime = Runtime::join(bootstrap, Settings::parse([]).unwrap(), Router::open).unwrap();
        let world = Communicator::world(&runtime);
        // The other ranks would wait for this one for ever.
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| program(&world))).is_err() {
            runtime.abort(1, "a rank failed");
        }
        world.finalize().unwrap();
    };
    thread::scope(|scope| {
        in_process(size).into_iter().for_each(|bootstrap| drop(scope.spawn(|| rank(bootstrap))))
    });
}

fn complete(comm: &Communicator, blocking: bool, operation: impl Operation) {
    if blocking {
        comm.run(operation).unwrap();
    } else {
        assert!(comm.runtime().wait("test", comm.start(operation).unwrap()).error.is_none());
    }
}

#[test]
fn blocking_and_started_calls_agree_with_the_reference() {
    for size in [2, 3, 6] {
        on_ranks(size as u32, |world| {
            let rank = world.rank();
            for count in [1, SHORT_BLOCK / 8 + 1, LONG_BROADCAST / 8 + 1, 40_001] {
                let (blocking, gaps) = (coin((size, count)), coin((count, rank)));
                let (root, expected) = (below(size, count), words(count, 0));
                let mut data =
                    if rank == root { Array::new(&expected, gaps) } else { Array::blank(count, gaps) };
                complete(world, blocking, Broadcast { data: data.buffer(), root });
                assert!(data.holds(&expected));

                let (mut input, mut output) = (Array::new(&expected, false), Array::blank(count, false));
                let sum = Reduction::new(&Operator::Sum.into(), &input.datatype()).unwrap();
                // SAFETY: both arrays have `count` items, and outlive the call.
                let operands = unsafe { Operands::new(sum, input.base(), output.base(), count) }.unwrap();
                complete(world, !blocking, Allreduce { operands });
                assert!(
                    output.holds(
                        &expected.iter().map(|word| word.wrapping_mul(size as u64)).collect::<Vec<_>>()
                    )
                );

                let row = |pair: &dyn Fn(usize) -> [usize; 2]| -> Vec<_> {
                    (0..size).flat_map(|other| words(count, pair(other))).collect()
                };
                let (mut sent, mut received) =
                    (Array::new(&row(&|to| [rank, to]), gaps), Array::blank(size * count, !gaps));
                let [data, into] =
                    [sent.buffer(), received.buffer()].map(|whole| Blocks::Even { whole, len: count * 8 });
                complete(world, blocking, Alltoall { data: Some(data), into });
                assert!(received.holds(&row(&|from| [from, rank])));
            }
        });
    }
}

#[test]
fn arguments_that_do_not_fit_the_communicator_are_refused() {
    on_ranks(1, |world| {
        let refusals = [
            world.run(Broadcast { data: Buffer::EMPTY, root: 1 }),
            world.run(Gather { role: Rooted::Even(Buffer::EMPTY), root: 0 }),
            world.start(Allgather { own: None, all: Blocks::Uneven(Vec::new()) }).map(drop),
        ];
        let classes = refusals.map(|refusal| refusal.unwrap_err().class());
        assert_eq!(classes, [ErrorClass::Root, ErrorClass::Root, ErrorClass::Count]);
    });
}
