//! A service on tokio. On each rank a timer takes readings, a channel queues them, and a task sends them to
//! rank 0, which adds them up meanwhile. Between two readings every thread sleeps.
//!
//!     cargo build --example service && time mpi-lite run -n 4 target/debug/examples/service [MILLISECONDS]

use std::env;
use std::time::Duration;

use mpi_lite::{Any, OwnedComm, Result};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::{runtime, time};

const READINGS: u64 = 5;

async fn measure(period: Duration, queue: Sender<u64>) {
    for reading in 1..=READINGS {
        time::sleep(period).await;
        queue.send(reading).await.expect("the forwarder is running");
    }
}

/// Sends each reading, and then `None`.
async fn forward(world: OwnedComm, mut queue: Receiver<u64>) -> Result<()> {
    loop {
        let reading = queue.recv().await;
        world.start_send_object(&reading, 0, 0)?.await?;
        if reading.is_none() {
            return Ok(());
        }
    }
}

async fn collect(world: OwnedComm, patience: Duration) -> Result<Vec<u64>> {
    let (mut readings, mut senders) = (Vec::new(), world.size());
    while senders > 0 {
        // A timeout drops the receive, which loses no message.
        let Ok(message) = time::timeout(patience, world.start_receive_object(Any, 0)?).await else {
            eprintln!("still waiting for {senders} ranks");
            continue;
        };
        match message?.0 {
            Some(reading) => readings.push(reading),
            None => senders -= 1,
        }
    }
    Ok(readings)
}

fn main() -> Result<()> {
    mpi_lite::run(|world| {
        let period = Duration::from_millis(env::args().nth(1).map_or(Ok(1000), |word| word.parse())?);
        runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
            let (sender, receiver) = mpsc::channel(16);
            tokio::spawn(measure(period, sender));
            let forwarder = tokio::spawn(forward(world.share_owned(), receiver));
            if world.rank() == 0 {
                let readings = tokio::spawn(collect(world.share_owned(), 2 * period)).await??;
                println!("{} readings add up to {}", readings.len(), readings.iter().sum::<u64>());
            }
            Ok(forwarder.await??)
        })
    })
}
