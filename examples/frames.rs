//! The transports without MPI: every rank sends rank 0 a frame. The crate `mpi-lite-transport` is all it needs.
//!
//!     cargo build --example frames && mpi-lite run -n 3 target/debug/examples/frames

use std::sync::Arc;
use std::time::Duration;

use mpi_lite_transport::bootstrap::{self, Settings};
use mpi_lite_transport::{Departure, Event, Job, Links, Peer, Result, Transport};

const COLLECTOR: Peer = Peer(0);

/// Gives the next frame as text, or sleeps until there may be news.
fn step(links: &mut Links) -> Result<Option<String>> {
    match links.poll(None) {
        Some(Event::Frame { payload, .. }) => {
            // The payload lies in the transport's memory until it is released.
            let text = String::from_utf8_lossy(payload).into_owned();
            links.release();
            return Ok(Some(text));
        }
        Some(Event::Failed(error)) => return Err(error.clone()),
        Some(Event::Coming { .. } | Event::BulkDone { .. }) => links.release(),
        None => {
            links.begin_sleep().take(Duration::from_millis(200), None);
            links.end_sleep();
            links.check_peers();
        }
    }
    Ok(None)
}

fn main() -> Result<()> {
    let settings = Settings::from_env()?;
    let launcher = bootstrap::join(&settings)?;
    let job = Job::join(&*launcher, settings)?;
    let mut links = Links::open(&job, Arc::clone(&launcher))?;

    // A refusal means that there is no room, or no connection yet.
    while !links.send(COLLECTOR, [0; 2], format!("greetings from {}", job.me).as_bytes(), Departure::Now) {
        step(&mut links)?;
    }
    let mut missing = if job.me == COLLECTOR { job.size } else { 0 };
    while missing > 0 {
        if let Some(text) = step(&mut links)? {
            println!("{text}");
            missing -= 1;
        }
    }
    // To its peers, a transport that closes early looks like a failure.
    launcher.barrier("waiting for every frame to arrive")?;
    Ok(launcher.finalize()?)
}
