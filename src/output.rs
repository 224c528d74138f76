//! What every subcommand gives its user: text, a version, and an exit status.

use std::env;
use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};

/// The version and, if it was built in a checkout, the commit.
pub const VERSION: &str = env!("STAMPED_VERSION");

/// The status to exit with, or what to tell the user.
pub type Status = Result<ExitCode, Box<dyn Error>>;

/// Writes to standard output, with colours only where they are wanted. The reader may have left.
pub fn print(text: &str) -> io::Result<()> {
    // A rank writes to a pseudo-terminal even if the job's output goes to a file.
    let choice = if env::var_os("MPI_LITE_RANK").is_some() { ColorChoice::Never } else { ColorChoice::Auto };
    match AutoStream::new(io::stdout(), choice).write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
