//! What the launcher and its agents tell each other.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::children::Lifeline;
use crate::executable::Executable;
use crate::{Stdin, Topology};

/// The launcher's end of an agent. Dropping it ends the agent and its ranks.
pub struct AgentHandle {
    pub send: Box<dyn Fn(Command)>,
    /// Ends the command that started a remote agent.
    pub _lifeline: Option<Lifeline>,
}

/// From the launcher to an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Start(Assignment),
    /// Every rank is in the barrier; this is what they published.
    Release(Vec<(String, String)>),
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
}

/// One host's part of the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub job_size: u32,
    pub programs: Vec<Executable>,
    pub ranks: Vec<Placement>,
    pub stdin: Stdin,
    /// Whether the rank that reads gets the launcher's own descriptor, instead of [`Command::Input`].
    pub inherits_stdin: bool,
    pub uses_terminals: bool,
}

/// One rank on a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub rank: u32,
    pub program: usize,
    /// The kernel's numbers. Empty leaves the rank unbound.
    pub cpus: Vec<u32>,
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
    Rank(u32, Step),
    Output(u32, Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// A rank has taken all of so many fragments of input.
    InputTaken(u64),
    Warning(String),
    /// The agent cannot go on.
    Failed(String),
    /// The last report: all ranks are gone, and all their output has been sent.
    Done,
}

/// Something that a rank did.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    NotStarted {
        status: u8,
        cause: String,
    },
    Joined,
    Published(String, String),
    EnteredBarrier(String),
    Described(Vec<u8>),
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
