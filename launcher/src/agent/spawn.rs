//! Starting one rank.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::io::{FdFlags, fcntl_setfd};

use crate::children::Lifeline;
use crate::plan::CpuMask;
use crate::protocol::{Assignment, Executable, Input, Step};

/// A running rank and the agent's ends of its connections.
pub struct Started {
    pub child: Child,
    pub pmi: UnixStream,
    pub lifeline: Lifeline,
}

/// Starts the host's rank number `local_rank`.
pub fn start(assignment: &Assignment, local_rank: usize) -> Result<Started, Step> {
    let executable = &assignment.programs[assignment.ranks[local_rank].program];
    let program = Path::new(&executable.command[0]);
    let not_found = |error: &io::Error| error.kind() == ErrorKind::NotFound;
    let mut started = start_as(program, assignment, local_rank);
    // As with other launchers, a bare name that is not on PATH may be in the working directory.
    // The search says "permission denied" if it met a directory that this user may not enter.
    if started.is_err() && program.components().count() == 1 {
        let nearby = start_as(&Path::new(".").join(program), assignment, local_rank);
        started = if nearby.as_ref().is_err_and(not_found) { started } else { nearby };
    }
    started.map_err(|error| {
        let cause = match executable.directory.as_ref().map(Path::new) {
            Some(directory) if !directory.is_dir() => {
                format!("there is no directory {}", directory.display())
            }
            _ => error.to_string(),
        };
        // The statuses that a shell would give.
        let status = if not_found(&error) { 127 } else { 126 };
        Step::NotStarted { status, cause: format!("cannot run {}: {cause}", program.display()) }
    })
}

fn start_as(program: &Path, assignment: &Assignment, local_rank: usize) -> io::Result<Started> {
    let seat = &assignment.ranks[local_rank];
    let Executable { command: words, environment, directory } = &assignment.programs[seat.program];
    let (pmi, theirs) = UnixStream::pair()?;
    pmi.set_nonblocking(true)?;
    let descriptor = theirs.as_raw_fd();
    let (rank, size) = (seat.rank.to_string(), assignment.job_size.to_string());

    let mut command = Command::new(program);
    command.args(&words[1..]).envs(environment.iter().map(|(name, value)| (name, value)));
    command.envs([("PMI_FD", &descriptor.to_string()), ("PMI_RANK", &rank), ("PMI_SIZE", &size)]);
    command.envs([("MPI_LITE_RANK", &rank), ("MPI_LITE_SIZE", &size)]);
    command.env("MPI_LITE_LOCAL_RANK", local_rank.to_string()).env_remove("PMIX_NAMESPACE");
    if let Some(directory) = directory {
        command.current_dir(directory).env("PWD", directory);
    }
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).stdin(match (seat.rank, assignment.input) {
        (0, Input::Inherited) => Stdio::inherit(),
        (0, Input::Forwarded) => Stdio::piped(),
        _ => Stdio::null(),
    });

    let lifeline = Lifeline::tie(&mut command, libc::SIGKILL)?;
    let mask = (!seat.cpus.is_empty()).then(|| CpuMask::of(&seat.cpus));
    let prepare = move || {
        // SAFETY: `theirs` stays open until the child has been started.
        fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::empty())?;
        mask.as_ref().map_or(Ok(()), CpuMask::apply)
    };
    // SAFETY: `prepare` makes only system calls, which is allowed between fork and exec.
    let child = unsafe { command.pre_exec(prepare) }.spawn()?;
    Ok(Started { child, pmi, lifeline })
}
