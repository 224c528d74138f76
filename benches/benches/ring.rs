//! The shared-memory ring, with no protocol above it.

use std::hint::black_box;
use std::sync::Arc;
use std::thread;

use criterion::{BenchmarkId, Criterion, Throughput};
use mpi_lite::transport::bootstrap::{Settings, TransportKind, in_process};
use mpi_lite::transport::shm::Take;
use mpi_lite::transport::{Job, Payload, Peer, Router};

/// One in the slot itself, one in a single frame, and one in several.
const SIZES: [usize; 3] = [8, 1024, 8192];
const STOP: [u64; 2] = [1, 0];

/// Both ends of a job of two ranks.
fn connect() -> [Router; 2] {
    let opening = in_process(2).into_iter().map(|bootstrap| {
        thread::spawn(move || {
            let settings = Settings { transports: Some(vec![TransportKind::Shm]), ..Settings::default() };
            Router::open(&Job::join(&*bootstrap, settings).unwrap(), Arc::clone(&bootstrap)).unwrap()
        })
    });
    let opening: [_; 2] = opening.collect::<Vec<_>>().try_into().unwrap();
    opening.map(|thread| thread.join().unwrap())
}

/// Sends `data` in as many frames as the transport cuts it into.
fn send(router: &mut Router, to: Peer, header: [u64; 2], mut data: &[u8]) {
    if router.try_send(to, header, data.into(), false).is_some() {
        return;
    }
    while !data.is_empty() {
        data = &data[router.try_send(to, header, Payload::from(data).divisible(), false).unwrap_or(0)..];
    }
}

/// Spins until frames have filled `into`, and gives the header of the last.
fn receive(router: &mut Router, from: Peer, into: &mut [u8]) -> [u64; 2] {
    let (shm, mut into, mut last) = (router.shm().unwrap(), black_box(into), [0; 2]);
    while !into.is_empty() {
        shm.take_frames(from, u32::MAX, |header, payload| {
            into.split_off_mut(..payload.len()).unwrap().copy_from_slice(payload);
            last = header;
            Take::Last
        });
    }
    last
}

/// One thread at both ends shows the work alone. Two add the trips of cache lines between cores.
fn ring(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ring");
    for size in SIZES {
        let ([mut near, mut far], mut data) = (connect(), vec![1; size]);
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::new("one way on one core", size), |bencher| {
            bencher.iter(|| {
                send(&mut near, Peer(1), [0; 2], &data);
                receive(&mut far, Peer(0), &mut data)
            });
        });

        group.throughput(Throughput::Bytes(2 * size as u64));
        group.bench_function(BenchmarkId::new("round trip between cores", size), |bencher| {
            thread::scope(|threads| {
                threads.spawn(|| {
                    let mut data = vec![0; size];
                    while receive(&mut far, Peer(0), &mut data) != STOP {
                        send(&mut far, Peer(0), [0; 2], &data);
                    }
                });
                bencher.iter(|| {
                    send(&mut near, Peer(1), [0; 2], &data);
                    receive(&mut near, Peer(1), &mut data)
                });
                send(&mut near, Peer(1), STOP, &data);
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    ring(&mut criterion);
    criterion.final_summary();
}
