//! Eight bytes there and back between two processes, from C and from each form of the Rust API.
//!
//! It needs `mpicc` and `mpi-lite` on the `PATH`. Each sample is a job of its own, since where a job's
//! memory lies changes its latency by more than the languages do.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, hint};

use criterion::{Criterion, SamplingMode};
use mpi_lite::{Comm, Result};

/// Makes this program a rank. The form, the number of round trips and the reply's delay in nanoseconds follow.
const AS_RANK: &str = "--as-rank";
/// `api.c` has as many.
const WARM_UP: u64 = 1000;
/// Long enough for a future to suspend.
const LATE: Duration = Duration::from_micros(200);

fn stay_busy(delay: Duration) {
    if !delay.is_zero() {
        let start = Instant::now();
        while start.elapsed() < delay {
            hint::spin_loop();
        }
    }
}

/// Rank 0's side. Rank 1 always blocks, so a form's cost is that of one send and one receive.
fn ask(world: &Comm, form: &str, rounds: u64) -> Result<()> {
    let (mut value, mut values) = ([0.0f64], vec![0.0f64]);
    match form {
        "blocking" => {
            for _ in 0..rounds {
                world.send(&value, 1, 0)?;
                world.receive(&mut value, 1, 0)?;
            }
        }
        "wait" => {
            for _ in 0..rounds {
                values = world.start_send(values, 1, 0)?.wait()?;
                values = world.start_receive(values, 1, 0)?.wait()?.0;
            }
        }
        _ => pollster::block_on(async {
            for _ in 0..rounds {
                values = world.start_send(values, 1, 0)?.await?;
                values = world.start_receive(values, 1, 0)?.await?.0;
            }
            Result::<()>::Ok(())
        })?,
    }
    Ok(())
}

fn be_rank(form: &str, rounds: &str, delay: &str) -> Result<()> {
    mpi_lite::run(|world| {
        let (rounds, delay) = (rounds.parse()?, Duration::from_nanos(delay.parse()?));
        if world.rank() == 0 {
            ask(world, form, WARM_UP)?;
            let start = Instant::now();
            ask(world, form, rounds)?;
            println!("{}", start.elapsed().as_nanos());
            return Ok(());
        }
        let mut value = [0.0f64];
        for round in 0..WARM_UP + rounds {
            world.receive(&mut value, 0, 0)?;
            stay_busy(if round < WARM_UP { Duration::ZERO } else { delay });
            world.send(&value, 0, 0)?;
        }
        Ok(())
    })
}

/// The time that a job prints.
fn time(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Duration {
    let mut job = Command::new("mpi-lite");
    job.args(["run", "-n", "2", "--bind-to", "core"]).arg(program).args(arguments).stderr(Stdio::inherit());
    let output = job.output().expect("mpi-lite is on the PATH");
    assert!(output.status.success(), "the job failed");
    Duration::from_nanos(
        String::from_utf8_lossy(&output.stdout).trim().parse().expect("the job prints its time"),
    )
}

fn main() -> Result<()> {
    if let [_, flag, form, rounds, delay] = &Vec::from_iter(env::args())[..]
        && flag == AS_RANK
    {
        return be_rank(form, rounds, delay);
    }
    let (rust, c) = (env::current_exe().unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("api-c"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/api.c");
    let built = Command::new("mpicc").args(["-O2", "-Wall", "-Werror", source, "-o"]).arg(&c).status();
    assert!(built.expect("mpicc is on the PATH").success());

    let mut criterion = Criterion::default().sample_size(40).configure_from_args();
    let mut group = criterion.benchmark_group("round trip");
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function("C", |bencher| bencher.iter_custom(|rounds| time(&c, &[rounds.to_string()])));
    let at_once = ["blocking", "wait", "await"].map(|form| (form.to_owned(), form, Duration::ZERO));
    let late = ["blocking", "await"].map(|form| (format!("{form}, reply after {LATE:?}"), form, LATE));
    for (name, form, delay) in at_once.into_iter().chain(late) {
        let delay = delay.as_nanos().to_string();
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|rounds| time(&rust, &[AS_RANK, form, &rounds.to_string(), &delay]))
        });
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
