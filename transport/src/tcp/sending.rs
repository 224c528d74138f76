//! The owner's way out: when a frame is written, gathered or refused.

use std::time::{Duration, Instant};

use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};

use super::frame::{Record, prefix_len};
use super::shared::lock;
use super::{Channel, Tcp};
use crate::{Departure, Header, Peer};

/// Gathering stops here, at a full segment. With this much refused by the socket, frames are refused too.
const MAX_BACKLOG: usize = 63 << 10;
/// A longer payload is cheaper to hand to the kernel in place than to copy behind its prefix.
const MAX_COPIED: usize = 2 << 10;
/// A longer payload is worth a system call of its own.
const MAX_GATHERED: usize = 16 << 10;
/// Frames of a burst that leave at once, so that a halo exchange is never held back.
const PROMPT_FRAMES: u32 = 4;
/// The helper writes frames that are left behind after at most this long, and at least half of it.
const GATHER_TIME: Duration = Duration::from_millis(1);

impl Tcp {
    pub(super) fn has_room(&mut self, peer: Peer) -> bool {
        let backlog = |tcp: &mut Self| lock(&tcp.channels.get(peer, &tcp.shared).line.outbox).backlog();
        if backlog(self) < MAX_BACKLOG {
            return true;
        }
        let channel = self.channels.get(peer, &self.shared);
        channel.refused = true;
        // Once blocked, epoll tells when a write is worth trying.
        if !channel.blocked {
            self.write(peer);
        }
        backlog(self) < MAX_BACKLOG
    }

    #[inline]
    pub(super) fn try_submit(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &[u8],
        departure: Departure,
    ) -> bool {
        self.submit(peer, header, payload, departure, MAX_BACKLOG)
            || self.has_room(peer) && self.submit(peer, header, payload, departure, usize::MAX)
    }

    /// Takes a frame, unless `limit` bytes wait already.
    pub(super) fn submit(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &[u8],
        departure: Departure,
        limit: usize,
    ) -> bool {
        let channel = self.channels.get(peer, &self.shared);
        let mut outbox = lock(&channel.line.outbox);
        let waiting = outbox.backlog();
        if waiting >= limit {
            return false;
        }
        if departure == Departure::Soon {
            let earlier = if channel.burst.0 == self.burst { channel.burst.1 } else { 0 };
            channel.burst = (self.burst, earlier.saturating_add(1));
        }
        let gather = departure == Departure::Soon
            && channel.burst.1 > PROMPT_FRAMES
            && payload.len() <= MAX_GATHERED
            && waiting + payload.len() < MAX_BACKLOG;
        let spare = &mut self.spare_outbox;
        outbox
            .push(&Record::Frame { header, len: payload.len() }.encode()[..prefix_len(payload.len())], spare);
        let Some(wire) = channel.line.wire.get().filter(|_| !gather) else {
            outbox.push(payload, spare);
            drop(outbox);
            if waiting == 0 || !channel.listed {
                self.leave_behind(peer);
            }
            return true;
        };
        let result = if payload.len() <= MAX_COPIED {
            outbox.push(payload, spare);
            outbox.write(&wire.socket, &[], spare)
        } else {
            outbox.write(&wire.socket, payload, spare)
        };
        let settled = outbox.is_empty() && !channel.blocked && !channel.refused;
        drop(outbox);
        match result {
            Ok(_) if settled => {}
            Ok(_) => self.settle(peer),
            Err(error) => self.fail(peer, &error),
        }
        true
    }

    /// Offers the socket whatever waits for `peer`.
    pub(super) fn write(&mut self, peer: Peer) {
        let line = &self.channels.get(peer, &self.shared).line;
        let mut outbox = lock(&line.outbox);
        let Some(wire) = line.wire.get() else { return };
        let result = if outbox.is_empty() {
            Ok(false)
        } else {
            outbox.write(&wire.socket, &[], &mut self.spare_outbox)
        };
        drop(outbox);
        match result {
            Ok(_) => self.settle(peer),
            Err(error) => self.fail(peer, &error),
        }
    }

    /// After a write: collects what finished, and arranges for the rest to follow.
    fn settle(&mut self, peer: Peer) {
        let channel = self.channels.get(peer, &self.shared);
        let mut outbox = lock(&channel.line.outbox);
        self.finished.extend(outbox.finished.drain(..));
        let (backlog, blocked) = (outbox.backlog(), !outbox.is_empty());
        drop(outbox);
        if backlog < MAX_BACKLOG {
            self.room_came |= std::mem::take(&mut channel.refused);
        }
        if blocked != channel.blocked {
            channel.blocked = blocked;
            self.blocked = if blocked { self.blocked + 1 } else { self.blocked - 1 };
            self.watch(peer);
        }
        if self.sleepers > 0 && (self.room_came || !self.finished.is_empty()) {
            self.shared.news.post(super::News::Progress);
        }
        if backlog > 0 {
            self.leave_behind(peer);
        }
    }

    /// Makes sure that the helper writes `peer`'s frames in time, if the owner does not.
    ///
    /// The alarm is put off before it is due, so under frequent bursts the helper never wakes and
    /// the timer is set about twice in [`GATHER_TIME`].
    fn leave_behind(&mut self, peer: Peer) {
        if !std::mem::replace(&mut self.channels.get(peer, &self.shared).listed, true) {
            self.unsent.push_back(peer);
        }
        let now = Instant::now();
        if self.alarm > now + GATHER_TIME / 2 {
            return;
        }
        // Older frames count on the alarm that is being put off. Their writes must not come back here.
        self.alarm = now + Duration::from_secs(3600);
        self.write_unsent(|other, _| other != peer);
        self.alarm = Instant::now() + GATHER_TIME;
        let once = Itimerspec {
            it_value: Timespec { tv_sec: 0, tv_nsec: GATHER_TIME.subsec_nanos().into() },
            it_interval: Timespec { tv_sec: 0, tv_nsec: 0 },
        };
        if let Err(error) = timerfd_settime(&self.shared.alarm, TimerfdTimerFlags::empty(), &once) {
            self.fail(peer, &error.into());
        }
    }

    /// Writes to the peers with frames left behind that `chosen` picks.
    pub(super) fn write_unsent(&mut self, chosen: impl Fn(Peer, &Channel) -> bool) {
        // A write may list its peer again, behind those that are still to be visited.
        for _ in 0..self.unsent.len() {
            let Some(peer) = self.unsent.pop_front() else { break };
            let channel = self.channels.get(peer, &self.shared);
            if chosen(peer, channel) {
                channel.listed = false;
                self.write(peer);
            } else {
                self.unsent.push_back(peer);
            }
        }
    }
}
