//! Messages over another program's standard input and output.
//!
//! A message is a marked line of base64, because `srun` forwards by lines and login scripts print their
//! own. A marked empty line is a heartbeat.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde::Serialize;
use serde::de::DeserializeOwned;

const MARK: &[u8] = b"\x01mpi-lite:";
/// The most bytes in a line: enough for a barrier's worth of addresses from 100,000 ranks.
const MAX_LINE: u64 = 256 << 20;
/// Silence is counted in this many parts of the timeout, so time spent suspended counts only once.
const TICKS: u32 = 10;

/// Writes messages, and heartbeats between them, until there are no more or nobody reads.
pub fn transmit<T: Serialize>(outbox: &Receiver<T>, mut to: impl Write, timeout: Duration) {
    loop {
        let bytes = match outbox.recv_timeout(timeout / TICKS) {
            Ok(message) => postcard::to_stdvec(&message).expect("every message can be serialized"),
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if to.write_all(&encode(&bytes)).is_err() {
            return;
        }
    }
}

/// Gives each message to `deliver`, until the end. That answers whether silence is now a failure.
pub fn receive<T: DeserializeOwned>(
    from: impl AsFd,
    timeout: Duration,
    mut deliver: impl FnMut(T) -> bool,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, Impatient { from, timeout, watching: true });
    loop {
        let mut line = Vec::new();
        reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        if let Some(message) = decode(&line)? {
            reader.get_mut().watching = deliver(message);
        }
    }
}

/// The line for a serialized message.
pub fn encode(bytes: &[u8]) -> Vec<u8> {
    [MARK, BASE64_STANDARD.encode(bytes).as_bytes(), b"\n"].concat()
}

/// The message in a line; none in a heartbeat or a login banner.
pub fn decode<T: DeserializeOwned>(line: &[u8]) -> io::Result<Option<T>> {
    let Some(mark) = line.windows(MARK.len()).position(|window| window == MARK) else { return Ok(None) };
    let bytes =
        BASE64_STANDARD.decode(line[mark + MARK.len()..].trim_ascii_end()).map_err(io::Error::other)?;
    (!bytes.is_empty()).then(|| postcard::from_bytes(&bytes).map_err(io::Error::other)).transpose()
}

/// A reader that fails after too much silence.
struct Impatient<F> {
    from: F,
    timeout: Duration,
    watching: bool,
}

impl<F: AsFd> Read for Impatient<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let tick = Timespec::try_from(self.timeout / TICKS).ok().filter(|_| self.watching);
        // One tick is left over for ending the job within the timeout.
        for _ in 1..TICKS {
            if retry_on_intr(|| poll(&mut [PollFd::new(&self.from, PollFlags::IN)], tick.as_ref()))? > 0 {
                return Ok(rustix::io::read(&self.from, bytes)?);
            }
        }
        Err(io::Error::new(
            ErrorKind::TimedOut,
            format!("no answer within {:?} (MPI_LITE_TIMEOUT)", self.timeout),
        ))
    }
}
