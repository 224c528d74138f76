//! What a rank keeps for each peer: eager credits, and the frames that wait for buffer space.
//!
//! A sender pays for each payload that it sends unasked, out of the pair's eager credits. The receiver
//! returns the credit as it gets rid of the payloads. With no credit, only an RTS is sent.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use mpi_lite_transport::{Header, Peer, PeerMap, RemoteKey, Token};

use super::envelope::Envelope;
use super::frame::{Control, Kind};
use super::request::RequestId;

/// What a message costs beyond its payload: about the memory that it takes while it waits.
const OVERHEAD: usize = 256;
/// The credit limits of all of a receiver's senders together, unless that is outside the range below.
const TOTAL_CREDIT: usize = 64 << 20;
/// The least and the greatest credit limit. The least holds the longest eager message of any transport.
const CREDIT_LIMIT_RANGE: (usize, usize) = ((256 << 10) + OVERHEAD, 4 << 20);

/// The credit that a payload of `len` bytes takes.
#[inline(always)]
pub fn cost(len: usize) -> usize {
    len + OVERHEAD
}

/// The eager credits that each pair starts with, in a job of `size` ranks.
pub fn credit_limit(size: u32) -> usize {
    (TOTAL_CREDIT / size as usize).clamp(CREDIT_LIMIT_RANGE.0, CREDIT_LIMIT_RANGE.1)
}

/// The credit that an eager frame can return. It is half the threshold for a credit frame, so replies usually make that
/// frame unnecessary. On a network, it would cost a system call between a message and its reply.
#[inline(always)]
pub fn piggybacked_credit(credit_limit: usize) -> usize {
    credit_limit / 8
}

/// What a CTS asks of a send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub sender: RequestId,
    pub receiver: RequestId,
    pub range: Range<usize>,
    /// Where to put the range, if the receiver has registered it.
    pub key: Option<RemoteKey>,
}

/// A receiver's step that needs remote memory, or the sender's.
#[derive(Clone, Copy)]
pub enum Registration {
    /// This receive can ask for more of its message.
    More(RequestId),
    /// This receive can copy its message out of the sender's memory.
    Fetch(RequestId),
    /// The sender has declined to put this fragment.
    Declined(Token),
}

/// What waits for buffer space, in order of priority.
#[derive(Default)]
pub struct Outbox {
    pub controls: VecDeque<Control>,
    pub registrations: VecDeque<Registration>,
    /// Sends whose eager frame, RTS or RTS payload has not left. Their order is MPI's.
    pub sends: VecDeque<RequestId>,
    pub grants: VecDeque<Grant>,
    /// The one-sided client has frames for the peer. It keeps them itself.
    pub has_one_sided: bool,
}

#[derive(Default)]
pub struct PeerState {
    /// What this rank may still send unasked.
    pub credit: usize,
    /// The path's eager limit, once one has been chosen.
    pub eager_limit: usize,
    /// From this length, that path sends an eager message straight from its buffer.
    pub lend_from: Option<usize>,
    /// How much more of the peer's credit this rank must free before it returns a quarter of the credit limit.
    until_return: isize,
    /// The peer is in the list of those with something in their outbox.
    pub is_busy: bool,
    /// The credit that the peer's unexpected messages take.
    pub held: usize,
    /// Credit that the peer has been given beyond its credit limit.
    pub extra_credit: usize,
    /// The ticks for which the peer has been out of credit, since one of its held messages was received.
    pub stalled_ticks: u16,
    /// This rank's RTS that the peer has not answered.
    pub unanswered: u32,
    /// The sends to the peer, and the matched receives from it, that are not complete.
    pub transfers: u32,
    /// The message whose RTS payload is arriving.
    pub arriving: Option<RequestId>,
    pub outbox: Outbox,
}

impl PeerState {
    /// Whether a message of `len` bytes may go eagerly.
    #[inline(always)]
    pub fn admits(&self, len: usize) -> bool {
        len <= self.eager_limit && cost(len) <= self.credit
    }

    /// Whether an eager message of `len` bytes is better lent to the transport than copied.
    #[inline(always)]
    pub fn lends(&self, len: usize) -> bool {
        self.lend_from.is_some_and(|least| len >= least)
    }

    /// Calls `send` with an eager header that returns credit if enough is owed, and says whether it succeeded.
    #[inline(always)]
    pub fn piggyback(
        &mut self,
        credit_limit: usize,
        envelope: Envelope,
        send: impl FnOnce(Header) -> bool,
    ) -> bool {
        let (credit, owed) =
            (piggybacked_credit(credit_limit) as isize, (credit_limit / 4) as isize - self.until_return);
        let repays = owed >= credit && self.extra_credit == 0;
        let is_sent = send(envelope.header_of(if repays { Kind::EagerWithCredit } else { Kind::Eager }));
        if is_sent && repays {
            self.until_return += credit;
        }
        is_sent
    }

    /// Records and says whether anything still waits in the outbox.
    pub fn update_is_busy(&mut self) -> bool {
        let Outbox { registrations, controls, sends, grants, has_one_sided } = &self.outbox;
        self.is_busy = *has_one_sided
            || !(registrations.is_empty() && controls.is_empty() && sends.is_empty() && grants.is_empty());
        self.is_busy
    }
}

pub struct Peers {
    pub states: PeerMap<PeerState>,
    /// The peers whose outbox may hold something.
    pub busy: Vec<Peer>,
    pub credit_limit: usize,
}

impl Peers {
    pub fn new(size: u32, credit_limit: usize) -> Self {
        Self { states: PeerMap::new(size), busy: Vec::new(), credit_limit }
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Peer) -> &mut PeerState {
        let credit_limit = &self.credit_limit;
        self.states.get_or_insert_with(peer, || PeerState {
            credit: *credit_limit,
            until_return: (*credit_limit / 4) as isize,
            ..PeerState::default()
        })
    }

    /// The outbox for `peer`, which the next transmission will visit.
    pub fn outbox(&mut self, peer: Peer) -> &mut Outbox {
        if !mem::replace(&mut self.get(peer).is_busy, true) {
            self.busy.push(peer);
        }
        &mut self.get(peer).outbox
    }

    /// Queues a control frame.
    pub fn tell(&mut self, peer: Peer, header: Header, payload: &[u8]) {
        self.outbox(peer).controls.push_back(Control::new(header, payload));
    }

    /// Notes that a payload which `peer` paid for is gone. Credit returns a quarter at a time,
    /// and this says whether some may now be in the outbox.
    #[inline(always)]
    pub fn repay(&mut self, peer: Peer, cost: usize) -> bool {
        let state = self.get(peer);
        state.until_return -= cost as isize;
        let is_due = state.until_return <= 0;
        if is_due {
            self.return_credit(peer);
        }
        is_due
    }

    #[cold]
    fn return_credit(&mut self, peer: Peer) {
        let (quarter, state) = ((self.credit_limit / 4) as isize, self.get(peer));
        let owed = (quarter - mem::replace(&mut state.until_return, quarter)) as usize;
        let withheld = state.extra_credit.min(owed);
        state.extra_credit -= withheld;
        self.give_credit(peer, owed - withheld);
    }

    pub fn give_credit(&mut self, peer: Peer, credit: usize) {
        if credit > 0 {
            self.tell(peer, Kind::Credit.header(0, credit as u64), &[]);
        }
    }

    pub fn on_credit(&mut self, peer: Peer, [_, credit]: Header) -> Option<()> {
        let state = self.get(peer);
        state.credit = state.credit.checked_add(credit.try_into().ok()?)?;
        Some(())
    }

    pub fn on_piggybacked_credit(&mut self, peer: Peer) {
        let (credit, state) = (piggybacked_credit(self.credit_limit), self.get(peer));
        state.credit = state.credit.saturating_add(credit);
    }
}
