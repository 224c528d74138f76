//! The `mpi-lite` command.

mod bench;
mod run;

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mpi_lite_launcher::{AGENT_FLAG, serve_as_agent};

/// The version and, if it was built in a checkout, the commit.
const VERSION: &str = env!("STAMPED_VERSION");

/// The status to exit with, or what to tell the user.
type Status = Result<ExitCode, Box<dyn Error>>;

/// A small, fast MPI.
#[derive(Parser)]
#[command(name = "mpi-lite", version = VERSION)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a job; `mpiexec` and `mpirun` do the same
    #[command(disable_help_flag = true)]
    Run {
        /// See `mpi-lite run --help`
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Measure latency, bandwidth and more, as the OSU benchmarks do
    Bench(bench::Options),
}

fn main() -> ExitCode {
    dispatch(&env::args_os().collect::<Vec<_>>()).unwrap_or_else(|error| {
        say(&error.to_string());
        ExitCode::FAILURE
    })
}

fn dispatch(words: &[OsString]) -> Status {
    let is_mpiexec = |name: &OsString| {
        Path::new(name).file_prefix().is_some_and(|name| name == "mpiexec" || name == "mpirun")
    };
    match words {
        [_, flag, rest @ ..] if flag == AGENT_FLAG => Ok(serve_as_agent(rest).map(|()| ExitCode::SUCCESS)?),
        [name, rest @ ..] if is_mpiexec(name) => run::main(rest),
        // `run` has spellings of its own, such as `-np`, so it gets its words untouched.
        [_, command, rest @ ..] if command == "run" => run::main(rest),
        _ => match Arguments::parse_from(words).command {
            Command::Run { arguments } => run::main(&arguments),
            Command::Bench(options) => bench::main(options),
        },
    }
}

/// Prints a line on standard error, which may be closed.
fn say(message: &str) {
    let _ = io::stderr().write_all(format!("mpi-lite: {message}\n").as_bytes());
}
