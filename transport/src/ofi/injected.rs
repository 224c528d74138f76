//! The peers for which packets have gone by `fi_inject`.
//!
//! Such a packet has no completion, so nothing shows whether the provider still holds it. It counts as backlog until a
//! later message to that peer has completed, which `FI_ORDER_SAS` puts behind it. If no other comes, a flush is sent.

use super::sys::{FI_ORDER_SAS, fi_tx_attr};
use crate::Peer;

/// Copying a longer packet once more costs more than a completion.
const LONGEST: usize = 4 << 10;
/// Each may need a flush, so an exchange with many peers mostly takes completions instead.
const MOST_PEERS: usize = 16;
/// Far more than a rank makes while it waits for an answer. One that is about to sleep flushes at once.
const POLLS_BEFORE_FLUSH: u32 = 4096;

pub struct Injected {
    longest: usize,
    peers: Vec<Peer>,
    /// Since the last injection.
    polls: u32,
    /// A flush has not completed.
    pub is_flushing: bool,
}

impl Injected {
    pub fn new(sends: &fi_tx_attr) -> Self {
        let is_ordered = sends.msg_order & u64::from(FI_ORDER_SAS) != 0;
        let longest = if is_ordered { sends.inject_size.min(LONGEST) } else { 0 };
        Self { longest, peers: Vec::with_capacity(MOST_PEERS), polls: 0, is_flushing: false }
    }

    #[inline]
    pub fn admits(&self, peer: Peer, len: usize) -> bool {
        len <= self.longest && (self.peers.len() < MOST_PEERS || self.peers.contains(&peer))
    }

    #[inline]
    pub fn add(&mut self, peer: Peer) {
        self.polls = 0;
        if !self.peers.contains(&peer) {
            self.peers.push(peer);
        }
    }

    /// Follows a send that will have a completion.
    #[inline]
    pub fn forget(&mut self, peer: Peer) {
        self.peers.retain(|&other| other != peer);
    }

    /// Says whether it is time to flush.
    #[inline]
    pub fn count_poll(&mut self) -> bool {
        self.polls = self.polls.saturating_add(1);
        self.polls >= POLLS_BEFORE_FLUSH && !self.peers.is_empty()
    }

    /// Each peer in turn, so that one whose queue is full holds up no other.
    pub fn next_to_flush(&mut self) -> Option<Peer> {
        let peer = *self.peers.first().filter(|_| !self.is_flushing)?;
        self.peers.rotate_left(1);
        Some(peer)
    }

    pub fn has_backlog(&self) -> bool {
        self.is_flushing || !self.peers.is_empty()
    }
}
