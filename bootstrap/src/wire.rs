//! The PMI-1 wire format, for both ends: lines of `name=value` fields with spaces between them.
//!
//! `mpi-lite run` adds `server=mpi-lite` to its reply in the handshake, and only then are these used: the fields
//! `step` of `barrier_in` and `message` of `abort`, its unasked `cmd=describe`, the answer
//! `cmd=state value=...`, and `cmd=crash value=...`. These four fields are in hexadecimal.
//! A `get` also has `owner`, the rank that put the key.

use std::io;
use std::os::fd::AsFd;

use rustix::io::retry_on_intr;
use rustix::net::SendFlags;

use crate::{Error, MAX_VALUE, Result};

/// The most bytes in a line: the largest value in hexadecimal, and its other fields.
pub const MAX_LINE: usize = 2 * MAX_VALUE + 1024;

/// One request or reply.
#[derive(Debug, PartialEq, Eq)]
pub struct Line(String);

impl Line {
    /// Removes the first line from `received`, if it is complete.
    pub fn take(received: &mut Vec<u8>) -> Result<Option<Self>> {
        match received.iter().take(MAX_LINE).position(|&byte| byte == b'\n') {
            Some(end) => {
                let line = String::from_utf8_lossy(&received[..end]).into_owned();
                received.drain(..=end);
                Ok(Some(Self(line)))
            }
            None if received.len() < MAX_LINE => Ok(None),
            None => Err(Error::Protocol(format!("a PMI line is longer than {MAX_LINE} bytes"))),
        }
    }

    /// The value of the field `name`.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    /// The bytes of a field in hexadecimal; none if it is missing or malformed.
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        self.field(name).and_then(|digits| hex::decode(digits).ok()).unwrap_or_default()
    }

    /// The field `cmd`, or nothing.
    pub fn command(&self) -> &str {
        self.field("cmd").unwrap_or_default()
    }

    /// Whether a reply reports success. Hydra leaves `rc` out of some.
    pub fn succeeded(&self) -> bool {
        self.field("rc").is_none_or(|code| code == "0")
    }

    /// The whole line.
    pub fn text(&self) -> &str {
        &self.0
    }
}

/// Sends `line` and its newline together, as Slurm needs, and raises no SIGPIPE.
pub fn send(socket: impl AsFd, line: &str) -> io::Result<()> {
    let line = format!("{line}\n");
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        rest = &rest[retry_on_intr(|| rustix::net::send(&socket, rest, SendFlags::NOSIGNAL))?..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_taken_one_at_a_time() {
        let mut received = b"cmd=get_result  rc=0 values=no value=6869\ncmd=barrier_out\ncmd=".to_vec();
        let first = Line::take(&mut received).unwrap().unwrap();
        assert_eq!((first.command(), first.bytes("value")), ("get_result", b"hi".to_vec()));
        assert!(Line::take(&mut received).unwrap().unwrap().succeeded());
        assert_eq!(Line::take(&mut received).unwrap(), None);
        assert_eq!(received, b"cmd=");
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(Line::take(&mut vec![b'x'; MAX_LINE]).is_err());
    }
}
