//! `mpi-lite bench`: starts the ranks of a benchmark, or is one of them.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use mpi_lite::transport::bootstrap::{Launcher, TransportKind, host_name};
use mpi_lite_bench::{BENCHMARKS, Benchmark, Format, Plan, Sizes};
use mpi_lite_launcher::Job;

use crate::output::Status;

/// `--tail` keeps the time of every iteration.
const MOST_ITERATIONS: i64 = 100_000_000;

const EXAMPLES: &str = "\
Examples:
  mpi-lite bench latency                                 two ranks on this host
  mpi-lite bench allreduce -n 8 -m 4:64K --validate
  mpi-lite bench bw --transport shm,tcp --plot bw.svg    side by side
  mpi-lite run -H node1,node2 mpi-lite bench latency     between two hosts";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// What to measure
    #[arg(value_parser = benchmarks())]
    benchmark: &'static Benchmark,
    /// How many ranks to start [default: 2; 256 for crowd and memory]
    #[arg(short = 'n', long = "np", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// Message sizes in bytes, doubling from MIN to MAX, such as 8:64K [default: for most, 1:4M]
    #[arg(short = 'm', long, value_name = "[MIN:]MAX")]
    message_size: Option<Sizes>,
    /// Timed iterations for each size
    #[arg(short = 'i', long, value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_ITERATIONS))]
    iterations: Option<u32>,
    /// Untimed iterations before them
    #[arg(short = 'x', long, value_name = "N", value_parser = value_parser!(u32).range(..=MOST_ITERATIONS))]
    warmup: Option<u32>,
    /// Check every byte that arrives
    #[arg(short = 'c', long, alias = "validation")]
    validate: bool,
    /// Add the 50th, 90th and 99th percentile of the time
    #[arg(short = 'z', long, alias = "tail-lat")]
    tail: bool,
    /// Measure each of these, and show them side by side [default: the best that works]
    #[arg(short = 't', long, alias = "transports", value_name = "LIST", value_delimiter = ',', value_parser = transports())]
    transport: Vec<TransportKind>,
    /// Print JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
    /// Also draw the figures
    #[arg(long, value_name = "FILE.svg", value_parser = svg_file)]
    plot: Option<PathBuf>,
    /// A rank's own output is a pipe, so the command that starts it passes on its host and terminal.
    #[arg(long, hide = true, num_args = 2)]
    progress_on: Vec<String>,
}

fn benchmarks() -> impl TypedValueParser<Value = &'static Benchmark> {
    PossibleValuesParser::new(BENCHMARKS.iter().map(|it| PossibleValue::new(it.name).help(it.about)))
        .try_map(|name| BENCHMARKS.iter().find(|it| it.name == name).ok_or("unknown"))
}

fn transports() -> impl TypedValueParser<Value = TransportKind> {
    PossibleValuesParser::new(TransportKind::ALL.map(TransportKind::name))
        .try_map(|name| TransportKind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("unknown"))
}

fn svg_file(name: &str) -> Result<PathBuf, &'static str> {
    let is_svg = name.to_ascii_lowercase().ends_with(".svg");
    is_svg.then(|| name.into()).ok_or("plots are SVG, so the name must end in .svg")
}

/// The terminal that standard error is, if it can show a progress bar.
fn own_terminal() -> Option<PathBuf> {
    let is_capable = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb");
    fs::read_link("/proc/self/fd/2").ok().filter(|_| is_capable)
}

pub fn main(options: Options) -> Status {
    let plan = Plan {
        benchmark: options.benchmark,
        sizes: options.message_size.unwrap_or_default(),
        iterations: options.iterations,
        warmup: options.warmup,
        validate: options.validate,
        tail: options.tail,
        transports: options.transport,
        format: match (options.json, options.csv) {
            (true, _) => Format::Json,
            (_, true) => Format::Csv,
            _ => Format::Table,
        },
        plot: options.plot,
        terminal: match &options.progress_on[..] {
            [host, terminal] if *host == host_name() => Some(terminal.into()),
            _ => own_terminal(),
        },
        ranks: options.ranks,
    };
    if Launcher::detect()? != Launcher::None {
        return mpi_lite_bench::run(&plan).map(|()| ExitCode::SUCCESS);
    }

    let ranks = plan.ranks.unwrap_or(plan.benchmark.ranks);
    plan.check(ranks)?;
    let mut command: Vec<OsString> = vec![env::current_exe()?.into(), "bench".into()];
    if let Some(terminal) = plan.terminal {
        command.extend(["--progress-on".into(), host_name().into(), terminal.into()]);
    }
    command.extend(env::args_os().skip(2));
    crate::run::launch(&Job::new(ranks, command))
}
