//! The `mpi-lite` command.

mod bench;
mod doctor;
mod manual;
mod output;
mod run;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use mpi_lite::transport::bootstrap::say;
use mpi_lite_launcher::{AGENT_FLAG, serve_as_agent};

use output::{Status, VERSION};

const EXAMPLES: &str = "\
Examples:
  mpi-lite run -n 4 ./solver     start four ranks
  mpi-lite bench latency         measure this host
  mpi-lite doctor                see what a job would use here, and why

Environment:
  MPI_LITE_TRANSPORT     use only these, out of shm, verbs, ofi and tcp
  MPI_LITE_INTERFACES    interfaces, RDMA devices, globs or CIDR ranges to use; a leading ^ excludes
  MPI_LITE_PORTS         the range for every listener, such as 4100-4199
  MPI_LITE_TIMEOUT       seconds before an unreachable peer is an error
  MPI_LITE_LOG           at info, each rank says which path it took to each peer
  MPI_LITE_PROFILE       1 prints a profile at the end; a file name also gets it as an HTML page
  NO_COLOR               print no colours";

/// A small, fast MPI.
#[derive(Parser)]
#[command(name = "mpi-lite", version = VERSION, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure latency, bandwidth and more, as the OSU benchmarks do
    #[command(display_order = 1)]
    Bench(bench::Options),
    /// Check this host, the paths between hosts, or a program
    Doctor(doctor::Options),
    /// Print a script that completes this command in a shell
    #[command(after_help = manual::COMPLETION_EXAMPLES)]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Print the man page of the command, or of a subcommand
    #[command(hide = true)]
    Manual { subcommand: Option<String> },
}

/// Every subcommand and option.
fn grammar() -> clap::Command {
    Arguments::command().subcommand(run::Options::command().name("run").display_order(0))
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
        [_, flag, rest @ ..] if flag == AGENT_FLAG => {
            // SAFETY: this command has only read its arguments, and has started no thread.
            unsafe { serve_as_agent(rest) }?;
            Ok(ExitCode::SUCCESS)
        }
        [name, rest @ ..] if is_mpiexec(name) => run::main(rest),
        // `run` has spellings of its own, such as `-np`, so it gets its words untouched.
        [_, command, rest @ ..] if command == "run" => run::main(rest),
        _ => match Arguments::from_arg_matches(&grammar().get_matches_from(words))?.command {
            Command::Bench(options) => bench::main(options),
            Command::Doctor(options) => doctor::main(options),
            Command::Completions { shell } => manual::completions(grammar(), shell),
            Command::Manual { subcommand } => manual::page(grammar(), subcommand.as_deref()),
        },
    }
}
