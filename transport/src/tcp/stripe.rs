//! Striping: the fragments of a long message take a pair's lanes in turn.
//!
//! They travel as puts, which need no order. A put is one frame whose header is its key. The other end has
//! registered memory for it, so a lane can always be read, and never holds up another.

use std::collections::{HashMap, VecDeque};
use std::ops::{ControlFlow, RangeInclusive};
use std::{io, ptr};

use super::error::Failure;
use super::frame::MAX_PAYLOAD;
use super::stream::Stream;
use crate::{Destination, Header, Job, Peer, PeerMap, RemoteKey, Sink, Token};

/// A shorter end of a message is not worth the round trip of a CTS of its own.
const PUT_LENGTHS: RangeInclusive<usize> = 16 << 10..=MAX_PAYLOAD;

/// A pair's lanes.
struct Lanes {
    count: u32,
    /// The index of the one that took the last put.
    last: u32,
}

pub(super) struct Stripes {
    pairs: PeerMap<Lanes>,
    /// The memory whose put has not begun to arrive, with the rank that may fill it.
    registered: HashMap<Token, (Peer, Destination)>,
    /// The puts that have let go of their source, and have yet to be reported.
    sent: VecDeque<Token>,
}

impl Stripes {
    pub(super) fn new(job: &Job) -> Self {
        Self { pairs: PeerMap::new(job.size), registered: HashMap::new(), sent: VecDeque::new() }
    }

    pub(super) fn add_pair(&mut self, rank: Peer, count: u32) {
        self.pairs.get_or_insert_with(rank, || Lanes { count, last: 0 });
    }

    /// The lengths of a put to `rank`, if the pair has lanes.
    #[inline]
    pub(super) fn put_lengths(&self, rank: Peer) -> Option<RangeInclusive<usize>> {
        self.pairs.get(rank).map(|_| PUT_LENGTHS)
    }

    /// The indexes of the lanes to `rank`, from the one whose turn is next.
    pub(super) fn turns(&self, rank: Peer) -> impl Iterator<Item = u32> + use<> {
        let (count, last) = self.pairs.get(rank).map_or((0, 0), |lanes| (lanes.count, lanes.last));
        (1..=count).map(move |step| (last + step) % count)
    }

    pub(super) fn note_put(&mut self, rank: Peer, index: u32, token: Token) {
        self.pairs.get_mut(rank).into_iter().for_each(|lanes| lanes.last = index);
        self.sent.push_back(token);
    }

    /// Lets `from` fill `destination`.
    pub(super) fn register(&mut self, from: Peer, destination: Destination) -> RemoteKey {
        let token = destination.token();
        self.registered.insert(token, (from, destination));
        key_of(token)
    }

    /// Says whether the memory was still untouched.
    pub(super) fn deregister(&mut self, token: Token) -> bool {
        self.registered.remove(&token).is_some()
    }

    /// Takes the puts that have been read from a lane into their memory, and tells `sink` their tokens.
    pub(super) fn deliver(&mut self, lane: &mut Stream, sink: &mut dyn Sink) -> io::Result<ControlFlow<()>> {
        let mut arrivals = Arrivals { stripes: self, sink, has_stray: false };
        let flow = lane.inbox.deliver(lane.there.rank, &mut arrivals)?;
        if arrivals.has_stray { Err(io::Error::other(Failure::Malformed)) } else { Ok(flow) }
    }

    #[inline]
    pub(super) fn has_sent(&self) -> bool {
        !self.sent.is_empty()
    }

    #[cold]
    pub(super) fn report_sent(&mut self, sink: &mut dyn Sink) -> ControlFlow<()> {
        let mut flow = ControlFlow::Continue(());
        for token in self.sent.drain(..) {
            if sink.completed(token).is_break() {
                flow = ControlFlow::Break(());
            }
        }
        flow
    }
}

fn key_of(token: Token) -> RemoteKey {
    [token.into(), 0]
}

struct Arrivals<'a> {
    stripes: &'a mut Stripes,
    sink: &'a mut dyn Sink,
    /// A put has come for which no memory is registered.
    has_stray: bool,
}

impl Sink for Arrivals<'_> {
    fn frame(&mut self, from: Peer, header: Header, payload: &[u8]) -> ControlFlow<()> {
        let Some(destination) = self.direct_receive(from, header, payload.len()) else {
            self.has_stray = true;
            return ControlFlow::Break(());
        };
        // SAFETY: the memory is as long as the payload, and is the transport's until its token is reported.
        unsafe { ptr::copy_nonoverlapping(payload.as_ptr(), destination.memory().cast(), payload.len()) };
        self.completed(destination.token())
    }

    fn direct_receive(&mut self, from: Peer, header: Header, len: usize) -> Option<Destination> {
        let token = header[0] as Token;
        let (rank, destination) = self.stripes.registered.get(&token)?;
        let fits = header == key_of(token) && *rank == from && destination.memory().len() == len;
        if fits { self.stripes.registered.remove(&token).map(|(_, destination)| destination) } else { None }
    }

    fn completed(&mut self, token: Token) -> ControlFlow<()> {
        self.sink.completed(token)
    }
}
