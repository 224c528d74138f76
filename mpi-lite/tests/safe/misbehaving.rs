//! Safe code that misleads the library. It may fail the job, and never reaches memory that is not its own.
#![forbid(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use mpi_lite::transport::bootstrap::{Bootstrap, Notice, Result, Settings, TransportKind, in_process};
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

/// Opens shared memory on three threads, each with the rank and job size that `claim` gives. Returns the errors.
fn open_as(claim: fn(u32) -> (u32, u32)) -> Vec<String> {
    let open = move |bootstrap: Arc<dyn Bootstrap>| {
        let settings = Settings { transports: Some(vec![TransportKind::Shm]), ..Settings::default() };
        let mut job = Job::join(&*bootstrap, settings).unwrap();
        (job.me.0, job.size) = claim(job.me.0);
        bootstrap.finalize().unwrap();
        Router::open(&job, bootstrap).err().map(|error| error.to_string())
    };
    let ranks: Vec<_> = in_process(3).into_iter().map(|rank| thread::spawn(move || open(rank))).collect();
    ranks.into_iter().filter_map(|rank| rank.join().unwrap()).collect()
}

#[test]
fn two_routers_cannot_have_one_rank() {
    let errors = open_as(|rank| (rank % 2, 2));
    assert!(errors.iter().any(|error| error.contains("claim the same rank")), "{errors:?}");
}

#[test]
fn routers_of_one_host_cannot_differ_on_the_size_of_the_job() {
    let errors = open_as(|rank| if rank == 2 { (9999, 10000) } else { (rank, 3) });
    assert!(errors.iter().any(|error| error.contains("differ on the size")), "{errors:?}");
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
