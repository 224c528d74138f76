//! The handshake, as a state machine on bytes. Each end proves the job's secret without revealing it.
//!
//! 1. The dialler sends a hello: protocol version, both ranks, a nonce and its host's name.
//! 2. The acceptor sends its hello, and signs both hellos.
//! 3. The dialler signs both hellos. That is an offer, which binds it.
//! 4. The acceptor takes the offer with one byte, or closes. So a pair agrees on one connection.

use std::io;

use super::lane;
use crate::job::random;
use crate::{Job, Peer};

const MAGIC: &[u8; 8] = b"mpi-lite";
/// Changes with the handshake or the framing. The hello's first 12 bytes and its size never do.
const VERSION: u32 = 4;
const NONCE: usize = 16;
/// The longest host name on Linux.
const HOST: usize = 64;
const HELLO: usize = MAGIC.len() + 3 * size_of::<u32>() + NONCE + HOST;
const PROOF: usize = 32;
/// The acceptor's last word.
pub(super) const TAKEN: u8 = 1;
/// The longest message, and so the most that is ever held for a stranger.
pub(super) const MAX_MESSAGE: usize = HELLO + PROOF;

/// What is at the other end instead of the peer. Each text follows an address in a message.
#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("answered, but is not mpi-lite")]
    Foreign,
    #[error("speaks protocol version {0}, not {VERSION}")]
    Version(u32),
    #[error("belongs to another job")]
    OtherJob,
    #[error("is {} on {}", .0.from, .0.host)]
    OtherRank(Hello),
    #[error("is {} and wants {}", .0.from, .0.to)]
    Misdirected(Hello),
}

/// What one end says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Hello {
    version: u32,
    pub(super) from: Peer,
    to: Peer,
    pub(super) host: String,
}

impl Hello {
    fn encode(job: &Job, to: Peer) -> io::Result<Vec<u8>> {
        let numbers = [VERSION, lane::own_end(job, to).0, to.0].map(u32::to_le_bytes);
        let nonce = random::<NONCE>()?;
        let mut bytes = [MAGIC, numbers.as_flattened(), &nonce, job.host.as_bytes()].concat();
        bytes.resize(HELLO, 0);
        Ok(bytes)
    }

    /// Reads a hello, which is exactly 100 bytes.
    fn decode(bytes: &[u8]) -> Option<Self> {
        let body = bytes.strip_prefix(MAGIC).filter(|_| bytes.len() == HELLO)?;
        let [version, from, to] = bytemuck::pod_read_unaligned::<[u32; 3]>(&body[..12]).map(u32::from_le);
        let host = String::from_utf8_lossy(&bytes[HELLO - HOST..]).replace(char::is_control, "");
        Some(Self { version, from: Peer(from), to: Peer(to), host })
    }
}

/// What an end waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The acceptor, for message 1.
    Hello,
    /// The dialler, for message 2 from this peer.
    Answer(Peer),
    /// The acceptor, for message 3.
    Offer,
    /// The dialler, for message 4.
    Verdict,
}

/// What to do after a message.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Send this, and go on.
    Reply(Vec<u8>),
    /// This rank offers the connection: send [`TAKEN`], or close.
    Offered(Hello),
    /// This rank took the connection.
    Taken(Hello),
}

pub(super) struct Handshake {
    pub(super) stage: Stage,
    /// The dialler's hello, then the acceptor's.
    transcript: Vec<u8>,
    theirs: Option<Hello>,
}

impl Handshake {
    pub(super) fn accepting() -> Self {
        Self { stage: Stage::Hello, transcript: Vec::new(), theirs: None }
    }

    /// The dialler's state and its first message.
    pub(super) fn dialling(job: &Job, peer: Peer) -> io::Result<(Self, Vec<u8>)> {
        let hello = Hello::encode(job, peer)?;
        Ok((Self { stage: Stage::Answer(peer), transcript: hello.clone(), theirs: None }, hello))
    }

    /// Whether the other end has said that it is `peer`.
    pub(super) fn is_with(&self, peer: Peer) -> bool {
        self.theirs.as_ref().is_some_and(|theirs| theirs.from == peer)
    }

    /// The size of the next message.
    pub(super) fn expects(&self) -> usize {
        match self.stage {
            Stage::Hello => HELLO,
            Stage::Answer(_) => HELLO + PROOF,
            Stage::Offer => PROOF,
            Stage::Verdict => 1,
        }
    }

    /// Takes the next message, or its beginning. An error says what is at the other end instead.
    pub(super) fn receive(&mut self, job: &Job, message: &[u8]) -> io::Result<Option<Step>> {
        let reject = |mismatch: Mismatch| Err(io::Error::other(mismatch));
        let is_hello = matches!(self.stage, Stage::Hello | Stage::Answer(_));
        if is_hello && message.iter().zip(MAGIC).any(|(theirs, ours)| theirs != ours) {
            return reject(Mismatch::Foreign);
        }
        if message.len() < self.expects() {
            return Ok(None);
        }
        if is_hello {
            self.transcript.extend(&message[..HELLO]);
            self.theirs = Hello::decode(&message[..HELLO]);
        }
        let Some(theirs) = self.theirs.clone() else { return reject(Mismatch::Foreign) };
        Ok(Some(match self.stage {
            // Even a misdirected dialler gets an answer, so that it can say what it reached.
            Stage::Hello => {
                let hello = Hello::encode(job, theirs.from)?;
                self.transcript.extend(&hello);
                self.stage = Stage::Offer;
                Step::Reply([&hello[..], &job.secret.sign(&self.statement("acceptor"))].concat())
            }
            _ if theirs.version != VERSION => return reject(Mismatch::Version(theirs.version)),
            Stage::Answer(_) if !job.secret.verify(&self.statement("acceptor"), &message[HELLO..]) => {
                return reject(Mismatch::OtherJob);
            }
            Stage::Answer(peer) if theirs.from != peer => return reject(Mismatch::OtherRank(theirs)),
            Stage::Answer(_) => {
                self.stage = Stage::Verdict;
                Step::Reply(job.secret.sign(&self.statement("dialler")).to_vec())
            }
            Stage::Offer if !job.secret.verify(&self.statement("dialler"), message) => {
                return reject(Mismatch::OtherJob);
            }
            Stage::Offer
                if theirs.to != lane::own_end(job, theirs.from) || theirs.from.0 >= lane::count(job) =>
            {
                return reject(Mismatch::Misdirected(theirs));
            }
            Stage::Offer => Step::Offered(theirs),
            Stage::Verdict if message == [TAKEN] => Step::Taken(theirs),
            Stage::Verdict => return reject(Mismatch::Foreign),
        }))
    }

    /// The role keeps one end's proof from serving as the other's.
    fn statement(&self, role: &str) -> Vec<u8> {
        [b"tcp ", role.as_bytes(), &self.transcript].concat()
    }
}
