//! What the launcher and its agents tell each other.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::executable::Executable;
use crate::record::Record;
use crate::runs::Runs;
use crate::{Stdin, Topology};

/// A command on its way down the tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Addressed {
    pub hosts: Runs,
    pub command: Command,
}

/// From the launcher to an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Starts the agent of another host.
    Connect(Invocation),
    /// Says what to run. Hosts that differ only in the numbers of their ranks share one.
    Prepare(Assignment),
    /// Starts these ranks, one in each place of the assignment.
    Start(Runs),
    /// Every rank is in the barrier; this is what they published.
    Release(Vec<Record>),
    /// Bytes for the ranks that read; none at the end. The next come after [`Report::InputTaken`].
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// So many bytes of output have left the launcher.
    OutputTaken(usize),
    Describe,
    /// Passes a signal on.
    Signal(i32),
    /// Passes on a signal that ends the job. The ranks' children may then run until [`Command::Kill`].
    End(i32),
    Kill,
    /// From the parent, once all agents on a link are done. `srun` stops passing input on if one of them exits early.
    Leave,
}

/// A command line that starts agents.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub words: Vec<String>,
    /// Variables that the command must not see.
    pub unset: Vec<OsString>,
    /// The launcher's working directory.
    pub directory: Option<OsString>,
    /// The number and the name of each host that it reaches.
    pub hosts: Vec<(usize, String)>,
    /// How long an agent may take to answer at first, and how long it may be silent later.
    pub timeout: Duration,
    pub silence_limit: Duration,
}

/// One host's part of the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub job_size: u32,
    pub programs: Vec<Executable>,
    /// For each rank, the number of its program, and its CPUs. No CPUs leave it unbound.
    pub places: Vec<(usize, Vec<u32>)>,
    pub stdin: Stdin,
    /// Whether the rank that reads gets the launcher's own descriptor, instead of [`Command::Input`].
    pub inherits_stdin: bool,
    pub uses_terminals: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

/// From an agent to the launcher.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A remote agent is ready.
    Hello(Topology),
    Rank(u32, RankEvent),
    /// It comes before the host's last rank enters the barrier.
    Published(Record),
    Output(u32, Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// A rank has taken all of so many fragments of input.
    InputTaken(u64),
    Warning(String),
    /// The agent cannot go on.
    Failed(String),
    /// From the host's parent: its agent could not be started.
    Unreached(String),
    /// From the host's parent: it has been stopped or cut off for 30 s.
    Silent,
    /// From the host's parent: it is gone, and so is the way to the hosts behind it.
    Lost(String),
    /// The last report on a link: all ranks behind it are gone, and all their output has been sent.
    Done,
}

/// Something that a rank did.
#[derive(Debug, Serialize, Deserialize)]
pub enum RankEvent {
    NotStarted {
        status: u8,
        cause: String,
    },
    Joined,
    /// What the barrier is for. Only the first rank of each host says so.
    EnteredBarrier(Option<String>),
    Described(Vec<u8>),
    /// The cause and the stack of the fatal signal of which it is about to die.
    Crashed(String),
    Finalized,
    Aborted {
        code: i32,
        message: String,
    },
    Exited(u8),
    Killed(i32),
    /// The kernel stopped it with this signal, for using the launcher's terminal.
    StoppedAtTerminal(i32),
}

/// Writes a message for another process of this host: its length, then its bytes.
pub fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    pipe.write_all(&[&bytes.len().to_ne_bytes()[..], &bytes].concat())
}

/// Reads what [`send`] wrote. The pipe's end is an error.
pub fn receive<T: DeserializeOwned>(mut pipe: impl Read) -> io::Result<T> {
    let mut length = [0; _];
    pipe.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    pipe.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
