//! The owner's way in: which socket to read next.

use std::mem::{self, MaybeUninit};

use rustix::event::epoll::{self, EventFlags};
use rustix::time::Timespec;

use super::inbox::Arrival;
use super::{NEWS, Tcp};
use crate::Peer;

/// Polls that read only the expected socket, for each one that looks at the others too.
const PATIENCE: u32 = 3;
/// Reads in a row from one peer that repay the two calls to take it out of epoll and put it back.
const HOT_STREAK: u32 = 8;
/// Further reads in one poll for the rest of a record, which has most likely arrived too.
const REREADS: u32 = 8;

impl Tcp {
    #[inline]
    pub(super) fn next_arrival(&mut self, expected: Option<Peer>) -> Option<(Peer, Arrival)> {
        if let Some(found) = self.buffered().or_else(|| self.read_readable()) {
            return Some(found);
        }
        if self.shared.news.is_filled() {
            self.take_news();
        }
        let has_wire = |peer: &Peer| {
            self.channels.0[peer.index()].as_ref().is_some_and(|channel| channel.line.wire.get().is_some())
        };
        let expected = expected.filter(has_wire);
        self.readable.extend(expected);
        if expected.is_none() || self.patience == 0 || self.blocked > 0 {
            self.patience = PATIENCE;
            self.readable.extend(self.hot.filter(|_| self.hot != expected));
            let direct = usize::from(!self.readable.is_empty());
            if self.connected.len() > direct || self.blocked > 0 {
                self.ask_epoll(expected);
            }
        } else {
            self.patience -= 1;
        }
        self.read_readable().or_else(|| self.buffered())
    }

    /// An event that needs no system call.
    #[inline]
    pub(super) fn buffered(&mut self) -> Option<(Peer, Arrival)> {
        if let Some(token) = self.finished.pop_front() {
            return Some((self.shared.job.me, Arrival::BulkDone { token }));
        }
        let peer = self.draining?;
        let inbox = &mut self.channels.get(peer, &self.shared).inbox;
        match inbox.next() {
            Ok(Some(arrival)) => return Some((peer, arrival)),
            Ok(None) => inbox.tidy(&mut self.spare_inboxes),
            Err(error) => self.fail(peer, &error),
        }
        self.draining = None;
        None
    }

    #[inline]
    fn read_readable(&mut self) -> Option<(Peer, Arrival)> {
        // While a write waits too, it gets its turn after every read.
        let mut rereads = if self.blocked == 0 { REREADS } else { 0 };
        while let Some(peer) = self.readable.pop_front() {
            let channel = self.channels.get(peer, &self.shared);
            let Some(wire) = channel.line.wire.get() else { continue };
            match channel.inbox.read(&wire.socket, &mut self.spare_inboxes) {
                Ok(false) => channel.inbox.tidy(&mut self.spare_inboxes),
                Ok(true) => {
                    self.draining = Some(peer);
                    self.note_read_from(peer);
                    if let Some(found) = self.buffered() {
                        return Some(found);
                    }
                    if rereads > 0 {
                        rereads -= 1;
                        self.readable.push_back(peer);
                    }
                }
                Err(error) => self.fail(peer, &error),
            }
        }
        None
    }

    fn ask_epoll(&mut self, expected: Option<Peer>) {
        let mut events = [MaybeUninit::uninit(); 64];
        let at_once = Timespec { tv_sec: 0, tv_nsec: 0 };
        // With no timeout it can fail only by a signal, and the next poll asks again.
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut events, Some(&at_once)) else { return };
        for &mut epoll::Event { flags, data, .. } in events {
            if data.u64() == NEWS {
                continue;
            }
            let peer = Peer(data.u64() as u32);
            if flags != EventFlags::OUT && ![expected, self.hot].contains(&Some(peer)) {
                self.readable.push_back(peer);
            }
            if flags.contains(EventFlags::OUT) && !flags.contains(EventFlags::ERR) {
                self.write(peer);
            }
        }
    }

    #[inline]
    fn note_read_from(&mut self, peer: Peer) {
        if self.hot == Some(peer) {
            return self.streak.1 = 0;
        }
        self.streak = (peer, if self.streak.0 == peer { self.streak.1.saturating_add(1) } else { 1 });
        if self.streak.1 >= HOT_STREAK && self.sleepers == 0 {
            self.set_hot(Some(peer));
        }
    }

    pub(super) fn set_hot(&mut self, hot: Option<Peer>) {
        self.streak.1 = 0;
        let before = mem::replace(&mut self.hot, hot);
        for peer in before.into_iter().chain(hot) {
            self.watch(peer);
        }
    }
}
