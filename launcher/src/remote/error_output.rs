//! What `ssh`, `srun` or the far side says on standard error, kept to explain a failure.

use std::io::{PipeReader, Read};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// How much of the end is shown.
const SHOWN: usize = 4096;
/// Later text is dropped, but still read so that the writer never blocks.
const KEPT: usize = 16 * SHOWN;
/// A command may close its output just before it says why.
const STRAGGLING: Duration = Duration::from_millis(200);

pub struct ErrorOutput {
    /// `None` after its end.
    pub pipe: Option<PipeReader>,
    said: Vec<u8>,
}

impl ErrorOutput {
    pub fn new(pipe: PipeReader) -> Self {
        Self { pipe: Some(pipe), said: Vec::new() }
    }

    /// Reads once.
    pub fn read(&mut self) {
        let mut fragment = [0; SHOWN];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut fragment)) {
            Some(Ok(count @ 1..)) if self.said.len() < KEPT => self.said.extend(&fragment[..count]),
            Some(Ok(1..)) => {}
            _ => self.pipe = None,
        }
    }

    /// Reads until the command has ended, or has been quiet for a moment.
    pub fn await_last_words(&mut self) {
        let moment = Timespec::try_from(STRAGGLING).ok();
        while let Some(pipe) = self.pipe.as_ref().filter(|_| self.said.len() < KEPT)
            && poll(&mut [PollFd::new(pipe, PollFlags::IN)], moment.as_ref()) == Ok(1)
        {
            self.read();
        }
    }

    /// The first host of which `srun` has said that it failed, or its task.
    pub fn failed_host(&self) -> Option<&str> {
        let lines = self.said.split_inclusive(|&byte| byte == b'\n');
        lines.filter_map(|line| str::from_utf8(line).ok()?.strip_suffix('\n')).find_map(|line| {
            let error = line.strip_prefix("srun: error: ")?;
            error.strip_prefix("Node failure on ").or_else(|| Some(error.split_once(": task ")?.0))
        })
    }

    /// The last lines, indented, to follow a message.
    pub fn quote(&self) -> String {
        let said = String::from_utf8_lossy(&self.said[self.said.len().saturating_sub(SHOWN)..]);
        said.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("\n  {line}")).collect()
    }
}
