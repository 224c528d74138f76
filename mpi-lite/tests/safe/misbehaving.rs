//! Safe code that misleads the library. It may fail the job, and never reaches memory that is not its own.
#![forbid(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use mpi_lite::transport::bootstrap::{Bootstrap, Notice, Result, Settings, in_process};
use mpi_lite::transport::shm::Host;
use mpi_lite::transport::{Job, Router};

use crate::LONG;

#[test]
fn a_forged_key_is_not_an_address() {
    let bystander = vec![0u8; LONG];
    let open = |job: &Job, bootstrap| {
        let mut router = Router::open(job, bootstrap)?;
        // A CTS for the first request, with an address for its key.
        let cts = [LONG, 0, LONG, bystander.as_ptr().expose_provenance(), 77].map(|word| word as u64);
        router.try_send(job.me, [4 | 1 << 8, 3 | 9 << 32], mpi_lite::bytemuck::bytes_of(&cts).into(), false);
        Ok(router)
    };
    let sent = panic::catch_unwind(|| {
        mpi_lite::run_with(in_process(1).remove(0), Settings::default(), open, |world| {
            Ok(world.send(&vec![0xABu8; LONG], 0, 0)?)
        })
    });
    assert!(!matches!(sent, Ok(Ok(()))));
    assert!(std::hint::black_box(&bystander).iter().all(|&byte| byte == 0));
}

/// Runs `open` on three threads, each with the rank and the job size that `claim` gives it.
fn open_as<R: Send>(
    claim: fn(u32) -> (u32, u32),
    open: impl Fn(&Job, Arc<dyn Bootstrap>) -> R + Sync,
) -> Vec<R> {
    let rank = |bootstrap: Arc<dyn Bootstrap>| {
        let mut job = Job::join(&*bootstrap, Settings::default()).unwrap();
        (job.me.0, job.size) = claim(job.me.0);
        bootstrap.finalize().unwrap();
        open(&job, bootstrap)
    };
    thread::scope(|scope| {
        let ranks: Vec<_> = in_process(3).into_iter().map(|own| scope.spawn(|| rank(own))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

#[test]
fn two_routers_cannot_have_one_rank() {
    let open = |job: &Job, bootstrap| Router::open(job, bootstrap).err().map(|error| error.to_string());
    let errors = Vec::from_iter(open_as(|rank| (rank % 2, 2), open).into_iter().flatten());
    assert!(errors.iter().any(|error| error.contains("claim the same rank")), "{errors:?}");
}

#[test]
fn ranks_that_differ_on_the_size_of_the_job_share_no_memory() {
    let has_host = open_as(
        |rank| if rank == 2 { (9999, 10000) } else { (rank, 3) },
        |job, bootstrap| Host::discover(job, &*bootstrap).unwrap().is_some(),
    );
    assert!(has_host == [true, true, false] || has_host == [false, false, true], "{has_host:?}");
}

/// It panics when it is asked for news.
struct Fragile(Arc<dyn Bootstrap>);

impl Bootstrap for Fragile {
    fn rank(&self) -> u32 {
        self.0.rank()
    }

    fn size(&self) -> u32 {
        self.0.size()
    }

    fn app_number(&self) -> u32 {
        0
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.0.put(key, value)
    }

    fn barrier(&self, stage: &str) -> Result<()> {
        self.0.barrier(stage)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        self.0.get(rank, key)
    }

    fn notice(&self) -> Option<Notice> {
        panic!("no news")
    }

    fn describe(&self, _: &[u8]) {}

    fn finalize(&self) -> Result<()> {
        self.0.finalize()
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        self.0.abort(status, message)
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)()
    }
}

#[test]
fn a_panic_during_unwinding_leaves_no_receive_posted() {
    let mut buffer = [0u8; 8];
    let bootstrap = Arc::new(Fragile(in_process(1).remove(0)));
    let _ = panic::catch_unwind(AssertUnwindSafe(|| {
        mpi_lite::run_with(bootstrap, Settings::default(), Router::open, |world| {
            let _ = panic::catch_unwind(AssertUnwindSafe(|| {
                let _receive = OnDrop(|| {
                    let _ = panic::catch_unwind(AssertUnwindSafe(|| world.receive(&mut buffer, 0, 5)));
                });
                panic!("the outer panic");
            }));
            world.send(&[0xCDu8; 8], 0, 5)?;
            Ok(world.try_probe::<u8>(0, 6).map(drop)?)
        })
    }));
    assert_eq!(buffer, [0; 8]);
}
