//! Starting one-sided accesses, locks and flushes.

use std::sync::Arc;

use mpi_lite_transport::Peer;

use super::dispatch::Clients;
use super::envelope::{ANY_TAG, Context, Envelope, Lane};
use super::fabric::Fabric;
use super::one_sided::{Access, Completion, Exposed, LockKind, Regions, Step};
use super::pending::Pending;
use super::progress::Engine;
use super::request::{RequestId, Stage};
use crate::buffer::Buffer;

impl<F: Fabric> Engine<F> {
    /// Serves frames for a window from here on.
    pub fn expose(&mut self, window: Context, exposed: Arc<dyn Exposed>) {
        self.clients.origin.add_window(window, exposed.memory().is_none());
        self.clients.target.expose(window, exposed);
    }

    /// Forgets a window, all of whose origins have flushed their accesses.
    pub fn withdraw(&mut self, window: Context) {
        self.clients.origin.remove_window(window);
        self.clients.target.withdraw(window);
    }

    /// What is attached to a dynamic window.
    pub fn regions(&mut self, window: Context) -> &mut Regions {
        self.clients.target.regions(window)
    }

    /// Starts an access, and says whether so many are queued that the program should wait for a local flush.
    pub fn start_access(&mut self, to: Peer, access: Access) -> bool {
        // A frame costs a system call there, so the last short access waits for the flush that is likely to follow.
        let waits = access.can_wait()
            && self.fabric.connect(to).is_some_and(|path| path.coalesce > 0 && path.zero_copy.is_none());
        if waits {
            self.transmit_if_busy(to);
        }
        let is_backlogged = self.clients.origin.queue(&mut self.clients.common, to, Step::Access(access));
        if !waits {
            self.transmit_if_busy(to);
        }
        is_backlogged
    }

    /// Whether a later put or get may reach the memory of `to` before the frames that have left for it.
    pub fn may_overtake_frames(&mut self, to: Peer) -> bool {
        self.fabric.connect(to).is_none_or(|path| path.zero_copy.is_some())
    }

    /// Starts to wait for the accesses to `to`. The request fails if a target has refused one in `window`.
    pub fn start_flush(&mut self, to: Peer, window: Context, completion: Completion) -> RequestId {
        let Clients { common, origin, .. } = &mut self.clients;
        if !origin.needs_flush(window, to, completion) {
            return RequestId::SENT;
        }
        let envelope = Envelope::new(window, Lane::Window, 0, ANY_TAG);
        let id = common.requests.add(Stage::Flushing, Some(to), envelope, Buffer::EMPTY);
        origin.queue(common, to, Step::Flush(id, completion));
        self.transmit_if_busy(to);
        id
    }

    /// The peers that a flush of all targets must cover. With an error to report, `me` is among them.
    pub fn open_targets(&mut self, window: Context, me: Peer) -> impl Iterator<Item = Peer> {
        let has_error = self.clients.origin.has_error(window);
        self.clients.origin.open_targets().iter().copied().chain(has_error.then_some(me))
    }

    /// Asks `to` for the lock on its part of a window.
    pub fn start_lock(&mut self, to: Peer, window: Context, kind: LockKind) -> RequestId {
        let id = self.clients.common.ask_for_lock(to, window, kind);
        self.transmit_if_busy(to);
        id
    }

    /// The locks that this rank holds, as a report shows them.
    pub fn held_locks(&self) -> impl Iterator<Item = Pending> {
        self.clients.target.held_locks().map(|(window, peer, kind)| {
            Pending::of_held_lock(Envelope::of_lock(window, kind == LockKind::Exclusive), peer)
        })
    }

    /// Gives a lock back, and flushes. With no `kind`, this rank has given it up in shared memory, and others wait.
    pub fn start_unlock(&mut self, to: Peer, window: Context, kind: Option<LockKind>) -> RequestId {
        self.clients.origin.queue(&mut self.clients.common, to, Step::Unlock(window, kind));
        self.start_flush(to, window, Completion::Remote)
    }
}
