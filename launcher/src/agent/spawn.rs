//! Starting one rank.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use mpi_lite_bootstrap::OPEN_MPI_GUARD;
use rustix::io::{Errno, FdFlags, fcntl_setfd};

use crate::children::Lifeline;
use crate::executable::{Executable, Found};
use crate::protocol::{Assignment, RankEvent};
use crate::topology::CpuMask;

/// A running rank and the agent's ends of its connections.
pub struct Started {
    pub child: Child,
    pub pmi: UnixStream,
    pub lifeline: Lifeline,
}

/// Starts `rank` in the host's place number `local_rank`. Without a `terminal`, its standard output is a pipe.
pub fn start(
    assignment: &Assignment,
    rank: u32,
    local_rank: usize,
    terminal: Option<OwnedFd>,
) -> Result<Started, RankEvent> {
    let executable = &assignment.programs[assignment.places[local_rank].0];
    let name = &executable.command[0];
    let found = executable.find();
    let started = match &found {
        Some(found) => start_as(found, assignment, rank, local_rank, terminal),
        // The file may be there, behind a directory that this user may not enter.
        None => Err(executable.resolve(name.as_ref()).metadata().err().unwrap_or(Errno::ISDIR.into())),
    };
    started.map_err(|error| {
        let cause = match executable.directory.as_ref().map(Path::new) {
            Some(directory) if !directory.is_dir() => {
                format!("there is no directory {}", directory.display())
            }
            _ => found
                .and_then(|found| executable.interpreter_fault(&found.file))
                .unwrap_or_else(|| error.to_string()),
        };
        // The statuses that a shell would give.
        let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
        RankEvent::NotStarted { status, cause: format!("cannot run {}: {cause}", name.display()) }
    })
}

fn start_as(
    program: &Found,
    assignment: &Assignment,
    number: u32,
    local_rank: usize,
    terminal: Option<OwnedFd>,
) -> io::Result<Started> {
    let (executable, cpus) = &assignment.places[local_rank];
    let Executable { command: words, environment, directory, .. } = &assignment.programs[*executable];
    let (pmi, theirs) = UnixStream::pair()?;
    pmi.set_nonblocking(true)?;
    let descriptor = theirs.as_raw_fd();
    let (rank, size) = (number.to_string(), assignment.job_size.to_string());

    let mut command = Command::new(&program.file);
    command.arg0(&program.name).args(&words[1..]);
    command.envs((assignment.job_size > 1).then_some(OPEN_MPI_GUARD));
    command.envs(environment.iter().map(|(name, value)| (name, value)));
    command.envs([("PMI_FD", &descriptor.to_string()), ("PMI_RANK", &rank), ("PMI_SIZE", &size)]);
    command.envs([("MPI_LITE_RANK", &rank), ("MPI_LITE_SIZE", &size)]);
    command.env("MPI_LITE_LOCAL_RANK", local_rank.to_string()).env_remove("PMIX_NAMESPACE");
    if let Some(directory) = directory {
        command.current_dir(directory).env("PWD", directory);
    }
    command.stdout(terminal.map_or_else(Stdio::piped, Stdio::from)).stderr(Stdio::piped());
    command.stdin(match assignment.stdin.includes(number) {
        true if assignment.inherits_stdin => Stdio::inherit(),
        true => Stdio::piped(),
        false => Stdio::null(),
    });

    let lifeline = Lifeline::tie(&mut command, libc::SIGKILL)?;
    let mask = (!cpus.is_empty()).then(|| CpuMask::of(cpus));
    let prepare = move || {
        // SAFETY: `theirs` stays open until the child has been started.
        fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::empty())?;
        mask.as_ref().map_or(Ok(()), CpuMask::apply)
    };
    // SAFETY: `prepare` makes only system calls, which is allowed between fork and exec.
    let child = unsafe { command.pre_exec(prepare) }.spawn()?;
    Ok(Started { child, pmi, lifeline })
}
