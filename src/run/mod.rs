//! `mpi-lite run`: the flags of Open MPI's and Hydra's `mpiexec`, turned into a job.

mod abi;
mod options;
mod spelling;
mod unknown;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ContextKind;
use clap::{CommandFactory, FromArgMatches};
use mpi_lite::transport::bootstrap::say;
use mpi_lite_launcher::{self as launcher, Job};

use crate::doctor;
use crate::output::{Status, print};
pub use options::Options;
use options::seconds;
use spelling::respell;

/// The status with which clap refuses a command line.
const USAGE_STATUS: u8 = 2;
/// With these, ranks may load other libraries than those that their program names.
const LOADER_VARIABLES: [&str; 3] = ["LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT"];

/// Runs the job that `words` describe.
pub fn main(words: &[OsString]) -> Status {
    // Other launchers read this too. What is no length of time, such as MPICH's -1, sets no limit.
    let timeout = env::var("MPIEXEC_TIMEOUT").ok().and_then(|text| seconds(&text).ok());
    let mut job = Job { timeout, ..Job::default() };
    let (mut parser, mut dry_run, mut ignored) = (Options::command(), false, Vec::new());
    let mut abi = None;
    parser.build();
    for words in words.split(|word| word == ":") {
        let words = match respell(&parser, words) {
            Ok(words) => words,
            Err(unknown_option) => {
                say(&unknown_option);
                return Ok(USAGE_STATUS.into());
            }
        };
        let matches = parser.try_get_matches_from_mut(words).unwrap_or_else(|mut error| {
            // This tip would have a value that begins with a dash run as the program.
            error.remove(ContextKind::Suggested);
            error.exit()
        });
        let options = Options::from_arg_matches(&matches)?;
        dry_run |= options.dry_run;
        abi = options.abi.or(abi);
        ignored.extend(options.mca.iter().step_by(2).cloned());
        options.add_to(&mut job)?;
    }
    if !ignored.is_empty() {
        say(&format!("ignoring --mca {}: these are settings of Open MPI", ignored.join(", ")));
    }
    abi.map_or(Ok(()), |abi| abi.apply_to(&mut job))?;
    for number in 0..job.programs.len() {
        job.programs[number].cannot_join = why_it_cannot_join(&job, number);
    }
    if dry_run {
        print(&launcher::dry_run(&job)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    launch(&job)
}

/// Why program `number` would run as jobs of one rank, if its file tells.
fn why_it_cannot_join(job: &Job, number: usize) -> Option<String> {
    let mut chosen = job.environment.iter().chain(&job.programs[number].environment);
    let is_redirected = env::var_os("LD_PRELOAD").is_some_and(|list| !list.is_empty())
        || chosen.any(|(name, value)| {
            LOADER_VARIABLES.iter().any(|known| name == known) && env::var_os(name).as_ref() != Some(value)
        });
    if is_redirected { None } else { doctor::why_it_cannot_join(&job.file_of(number)?) }
}

/// Runs a job as this process's only work, and prints why it failed if it did.
pub fn launch(job: &Job) -> Status {
    // SAFETY: this command has only read its arguments, and has started no thread.
    let outcome = unsafe { launcher::run(job, mpi_lite::deadlock::table) }?;
    if let Some(cause) = outcome.cause {
        let crash = outcome.crash.as_deref().map(mpi_lite_stack::explain_crash);
        say(&format!("{cause}\n{}", crash.unwrap_or_default()));
    }
    Ok(outcome.status.into())
}
