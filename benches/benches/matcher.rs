//! The cost of matching one message, with many others in the queue. It should not grow with them.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use mpi_lite::engine::{ANY_SOURCE, Context, Envelope, Lane, Posted, RequestId, Unexpected};

const DEPTHS: [i32; 4] = [0, 16, 1024, 65_536];
const SOURCES: [(&str, i32); 2] = [("named source", 1), ("any source", ANY_SOURCE)];

fn envelope(source: i32, tag: i32) -> Envelope {
    Envelope::new(Context::WORLD, Lane::PointToPoint, source, tag)
}

fn id(tag: i32) -> RequestId {
    RequestId::from_number(tag as u32 + 3).unwrap()
}

/// A receive is posted behind `depth` others, and its message arrives.
fn posted(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("posted");
    for (name, source) in SOURCES {
        for depth in DEPTHS {
            let mut queue = Posted::default();
            (0..depth).for_each(|tag| queue.push(envelope(source, tag), id(tag)));
            group.bench_function(BenchmarkId::new(name, depth), |bencher| {
                bencher.iter(|| {
                    queue.push(black_box(envelope(source, depth)), id(depth));
                    assert_eq!(queue.take(black_box(envelope(1, depth))), Some(id(depth)));
                });
            });
        }
    }
}

/// A message arrives behind `depth` others, and is received.
fn unexpected(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("unexpected");
    for (name, source) in SOURCES {
        for depth in DEPTHS {
            let mut queue = Unexpected::<()>::default();
            (0..depth).for_each(|tag| _ = queue.push(envelope(1, tag)));
            group.bench_function(BenchmarkId::new(name, depth), |bencher| {
                bencher.iter(|| {
                    queue.push(black_box(envelope(1, depth)));
                    let found = queue.find(black_box(envelope(source, depth)));
                    queue.remove(found.unwrap());
                });
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    posted(&mut criterion);
    unexpected(&mut criterion);
    criterion.final_summary();
}
