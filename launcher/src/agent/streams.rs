//! A rank's standard streams: output in whole lines, and input without blocking.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{io, mem};

use rustix::buffer::spare_capacity;
use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, ioctl_fionbio, read, write};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

/// A prompt must show before its user wonders, yet a line written in fragments should stay whole.
const QUIET: Duration = Duration::from_millis(200);
/// A line that keeps growing, such as a row of dots, is held back no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Output without newlines is passed on in fragments of this size.
const LONGEST_LINE: usize = 1 << 20;
/// What one stream may deliver before the others have their turn: the capacity of a pipe.
const TURN: usize = 64 << 10;
/// More than an enlarged pipe or a terminal holds. A daemon that goes on writing is cut off there.
const MOST_BUFFERED: usize = 2 << 20;

/// A pseudo-terminal: the agent's end, and the rank's.
///
/// Every language shows output line by line on a terminal. On a pipe, a rank that is killed loses its buffer.
pub fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&ours)?;
    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    // In raw mode every byte passes unchanged.
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}

/// Standard output or standard error.
pub struct Lines {
    /// A pipe or a terminal; `None` after its end.
    pub source: Option<OwnedFd>,
    partial: Vec<u8>,
    /// When `partial` began, and when it last grew.
    begun: Instant,
    last_read: Instant,
    /// Whether `partial` has a carriage return, as a progress bar does.
    redraws: bool,
}

impl Lines {
    pub fn new(source: Option<OwnedFd>) -> io::Result<Self> {
        source.iter().try_for_each(|source| ioctl_fionbio(source, true))?;
        let now = Instant::now();
        Ok(Self { source, partial: Vec::new(), begun: now, last_read: now, redraws: false })
    }

    /// Reads what is ready, and gives what should be shown now.
    pub fn read(&mut self) -> Vec<u8> {
        let old = self.partial.len();
        self.fill(TURN);
        self.last_read = Instant::now();
        let end = match self.partial[old..].iter().rposition(|&byte| byte == b'\n') {
            _ if self.source.is_none() => self.partial.len(),
            Some(newline) => old + newline + 1,
            None if self.partial.len() >= LONGEST_LINE => self.partial.len(),
            None => 0,
        };
        if old == 0 || end > 0 {
            (self.begun, self.redraws) = (self.last_read, false);
        }
        self.redraws |= self.partial[end.max(old)..].contains(&b'\r');
        if end == 0 {
            return Vec::new();
        }
        let rest = self.partial.split_off(end);
        mem::replace(&mut self.partial, rest)
    }

    /// When an unfinished line should be shown anyway.
    pub fn deadline(&self) -> Option<Instant> {
        let patience = if self.redraws { QUIET } else { LONGEST_WAIT };
        (!self.partial.is_empty()).then(|| (self.last_read + QUIET).min(self.begun + patience))
    }

    /// Starts the wait for a line's end anew, after a time in which the rank could not write it.
    pub fn resume(&mut self) {
        self.begun = Instant::now();
    }

    pub fn take_partial(&mut self) -> Vec<u8> {
        mem::take(&mut self.partial)
    }

    /// All that has been written so far, without waiting for the end.
    pub fn drain(&mut self) -> Vec<u8> {
        self.fill(MOST_BUFFERED);
        self.take_partial()
    }

    /// Reads until nothing is left, or `enough` bytes have come.
    fn fill(&mut self, enough: usize) {
        let goal = self.partial.len() + enough;
        while let Some(source) = self.source.as_ref().filter(|_| self.partial.len() < goal) {
            self.partial.reserve(goal - self.partial.len());
            match read(source, spare_capacity(&mut self.partial)) {
                Ok(1..) | Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => return,
                // A terminal ends with EIO.
                Ok(0) | Err(_) => self.source = None,
            }
        }
    }
}

/// A rank's standard input, when it is forwarded.
pub struct Feed {
    pipe: Option<OwnedFd>,
    /// Shared with the other ranks that read. An empty fragment is the end.
    pending: VecDeque<Rc<[u8]>>,
    /// How much of the first fragment has been written.
    written: usize,
}

impl Feed {
    pub fn new(pipe: Option<OwnedFd>) -> io::Result<Self> {
        pipe.iter().try_for_each(|pipe| ioctl_fionbio(pipe, true))?;
        Ok(Self { pipe, pending: VecDeque::new(), written: 0 })
    }

    /// Takes the next bytes, or none for the end.
    pub fn push(&mut self, fragment: &Rc<[u8]>) {
        if self.pipe.is_some() {
            self.pending.push_back(Rc::clone(fragment));
            self.close_at_end();
        }
    }

    /// The pipe, while there is something to write to it.
    pub fn waiting(&self) -> Option<&OwnedFd> {
        self.pipe.as_ref().filter(|_| !self.pending.is_empty())
    }

    /// Writes what fits, and tells whether more is wanted.
    pub fn write(&mut self) -> bool {
        let Some((pipe, fragment)) = self.pipe.as_ref().zip(self.pending.front()) else { return false };
        match write(pipe, &fragment[self.written..]) {
            Ok(count) if self.written + count < fragment.len() => self.written += count,
            Ok(_) => {
                self.written = 0;
                self.pending.pop_front();
                self.close_at_end();
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => (self.pipe, self.pending) = (None, VecDeque::new()),
        }
        self.pipe.is_some() && self.pending.is_empty()
    }

    fn close_at_end(&mut self) {
        if self.pending.front().is_some_and(|fragment| fragment.is_empty()) {
            self.pipe = None;
        }
    }
}
