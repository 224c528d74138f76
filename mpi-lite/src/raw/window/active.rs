//! Synchronisation that the targets take part in: fences, post and start, and the end of the window.
//!
//! `MPI_Win_post` and `MPI_Win_complete` send empty messages, which arrive behind the frames of earlier accesses.

use std::mem;
use std::sync::Arc;

use super::epoch::{Grant, Mode, sync_error};
use super::part::Local;
use super::state::{Flavour, Window};
use crate::engine::{Completion, Envelope, Exposed, Lane, RequestId, WindowTag};
use crate::raw::collective::{barrier, barrier_after_stores};
use crate::raw::{Buffer, Collective, Context, Group, Runtime};
use crate::runtime::{Incoming, Outgoing};
use crate::{Error, ErrorClass, Result};

impl Window {
    /// Collective: completes every rank's accesses. If `opens`, an epoch on all ranks follows.
    pub fn fence(&self, opens: bool) -> Result<()> {
        self.require_no_epoch()?;
        let completed = if self.is_all_mapped { Ok(()) } else { self.flush_before_barrier() };
        // Also after a refused access, since the other ranks wait. It orders loads and stores, so no memory fence precedes it.
        self.barrier(Collective::WinFence)?;
        self.local.epochs.set_mode(if opens { Mode::Fence } else { Mode::Closed });
        completed
    }

    /// Lets `origins` access this rank's part, until [`wait`](Self::wait) or [`test`](Self::test) ends that.
    pub fn post(&self, origins: &Group) -> Result<()> {
        let origins = self.ranks_of(origins)?;
        self.require_no_exposure()?;
        self.sync();
        let completions = origins.iter().map(|&rank| self.start_receive(rank, WindowTag::Complete)).collect();
        self.local.epochs.replace_completions(Some(completions));
        origins.into_iter().for_each(|rank| self.send(rank, WindowTag::Post));
        Ok(())
    }

    /// Opens an epoch on `targets`, once each has posted.
    pub fn start(&self, targets: &Group) -> Result<()> {
        let (targets, epochs) = (self.ranks_of(targets)?, &self.local.epochs);
        epochs.require_closed()?;
        let posts = Vec::from_iter(targets.iter().map(|&rank| self.start_receive(rank, WindowTag::Post)));
        self.wait_and_sync("MPI_Win_start", posts)?;
        targets.iter().for_each(|&rank| self.mark_open(rank, true));
        epochs.open().targets.extend(targets.into_iter().map(|rank| (rank, Grant::Unlocked)));
        epochs.set_mode(Mode::Started);
        Ok(())
    }

    /// Ends the epoch of [`start`](Self::start).
    pub fn complete(&self) -> Result<()> {
        let epochs = &self.local.epochs;
        if epochs.mode() != Mode::Started {
            return Err(epochs.wrong_epoch());
        }
        epochs.set_mode(Mode::Closed);
        let targets = mem::take(&mut epochs.open().targets);
        let unmapped = targets.keys().filter(|&&rank| self.mapped(rank).is_none());
        let flushes =
            Vec::from_iter(unmapped.map(|&rank| self.start_flush_of(rank, self.completion_before_message())));
        let completed = self.wait_and_sync("MPI_Win_complete", flushes);
        for rank in targets.into_keys() {
            self.mark_open(rank, false);
            self.send(rank, WindowTag::Complete);
        }
        completed
    }

    /// Waits until every origin of [`post`](Self::post) has completed.
    pub fn wait(&self) -> Result<()> {
        let completions = self.local.epochs.replace_completions(None);
        self.wait_and_sync("MPI_Win_wait", completions.ok_or_else(not_posted)?)
    }

    /// [`wait`](Self::wait) if that would not block. Says whether it did.
    pub fn test(&self) -> Result<bool> {
        let completions = self.local.epochs.completions().ok_or_else(not_posted)?;
        let is_over = self.runtime().test_all(completions.iter().copied().map(Some));
        if is_over { self.wait().map(|()| true) } else { Ok(false) }
    }

    /// Refuses a call that needs every epoch to be over, other than a fence's.
    pub fn require_no_epoch(&self) -> Result<()> {
        self.local.epochs.require_closed()?;
        self.require_no_exposure()
    }

    /// Collective: ends the window, once every rank has called it. No epoch may be open.
    ///
    /// # Safety
    /// If it succeeds, the window is only dropped, and no rank uses the memory that the library allocated for it.
    pub unsafe fn free(&self) -> Result<()> {
        self.require_no_epoch()?;
        // A refused access fails the call before the barrier, so that it can be made again.
        self.flush_all_and_sync(Collective::WinFree.name(), Completion::Remote)?;
        self.barrier(Collective::WinFree)?;
        withdraw(self.runtime(), self.comm.context(), &self.local);
        Ok(())
    }

    /// As [`free`](Self::free), but it waits for no rank, and all ranks use this form.
    /// A window with an open epoch, or of a job that is over, stays as it is.
    ///
    /// # Safety
    /// As for `free`, and this rank has completed its accesses.
    pub(crate) unsafe fn free_later(&self) {
        if self.require_no_epoch().is_err() || self.runtime().is_over() {
            return;
        }
        let (runtime, context, local) =
            (Arc::clone(self.runtime()), self.comm.context(), Arc::clone(&self.local));
        // SAFETY: the task owns all that it uses, and none of that is tied to a thread.
        let id = unsafe {
            self.comm.start_collective_among(
                Collective::WinFree,
                self.group().clone(),
                self.rank(),
                false,
                async move |port| {
                    barrier(port).await;
                    withdraw(&runtime, context, &local);
                },
            )
        };
        self.runtime().release(id);
    }

    #[inline(always)]
    fn barrier(&self, kind: Collective) -> Result<()> {
        let port = self.comm.collective(kind);
        port.run(barrier_after_stores(&port))
    }

    /// Two ranks need no receipt, since the barrier's message arrives behind the accesses. But a third rank could
    /// look before they are applied, and so could a remote read of this rank's next epoch.
    #[inline(never)]
    fn flush_before_barrier(&self) -> Result<()> {
        let other = self.group().peer(self.comm.size() - 1 - self.rank());
        let needs_receipt = self.comm.size() > 2 || self.runtime().lock().engine().may_overtake_frames(other);
        let completion = if needs_receipt { Completion::Remote } else { self.completion_before_message() };
        self.wait_for_all(Collective::WinFence.name(), self.start_flush_all(completion))
    }

    /// Only a dynamic window's target may refuse an access, and the origin must wait to hear of that.
    fn completion_before_message(&self) -> Completion {
        if self.flavour == Flavour::Dynamic { Completion::Remote } else { Completion::Local }
    }

    fn require_no_exposure(&self) -> Result<()> {
        let message = "this rank has called MPI_Win_post, and not yet MPI_Win_wait";
        if self.local.epochs.is_exposed() { Err(sync_error(message)) } else { Ok(()) }
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let stranger = |place| {
            Error::new(ErrorClass::Group, format!("rank {place} of the group is not in the window's"))
        };
        group
            .members()
            .enumerate()
            .map(|(place, peer)| self.group().rank_of(peer).ok_or_else(|| stranger(place)))
            .collect()
    }

    fn envelope(&self, source: usize, tag: WindowTag) -> Envelope {
        Envelope::new(self.comm.context(), Lane::Window, source as i32, tag as i32)
    }

    fn send(&self, rank: usize, tag: WindowTag) {
        let message = Outgoing {
            to: self.group().peer(rank),
            envelope: self.envelope(self.rank(), tag),
            data: Buffer::EMPTY,
        };
        self.runtime().release(self.runtime().start_send(message, false));
    }

    fn start_receive(&self, rank: usize, tag: WindowTag) -> RequestId {
        let (from, pattern) = (Some(self.group().peer(rank)), self.envelope(rank, tag));
        self.runtime().start_receive(Incoming { from, pattern, into: Buffer::EMPTY })
    }
}

fn withdraw(runtime: &Runtime, context: Context, local: &Local) {
    let mut locked = runtime.lock();
    locked.engine().withdraw(context);
    if let Some(memory) = local.memory() {
        locked.engine().fabric.release(memory);
    }
}

fn not_posted() -> Error {
    sync_error("this rank has not called MPI_Win_post")
}
