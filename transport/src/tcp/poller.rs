//! Which sockets need attention, found with as few system calls as will do.

use std::collections::VecDeque;
use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::epoll::{self, EventData, EventFlags};

use super::stream::Stream;
use crate::clock::CoarseClock;
use crate::epoll::epoll_wait;
use crate::{Peer, PeerMap, Wait};

/// One in this many hinted polls looks at the other sockets too.
const POLLS_PER_FULL_LOOK: u32 = 4;
/// One in this many polls asks epoll even if all that it can report is a new caller.
const POLLS_PER_LISTEN: u32 = 256;
/// Reads in a row from one peer that repay the two calls to take it out of epoll and put it back.
const HOT_STREAK: u32 = 8;
/// The epoll key of the connector. The other keys are ranks.
const CONNECTOR: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// The peer's socket may have bytes.
    Readable(Peer),
    /// The peer's inbox holds a frame that the sink did not take yet.
    Buffered(Peer),
    Writable(Peer),
    /// A caller or a handshake needs the connector.
    Connector,
    /// Some milliseconds or a sleep have passed, so a deadline may have too.
    Tick,
}

pub(super) struct Poller {
    epoll: OwnedFd,
    /// What has been found and not yet handled, most urgent first.
    pub(super) events: VecDeque<Event>,
    /// How many streams wait for buffer space.
    pub(super) blocked: usize,
    polls: u32,
    pub(super) clock: CoarseClock,
    /// The peer whose socket is read directly and kept out of epoll, which would slow each arrival.
    hot: Option<Peer>,
    /// The peer that was read last, and how many times in a row.
    streak: (Peer, u32),
    /// How many streams there are.
    pub(super) streams: usize,
}

impl Poller {
    pub(super) fn new(connector: impl AsFd) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, connector, EventData::new_u64(CONNECTOR), EventFlags::IN)?;
        let (events, blocked, polls, clock, hot, streak, streams) = Default::default();
        Ok(Self { epoll, events, blocked, polls, clock, hot, streak, streams })
    }

    /// Refills [`events`](Self::events), which is empty. `hint` has a stream.
    #[inline]
    pub(super) fn poll(&mut self, hint: Option<Peer>, is_connecting: bool) {
        let is_tick = self.clock.has_ticked();
        let is_due = is_tick || self.blocked > 0;
        self.polls = self.polls.wrapping_add(1);
        self.events.extend(hint.map(Event::Readable));
        if hint.is_some() && !is_due && !self.polls.is_multiple_of(POLLS_PER_FULL_LOOK) {
            return;
        }
        self.events.extend(self.hot.filter(|_| self.hot != hint).map(Event::Readable));
        let has_others = self.streams > self.events.len();
        if is_due || is_connecting || has_others || self.polls.is_multiple_of(POLLS_PER_LISTEN) {
            self.ask_epoll(hint);
        }
        if is_tick {
            self.events.push_front(Event::Tick);
        }
    }

    fn ask_epoll(&mut self, hint: Option<Peer>) {
        let mut ready = [MaybeUninit::uninit(); 64];
        for &epoll::Event { flags, data, .. } in epoll_wait(&self.epoll, &mut ready, false) {
            if data.u64() == CONNECTOR {
                self.events.push_front(Event::Connector);
                continue;
            }
            let peer = Peer(data.u64() as u32);
            if flags != EventFlags::OUT && ![hint, self.hot].contains(&Some(peer)) {
                self.events.push_back(Event::Readable(peer));
            }
            if flags.contains(EventFlags::OUT) && !flags.contains(EventFlags::ERR) {
                self.events.push_front(Event::Writable(peer));
            }
        }
    }

    /// Brings epoll in line with the state of `stream`.
    pub(super) fn watch(&mut self, stream: &mut Stream) -> io::Result<()> {
        let wanted = match stream.outbox.is_empty() {
            false => EventFlags::IN | EventFlags::OUT,
            true if self.hot == Some(stream.peer) => EventFlags::empty(),
            true => EventFlags::IN,
        };
        let before = mem::replace(&mut stream.watched, wanted);
        self.blocked += usize::from(wanted.contains(EventFlags::OUT));
        self.blocked -= usize::from(before.contains(EventFlags::OUT));
        let key = EventData::new_u64(stream.peer.0.into());
        match (before.is_empty(), wanted.is_empty()) {
            _ if before == wanted => {}
            (true, _) => epoll::add(&self.epoll, &stream.socket, key, wanted)?,
            (_, true) => epoll::delete(&self.epoll, &stream.socket)?,
            _ => epoll::modify(&self.epoll, &stream.socket, key, wanted)?,
        }
        Ok(())
    }

    /// Forgets a stream that is about to be closed.
    pub(super) fn remove(&mut self, stream: &Stream) -> io::Result<()> {
        self.hot.take_if(|hot| *hot == stream.peer);
        self.streak.1 = 0;
        self.streams -= 1;
        self.blocked -= usize::from(stream.watched.contains(EventFlags::OUT));
        if stream.watched.is_empty() { Ok(()) } else { Ok(epoll::delete(&self.epoll, &stream.socket)?) }
    }

    /// Notes that bytes came from `peer`, which may make it the hot one.
    #[inline]
    pub(super) fn note_read(&mut self, peer: Peer, streams: &mut PeerMap<Stream>) -> io::Result<()> {
        self.streak = (peer, if self.streak.0 == peer { self.streak.1.saturating_add(1) } else { 1 });
        if self.streak.1 == HOT_STREAK { self.set_hot(Some(peer), streams) } else { Ok(()) }
    }

    fn set_hot(&mut self, hot: Option<Peer>, streams: &mut PeerMap<Stream>) -> io::Result<()> {
        let mut changed = mem::replace(&mut self.hot, hot).into_iter().chain(hot);
        changed.try_for_each(|peer| streams.get_mut(peer).map_or(Ok(()), |stream| self.watch(stream)))
    }

    /// Puts every socket in epoll, so that any of them ends a sleep.
    pub(super) fn arm(&mut self, streams: &mut PeerMap<Stream>) -> io::Result<Wait> {
        self.streak.1 = 0;
        self.set_hot(None, streams)?;
        Ok(if self.events.is_empty() { Wait::until_readable(&self.epoll) } else { Wait::NOT_AT_ALL })
    }
}
