//! Messages over another program's standard input and output.
//!
//! A message is a marked line of base64, because `srun` forwards by lines and login scripts print their
//! own. A marked empty line is a heartbeat.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::heartbeat::{self, Patience};

const MARK: &[u8] = b"\x01mpi-lite:";
/// The most bytes in a line: enough for a barrier's worth of addresses from 100,000 ranks.
const MAX_LINE: u64 = 256 << 20;

/// Writes messages, and heartbeats between them, until there are no more or nobody reads.
pub fn transmit<T: Serialize>(outbox: &Receiver<T>, mut to: impl Write, limit: Duration) {
    loop {
        let bytes = match outbox.recv_timeout(heartbeat::period(limit)) {
            Ok(message) => postcard::to_stdvec(&message).expect("every message can be serialized"),
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if to.write_all(&encode(&bytes)).is_err() {
            return;
        }
    }
}

/// Gives each message to `deliver`, until the end. That may change the patience; with none, silence is no failure.
pub fn receive<T: DeserializeOwned>(
    from: impl AsFd,
    patience: Patience,
    mut deliver: impl FnMut(T, &mut Option<Patience>),
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, Impatient { from, patience: Some(patience) });
    loop {
        let mut line = Vec::new();
        reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        if let Some(message) = decode(&line)? {
            deliver(message, &mut reader.get_mut().patience);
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
    patience: Option<Patience>,
}

impl<F: AsFd> Read for Impatient<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if let Some(patience) = &self.patience {
            patience.wait_for(self.from.as_fd())?;
        }
        Ok(rustix::io::read(&self.from, bytes)?)
    }
}
