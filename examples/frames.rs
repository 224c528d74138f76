//! The transports without MPI: every rank sends rank 0 a frame. The crate `mpi-lite-transport` is all it needs.
//!
//!     cargo build --example frames && mpi-lite run -n 3 target/debug/examples/frames

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use mpi_lite_transport::bootstrap::{self, Settings};
use mpi_lite_transport::{Header, Job, Peer, Result, Router, Sink, Wait};

const COLLECTOR: Peer = Peer(0);

/// Prints each frame, and counts them.
struct Printer(u32);

impl Sink for Printer {
    fn frame(&mut self, _: Peer, _: Header, payload: &[u8]) -> ControlFlow<()> {
        println!("{}", String::from_utf8_lossy(payload));
        self.0 += 1;
        ControlFlow::Continue(())
    }
}

/// Sleeps until there may be work, and does it.
fn step(router: &mut Router, printer: &mut Printer) -> Result<()> {
    router.arm().or(Wait::at_most(Duration::from_millis(200))).sleep();
    router.disarm();
    router.progress(None, printer)
}

fn main() -> Result<()> {
    let settings = Settings::from_env()?;
    let launcher = bootstrap::join(&settings)?;
    let job = Job::join(&*launcher, settings)?;
    let (mut router, mut printer) = (Router::open(&job, Arc::clone(&launcher))?, Printer(0));

    // A refusal means that there is no buffer space, or no connection yet.
    let greeting = format!("greetings from {}", job.me);
    while router.try_send(COLLECTOR, [0; 2], greeting.as_bytes().into(), false).is_none() {
        step(&mut router, &mut printer)?;
    }
    while router.has_backlog() || job.me == COLLECTOR && printer.0 < job.size {
        step(&mut router, &mut printer)?;
    }
    // To its peers, a transport that closes early looks like a failure.
    launcher.barrier("waiting for every frame to arrive")?;
    Ok(launcher.finalize()?)
}
