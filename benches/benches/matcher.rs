//! The cost of one message from a rank to itself, with many others in a queue. It should not grow with them.

use criterion::{BenchmarkId, Criterion};
use mpi_lite::{Any, Comm, Result, Source};

const DEPTHS: [u32; 4] = [0, 16, 1024, 65_536];

/// A receive is posted behind `depth` others, and its message arrives.
fn posted(criterion: &mut Criterion, world: &Comm, name: &str, source: impl Source + Copy) -> Result<()> {
    for depth in DEPTHS {
        let waiting: Result<Vec<_>> =
            (0..depth).map(|tag| world.start_receive(vec![0u8], source, tag)).collect();
        criterion.benchmark_group("posted").bench_function(BenchmarkId::new(name, depth), |bencher| {
            bencher.iter(|| world.send_receive(&[1u8], 0, &mut [0], source, depth).unwrap());
        });
        drop(waiting?);
    }
    Ok(())
}

/// A message arrives behind `depth` others, and is received.
fn unexpected(criterion: &mut Criterion, world: &Comm, name: &str, source: impl Source + Copy) -> Result<()> {
    for depth in DEPTHS {
        (0..depth).try_for_each(|tag| world.send(&[1u8], 0, tag))?;
        criterion.benchmark_group("unexpected").bench_function(BenchmarkId::new(name, depth), |bencher| {
            bencher.iter(|| {
                world.send(&[1u8], 0, depth).and_then(|()| world.probe::<u8>(source, depth)).unwrap();
                world.receive(&mut [0u8], source, depth).unwrap()
            });
        });
        (0..depth).try_for_each(|tag| world.receive(&mut [0u8], 0, tag).map(drop))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    mpi_lite::run(|world| {
        let criterion = &mut Criterion::default().configure_from_args();
        posted(criterion, world, "named source", 0)?;
        posted(criterion, world, "any source", Any)?;
        unexpected(criterion, world, "named source", 0)?;
        unexpected(criterion, world, "any source", Any)?;
        criterion.final_summary();
        Ok(())
    })
}
