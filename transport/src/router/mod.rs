//! All of a rank's transports as one: each peer is served by the best that reaches it.

pub(crate) mod address;
mod coalesce;
mod fallback;
mod networks;
mod open;
mod select;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use networks::Networks;

use crate::loopback::Loopback;
use crate::shm::{Heap, Placement, Shm, SingleCopy};
use crate::{
    Capabilities, Error, Header, Link, Locality, Location, Payload, Peer, RemoteMemory, Result, Sink,
    Transport, Wait, cold_path,
};

/// One in this many polls ignores the hint, so that a busy peer starves no other. In the other polls, a rank
/// that expects a local peer makes no system call for the networks.
const POLLS_PER_FAIR_TURN: u32 = 128;

#[derive(Debug, thiserror::Error)]
#[error("a transport panicked")]
struct Panicked;

/// A path to every rank of the job, this one included. Its methods are those of [`Transport`], with coalescing.
pub struct Router {
    shm: Option<Shm>,
    polls: u32,
    loopback: Loopback,
    networks: Networks,
    here: Location,
    placement: Option<Placement>,
    heap: Option<Arc<Heap>>,
    single_copy: Option<SingleCopy>,
    failure: Option<Error>,
}

impl Router {
    /// The ranks of this host, this one included, in order.
    pub fn neighbours(&self) -> &[Peer] {
        &self.locality().neighbours
    }

    /// Where the job's ranks are. It never changes, so it may be shared beyond the router's lock.
    pub fn locality(&self) -> &Arc<Locality> {
        &self.networks.locality
    }

    /// Shared memory, if it serves any peer.
    #[inline(always)]
    pub fn shm(&mut self) -> Option<&mut Shm> {
        self.shm.as_mut()
    }

    /// Shared memory, if it serves `peer`.
    #[inline(always)]
    pub fn shm_to(&mut self, peer: Peer) -> Option<&mut Shm> {
        self.shm.as_mut().filter(|shm| shm.reaches(peer))
    }

    /// The record of where this host's ranks run.
    pub fn placement(&mut self) -> Option<&mut Placement> {
        self.placement.as_mut()
    }

    /// The memory that this host's ranks can allocate and share.
    pub fn heap(&self) -> Option<&Arc<Heap>> {
        self.heap.as_ref()
    }

    /// The program's part of that memory, if shared memory serves any peer.
    #[inline]
    pub fn single_copy(&mut self) -> Option<&mut SingleCopy> {
        self.single_copy.as_mut().filter(|_| self.shm.is_some())
    }

    /// Whether any peer is reached through a network.
    #[inline(always)]
    pub fn has_networks(&self) -> bool {
        !self.networks.open.is_empty()
    }

    /// What suits the path to `peer`, once one has been chosen.
    pub fn capabilities(&self, peer: Peer) -> Option<Capabilities> {
        Some(match &self.shm {
            Some(shm) if shm.reaches(peer) => shm.capabilities(peer),
            _ if peer == self.here.rank => self.loopback.capabilities(peer),
            _ => self.networks.open[self.networks.chosen(peer)?].capabilities(peer),
        })
    }

    /// The adapters or interfaces of this host that carry the traffic with `peer`.
    pub fn links(&self, peer: Peer) -> Vec<Link> {
        self.networks.chosen(peer).map(|index| self.networks.open[index].links(peer)).unwrap_or_default()
    }

    /// As [`capabilities`](Self::capabilities), but it takes the choice as far as that goes without waiting.
    pub fn connect(&mut self, peer: Peer) -> Option<Capabilities> {
        self.capabilities(peer).or_else(|| {
            self.in_networks(|networks| networks.choose(peer))?;
            self.capabilities(peer)
        })
    }

    /// [`Transport::try_send`]. The first frame to a peer chooses its transport.
    ///
    /// With `more` to come, a short frame may be held until the next [`flush`](Self::flush).
    #[inline(always)]
    pub fn try_send(&mut self, to: Peer, header: Header, payload: Payload<'_>, more: bool) -> Option<usize> {
        match self.shm_to(to) {
            Some(shm) => shm.try_send(to, header, payload),
            None => self.try_send_without_shm(to, header, payload, more),
        }
    }

    #[inline(never)]
    fn try_send_without_shm(
        &mut self,
        to: Peer,
        header: Header,
        payload: Payload<'_>,
        more: bool,
    ) -> Option<usize> {
        if to == self.here.rank && self.failure.is_none() {
            return self.loopback.try_send(to, header, payload);
        }
        self.in_networks(|networks| {
            if networks.chosen(to).is_none() {
                networks.choose(to)?;
            }
            Ok(networks.try_send(to, header, payload, more))
        })?
    }

    /// Ends a burst: frames that were held leave now, as far as there is buffer space.
    #[inline(always)]
    pub fn flush(&mut self) {
        if self.networks.coalescer.needs_flush {
            cold_path();
            self.flush_networks();
        }
    }

    #[inline(never)]
    fn flush_networks(&mut self) {
        self.in_networks(|networks| {
            networks.flush();
            Ok(())
        });
    }

    /// Counts a poll that looks at shared memory alone, unless it is time for a fair turn.
    #[inline(always)]
    pub fn poll_shm_only(&mut self, peer: Peer) -> Option<&mut Shm> {
        let polls = self.polls.wrapping_add(1);
        if polls.is_multiple_of(POLLS_PER_FAIR_TURN) {
            return None;
        }
        let shm = self.shm.as_mut().filter(|shm| shm.reaches(peer))?;
        self.polls = polls;
        Some(shm)
    }

    /// [`Transport::progress`].
    #[inline(always)]
    pub fn progress(&mut self, hint: Option<Peer>, sink: &mut impl Sink) -> Result<()> {
        match hint.and_then(|peer| self.poll_shm_only(peer)) {
            Some(shm) => {
                shm.poll(hint, sink);
                Ok(())
            }
            None => self.progress_all(hint, sink),
        }
    }

    #[inline(never)]
    fn progress_all(&mut self, hint: Option<Peer>, sink: &mut impl Sink) -> Result<()> {
        self.polls = self.polls.wrapping_add(1);
        if self.loopback.has_backlog() {
            self.loopback.progress(None, sink)?;
        }
        if let Some(shm) = &mut self.shm {
            shm.progress(None, sink)?;
        }
        if self.has_networks() {
            let hint = hint.filter(|_| !self.polls.is_multiple_of(POLLS_PER_FAIR_TURN));
            self.in_networks(|networks| networks.progress(hint, sink));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The zero-copy path to `peer`, if it has one.
    pub fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory> {
        if peer == self.here.rank && self.failure.is_none() {
            return Some(&mut self.loopback);
        }
        let index = self.networks.chosen(peer)?;
        self.networks.open[index].remote_memory()
    }

    /// [`RemoteMemory::retain`], on every network.
    ///
    /// # Safety
    /// The memory stays mapped until it is [released](Self::release) or the router is closed.
    pub unsafe fn retain(&mut self, memory: *mut [u8]) {
        // SAFETY: the caller's promise.
        self.each_remote_memory(|remote| unsafe { remote.retain(memory) });
    }

    /// [`RemoteMemory::release`], on every network.
    pub fn release(&mut self, memory: *mut [u8]) {
        self.each_remote_memory(|remote| remote.release(memory));
    }

    /// Also after a failure, since the networks stay open until the router is closed.
    fn each_remote_memory(&mut self, step: impl FnMut(&mut dyn RemoteMemory)) {
        self.networks.open.iter_mut().filter_map(|network| network.remote_memory()).for_each(step);
    }

    /// Whether frames for other ranks still need a flush or progress in order to leave.
    pub fn has_backlog(&self) -> bool {
        self.networks.has_backlog()
    }

    /// Whether this rank has sent itself a frame that it has not yet consumed.
    pub fn has_own_frames(&self) -> bool {
        self.loopback.has_backlog()
    }

    /// [`Transport::arm`].
    pub fn arm(&mut self) -> Wait {
        let local = self.shm.as_mut().map_or(Wait::FOREVER, Shm::arm).or(self.loopback.arm());
        local.or(self.arm_networks())
    }

    /// [`arm`](Self::arm), for a sleep that frames from this host need not end.
    pub fn arm_networks(&mut self) -> Wait {
        let wait = self.in_networks(|networks| {
            Ok(networks.open.iter_mut().fold(Wait::FOREVER, |wait, network| wait.or(network.arm())))
        });
        wait.unwrap_or(Wait::NOT_AT_ALL)
    }

    /// [`Transport::disarm`].
    pub fn disarm(&mut self) {
        self.shm.iter_mut().for_each(Shm::disarm);
        self.in_networks(|networks| {
            networks.open.iter_mut().for_each(|network| network.disarm());
            Ok(())
        });
    }

    /// Drops every transport, which ends all use of lent memory. From here on, progress fails with `reason`.
    pub fn close(&mut self, reason: Error) {
        (self.shm, self.placement, self.heap, self.single_copy) = (None, None, None, None);
        self.loopback = Loopback::new(self.here.rank);
        self.failure = Some(reason);
        self.networks.close();
    }

    /// Runs `step` unless the router has failed, and keeps its failure for [`progress`](Self::progress).
    /// A panic must not unwind into callers, which would free memory that they have lent.
    #[inline(always)]
    fn in_networks<R>(&mut self, step: impl FnOnce(&mut Networks) -> Result<R>) -> Option<R> {
        if self.failure.is_some() {
            return None;
        }
        let result =
            panic::catch_unwind(AssertUnwindSafe(|| step(&mut self.networks))).unwrap_or_else(|_| {
                Err(Error::Broken {
                    here: self.here.clone(),
                    transport: "its networks",
                    cause: Arc::new(Panicked),
                })
            });
        result.map_err(|error| self.failure = Some(error)).ok()
    }
}
