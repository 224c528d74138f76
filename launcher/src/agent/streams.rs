//! A rank's standard streams: output in whole lines, and input without blocking.

use std::mem;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionbio, ioctl_fionread, read, retry_on_intr, write};

/// A prompt must show before its user wonders, yet a line written in pieces should stay whole.
const QUIET: Duration = Duration::from_millis(200);
/// Output without newlines is passed on in pieces of this size.
const LONGEST_LINE: usize = 1 << 20;

/// Standard output or standard error.
pub struct Lines {
    /// `None` after its end.
    pub pipe: Option<OwnedFd>,
    partial: Vec<u8>,
    last_read: Instant,
}

impl Lines {
    pub fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self { pipe: pipe.map(Into::into), partial: Vec::new(), last_read: Instant::now() }
    }

    /// Reads a pipe that is ready, and gives what should be shown now.
    pub fn read(&mut self) -> Vec<u8> {
        let old = self.partial.len();
        if self.fill() == 0 {
            self.pipe = None;
        }
        self.last_read = Instant::now();
        let end = match self.partial[old..].iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => old + newline + 1,
            None if self.pipe.is_none() || self.partial.len() >= LONGEST_LINE => self.partial.len(),
            None => return Vec::new(),
        };
        let rest = self.partial.split_off(end);
        mem::replace(&mut self.partial, rest)
    }

    /// When an unfinished line should be shown anyway.
    pub fn deadline(&self) -> Option<Instant> {
        (!self.partial.is_empty()).then(|| self.last_read + QUIET)
    }

    pub fn take_partial(&mut self) -> Vec<u8> {
        mem::take(&mut self.partial)
    }

    /// All that has been written so far, without waiting for the end.
    pub fn drain(&mut self) -> Vec<u8> {
        self.fill();
        self.take_partial()
    }

    fn fill(&mut self) -> usize {
        let Some(pipe) = &self.pipe else { return 0 };
        let Ok(waiting @ 1..) = ioctl_fionread(pipe) else { return 0 };
        self.partial.reserve(waiting as usize);
        retry_on_intr(|| read(pipe, spare_capacity(&mut self.partial))).unwrap_or(0)
    }
}

/// Rank 0's standard input, when it is forwarded.
#[derive(Default)]
pub struct Feed {
    pipe: Option<OwnedFd>,
    pending: Vec<u8>,
}

impl Feed {
    pub fn new(pipe: OwnedFd) -> std::io::Result<Self> {
        ioctl_fionbio(&pipe, true)?;
        Ok(Self { pipe: Some(pipe), pending: Vec::new() })
    }

    /// Takes the next bytes, or none for the end.
    pub fn push(&mut self, bytes: Vec<u8>) {
        if bytes.is_empty() {
            self.pipe = None;
        }
        self.pending = bytes;
    }

    /// The pipe, while there is something to write to it.
    pub fn waiting(&self) -> Option<&OwnedFd> {
        self.pipe.as_ref().filter(|_| !self.pending.is_empty())
    }

    /// Writes what fits, and tells whether more is wanted.
    pub fn write(&mut self) -> bool {
        let Some(pipe) = self.waiting() else { return false };
        match write(pipe, &self.pending) {
            Ok(count) => drop(self.pending.drain(..count)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => self.pipe = None,
        }
        self.pending.is_empty()
    }
}
