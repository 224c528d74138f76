//! Messages over another program's standard input and output.
//!
//! A message is a series of marked lines of base64, because `srun` forwards by lines and login scripts print
//! their own. Each line names its sender, since `srun` mixes the lines of all agents. An empty message is a
//! heartbeat.

use std::collections::HashMap;
use std::io::{self, Write};
use std::mem;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::heartbeat;

const MARK: &[u8] = b"\x01mpi-lite:";
/// After the sender, this says whether the message goes on in another line.
const MORE: char = '+';
const LAST: char = ':';
/// Slurm cuts a longer line, and may put another task's between the parts.
const MAX_LINE: usize = 1023;
/// Bytes of a message in one line.
const FRAGMENT: usize = 720;
/// The most bytes in a message: far more than the addresses of the most ranks.
const MAX_MESSAGE: usize = 256 << 20;
/// What one read may bring: the capacity of a pipe.
pub const READ_SIZE: usize = 64 << 10;

/// Writes messages, and heartbeats between them, until there are no more or nobody reads.
pub fn transmit<T: Serialize>(sender: usize, outbox: &Receiver<T>, mut to: impl Write, limit: Duration) {
    loop {
        let bytes = match outbox.recv_timeout(heartbeat::period(limit)) {
            Ok(message) => postcard::to_stdvec(&message).expect("every message can be serialized"),
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if to.write_all(&encode(sender, &bytes)).is_err() {
            return;
        }
    }
}

/// The lines for a serialized message.
pub fn encode(sender: usize, mut bytes: &[u8]) -> Vec<u8> {
    let mut lines = Vec::new();
    loop {
        let fragment;
        (fragment, bytes) = bytes.split_at(bytes.len().min(FRAGMENT));
        let follows = if bytes.is_empty() { LAST } else { MORE };
        lines.extend(MARK);
        lines.extend(format!("{sender}{follows}{}\n", BASE64_STANDARD.encode(fragment)).as_bytes());
        if bytes.is_empty() {
            return lines;
        }
    }
}

/// Puts messages together from what is read.
#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    /// By sender.
    messages: HashMap<usize, Vec<u8>>,
}

impl Decoder {
    /// For each marked line that `bytes` complete, gives `deliver` its sender, and the message if it ends one.
    pub fn feed<T: DeserializeOwned>(
        &mut self,
        bytes: &[u8],
        mut deliver: impl FnMut(usize, Option<T>),
    ) -> io::Result<()> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(part);
            // Only what a login script printed before the mark can make it longer.
            self.line.drain(..self.line.len().saturating_sub(MAX_LINE));
            if part.ends_with(b"\n") {
                let line = mem::take(&mut self.line);
                if let Some(mark) = line.windows(MARK.len()).position(|window| window == MARK) {
                    let (sender, message) = self.add(line[mark + MARK.len()..].trim_ascii_end())?;
                    deliver(sender, message);
                }
            }
        }
        Ok(())
    }

    fn add<T: DeserializeOwned>(&mut self, line: &[u8]) -> io::Result<(usize, Option<T>)> {
        let line = str::from_utf8(line).map_err(garbled)?;
        let (sender, fragment) = line.split_once([MORE, LAST]).ok_or_else(|| garbled("no sender"))?;
        let is_last = line[sender.len()..].starts_with(LAST);
        let sender = sender.parse().map_err(garbled)?;
        let message = self.messages.entry(sender).or_default();
        BASE64_STANDARD.decode_vec(fragment, message).map_err(garbled)?;
        if message.len() > MAX_MESSAGE {
            return Err(garbled(format!("more than {MAX_MESSAGE} bytes")));
        }
        let whole = (is_last && !message.is_empty()).then(|| postcard::from_bytes(&mem::take(message)));
        Ok((sender, whole.transpose().map_err(garbled)?))
    }
}

fn garbled(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("a garbled message ({cause})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_senders_and_banners_are_told_apart_however_the_reads_fall() {
        let texts = ["a".repeat(3 * FRAGMENT - 2), "b".repeat(2 * FRAGMENT)];
        let [first, second] =
            [0, 1].map(|index| encode(usize::MAX - index, &postcard::to_stdvec(&texts[index]).unwrap()));
        let mut stream = [&b"Welcome\n"[..], &[b'x'; 5000], &encode(7, &[])].concat();
        let is_end = |byte: &u8| *byte == b'\n';
        for (one, other) in first.split_inclusive(is_end).zip(second.split_inclusive(is_end)) {
            assert!(one.len() <= MAX_LINE);
            stream.extend([one, other].concat());
        }
        for size in [1, 100, stream.len()] {
            let (mut decoder, mut messages) = (Decoder::default(), Vec::new());
            for read in stream.chunks(size) {
                decoder
                    .feed(read, |sender, text| messages.extend(text.map(|text: String| (sender, text))))
                    .unwrap();
            }
            assert_eq!(messages, [(usize::MAX, texts[0].clone()), (usize::MAX - 1, texts[1].clone())]);
        }
    }
}
