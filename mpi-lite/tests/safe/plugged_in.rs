//! Jobs with a transport of the program's own.

use std::sync::Arc;

use mpi_lite::testing::try_run_with;
use mpi_lite::transport::bootstrap::{Bootstrap, Settings};
use mpi_lite::transport::{
    Capabilities, Connection, Header, Job, Network, Payload, Peer, Result, Router, Sink, Transport, Wait,
};

/// It takes the first frame, and panics at the second.
struct Fragile(bool);

// SAFETY: it is never lent any memory.
unsafe impl Transport for Fragile {
    fn capabilities(&self, _: Peer) -> Capabilities {
        Capabilities::new("fragile", 0)
    }

    fn try_send(&mut self, _: Peer, _: Header, payload: Payload) -> Option<usize> {
        assert!(!std::mem::replace(&mut self.0, true), "a second frame");
        Some(payload.size())
    }

    fn progress(&mut self, _: Option<Peer>, _: &mut dyn Sink) -> Result<()> {
        Ok(())
    }

    fn arm(&mut self) -> Wait {
        Wait::FOREVER
    }
}

impl Network for Fragile {
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, _: Peer, _: &[u8]) -> Connection {
        Connection::Ready(String::new())
    }
}

fn open(job: &Job, launcher: Arc<dyn Bootstrap>) -> Result<Router> {
    Router::over(Box::new(Fragile(false)), job, launcher)
}

#[test]
fn shared_memory_still_serves_the_ranks_of_one_host() {
    let names = try_run_with(2, &Settings::default(), open, |world| {
        world.barrier()?;
        Ok(world.transport_to(1 - world.rank()))
    });
    assert_eq!(names.unwrap(), [Some("shm"); 2]);
}

#[test]
fn a_panic_in_a_transport_ends_the_job_and_unwinds_past_no_posted_receive() {
    let settings = Settings { transports: Some(Vec::new()), ..Settings::default() };
    let error = try_run_with(2, &settings, open, |world| {
        let other = 1 - world.rank();
        let incoming = world.start_receive(vec![0u8; 8], other, 0)?;
        let send_twice =
            std::panic::AssertUnwindSafe(|| [(); 2].map(|()| world.start_send(vec![1u8], other, 0)));
        assert!(std::panic::catch_unwind(send_twice).is_ok(), "the panic reached the program");
        Ok(incoming.wait().map(drop)?)
    });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("a transport panicked"), "{error}");
}
