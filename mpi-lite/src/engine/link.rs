//! What a rank keeps for each peer: flow control, and the frames that wait for room.
//!
//! A sender pays for each payload that it sends unasked, out of an allowance per pair. The receiver
//! returns the credit as it gets rid of the payloads. With no credit, only the envelope is sent.

use std::collections::VecDeque;

use mpi_lite_transport::Peer;

use super::RequestId;
use super::frame::Frame;

/// What a message costs beyond its payload: about the memory that it takes while it waits.
const OVERHEAD: usize = 256;
/// A receiver's allowances together, unless that would leave a pair less than the least below.
const ALLOWANCES: usize = 64 << 20;
/// The least holds the longest message that any transport sends unasked.
const ALLOWANCE_RANGE: (usize, usize) = ((256 << 10) + OVERHEAD, 4 << 20);

/// The credit that a payload of `len` bytes takes.
#[inline(always)]
pub fn cost(len: usize) -> usize {
    len + OVERHEAD
}

/// The allowance of each pair in a job of `size` ranks.
pub fn allowance(size: u32) -> usize {
    (ALLOWANCES / size as usize).clamp(ALLOWANCE_RANGE.0, ALLOWANCE_RANGE.1)
}

/// What waits for room, in order of priority.
#[derive(Default)]
pub struct Outbox {
    /// Frames without payload.
    pub replies: VecDeque<Frame>,
    /// Receives that owe their sender a `Clear`.
    pub clears: VecDeque<RequestId>,
    pub signals: VecDeque<Vec<u8>>,
    /// Sends whose `Start` or lead has not left. Their order is MPI's.
    pub starts: VecDeque<RequestId>,
    /// Sends that have been cleared.
    pub rests: VecDeque<RequestId>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        let Self { replies, clears, signals, starts, rests } = self;
        replies.is_empty() && clears.is_empty() && signals.is_empty() && starts.is_empty() && rests.is_empty()
    }
}

#[derive(Default)]
pub struct Link {
    /// What this rank may still send unasked.
    pub credit: usize,
    /// The transport's eager limit, once a path has been chosen.
    pub eager: usize,
    /// Credit that has not yet been returned to the peer.
    pub owed: usize,
    /// The cost of the peer's messages that are held here.
    pub held: usize,
    /// The peer is in the list of those with something in their outbox.
    pub busy: bool,
    /// The sends that have been announced, and wait for the peer's answer.
    pub unanswered: u32,
    /// The message whose lead is arriving.
    pub leading: Option<RequestId>,
    /// Credit that the peer has been given beyond its allowance.
    pub lent: usize,
    /// The ticks for which the peer has been out of credit, since one of its held messages was received.
    pub stalled: u16,
    /// Made on first need, since most pairs of a large job never talk.
    pub outbox: Option<Box<Outbox>>,
}

impl Link {
    /// Whether a message of `len` bytes may go unasked.
    #[inline(always)]
    pub fn admits(&self, len: usize) -> bool {
        len <= self.eager && cost(len) <= self.credit
    }

    /// Whether the link is still busy.
    pub fn settle(&mut self) -> bool {
        self.busy = self.outbox.as_ref().is_some_and(|outbox| !outbox.is_empty());
        self.busy
    }
}

/// The links to all peers.
pub struct LinkTable {
    pub links: Vec<Link>,
    pub busy: Vec<Peer>,
    pub allowance: usize,
}

impl LinkTable {
    pub fn new(size: u32, allowance: usize) -> Self {
        let links = (0..size).map(|_| Link { credit: allowance, ..Link::default() }).collect();
        Self { links, busy: Vec::new(), allowance }
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Peer) -> &mut Link {
        &mut self.links[peer.index()]
    }

    /// The outbox for `peer`, which the next transmission will visit.
    pub fn outbox(&mut self, peer: Peer) -> &mut Outbox {
        let link = &mut self.links[peer.index()];
        if !std::mem::replace(&mut link.busy, true) {
            self.busy.push(peer);
        }
        link.outbox.get_or_insert_default()
    }

    /// Takes the peer that was added last off the busy list, if all of its frames have left.
    pub fn settle_newest(&mut self) {
        let links = &mut self.links;
        self.busy.pop_if(|peer| !links[peer.index()].settle());
    }

    /// Notes that a payload which `peer` paid for is gone. Credit returns a quarter at a time,
    /// and this says whether some is now in the outbox.
    #[inline(always)]
    pub fn repay(&mut self, peer: Peer, cost: usize) -> bool {
        let link = &mut self.links[peer.index()];
        link.owed += cost;
        let due = link.owed >= self.allowance / 4;
        if due {
            self.return_credit(peer);
        }
        due
    }

    #[cold]
    fn return_credit(&mut self, peer: Peer) {
        let link = self.get(peer);
        let withheld = link.lent.min(link.owed);
        let returned = std::mem::take(&mut link.owed) - withheld;
        link.lent -= withheld;
        if returned > 0 {
            self.outbox(peer).replies.push_back(Frame::Credit(returned));
        }
    }
}
