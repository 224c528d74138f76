//! Requests as futures.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{mem, thread};

use mpi_lite::testing::{run, try_run};
use mpi_lite::transport::bootstrap::TransportKind;
use mpi_lite::{Any, Comm, Failure, Op, Request};
use pollster::block_on;

use crate::{LONG, run_over};

fn on_each_transport(ranks: u32, main: impl Fn(&Comm) -> Result<(), Failure> + Sync) {
    for transport in [TransportKind::Shm, TransportKind::Tcp] {
        run_over(transport, ranks, &main);
    }
}

fn is_pending<T>(request: &mut Request<T>, waker: &Waker) -> bool {
    Pin::new(request).poll(&mut Context::from_waker(waker)).is_pending()
}

#[test]
fn a_future_is_polled_only_when_its_message_has_come() {
    let has_polled = Barrier::new(2);
    on_each_transport(2, |world| {
        if world.rank() == 0 {
            has_polled.wait();
            // Longer than the period in which the progress thread looks at the job.
            thread::sleep(Duration::from_millis(300));
            return Ok(world.send(&vec![7u8; LONG], 1, 0)?);
        }
        let (mut request, mut polls) = (world.start_receive_vec::<u8>(0, 0)?, 0);
        let (values, _) = block_on(poll_fn(|task| {
            let polled = Pin::new(&mut request).poll(task);
            polls += 1;
            if polls == 1 {
                has_polled.wait();
            }
            polled
        }))?;
        assert!(values == vec![7; LONG]);
        assert_eq!(polls, 2);
        Ok(())
    });
}

#[test]
fn tasks_and_blocking_calls_share_a_rank() {
    on_each_transport(2, |world| {
        let other = 1 - world.rank();
        let task = |tag: u32| {
            let comm = world.share_owned();
            thread::spawn(move || {
                block_on(async move {
                    for round in 0..100 {
                        let len = if round % 25 == 0 { LONG / 4 } else { 1 };
                        let incoming = comm.start_receive_vec::<u32>(other, tag)?;
                        comm.start_send(vec![round + tag; len], other, tag)?.await?;
                        assert!(incoming.await?.0 == vec![round + tag; len]);
                    }
                    mpi_lite::Result::<()>::Ok(())
                })
            })
        };
        let tasks = [task(1), task(2)];
        for round in 0..100 {
            assert_eq!(world.allreduce(round, Op::SUM)?, 2 * round);
        }
        tasks.into_iter().try_for_each(|task| Ok(task.join().unwrap()?))
    });
}

#[test]
fn every_collective_is_a_future_and_matches_its_blocking_form() {
    on_each_transport(3, |world| {
        let (rank, ring) = (world.rank(), world.grid([3], [true])?);
        let parts = |from: usize| Vec::from_iter((0..3).map(|to| vec![10 * from + to; 20_000 * from + to]));
        let mine = Vec::from_iter((0..3).map(|from| parts(from).remove(rank)));
        let each = vec![vec![], vec![1], vec![2, 2]];
        let beside = [(rank + 2) % 3, (rank + 1) % 3];
        if rank == 1 {
            assert!(world.alltoall_vecs(&parts(rank))? == mine);
            assert_eq!(world.allgather_vecs(&[1usize])?, each);
            world.broadcast_vec(&mut vec![5; 4], 1)?;
        }
        block_on(async {
            if rank != 1 {
                // All are started before any is awaited, and they are awaited in another order.
                let exchanged = world.start_alltoall_vecs(parts(rank))?;
                let gathered = world.start_allgather_vecs(vec![rank; rank])?;
                assert_eq!(world.start_broadcast_vec::<i32>(vec![], 1)?.await?, [5; 4]);
                assert_eq!(gathered.await?, each);
                assert!(exchanged.await? == mine);
            }
            world.start_barrier()?.await?;
            assert_eq!(world.start_broadcast_vec(vec![rank; rank], 2)?.await?, [2, 2]);
            assert_eq!(
                world.start_gather_vecs(vec![rank; rank], 1)?.await?,
                (rank == 1).then(|| each.clone())
            );
            assert!(world.start_scatter_vecs(parts(rank), 2)?.await? == mine[2]);
            assert_eq!(world.start_gather(&[rank], 2)?.await?, (rank == 2).then(|| vec![0, 1, 2]));
            assert_eq!(world.start_scatter(vec![4, 5, 6], 1, 1)?.await?, [4 + rank]);
            assert_eq!(world.start_reduce_scatter(vec![1, 2, 3], Op::SUM)?.await?, [3 * (rank + 1)]);
            let long = world.start_reduce_scatter(Vec::from_iter(0..3 * LONG / 16), Op::MAX)?.await?;
            assert!(long.into_iter().eq(rank * LONG / 16..(rank + 1) * LONG / 16));
            assert_eq!(world.start_exclusive_scan(vec![1], Op::SUM)?.await?, (rank > 0).then(|| vec![rank]));
            assert!(
                world.start_allreduce(vec![1u32; LONG / 8], Op::new(|a, b| a + b))?.await?
                    == vec![3; LONG / 8]
            );
            assert_eq!(ring.start_neighbour_allgather(&[rank])?.await?, beside);
            let got = ring.start_neighbour_alltoall_vecs(vec![vec![rank], vec![rank; 2]])?.await?;
            assert_eq!(got, [vec![beside[0]; 2], vec![beside[1]]]);
            Ok(())
        })
    });
}

#[test]
#[cfg(feature = "serde")]
fn objects_are_futures() {
    run(3, |world| {
        let (rank, all) = (world.rank(), Vec::from_iter((0..3).map(|rank| "word".repeat(rank))));
        block_on(async {
            assert_eq!(world.start_broadcast_object(Some(all[rank].clone()), 2)?.await?, all[2]);
            assert_eq!(world.start_scatter_objects(&all, 1)?.await?, all[rank]);
            assert_eq!(world.start_gather_objects(&all[rank], 0)?.await?, (rank == 0).then(|| all.clone()));
            world.start_send_object(&2u8, rank, 0)?.await?;
            assert_eq!(
                crate::class(world.start_receive_object::<bool>(Any, 0)?.await),
                mpi_lite::ErrorClass::Type
            );
            Ok(())
        })
    });
}

/// An executor that polls within `wake`, and whose waker owns the future.
struct Inline(Mutex<Request<'static, (Vec<u8>, mpi_lite::Status)>>, mpsc::Sender<()>);

impl Wake for Inline {
    fn wake(self: Arc<Self>) {
        if !is_pending(&mut self.0.lock().unwrap(), &Arc::clone(&self).into()) {
            self.1.send(()).unwrap();
        }
    }
}

#[test]
fn a_waker_may_poll_and_drop_its_future() {
    run(1, |world| {
        let (sender, done) = mpsc::channel();
        Arc::new(Inline(Mutex::new(world.share_owned().start_receive_vec(Any, 0)?), sender)).wake();
        world.send(&[1u8], 0, 0)?;
        assert_eq!(done.iter().count(), 1);
        Ok(())
    });
}

#[derive(Default)]
struct Counter(AtomicUsize);

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_scope_drops_the_waker_of_a_forgotten_request() {
    run(1, |world| {
        let (waker, mut buffer) = (Arc::new(Counter::default()), [0]);
        let withdrawn = world.scope(|scope| {
            let mut request = scope.start_receive(&mut buffer, 0, 0)?;
            assert!(is_pending(&mut request, &Arc::clone(&waker).into()));
            mem::forget(request);
            scope.send(&[0], world.size(), 0)
        });
        assert_eq!((crate::class(withdrawn), Arc::strong_count(&waker)), (mpi_lite::ErrorClass::Rank, 1));
        Ok(())
    });
}

#[test]
fn only_the_newest_waker_is_woken() {
    run(1, |world| {
        let (old, mut request) = (Arc::new(Counter::default()), world.start_receive(vec![0], 0, 0)?);
        assert!(is_pending(&mut request, &Arc::clone(&old).into()));
        let mut send = Some(|| world.send(&[1], 0, 0).unwrap());
        block_on(poll_fn(|task| (Pin::new(&mut request).poll(task), send.take().map(|send| send())).0))?;
        assert_eq!((old.0.load(SeqCst), Arc::strong_count(&old)), (0, 1));
        Ok(())
    });
}

#[test]
fn a_rank_that_awaits_learns_that_the_job_has_failed() {
    let error = try_run(2, |world| match world.rank() {
        0 => Ok(block_on(world.start_receive_vec::<u8>(1, 0)?)?),
        _ => Err("no input".into()),
    });
    assert_eq!(error.unwrap_err().to_string(), "rank 1: no input");
}

#[test]
fn a_future_that_outlives_its_job_gives_an_error() {
    let mut tasks = run(1, |world| {
        let mut request = world.share_owned().start_receive_vec::<u8>(0, 0)?;
        assert!(is_pending(&mut request, Waker::noop()));
        Ok(thread::spawn(|| block_on(request)))
    });
    let error = tasks.remove(0).join().unwrap().unwrap_err();
    assert!(error.to_string().contains("after MPI_Finalize"), "{error}");
}
