//! Each rank awaits the other's message. With the argument `timer`, rank 1 gives up after a while, and sends.

use std::env;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn main() -> mpi_lite::Result<()> {
    mpi_lite::run(|world| {
        let has_timer = world.rank() == 1 && env::args().nth(1).is_some_and(|word| word == "timer");
        // Twice as long as the proof of a deadlock takes.
        let deadline = Instant::now() + Duration::from_secs(3);
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut request = world.start_receive_vec::<u8>(1 - world.rank(), 7)?;
        while Pin::new(&mut request).poll(&mut Context::from_waker(&waker)).is_pending() {
            match deadline.checked_duration_since(Instant::now()) {
                _ if !has_timer => thread::park(),
                Some(left) => thread::park_timeout(left),
                None => return Ok(world.send(&[1u8], 0, 7)?),
            }
        }
        Ok(())
    })
}
