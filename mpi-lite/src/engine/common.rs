//! The state that all clients of the engine work on.

use std::collections::BTreeMap;
use std::ops::Range;

use mpi_lite_transport::{Peer, Token};

use super::peers::Peers;
use super::request::{RequestId, Requests};
use super::status::Outcome;

/// Counts of frames, signals aside. A put counts as two frames, one for each end's completion, and a direct
/// receive is consumed when all of it is there. Summed over the job, the two are equal when nothing is in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Traffic {
    /// Handed to the transport.
    pub sent: u64,
    /// Taken from it.
    pub consumed: u64,
}

/// A part of a message whose memory the transport has.
pub struct Fragment {
    pub request: RequestId,
    /// What a receiver has registered. It is empty for a put and for a direct receive.
    pub registered: Range<usize>,
}

pub struct Common {
    pub me: Peer,
    pub requests: Requests,
    pub peers: Peers,
    pub traffic: Traffic,
    pub fragments: BTreeMap<Token, Fragment>,
    last_token: Token,
    /// The sum of all peers' [`transfers`](super::peers::PeerState::transfers).
    pub transfers: usize,
}

impl Common {
    pub fn new(me: Peer, size: u32, credit_limit: usize) -> Self {
        let (requests, peers) = (Requests::new(), Peers::new(size, credit_limit));
        Self {
            me,
            requests,
            peers,
            traffic: Traffic::default(),
            fragments: BTreeMap::new(),
            last_token: 0,
            transfers: 0,
        }
    }

    /// A token that is not in use, and is not zero.
    pub fn next_token(&mut self) -> Token {
        loop {
            self.last_token = self.last_token.checked_add(1).unwrap_or(1);
            if !self.fragments.contains_key(&self.last_token) {
                return self.last_token;
            }
        }
    }

    /// Counts a send that is queued, a receive that has matched a message of several frames, or an awaited answer.
    pub fn open_transfer(&mut self, peer: Peer) {
        self.peers.get(peer).transfers += 1;
        self.transfers += 1;
    }

    pub fn close_transfer(&mut self, peer: Peer) {
        self.peers.get(peer).transfers -= 1;
        self.transfers -= 1;
    }

    /// Closes a transfer, and completes its request.
    pub fn finish_transfer(&mut self, peer: Peer, id: RequestId, outcome: Outcome) {
        self.close_transfer(peer);
        self.requests.finish(id, outcome);
    }
}
