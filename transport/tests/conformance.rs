//! The conformance suite on each built-in transport, with ranks as threads.

use std::sync::Arc;
use std::thread;

use mpi_lite_transport::bootstrap::{Settings, TransportKind, in_process};
use mpi_lite_transport::{Job, Router, conformance};

fn check(kind: TransportKind, name: &str, ranks: u32) {
    thread::scope(|scope| {
        for bootstrap in in_process(ranks) {
            scope.spawn(move || {
                let settings = Settings { transports: Some(vec![kind]), ..Settings::default() };
                let job = Job::join(&*bootstrap, settings).unwrap();
                conformance::check(Router::open(&job, Arc::clone(&bootstrap)).unwrap(), &*bootstrap, name);
                bootstrap.finalize().unwrap();
            });
        }
    });
}

#[test]
fn shared_memory() {
    check(TransportKind::Shm, "shm", 3);
}

#[test]
fn shared_memory_with_many_rings() {
    check(TransportKind::Shm, "shm", 12);
}

#[test]
fn tcp() {
    check(TransportKind::Tcp, "tcp", 4);
}
